"""A folder of recordings as one camera, and video from Python."""

import signal
from pathlib import Path

import cv2
import numpy as np
import pytest

from asd_edge import AsdError
from tests.support.commands import command, eventually, json_lines, run, running
from tests.support.parts import teach_best_box_only
from tests.support.tiny import RED, scene

# Two minutes at 5 frames a second, in which a square comes down 25 times. None is an empty picture.
ROWS = ([row for row in range(6) for _ in range(2)] + [None] * 12) * 25
GATE = (0, 140, 256, 140)


def write_clip(path, rows):
    Path(path).parent.mkdir(exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 5, (256, 256))
    for row in rows:
        writer.write((scene() if row is None else scene((RED, 2, row)))[0])
    writer.release()
    return Path(path)


@pytest.fixture
def counting(detector, bundle, library, red_example):
    teach_best_box_only(detector, red_example)
    return (
        "asd-edge",
        "--model",
        bundle,
        "--classes",
        library,
        "--line",
        "gate=0,140,256,140",
        "--zone",
        "bay=0,0,256,90",
    )


def report(*options):
    """Without the camera's name."""
    tables = [run("asd-edge", "report", "--by", "20s", "--csv", "-", *options, *more) for more in ([], ["--occupancy"])]
    return [line.split(",")[:2] + line.split(",")[3:] for each in tables for line in each.stdout.splitlines()]


def test_four_files_count_as_the_whole_clip_even_if_killed_or_repeated(counting, tmp_path):
    whole = "--source", write_clip("whole.avi", ROWS), "--totals", "whole.db", "--start-time", "2027-01-04T08:00:00"
    run(*counting, *whole)
    expected = report("--totals", "whole.db")
    assert sum(int(row[-1]) for row in expected if "gate" in row) == 25

    for number, clock in enumerate(["080000", "080031", "080102", "080133"]):
        write_clip(f"day/cam_20270104_{clock}.avi", ROWS[155 * number : 155 * (number + 1)])
    day, lines = (*counting, "--source", "day", "--jsonl", "a.jsonl"), tmp_path / "a.jsonl"
    with running(command(*day), tmp_path / "log", signal.SIGKILL):
        eventually(lambda: lines.exists() and lines.read_text().count("\n") > 330)
    assert "The clock comes from" in run(*day).stderr and report() == expected
    assert [line["frame"] for line in json_lines(lines.read_text())] == list(range(len(ROWS)))
    again = run(*counting, "--source", "day/*.avi")
    assert "counted before" in again.stderr and not again.stdout and report() == expected


def test_fewer_frames_keep_their_numbers_and_times(counting):
    lines = json_lines(run(*counting, "--source", write_clip("a.avi", ROWS[:20]), "--fps", 1).stdout)
    assert [(line["frame"], line["time"]) for line in lines] == [(5 * n, n) for n in range(4)]


def test_track_and_camera_give_what_the_command_does(counting, detector):
    clip = write_clip("a.avi", ROWS[:48])
    expected = json_lines(run(*counting, "--source", clip).stdout)
    options = {"lines": {"gate": GATE}, "zones": {"bay": [(0, 0), (256, 90)]}}
    tracked, camera = list(detector.track(clip, **options)), detector.camera(**options)
    for results in (tracked, [camera.update(result.image, result.time) for result in tracked]):
        assert [result.detections.records() for result in results] == [line["detections"] for line in expected]
        assert results[-1].counts["gate"] == {"down": 2, "up": 0}
    assert (tracked[0].draw() != tracked[0].image).any()
    with pytest.raises(AsdError, match="backwards"):
        camera.update(tracked[0].image, 0)
    with pytest.raises(TypeError, match="line"):
        detector.camera(line=GATE)


def test_names_are_a_list_and_a_mask(counting, detector):
    image = scene((RED, 2, 2))[0]
    found = detector.detect(image)
    assert found.names == ["red"] and isinstance(found.names, list) and (found.draw(image) != image).any()
    assert len(found[found.names == "red"]) == 1 and not len(found[found.names == "car"])
    pytest.importorskip("supervision")
    assert found.to_supervision()["class_name"].tolist() == ["red"]


def test_blur_holds_from_the_first_frame_and_through_a_miss(counting, detector):
    camera, image = detector.camera(blur="red"), scene((RED, 2, 2))[0]
    image[80:112:2, 80:112] //= 2

    def is_covered(result):
        return np.abs(np.diff(result.image[80:112, 80:112].astype(int), axis=0)).mean() < 10

    assert is_covered(camera.update(image, 0))
    missed = image.copy()
    missed[64:128, 64:128] = missed[64:128, 64:128].min(axis=2, keepdims=True) * 6
    assert not len((result := camera.update(missed, 0.1)).detections) and is_covered(result)
