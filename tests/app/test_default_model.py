"""The real model, from the first run on."""

import os

import cv2
import numpy as np
import pytest

from asd_edge import Detector, Example
from asd_export.samples import ASTRONAUT, COFFEE
from asd_runtime.pictures.geometry import areas, intersections, iou
from asd_runtime.pictures.reading import to_bgr
from tests.support.commands import command, json_lines, measured

pytestmark = pytest.mark.real

FACE, BADGE = np.array([[180, 72, 271, 180]]), np.array([[133, 342, 209, 424]])


@pytest.fixture(scope="module")
def owl(real_bundle):
    with Detector(real_bundle, backend="cpu") as detector:
        yield detector


def test_the_first_run_needs_no_pytorch_and_under_2_gb(first_run, workshop):
    printed, megabytes = first_run
    assert "human face" in printed and "spoon" in printed and megabytes < 2000
    assert cv2.imread(str(workshop / "demo/astronaut.jpg")).shape == (512, 512, 3)


def test_later_runs_are_offline_and_under_500_mb(real_bundle, workshop, tmp_path):
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 5, (1280, 720))
    for _ in range(3):
        writer.write(cv2.resize(to_bgr(COFFEE), (1280, 720)))
    writer.release()
    environment = {
        "ASD_EDGE_HOME": str(workshop / "home"),
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(tmp_path / "none"),
    }
    arguments = "--source", "clip.avi", "--add-class", "spoon", "--classes", "mine.db", "--backend", "cpu"
    printed, megabytes = measured(command("asd-edge", *arguments), env=os.environ | environment)
    assert [line["detections"][0]["name"] for line in json_lines(printed)] == ["spoon"] * 3 and megabytes < 500


@pytest.mark.parametrize(
    ("side", "width", "height"), [(512, 1500, 512), (512, 512, 1300), (64, 72, 64), (2048, 3840, 2160)]
)
def test_boxes_land_on_the_object(owl, side, width, height):
    owl.add_class("human face")
    frame = np.full((height, width, 3), 128, np.uint8)
    frame[-side:, -side:] = cv2.resize(to_bgr(ASTRONAUT), (side, side), interpolation=cv2.INTER_AREA)
    found = owl.detect(frame, 0.05)
    expected = FACE * side / 512 + (width - side, height - side) * 2
    assert owl.backend.endswith("INT8") and iou(found.xyxy[:1], expected)[0, 0] > 0.6


def test_one_box_teaches_a_meaningless_name(owl):
    owl.add_class("part 7", Example(ASTRONAUT, BADGE))
    found = owl.detect(to_bgr(ASTRONAUT)[150:, :400])
    best = found[np.array(found.names) == "part 7"][0]
    assert iou(best.xyxy, BADGE - (0, 150) * 2)[0, 0] > 0.6
    assert "part 7" not in owl.detect(COFFEE).names


def test_rejecting_a_duplicate_leaves_the_true_box(real_bundle):
    with Detector(real_bundle, backend="cpu") as detector:
        detector.add_class("astronaut", threshold=0.01)
        before = detector.detect(ASTRONAUT)
        true_box = before.xyxy[:1]
        nested = intersections(before.xyxy, true_box)[:, 0] > 0.9 * areas(before.xyxy)
        duplicate = before.xyxy[1:][nested[1:]][:1]
        detector.add_class("astronaut", Example(ASTRONAUT, not_this=duplicate))
        after = detector.detect(ASTRONAUT)
    assert len(duplicate) and iou(after.xyxy, duplicate).max() < 0.7
    assert iou(after.xyxy[:1], true_box).item() > 0.9 and after.confidence[0] > 0.8 * before.confidence[0]
