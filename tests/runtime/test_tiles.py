"""Tiles, and one box for each object."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor, wait

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asd_edge import AsdError, Example
from asd_runtime.bundle.columns import ActiveClass, ClassMatrix, Column
from asd_runtime.bundle.contract import Candidates
from asd_runtime.bundle.folder import Bundle
from asd_runtime.cameras.stills import Pictures
from asd_runtime.classes.teaching.examples import ExampleReader
from asd_runtime.common import limits
from asd_runtime.inference.layout import Layout, View, grid, parse_tiles
from asd_runtime.inference.merging import Findings, Look, merge
from asd_runtime.inference.planning import TilePlan
from asd_runtime.inference.tidying import demoted, gives_way
from asd_runtime.inference.tiling import Pyramid
from asd_runtime.pictures import reading
from asd_runtime.pictures.geometry import Crop
from tests.support.commands import json_lines, refusal, run
from tests.support.parts import Viewer, teach_best_box_only
from tests.support.tiny import RED, scene

AREA = Crop(0, 0, 1000, 750)
NOISE = np.random.default_rng(0).integers(0, 255, (750, 1000, 3), dtype=np.uint8)


@pytest.fixture
def manifest(bundle):
    return Bundle(bundle).manifest


@pytest.mark.parametrize(
    ("text", "tiles"),
    [
        ("auto", "auto"),
        (" OFF ", "off"),
        ("3x2", (3, 2)),
        ("3 × 2", (3, 2)),
        ("4X1", (4, 1)),
        ("1x1", "off"),
        ((2, 5), (2, 5)),
    ],
)
def test_tiles_as_typed(text, tiles):
    assert parse_tiles(text) == tiles


@pytest.mark.parametrize("text", ["", "3", "0x2", "-1x2", "100x100", "2x2x2", None, "9" * 5000 + "x1"])
def test_bad_tiles(text):
    with pytest.raises(AsdError, match="Give auto, off, or a grid"):
        parse_tiles(text)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 6), st.integers(2, 6))
def test_a_grid_covers_its_area_and_no_more(width, height, columns, rows):
    covered = np.zeros((310, 310), int)
    for tile in (tiles := grid(area := Crop(5, 7, width, height), columns, rows)):
        tile.of(covered)[...] = 1
    assert not tiles or covered.sum() == area.of(covered).sum() == width * height


def look(part, *boxes):
    """Boxes in the picture's pixels, each with its score."""
    rows = np.array(boxes, np.float32).reshape(-1, 5)
    xyxy = ((rows[:, :4] - (part.x, part.y) * 2) / ((part.width, part.height) * 2)).astype(np.float32)
    return Look(View(part, (part.width, part.height)), Candidates(xyxy, rows[:, 4], np.zeros(len(rows), np.int32)))


def test_one_object_is_one_box_across_seams_and_scales(manifest):
    left, right = grid(AREA, 2, 1)  # They share 444 to 556.
    in_both, cut, large = (460, 100, 540, 180), (400, 300, 556, 500), (400, 300, 700, 500)
    looks = [
        look(AREA, (450, 90, 560, 150, 0.9), (100, 100, 130, 130, 0.8), (*large, 0.5)),
        look(left, (*in_both, 0.6), (*cut, 0.9), (0, 0, 40, 40, 0.3)),
        look(right, (*in_both, 0.7)),
    ]
    found = merge(looks, np.float32([0.1]), manifest)
    assert np.allclose(found.boxes, [in_both, large, (0, 0, 40, 40)], atol=0.1)


def plan_with_hints(manifest, boxes):
    plan = TilePlan(Pyramid(AREA, manifest), 48)
    while plan.add_for_hints(NOISE, np.float32(boxes), np.ones(len(boxes))):
        pass
    return plan.tiles


def test_auto_goes_closer_only_where_things_are_small(manifest):
    assert not plan_with_hints(manifest, [(100, 100, 500, 500)])
    (closer,) = plan_with_hints(manifest, [(100, 100, 220, 220)])
    closest = plan_with_hints(manifest, [(100, 100, 140, 140)])
    assert closer in closest and len(closest) == 2 and all(tile.x <= 100 and tile.y <= 100 for tile in closest)
    assert not Pyramid(Crop(0, 0, 160, 120), manifest).tiles


def test_an_enlarged_picture_has_nothing_more_to_show(manifest):
    blurred = cv2.resize(NOISE[:40, :50], (1000, 750), interpolation=cv2.INTER_CUBIC)
    assert not TilePlan(Pyramid(AREA, manifest), 48).add_for_hints(blurred, np.float32([(9, 9, 99, 99)]), np.ones(1))


def watch(plan, seconds, boxes, cost=lambda tiles: 0.0, spare=None):
    """Each frame's tiles, at four frames a second. Every view that holds a box sees it."""
    layouts = []
    for now in np.arange(*seconds, 0.25):
        parts = [AREA, *plan.tiles]
        looks = [
            look(p, *(b for b in boxes if p.x <= b[0] and p.y <= b[1] and b[2] <= p.xyxy[2] and b[3] <= p.xyxy[3]))
            for p in parts
        ]
        plan.review(NOISE, looks, 1, now, cost(len(plan.tiles)), spare)
        layouts.append(tuple(plan.tiles))
    return layouts


def test_a_cameras_tiles_are_learnt_kept_steady_and_given_up_slowly(manifest):
    plan, far = TilePlan(Pyramid(AREA, manifest), 24), [(100, 20, 220, 140, 0.2), (200, 400, 600, 740, 0.9)]
    assert watch(plan, (0, 5), [])[-1] == ()
    learnt = watch(plan, (5, 30), far)
    assert len(set(learnt[8:])) == 1 and [tile.y for tile in learnt[-1]] == [0]
    assert set(watch(plan, (30, 300), [])) == {learnt[-1]}
    assert watch(plan, (4000, 4001), [(100, 20, 220, 140, 0.9)])[-1] == learnt[-1], "what it finds for sure keeps it"
    plan.review(NOISE, [look(AREA)], 1, 9000, 0, None)
    assert not plan.tiles


def test_a_live_camera_gets_only_the_tiles_that_it_has_time_for(manifest):
    crowd = [(x, y, x + 30, y + 30, 0.2) for x in range(20, 960, 90) for y in range(20, 700, 90)]
    plan = TilePlan(Pyramid(AREA, manifest), 24)
    assert len(watch(plan, (0, 30), crowd, lambda tiles: 0.01 * (1 + tiles), spare=0.055)[-1]) == 3
    assert len(watch(plan, (30, 40), crowd, lambda tiles: 0.02 * (1 + tiles), spare=0.055)[-1]) == 1
    assert len(watch(TilePlan(Pyramid(AREA, manifest), 5), (0, 30), crowd)[-1]) == 5


CLASSES = ClassMatrix(
    [
        ActiveClass(name, "zero-shot", Column(np.float32(w), 0))
        for name, w in [("car", (1, 0)), ("van", (1, 0.5)), ("rider", (0, 1))]
    ]
)
ROW = [(100 * n, 100, 100 * n + 90, 200, 0.3, 0) for n in range(4)]


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        ([(0, 0, 100, 100, 0.6, 1), (0, 0, 100, 85, 0.5, 0)], [0]),  # a car or a van
        ([(0, 0, 100, 100, 0.6, 2), (0, 0, 100, 85, 0.5, 0)], [0, 1]),  # a rider on it
        ([(0, 0, 100, 100, 0.6, 2), (0, 0, 100, 98, 0.5, 0)], [0]),
        ([(0, 100, 400, 200, 0.4, 0), *ROW], [1, 2, 3, 4]),  # around a row
        ([(0, 100, 400, 200, 0.9, 0), *ROW], [0, 1, 2, 3, 4]),  # a sure object, with parts that look alike
        ([(0, 100, 400, 200, 0.4, 2), *ROW], [0, 1, 2, 3, 4]),  # around things of another class
        ([ROW[0], (0, 0, 1000, 750, 0.15, 0)], [0]),  # weakly around the frame
        ([(0, 0, 1000, 750, 0.15, 0)], [0]),  # a close-up
        ([], []),
    ],
)
def test_one_object_has_one_box(rows, kept):
    table, thresholds = np.array(rows, np.float32).reshape(-1, 6), np.full(3, 0.1, np.float32)
    found = Findings(table[:, :4], table[:, 4], table[:, 5].astype(np.int32), None)
    result = demoted(found, gives_way(found, CLASSES, thresholds, AREA), thresholds)
    assert np.array_equal(result.boxes, table[kept, :4]) and np.array_equal(result.scores, table[kept, 4])


@pytest.mark.parametrize(
    ("kind", "inner", "scores", "expected"),
    [
        ("few-shot", (0, 0, 50, 50), (0.8, 0.3), [False, True]),  # a part
        ("few-shot", (0, 0, 50, 50), (0.3, 0.8), [False, True]),  # the surroundings
        ("few-shot", (0, 0, 50, 50), (0.8, 0.5), [False, False]),  # one in front of another
        ("few-shot", (0, 0, 20, 20), (0.8, 0.3), [False, False]),  # one that is far off
        ("zero-shot", (0, 0, 50, 50), (0.8, 0.3), [False, False]),
    ],
)
def test_of_a_taught_classs_nested_boxes_a_much_weaker_one_gives_way(kind, inner, scores, expected):
    classes = ClassMatrix([ActiveClass("hole", kind, Column(np.float32([1, 0]), 0))])
    found = Findings(np.float32([(0, 0, 100, 100), inner]), np.float32(scores), np.zeros(2, np.int32), None)
    best_first = found.rows(np.argsort(-found.scores))
    assert gives_way(best_first, classes, np.float32([0.1]), AREA).tolist() == expected


def test_a_box_below_its_own_threshold_displaces_none():
    found = Findings(np.float32([(0, 0, 99, 99)] * 2), np.float32([0.4, 0.2]), np.int32([1, 0]), None)
    assert gives_way(found, CLASSES, np.float32([0.1, 0.5, 0.1]), AREA).tolist() == [True, False]


def two_scenes():
    """A picture whose two tiles are each one of the tiny model's scenes, and the box in the second."""
    picture, (second, boxes) = np.hstack([scene()[0]] * 2)[:, :461].copy(), scene((RED, 4, 3))
    picture[:, 205:] = second
    return picture, np.add(boxes, (205, 0) * 2)


def test_a_grid_through_python_the_command_and_a_camera(detector, bundle, library, red_example):
    teach_best_box_only(detector, red_example)
    picture, boxes = two_scenes()
    assert np.allclose(detector.detect(picture, tiles="2x1").xyxy, boxes, atol=6)
    framed = cv2.copyMakeBorder(picture, 30, 0, 20, 0, cv2.BORDER_CONSTANT)
    assert np.allclose(
        detector.detect(framed, tiles=(2, 1), crop=(20, 30, 999, 999)).xyxy - (20, 30) * 2, boxes, atol=6
    )

    cv2.imwrite("wide.png", picture)
    options = "--model", bundle, "--classes", library, "--source", "wide.png", "--tiles"
    (line,) = json_lines(run("asd-edge", *options, "2x1").stdout)
    assert np.allclose([each["box"] for each in line["detections"]], boxes, atol=6)
    assert "for tiles" in refusal("asd-edge", *options, "many")

    viewer, empty = Viewer(detector, layout=Layout(tiles=(2, 1))), np.hstack([scene()[0][:, :205], scene()[0]])
    results = [viewer.see(frame) for frame in (empty, empty, picture)]
    assert len(results[0].tiles) == 2 and results[1].computed_share == 0 and results[2].computed_share < 0.2
    assert np.allclose(results[2].detections().xyxy, boxes, atol=6)


def test_an_example_with_a_small_box_keeps_its_pixels():
    picture = np.zeros((2160, 3840, 3), np.uint8)
    sizes = [
        reading.upright_size(ExampleReader().read(Example(picture, [0, 0, side, side]), 1).jpeg) for side in (40, 400)
    ]
    assert sizes == [(3840, 2160), (2048, 1152)]


@pytest.mark.parametrize("channels", [3, 4])
def test_a_huge_picture_is_read_to_the_same_pixels(monkeypatch, channels):
    cv2.imwrite("huge.png", np.random.default_rng(0).integers(0, 255, (90, 70, channels), dtype=np.uint8))
    expected = reading.to_bgr("huge.png")
    monkeypatch.setattr(reading, "_SPILLED_PIXELS", 1000)
    assert np.array_equal(reading.to_bgr("huge.png"), expected)


def test_large_pictures_are_held_one_at_a_time(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "LARGE_PICTURE_PIXELS", 100)
    for name in ("a.png", "b.png"):
        cv2.imwrite(name, scene()[0])
    frames = Pictures(tmp_path).frames(threading.Event())
    first = next(frames)
    pixels = weakref.ref(first.image)
    with ThreadPoolExecutor(1) as thread:
        second = thread.submit(next, frames)
        was_held_back = not wait([second], timeout=0.3).done
        first.release()
        assert was_held_back and second.result().file.name == "b.png"
    assert pixels() is None and first.image.shape == (256, 256, 3)
