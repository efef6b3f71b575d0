"""What users stored with the first release opens whole."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest

from asd_edge import Detector, Example
from asd_export.exporting import ExportSettings, export
from asd_runtime.cameras.camera import CameraSettings
from asd_runtime.cameras.setup import make_cameras
from asd_runtime.cameras.sources import open_source
from asd_runtime.inference import pipeline
from asd_runtime.pictures.geometry import iou
from asd_runtime.tracking.totals_file import TotalsFile
from tests.released.make import PROBE, detections, picture
from tests.support.commands import json_lines, run
from tests.support.parts import library_of
from tests.support.tiny import RED

STORED = Path(__file__).with_name("v1")
EXPECTED = json.loads((STORED / "expected.json").read_text())


def assert_same_boxes(bundle, expected, library=None, only=None):
    """Each of the release's boxes is there. Any other among them is a class that lost its box, scoring under 0.05."""
    with Detector(bundle, library, "cpu", precision="fp32", only=only) as detector:
        found = detector.detect(PROBE, 0).records()
    names = {box["name"] for box in expected}
    for box in expected:
        close = box | {"score": pytest.approx(box["score"], abs=2e-4), "box": pytest.approx(box["box"], abs=0.11)}
        found.remove(close)
    assert all(box["score"] <= max(0.05, expected[-1]["score"] + 2e-4) for box in found if box["name"] in names)


def examples_of(library, name):
    for number, (marks, title) in library.example_marks(name).items():
        drawn = {key: value for key, value in asdict(marks).items() if key in ("boxes", "ignore", "not_this", "whole")}
        yield json.loads(json.dumps([library.example(name, number).digest, drawn, title]))


@pytest.mark.parametrize("name", ["classes.db", "export.safetensors", "backup.safetensors"])
def test_classes_examples_and_scores(bundle, library, name):
    expected = EXPECTED[name]
    if name == "classes.db":
        shutil.copy(STORED / name, library)
    with Detector(bundle, library) as detector:
        classes = library_of(detector)
        if name != "classes.db":
            classes.import_from(STORED / name)
        for key, summaries in (("classes", classes.summaries()), ("removed", classes.removed())):
            assert list(map(asdict, summaries)) == [each | {"quality": ANY} for each in expected[key]]
        assert {each: list(examples_of(classes, each)) for each in detector.classes} == expected["examples"]
    if name == "export.safetensors":
        assert_same_boxes(bundle, expected["detections"], library)
    else:  # Examples are fitted again, to the richer features.
        imported = [box for box in expected["detections"] if box["name"] == "imported blue" and box["score"] > 0.05]
        assert_same_boxes(bundle, imported, library)
        assert detections(bundle, library)[0] == expected["detections"][0] | {"score": pytest.approx(0.85, abs=0.1)}


def test_its_classes_can_be_restored_and_taught_further(bundle, library):
    with Detector(bundle, shutil.copy(STORED / "classes.db", library)) as detector:
        detector.restore_class("green")
        assert detector.add_class("red", Example(*picture((RED, 0, 3), seed=7))).objects == 3
        assert {"red", "green", "imported blue"} <= set(detector.detect(PROBE).names)
        orange, rejected = picture(((30, 90, 230), 2, 2), seed=1)
        found = detector.detect(orange)
        assert iou(found.xyxy[np.equal(found.names, "red")], np.array(rejected)).max(initial=0) < 0.5


def test_totals_carry_over_without_their_passwords(tmp_path):
    path = shutil.copy(STORED / "totals.db", tmp_path / "totals.db")
    assert b"hunter2" in path.read_bytes()
    for address, total in EXPECTED["totals.db"].items():
        (camera,) = make_cameras([(open_source(address), CameraSettings())], TotalsFile(path))
        assert [counter.name for counter in camera.counting.counters()] == ["gate", "bay"]
        assert [(row["counter"], row["total"]) for row in camera.counting.totals()] == [("bay", 1), ("gate", total)]
        assert b"hunter2" not in path.read_bytes()


def test_a_bundle(made_by_the_release, clip):
    folder = made_by_the_release("large")
    expected = json.loads((folder / "expected.json").read_text())["bundle"]
    assert_same_boxes(folder / "bundle", expected, only=["cat", "dog"])
    done = run("asd-edge", "--model", folder / "bundle", "--source", clip, "--only", "cat")
    assert len(json_lines(done.stdout)) == 12


def test_a_training_run_and_its_bundle(made_by_the_release, tmp_path, monkeypatch):
    # Its boxes lie all over each other. The release did not lower the scores of those that give way.
    monkeypatch.setattr(pipeline, "demoted", lambda found, *_: found)
    pytest.importorskip("timm")
    folder = made_by_the_release("run")
    expected = json.loads((folder / "expected.json").read_text())["bundle"]
    for bundle in (folder / "bundle", export(str(folder / "run"), tmp_path / "new", ExportSettings()).folder):
        assert_same_boxes(bundle, expected, only=["cat", "fox"])
