import itertools
import subprocess
import threading
import time
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from asd_runtime.cameras.feeds import Feeds
from asd_runtime.cameras.frames import Frame, Output, Result, Source
from asd_runtime.cameras.loop import run_loop
from asd_runtime.cameras.sources import open_source
from asd_runtime.common.errors import AsdError
from asd_runtime.inference.detections import Detections
from tests.support.commands import eventually, program
from tests.support.peers import mjpeg_camera
from tests.support.tiny import RED, scene


def frames_of(path):
    return list(open_source(str(path)).settled().frames(threading.Event()))


def ffmpeg(*arguments):
    subprocess.run([program("ffmpeg"), "-v", "error", "-y", *map(str, arguments)], check=True)


def test_a_file_gives_every_frame_with_its_time(clip):
    assert [(frame.index, round(frame.time, 3)) for frame in frames_of(clip)] == [(n, n / 10) for n in range(12)]


def test_rotation_metadata_is_applied(clip):
    ffmpeg("-i", clip, "-vf", "crop=256:128:0:0", "plain.mp4")
    ffmpeg("-i", "plain.mp4", "-c", "copy", "-metadata:s:v", "rotate=90", "turned.mp4")
    ffmpeg("-i", "turned.mp4", "-frames:v", 1, "upright.png")
    assert np.abs(frames_of("turned.mp4")[0].image - cv2.imread("upright.png").astype(int)).mean() < 3


@pytest.mark.parametrize(("name", "rate"), [("a.webm", 10), ("10:30 a.mkv", 10), ("a.mjpeg", 25)])
def test_other_containers_and_a_missing_rate(clip, name, rate):
    ffmpeg("-i", clip, f"file:{name}")
    frames = frames_of(name)
    assert len(frames) == 12 and frames[0].source.frame_rate == pytest.approx(rate)
    assert np.allclose(np.diff([frame.time for frame in frames]), 1 / rate)


def test_a_cut_off_file_gives_what_it_has_and_says_so(clip, caplog):
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    assert 3 <= len(frames_of(clip)) < 12 and "cut off" in caplog.text


def shows(frame, picture):
    """All of the picture, at the stream's first size."""
    return np.abs(frame.image - cv2.resize(picture, SIZES[0].shape[1::-1]).astype(int)).mean() < 3


SIZES = [
    cv2.resize(cv2.blur(scene((RED, 2 * number, 2))[0], (9, 9)), size)
    for number, size in enumerate([(320, 240), (480, 270), (160, 200)])
]


def test_a_recording_that_changes_size(tmp_path):
    for number, picture in enumerate(SIZES):
        cv2.imwrite("part.png", picture)
        ffmpeg("-loop", 1, "-i", "part.png", "-frames:v", 4, "-pix_fmt", "yuv420p", "-c:v", "libx264", f"{number}.ts")
    (tmp_path / "all.ts").write_bytes(b"".join((tmp_path / f"{number}.ts").read_bytes() for number in range(3)))
    frames = frames_of("all.ts")
    assert len(frames) == 12 and all(shows(frame, SIZES[frame.index // 4]) for frame in frames)


def test_a_camera_that_changes_size():
    with mjpeg_camera(SIZES[0]) as camera:
        frames = open_source(camera.url).frames(threading.Event())
        for camera.image in SIZES:
            assert any(shows(frame, camera.image) for frame in itertools.islice(frames, 100))
        frames.close()


def test_one_bad_picture_does_not_stop_a_folder(tmp_path, caplog):
    for name in ("1.png", "3.JPG"):
        cv2.imwrite(name, scene()[0])
    (tmp_path / "2.jpg").write_text("broken")
    assert [frame.file.name for frame in frames_of(tmp_path)] == ["1.png", "3.JPG"] and "2.jpg" in caplog.text


class Ticking(Source):
    def __init__(self, name, *, live, count=10**9, dead=False):
        self.name, self.live, self.count, self.dead, self.newest = name, live, count, dead, -1

    def frames(self, stop):
        if self.dead:
            raise AsdError(f"Cannot open {self.name}", "Plug it in.")
        for index in range(self.count):
            yield Frame(self, np.zeros((2, 2, 3), np.uint8), index, 0.0)
            self.newest = index
            time.sleep(0.001)


def test_a_camera_gives_its_newest_frame():
    camera = Ticking("camera", live=True)
    feeds = Feeds([camera])
    feeds.start()
    for _ in range(3):
        wanted = camera.newest + 20
        eventually(lambda wanted=wanted: camera.newest >= wanted)
        assert feeds.take()[0].index >= wanted
    feeds.close()


def test_sources_take_turns_and_a_dead_one_holds_up_none():
    sources = [Ticking("dead", live=True, dead=True), Ticking("a", live=True), Ticking("b", live=True)]
    feeds, taken = Feeds(sources), []
    feeds.start()
    for _ in range(6):
        marks = [source.newest for source in sources[1:]]
        eventually(lambda marks=marks: all(s.newest > mark + 1 for s, mark in zip(sources[1:], marks, strict=True)))
        taken.append(feeds.take()[0].source.name)
    assert taken == ["a", "b"] * 3
    sources[0].dead = False
    eventually(lambda: feeds.take()[0].source.name == "dead")
    feeds.close()


class Collecting(Output):
    def __init__(self):
        self.indices = []

    def write(self, result):
        time.sleep(0.003)
        self.indices.append(result.frame.index)


def test_a_file_loses_no_frame_to_a_slow_output_and_errors_surface():
    def analyse(frames):
        (frame,) = frames
        if frame.index == 30:
            raise AsdError("It broke", "Mend it.")
        return [Result(frame, Detections.none())]

    feeds, output = Feeds([Ticking("file", live=False, count=50)]), Collecting()
    feeds.start()
    with pytest.raises(AsdError, match="It broke"):
        run_loop(feeds, SimpleNamespace(analyse=analyse, frames_at_once=1), [output], threading.Event())
    assert output.indices == list(range(30))
