"""The real model, from the first run on."""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from asd_edge import AsdError, Detector, Example, default_model
from asd_edge.default_model import default_bundle_folder
from asd_export.samples import ASTRONAUT, COFFEE
from asd_runtime.bundle.folder import MANIFEST
from asd_runtime.pictures.geometry import areas, intersections, iou
from asd_runtime.pictures.reading import to_bgr
from tests.support.commands import ROOT, command, json_lines, measured, run
from tests.support.parts import Viewer, columns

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


@pytest.mark.parametrize("margin", [0, 250], ids=["crop", "plain photo"])
def test_a_picture_with_no_box_teaches_a_meaningless_name(real_bundle, margin):
    left, top, right, bottom = BADGE[0]
    crop = to_bgr(ASTRONAUT)[top:bottom, left:right]
    photo = np.pad(cv2.resize(crop, None, fx=3, fy=3), [(margin,) * 2] * 2 + [(0, 0)], constant_values=235)
    with Detector(real_bundle, backend="cpu") as detector:
        detector.add_class("part 7", Example(photo if margin else crop, whole=True))
        assert iou(detector.detect(ASTRONAUT).xyxy[:1], BADGE)[0, 0] > 0.6
        assert not len(detector.detect(COFFEE))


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
    kept = after[iou(after.xyxy, true_box)[:, 0] > 0.9]
    assert len(kept) == 1 and kept.confidence[0] > 0.8 * before.confidence[0]


def pasted(frame, thing, x, y, contrast=1.0):
    result = frame.copy()
    place = result[y : y + thing.shape[0], x : x + thing.shape[1]]
    cv2.addWeighted(thing, contrast, place, 1 - contrast, 0, dst=place)
    return result, np.array([[x, y, x + thing.shape[1], y + thing.shape[0]]])


def head(side):
    return cv2.resize(to_bgr(ASTRONAUT)[20:220, 130:330], (side, side), interpolation=cv2.INTER_AREA)


def is_found(found, box):
    return bool((intersections(found.xyxy, box)[:, 0] > 0.7 * areas(found.xyxy)).any())


@pytest.mark.parametrize(
    ("side", "contrast", "speed"), [(56, 1, 0), (160, 0.4, 0), (120, 1, 0.1)], ids=["small", "faint", "slow"]
)
def test_a_video_finds_what_a_picture_does_and_keeps_no_box_of_what_has_left(real_bundle, side, contrast, speed):
    table = cv2.resize(to_bgr(COFFEE), (768, 576))
    with Detector(real_bundle, backend="cpu", only=["human face"]) as detector:
        viewer = Viewer(detector)
        for _ in range(3):
            viewer.see(table)
        for step in range(40):
            frame, box = pasted(table, head(side), 590 + round(speed * step), 400, contrast)
            found = viewer.see(frame).detections()
        expected = detector.detect(frame)
        assert is_found(expected, box) and iou(found.xyxy, expected.xyxy[:1]).max(initial=0) > 0.7
        assert not is_found([viewer.see(table) for _ in range(3)][-1].detections(), box)


def test_each_further_view_takes_under_45_mb(real_bundle):
    code = "from tests.app.test_default_model import growth_per_view; import sys; print(growth_per_view(sys.argv[1]))"
    assert 40 < float(run("python", "-c", code, real_bundle, cwd=ROOT).stdout) < 45


def growth_per_view(bundle):
    """In megabytes. It is run in a process of its own, which has no freed memory to use again."""
    with Detector(bundle, backend="cpu", only=["spoon"]) as detector:
        viewers, pages = [Viewer(detector) for _ in range(14)], []
        for viewer in viewers:
            viewer.see(to_bgr(COFFEE))
            pages.append(int(Path("/proc/self/statm").read_text().split()[1]))
    return (pages[-1] - pages[3]) * os.sysconf("SC_PAGE_SIZE") / 1e7


@pytest.fixture(scope="module")
def wide_scene():
    """A sharp 4K picture with two small heads in it, and their boxes."""
    picture = np.tile(to_bgr(COFFEE), (7, 8, 1))[:2160, :3840]
    picture, first = pasted(picture, head(56), 700, 1500)
    picture, second = pasted(picture, head(56), 2900, 400)
    return picture, first, second


def test_a_small_box_on_a_large_picture_teaches_and_is_found(real_bundle, wide_scene):
    picture, first, second = wide_scene
    with Detector(real_bundle, backend="cpu") as detector:
        assert not detector.add_class("part 8", Example(picture, first, ignore=second)).unmatched
        best = detector.detect(picture).xyxy[:2]
        assert iou(best, first).max() > 0.5 and iou(best, second).max() > 0.5
        assert iou(detector.detect(picture, tiles="off").xyxy, second).max(initial=0) < 0.5


def test_the_first_releases_default_model_is_updated_and_keeps_its_classes(
    real_bundle, home, monkeypatch, caplog, request
):
    """Such a bundle is this one without its token graphs."""
    folder = default_bundle_folder()
    request.addfinalizer(lambda: shutil.rmtree(folder))  # onnx refuses weights that have a second hard link.
    shutil.copytree(
        real_bundle, folder, copy_function=os.link, ignore=shutil.ignore_patterns("*-tokens.onnx", MANIFEST)
    )
    old = json.loads((real_bundle / MANIFEST).read_text()) | {"asd_edge_bundle": 1, "tokens": None}
    (folder / MANIFEST).write_text(json.dumps(old))
    monkeypatch.setattr(default_model, "_FIRST_RELEASES_BANK", old["checksums"]["bank.safetensors"])

    def offline(folder):
        raise AsdError("There is no network", "Connect.")

    monkeypatch.setattr(default_model, "_export_default", offline)
    with Detector(classes="mine.db") as detector:
        detector.add_class("spoon")
        before = columns(detector)
        assert Viewer(detector).see(to_bgr(COFFEE)).detections().names[0] == "spoon"
    assert caplog.text.count("was not updated") == 1

    def export(folder):
        shutil.rmtree(folder)
        shutil.copytree(real_bundle, folder, copy_function=os.link)

    monkeypatch.setattr(default_model, "_export_default", export)
    assert not default_model.open_bundle(None).manifest.tokens, "it is tried once a day"
    shutil.rmtree(home / "cache/facts")
    assert default_model.open_bundle(None).manifest.tokens
    with Detector(classes="mine.db") as detector:
        assert columns(detector) == before
