"""What both model families must do."""

import cv2
import numpy as np
import pytest

from asd_edge import Detector, Example
from asd_runtime.bundle.contract import sigmoid
from asd_runtime.bundle.folder import Bundle
from asd_runtime.inference.layout import Layout
from asd_runtime.pictures.geometry import iou
from tests.support.parts import Viewer, class_inputs, columns, pipeline_of
from tests.support.tiny import RED, scene

IMAGE, BOXES = scene((RED, 2, 2))


@pytest.fixture(params=["bundle", "retinanet"])
def folder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def model(folder, library):
    with Detector(folder, library, precision="fp32") as detector:
        yield detector


def test_scores_are_features_times_columns(model, folder):
    model.add_class("fox")
    size, regions, classes = Bundle(folder).manifest.dimensions, pipeline_of(model).regions(IMAGE), class_inputs(model)
    assert regions.features.shape == (size.regions, size.width) and regions.boxes.shape == (size.regions, 4)
    best = sigmoid(regions.features[:, : size.features] @ classes.weights + classes.bias).max()
    assert model.detect(IMAGE, 0, tiles="off").confidence[0] == pytest.approx(best, abs=1e-4)


def test_a_new_class_moves_no_other_and_outlasts_a_restart(model, folder, library):
    model.add_class("fox")
    before = columns(model)
    assert model.add_class("widget 9", Example(IMAGE, BOXES)).kind == "few-shot"
    after = columns(model)
    assert after.items() > before.items()
    with Detector(folder, library, precision="fp32") as later:
        assert columns(later) == after


def test_a_taught_box_is_found_and_stays_when_a_false_alarm_is_rejected(model, folder, library):
    def found_in(picture):
        with Detector(folder, library, precision="fp32", only=["widget 9"]) as alone:
            return alone.detect(picture, tiles="off")

    other = cv2.blur(scene()[0], (15, 15))  # Noise would not outlast being stored as a JPEG.
    model.add_class("widget 9", Example(IMAGE, BOXES), threshold=0.002)
    wrong = found_in(other)[0]
    model.add_class("widget 9", Example(other, not_this=wrong.xyxy), threshold=0.95 * wrong.confidence.item())
    assert iou(found_in(other).xyxy, wrong.xyxy).max(initial=0) < 0.9
    assert iou(found_in(IMAGE).xyxy, np.float32(BOXES)).max() > 0.5


@pytest.mark.parametrize("tiles", ["off", (2, 2)])
@pytest.mark.parametrize("exact", [False, True])
def test_a_videos_first_frame_is_a_picture(model, tiles, exact):
    model.add_class("widget 9", Example(IMAGE, BOXES))
    large = cv2.resize(IMAGE, (400, 300))
    expected = model.detect(large, 0.1, tiles=tiles)
    found = Viewer(model, exact=exact, layout=Layout(tiles=tiles)).see(large).detections()
    assert len(expected) and found.names[0] == expected.names[0]
    assert np.allclose(found.xyxy[0], expected.xyxy[0], atol=0.1)


def test_a_still_camera_keeps_the_tiles_that_auto_gave_it(model):
    model.add_class("widget 9", Example(IMAGE, BOXES))
    viewer = Viewer(model, layout=Layout(tiles="auto"), threshold=0.02)
    first, second = (viewer.see(np.tile(IMAGE, (3, 3, 1))) for _ in range(2))
    assert first.tiles == second.tiles and np.allclose(first.boxes.xyxy, second.boxes.xyxy)
