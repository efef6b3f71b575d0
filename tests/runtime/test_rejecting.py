"""What the user rejects goes, and what they do not reject stays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asd_edge import AsdError, Example
from asd_edge.datasets import read_dataset
from asd_edge.datasets.examples import counter_examples_in, examples_of
from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.contract import Regions, logit
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.examples import Marks
from asd_runtime.classes.teaching.rejecting import Rejection, apply_rejections
from asd_runtime.pictures.geometry import iou
from tests.support.commands import run
from tests.support.labelled import squares, write_voc, write_yolo
from tests.support.parts import columns, library_of
from tests.support.tiny import RED, scene

TRUE_BOX, NESTED_BOX = (0.2, 0.2, 0.6, 0.8), (0.2, 0.2, 0.6, 0.54)  # IoU 0.57, which NMS lets pass


def nested_duplicate(seed, difference):
    """A class, its bank, and a picture with a true box and a weaker one inside it, whose features differ this much."""
    generator = np.random.default_rng(seed)
    axis = np.eye(64, dtype=np.float32)[0]
    column = Column(axis, -4.0)
    bank = Bank.of([generator.normal(size=(400, 64)).astype(np.float32)], 1, column)
    true = generator.normal(size=64) * (1 - axis) + 5 * axis
    duplicate = true + difference * (generator.normal(size=64) * (1 - axis) - axis)
    regions = Regions(np.array([true, duplicate], np.float32), np.array([TRUE_BOX, NESTED_BOX], np.float32))
    return column, bank, regions


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([0.03, 0.1, 0.3]))
def test_a_duplicate_goes_and_the_true_box_keeps_its_score(seed, threshold):
    column, bank, regions = nested_duplicate(seed, 1.0)
    rejection = Rejection(regions, Marks(not_this=(NESTED_BOX,)), threshold)
    corrected, left_out = apply_rejections(column, [rejection], regions.features[:0], bank, 0.6)
    true, duplicate = corrected.logits(regions.features)
    assert not left_out and duplicate < logit(threshold) and true > column.logits(regions.features)[0] - 0.05


def test_a_duplicate_that_cannot_be_told_from_the_true_box_is_left_out():
    column, bank, regions = nested_duplicate(0, 0.02)
    rejection = Rejection(regions, Marks(not_this=(NESTED_BOX,)), 0.1)
    assert apply_rejections(column, [rejection], regions.features[:0], bank, 0.6) == (column, [0])


def best_on(found, box):
    return float(found.confidence[iou(found.xyxy, np.array([box], np.float32))[:, 0] > 0.8].max(initial=0))


@pytest.mark.parametrize(("own", "of_the_run"), [(0.03, None), (None, 0.03)])
def test_a_rejection_aims_below_the_threshold_in_force(detector, red_example, own, of_the_run):
    """The false alarm scores below the model's threshold already."""
    detector.add_class("red", red_example, threshold=own)
    for green in range(90, 230, 5):
        image, (wrong, right) = scene(((30, green, 230), 1, 1), (RED, 5, 4), seed=4)
        before = detector.detect(image, of_the_run)
        if best_on(before, wrong) < 0.06:
            break
    library_of(detector).add("red", [Example(image, not_this=[wrong])], run_threshold=of_the_run)
    after = detector.detect(image, of_the_run)
    assert best_on(before, wrong) > 0.03 and not best_on(after, wrong)
    assert best_on(after, right) > 0.9 * best_on(before, right) > 0


def test_a_rejection_that_would_cost_true_boxes_says_so_and_changes_nothing(detector, library, red_example):
    detector.add_class("red", red_example)
    before, stored = columns(detector), library.read_bytes()
    next_frame = red_example.image.copy()
    next_frame[-8:, :8] = 0
    with pytest.raises(AsdError, match=r"too like a true 'red'.*nothing was changed"):
        detector.add_class("red", Example(next_frame, not_this=red_example.boxes[:1]))
    assert columns(detector) == before and library.read_bytes() == stored


def test_nothing_can_be_rejected_at_a_threshold_of_0(detector, red_example):
    with pytest.raises(AsdError, match="Raise the threshold"):
        detector.add_class("red", Example(red_example.image, not_this=red_example.boxes), threshold=0)


def test_a_counter_example_never_erases_taught_boxes(detector, red_example, caplog):
    detector.add_class("red", red_example)
    with pytest.raises(AsdError, match="was taught as showing the class"):
        detector.add_class("red", Example(red_example.image))
    assert detector.add_class("red", [Example(red_example.image), Example(scene(seed=5)[0])]).objects == 2
    assert "keep their boxes" in caplog.text


def test_a_dataset_gives_examples_and_then_its_empty_pictures_as_counter_examples(bundle, tmp_path):
    write_yolo(tmp_path / "set", squares(4, ["cat"]) | {"empty.png": (scene(seed=9)[0], [])})
    add = "asd-edge", "classes", "add", "road damage", "--model", bundle
    assert "from 3 of 3 objects" in run(*add, "--examples", "set", "--shots", 3).stderr
    assert "from 3 of 3 objects" in run(*add, "--counter-examples", "set").stderr


def test_counter_examples_leave_out_the_label_that_taught_the_class(detector, tmp_path):
    dogs = {"dog.png": (scene(((40, 200, 40), 1, 1))[0], [("dog", [32, 32, 96, 96])])}
    write_voc(tmp_path / "set", squares(5, ["cat"]) | dogs)
    detector.add_class("pet", examples_of(read_dataset(tmp_path / "set"), "cat", 1))
    taught = library_of(detector).taught_pictures("pet")
    assert [example.image.name for example in counter_examples_in(tmp_path / "set", "pet", taught)] == ["dog.png"]
    other_thing = write_voc(tmp_path / "dogs", dogs)
    assert len(counter_examples_in(other_thing, "pet", taught)) == 1


def test_what_was_cached_for_one_class_does_not_change_another(bundle, detector, red_example, monkeypatch):
    monkeypatch.setattr("asd_runtime.classes.teaching.seeing._KEPT_NUMBERS", 1000)
    detector.add_class("cat", red_example, text="dog")
    detector.add_class("cat", text="zebra")
    with type(detector)(bundle) as fresh:
        fresh.add_class("cat", red_example, text="zebra")
        assert columns(fresh) == columns(detector)
