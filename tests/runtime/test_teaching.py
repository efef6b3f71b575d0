from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asd_edge import AsdError, Example
from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.contract import Regions, sigmoid
from asd_runtime.classes.teaching import augmenting
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.evidence import Evidence
from asd_runtime.classes.teaching.fitting import fit
from asd_runtime.classes.teaching.logistic import Regression
from asd_runtime.pictures.geometry import iou
from tests.support.parts import class_inputs, library_of, pipeline_of
from tests.support.tiny import BLUE, GREEN, RED, scene


def score_on(detector, name, image, box):
    """A class's score on the region at `box`, whichever class would win it."""
    column = next(entry.column for entry in library_of(detector).in_use() if entry.name == name)
    regions = pipeline_of(detector).regions(image)
    return sigmoid(column.logits(regions.features))[iou(regions.boxes, np.array([box])).argmax()]


def test_a_meaningless_name_is_learnt_from_examples(detector, red_example):
    change = detector.add_class("part 7", [red_example])
    assert (change.kind, change.objects, change.unmatched) == ("few-shot", 2, ())
    image, boxes = scene((RED, 4, 1), (BLUE, 1, 5), seed=1)
    found = detector.detect(image)
    assert found.names[0] == "part 7" and iou(found.xyxy[:1], np.array(boxes))[0, 0] > 0.8
    assert not len(detector.detect(scene(seed=2)[0]))


def test_teaching_changes_no_other_column(detector, red_example):
    detector.add_class("cat")
    detector.add_class("blue", Example(*scene((BLUE, 3, 3))))
    before = class_inputs(detector, 0.1)
    detector.add_class("red", red_example)
    after = class_inputs(detector, 0.1)
    assert (
        after.weights[:, :2].tobytes() == before.weights.tobytes() and after.bias[:2].tobytes() == before.bias.tobytes()
    )


def test_a_zero_shot_class_becomes_few_shot_and_stays_so(detector, red_example):
    assert detector.add_class("red").kind == "zero-shot"
    assert detector.add_class("red", red_example).kind == "few-shot"
    for again in (detector.add_class("RED"), detector.add_class("red", red_example)):
        assert (again.kind, again.changed, again.objects) == ("few-shot", False, 2)


def test_unboxed_look_alikes_are_not_background(detector):
    image, boxes = scene((RED, 0, 0), (RED, 3, 0), (RED, 0, 3), (RED, 3, 3), (RED, 5, 5))
    detector.add_class("red", Example(image, boxes[:1]))
    assert all(score_on(detector, "red", image, box) > 0.1 for box in boxes)


@pytest.mark.parametrize("whole_picture", [True, False])
def test_a_counter_example_removes_a_false_alarm(detector, red_example, whole_picture):
    detector.add_class("red", red_example)
    orange, boxes = scene(((30, 90, 230), 2, 2))
    assert score_on(detector, "red", orange, boxes[0]) > 0.1
    detector.add_class("red", Example(orange, not_this=None if whole_picture else boxes))
    assert (
        score_on(detector, "red", orange, boxes[0])
        < 0.1
        < score_on(detector, "red", red_example.image, red_example.boxes[0])
    )


def test_one_more_example_costs_one_more_pass(detector, monkeypatch):
    detector.add_class("green", [Example(*scene((GREEN, n, n), seed=n)) for n in range(6)])
    passes, regions = [], pipeline_of(detector).regions
    monkeypatch.setattr(pipeline_of(detector), "regions", lambda *views: passes.append(1) or regions(*views))
    assert detector.add_class("green", Example(*scene((GREEN, 0, 5)))).objects == 7
    assert len(passes) == 1


def test_an_unmatched_box_is_reported(detector, red_example):
    change = detector.add_class("red", Example(red_example.image, [*red_example.boxes, [200, 10, 203, 13]]))
    assert change.objects == 3 and len(change.unmatched) == 1 and "79% across" in change.unmatched[0]
    with pytest.raises(AsdError, match="no region that matches"):
        detector.add_class("speck", Example(red_example.image, [200, 10, 203, 13]))
    assert detector.classes == ["red"]


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ([[0.1, 0.1, 0.5, 0.5]], "not pixels"),
        ([[300, 300, 400, 400]], "no area"),
        ([[1, 2, 3]], "four finite"),
        ([[1, 2, np.nan, 4]], "four finite"),
        ([[1, 2, 3, 4], [1]], "not rows"),
    ],
)
def test_bad_boxes(detector, boxes, cause):
    with pytest.raises(AsdError, match=cause):
        detector.add_class("red", Example(scene()[0], boxes))


def test_too_many_examples_are_refused_before_any_is_read(detector):
    with pytest.raises(AsdError, match="at most 2,000"):
        detector.add_class("red", (Example("missing.jpg") for _ in iter(int, 1)))


@given(st.integers(0, 70), st.integers(0, 50), st.sampled_from([(20, 10), (90, 70)]))
def test_every_view_moves_the_boxes_with_the_pixels(x, y, size):
    image = np.zeros((80, 100, 3), np.uint8)
    x, y = min(x, 99 - size[0]), min(y, 79 - size[1])
    image[y : y + size[1], x : x + size[0]] = 255
    box = np.array([[x, y, x + size[0], y + size[1]]]) / (100, 80, 100, 80)
    plain = augmenting.Labelled(image, box, box[:0])
    for change in augmenting.augmentations(plain):
        view = change(plain)
        for left, top, right, bottom in np.rint(view.boxes * np.tile(view.image.shape[1::-1], 2)).astype(int):
            assert view.image[top + 2 : bottom - 2, left + 2 : right - 2].min() == 255


@given(st.integers(0, 1000))
def test_regression_ends_near_the_minimum(seed):
    generator = np.random.default_rng(seed)
    x, targets = generator.normal(size=(60, 5)).astype(np.float32), generator.integers(0, 2, 60)
    weights, offsets = generator.random(60), generator.normal(0, 3, 60)

    def gradient(v):
        return np.linalg.norm((weights * (sigmoid(x @ v + offsets) - targets)) @ x + v)

    assert gradient(Regression(x, targets, weights, offsets).solve()) < 0.02 * gradient(np.zeros(5)) + 0.01


def test_a_dense_models_repeated_regions_do_not_silence_a_class():
    """The name finds its object. It responds more weakly to two other things, each of which has 20 regions."""
    generator = np.random.default_rng(0)
    axis = np.eye(8, dtype=np.float32)[0]
    start, wanted = Column(axis, -4.0), 3.5 * axis[None]
    bank = Bank.of([generator.normal(size=(300, 8)).astype(np.float32)], 1, start)
    others = 2.5 * axis + np.outer([3, -3], np.eye(8)[1])
    features, boxes = (
        np.vstack([wanted, others.repeat(20, axis=0)]).astype(np.float32),
        np.tile([0.0, 0, 1, 1], (41, 1)),
    )
    evidence = [Evidence(Regions(features, boxes), boxes[:1], np.array([0]), np.arange(41) > 0, True, objects=1)]
    changes = [fit(evidence, start, bank, Mock(threshold=0.3, regions_per_object=n)).change for n in (20, 1)]
    counted_once, counted_each = (start.logits(wanted) + wanted @ each[:-1] + each[-1] for each in changes)
    assert counted_each < counted_once and sigmoid(counted_once) > 0.3
