"""What a camera does when it is lost, and when it returns."""

import threading

import cv2
import numpy as np
import pytest

from asd_runtime.cameras.camera import CameraSettings
from asd_runtime.cameras.feeds import Feeds
from asd_runtime.cameras.frames import Frame, Output, Source
from asd_runtime.cameras.group import CameraGroup
from asd_runtime.cameras.loop import run_loop
from asd_runtime.cameras.setup import make_cameras
from asd_runtime.common.errors import AsdError
from asd_runtime.outputs.jsonl import record
from asd_runtime.pictures.geometry import Crop
from asd_runtime.tracking.counters import parse_counter
from tests.support.parts import library_of, pipeline_of, teach_best_box_only
from tests.support.tiny import RED, scene

LINE, ZONE = parse_counter("line", "gate=0,128,256,128")[0], parse_counter("zone", "bay=0,0,256,128")[0]


class Scripted(Source):
    name = "scripted"

    def frames(self, stop):
        """For a live one: ten frames, each once the last has been seen, and then none for good."""
        while self.sent < 10:
            self.sent += 1
            yield Frame(self, scene((RED, 2, 1))[0], self.sent, 0.0)
            assert self.seen.acquire(timeout=30)
            stop.wait(0.05)
        raise AsdError("It is unplugged", "Plug it in.")


@pytest.fixture
def group_of(detector, red_example):
    teach_best_box_only(detector, red_example)

    def make(source, **settings):
        cameras = make_cameras([(source, CameraSettings(counters=(LINE, ZONE), tiles="off", **settings))], None)
        return CameraGroup(cameras, pipeline_of(detector), library_of(detector))

    return make


def events_of(results):
    return [event.direction or event.event for result in results for event in result.events]


@pytest.mark.parametrize(("gap", "connection"), [(20, 0), (0.1, 1)])
def test_an_outage_invents_no_crossing(group_of, gap, connection):
    group = group_of(source := Scripted())
    frames = [Frame(source, scene((RED, 2, 2))[0], n, n / 10) for n in range(40)]
    frames += [
        Frame(source, scene((RED, 2, 4))[0], 40 + n, 3.9 + gap + n / 10, connection=connection) for n in range(9)
    ]
    results = [result for frame in frames for result in group.analyse([frame])]
    assert events_of(results) == ["appear", "in", "out", "leave", "appear"]


def test_a_lost_camera_ends_its_tracks(group_of):
    source, stop, results = Scripted(), threading.Event(), []
    source.live, source.sent, source.seen = True, 0, threading.Semaphore(0)

    class Collecting(Output):
        def write(self, result):
            results.append(result)
            source.seen.release()
            if result.frame.is_lost:
                stop.set()

    feeds, group = Feeds([source]), group_of(source)
    feeds.start()
    (deadline := threading.Timer(40, stop.set)).start()
    run_loop(feeds, group, [Collecting()], stop)
    deadline.cancel()
    assert events_of(results[:-1]) == ["appear", "in"] and events_of(results[-1:]) == ["out", "leave"]
    assert record(results[-2])["inside"]["bay"][0]["name"] == "red" and record(results[-2])["stale"] == 0
    assert record(results[-1])["lost"] and record(results[-1])["inside"] == {"bay": []}


def test_counters_and_the_crop_keep_their_place_at_another_resolution(group_of):
    group = group_of(source := Scripted(), crop=Crop(0, 0, 256, 256))
    wide = np.hstack([scene((RED, 2, 1))[0], scene((RED, 2, 1))[0]])
    for index, scale in enumerate([1] * 9 + [2] * 9 + [1] * 9):
        (result,) = group.analyse([Frame(source, cv2.resize(wide, None, fx=scale, fy=scale), index, index / 10)])
        assert np.allclose(result.detections.xyxy / scale, [[64, 32, 128, 96]], atol=6)
        assert result.crop == Crop(0, 0, 256 * scale, 256 * scale)
        line, zone = result.counters
        assert line.points == ((0, 128 * scale), (256 * scale, 128 * scale))
        assert index % 9 < 8 or result.counts[zone.name]["inside"] == 1


@pytest.mark.parametrize("change", ["threshold", "removal"])
def test_what_a_changed_class_no_longer_finds_is_gone_at_once(group_of, detector, change):
    group, picture = group_of(source := Scripted()), scene((RED, 2, 1))[0]
    frames = (Frame(source, picture, number, number / 10) for number in range(100))

    def play(count):
        return [group.analyse([next(frames)])[0] for _ in range(count)]

    (score,) = play(50)[-1].detections.confidence
    if change == "removal":
        detector.remove_class("red")
    else:
        detector.add_class("red", threshold=float(score) + 0.01)
    after = play(25)
    assert not any(len(result.detections) for result in after)
    assert "leave" in events_of(after) and not after[-1].inside["bay"]


def test_what_a_changed_class_still_finds_keeps_its_track(group_of, detector):
    group, picture = group_of(source := Scripted()), scene((RED, 2, 1))[0]
    results = [group.analyse([Frame(source, picture, number, number / 10)])[0] for number in range(20)]
    detector.add_class("red", threshold=float(results[-1].detections.confidence[0]) - 0.01)
    results += [group.analyse([Frame(source, picture, number, number / 10)])[0] for number in range(20, 50)]
    assert [result.detections.track_id.tolist() for result in results] == [[1]] * 50
    assert "leave" not in events_of(results)
