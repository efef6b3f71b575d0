import threading

import cv2
import numpy as np
import pytest

from asd_runtime.cameras.frames import Frame, Result
from asd_runtime.cameras.sources import open_source
from asd_runtime.inference.detections import Detections
from asd_runtime.outputs.drawing import COLOURS, Painter
from asd_runtime.outputs.saving import Saver
from tests.runtime.test_sources import Ticking


def result(source, size, seconds=0.0):
    found = Detections(
        np.array([[0, 0, 40, 40]], np.float32), np.ones(1), np.zeros(1, int), ["a long name"], ["few-shot"]
    )
    return Result(Frame(source, np.zeros((*size, 3), np.uint8), 0, 0, taken_at=seconds), found)


def save(path, source, results):
    saver = Saver(path, [source], Painter())
    for each in results:
        saver.write(each)
    saver.close()
    return [frame.image for frame in open_source(str(saver.saved[0])).frames(threading.Event())]


def test_odd_and_changing_sizes_in_a_codec_that_browsers_play(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # It needs no ffmpeg program.
    source = Ticking("file", live=False)
    images = save(tmp_path / "a.mp4", source, [result(source, size) for size in [(75, 101), (75, 101), (200, 120)]])
    assert [image.shape for image in images] == [(76, 102, 3)] * 3
    assert b"avc1" in (tmp_path / "a.mp4").read_bytes()


def test_a_live_recording_plays_at_the_true_speed(tmp_path):
    camera = Ticking("camera", live=True)
    images = save(tmp_path / "a.avi", camera, [result(camera, (64, 64), s) for s in (0, 0.01, 0.02, 1, 2.01)])
    assert len(images) == 1 + 2 * cv2.VideoCapture("a.avi").get(cv2.CAP_PROP_FPS)


@pytest.mark.parametrize("size", [(1, 1), (5, 300), (64, 64)])
def test_drawing_fits_any_frame_and_leaves_the_original(size):
    source = Ticking("file", live=False)
    drawn = Painter()(shown := result(source, size))
    assert tuple(drawn[0, 0]) == COLOURS["few-shot"] and not shown.frame.image.any()
