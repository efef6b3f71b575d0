import signal
from pathlib import Path

import numpy as np
import pytest

from asd_runtime.cameras.frames import Frame, Result
from asd_runtime.inference.detections import Detections
from asd_runtime.outputs.saving import Saver
from asd_runtime.pictures.drawing import colour_of
from tests.runtime.test_sources import Ticking, frames_of
from tests.support.commands import command, eventually, running
from tests.support.peers import mjpeg_camera
from tests.support.tiny import scene


def result(source, size, seconds=0.0):
    found = Detections(
        np.array([[0, 0, 40, 40]], np.float32), np.ones(1), np.zeros(1, int), ["a long name"], ["few-shot"]
    )
    return Result(Frame(source, np.zeros((*size, 3), np.uint8), 0, seconds, taken_at=seconds), found)


def save(path, source, results):
    saver = Saver(path, [source])
    for each in results:
        saver.write(each)
    saver.close()
    return frames_of(saver.saved[0])


def test_odd_and_changing_sizes_in_a_codec_that_browsers_play(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # It needs no ffmpeg program.
    source = Ticking("file", live=False)
    frames = save(
        tmp_path / "a.mp4",
        source,
        [result(source, size, n / 10) for n, size in enumerate([(75, 101), (75, 101), (200, 120)])],
    )
    assert [frame.image.shape for frame in frames] == [(76, 102, 3)] * 3
    assert b"avc1" in (tmp_path / "a.mp4").read_bytes()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_live_recording_plays_at_the_true_speed(tmp_path, name):
    camera = Ticking("camera", live=True)
    frames = save(tmp_path / name, camera, [result(camera, (64, 64), s) for s in (0, 0.1, 0.2, 1, 2)])
    assert frames[-1].time == pytest.approx(2, abs=0.04)


def test_a_recording_plays_after_its_process_is_killed(bundle, tmp_path):
    with mjpeg_camera(scene()[0]) as camera:
        options = "--model", bundle, "--only", "cat", "--source", camera.url, "--save", "a.mp4", "--jsonl", "a.jsonl"
        with running(command("asd-edge", *options), tmp_path / "log", signal.SIGKILL):
            eventually(lambda: Path("a.jsonl").exists() and Path("a.jsonl").read_text().count("\n") > 100)
    assert len(frames_of("a.mp4")) > 25


@pytest.mark.parametrize("size", [(1, 1), (5, 300), (64, 64)])
def test_drawing_fits_any_frame_and_leaves_the_original(size):
    source = Ticking("file", live=False)
    drawn = (shown := result(source, size)).draw()
    assert f"#{drawn[0, 0, ::-1].tobytes().hex()}" == colour_of("a long name") and not shown.frame.image.any()
