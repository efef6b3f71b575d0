"""Classes that are taught together, and what a lesson says of itself."""

import json

import numpy as np

from asd_edge import Example
from asd_runtime.bundle.columns import ActiveClass, ClassMatrix, Column
from asd_runtime.bundle.contract import Regions
from asd_runtime.classes.editing import Addition
from asd_runtime.inference.scoring import winners
from tests.support.commands import run
from tests.support.labelled import squares, write_coco
from tests.support.parts import columns, library_of, pipeline_of
from tests.support.tiny import BLUE, RED, scene

ORANGE = (30, 90, 230)


def examples(colour, count=5, grown=0):
    scenes = [scene((colour, 1 + n % 5, 1 + n * 2 % 5), seed=n) for n in range(count)]
    return [Example(image, np.add(boxes, (0, 0, 0, grown))) for image, boxes in scenes]


def test_a_look_alike_sharpens_its_neighbour_and_moves_no_other(detector):
    detector.add_class("part 1", examples(RED))
    detector.add_class("part 2", examples(BLUE))
    before = columns(detector)
    change = detector.add_class("part 3", examples(ORANGE))
    assert change.sharpened == ("part 1",) and columns(detector)["part 2"] == before["part 2"]
    assert change.quality.recall > 0.8
    for colour, name in ((RED, "part 1"), (ORANGE, "part 3")):
        assert detector.detect(scene((colour, 3, 3), seed=9)[0]).names[0] == name


def test_boxes_come_out_as_the_user_draws_them(detector):
    detector.add_class("red", examples(RED, grown=12))
    left, top, right, bottom = detector.detect(scene((RED, 3, 3), seed=9)[0]).xyxy[0]
    assert np.allclose((right - left, bottom - top), (64, 76), atol=2)


def test_each_picture_goes_through_the_network_once(detector, monkeypatch):
    passes, regions = [], pipeline_of(detector).regions
    monkeypatch.setattr(pipeline_of(detector), "regions", lambda *views: passes.append(1) or regions(*views))
    scenes, names = [scene((RED, n, 0), (BLUE, n, 4), seed=n) for n in range(6)], ["red", "blue"]
    lessons = [
        Addition(name, [Example(image, [boxes[n]], others={names[1 - n]: [boxes[1 - n]]}) for image, boxes in scenes])
        for n, name in enumerate(names)
    ]
    library_of(detector).add_all(lessons)
    assert len(passes) == 6


def test_the_more_specific_of_two_fitting_classes_gets_the_box():
    animal, dog = Column(np.float32([1, 0]), 0.5), Column(np.float32([0, 1]), 0)
    classes = ClassMatrix(
        [ActiveClass("animal", "few-shot", animal), ActiveClass("dog", "few-shot", dog, within=("animal",))]
    )
    regions = Regions(np.float32([[1, 1], [1, -9]]), np.zeros((2, 4), np.float32))
    assert winners(regions, classes.logits(regions.features), classes, np.full(2, 0.1)).labels.tolist() == [1, 0]


def test_a_dataset_in_one_command_then_eval_and_suggestions(bundle, tmp_path):
    data, model = write_coco(tmp_path / "data", squares(8)), ("--model", bundle)
    taught = run("asd-edge", "classes", "add", "--examples", data, "--shots", 5, *model)
    assert taught.stderr.count("Estimated precision") == 2
    listed = [line.split() for line in run("asd-edge", "classes", "list", *model).stdout.splitlines()[2:]]
    assert [len(row) for row in listed] == [5, 5], "a name, a kind, its pictures, its precision and its recall"
    scored = run("asd-edge", "eval", "--data", data, "--html", "a.html", "--apply-thresholds", *model)
    assert "taught these classes" in scored.stderr and "<table>" in (tmp_path / "a.html").read_text()
    assert all(
        each["threshold"] >= 0.01 for each in json.loads(run("asd-edge", "classes", "list", "--json", *model).stdout)
    )

    write_coco(tmp_path / "new", {f"n{n}.png": (scene((RED, n, n), seed=20 + n)[0], []) for n in range(7)})
    run("asd-edge", "classes", "suggest", "--source", "new/images", "--output", "next", *model)
    suggested = json.loads((tmp_path / "next/instances.json").read_text())
    assert len(suggested["images"]) == 5 and len(suggested["annotations"]) >= 5
