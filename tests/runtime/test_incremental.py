"""Computing only what has changed: what it costs, and that nothing is missed."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asd_edge import Detector, Example
from asd_export.samples import ASTRONAUT
from asd_runtime.bundle.tokens import TokenShape
from asd_runtime.inference.incremental.choosing import Chooser, LastRegions
from tests.support.commands import json_lines, run
from tests.support.parts import Viewer
from tests.support.tiny import BLUE, GREEN, RED, scene

SHAPE = TokenShape(32, 24, 24, 1, 1, 1)
PHOTO = cv2.resize(cv2.imread(str(ASTRONAUT)), (1100, 1100))
NOTHING = LastRegions(np.zeros((SHAPE.patches, 4), np.float32), *np.zeros((2, SHAPE.patches), bool))


def window(x=0, y=0):
    return PHOTO[100 + y : 868 + y, 100 + x : 868 + x].copy()


def chosen_in(frames, budget=None, max_stale=2.0, rate=25):
    """For each frame after the first, the mask of patches and how stale the result is."""
    chooser, masks, stales = Chooser(SHAPE, max_stale), [], []
    for index, frame in enumerate(frames):
        _, chosen = chooser.choose(frame, index / rate, NOTHING, budget)
        chooser.computed(np.flatnonzero(chosen))
        masks.append(chosen)
        stales.append(chooser.stale_seconds())
    assert masks[0].all()
    return np.array(masks[1:]), stales[1:]


def noisy(frame, seed):
    return cv2.add(frame, np.random.default_rng(seed).normal(0, 5, frame.shape).astype(np.int16), dtype=cv2.CV_8U)


@pytest.mark.parametrize(
    "frame_at",
    [
        lambda index: noisy(window(), index),
        lambda index: cv2.imdecode(cv2.imencode(".jpg", window(), [cv2.IMWRITE_JPEG_QUALITY, 40 + index])[1], 1),
        lambda index: cv2.convertScaleAbs(window(), alpha=1 - index / 250),
        lambda index: window(round(3 * np.sin(index)), round(2 * np.cos(1.7 * index)) - 2),
    ],
    ids=["noise", "compression", "dusk", "sway"],
)
def test_what_is_no_change_costs_little(frame_at):
    assert chosen_in(map(frame_at, range(30)))[0].mean() < 0.1


def test_a_still_scene_is_refreshed_in_turn_and_mostly_takes_no_pass():
    masks, _ = chosen_in([window()] * 420)
    assert masks[:210].any(axis=0).all() and masks[210:].any(axis=0).all()
    assert masks.any(axis=1).mean() < 0.15 and masks.mean(axis=1).max() < 0.1


@pytest.mark.parametrize(
    "after",
    [255 - window(), window(150, 90), cv2.cvtColor(window()[..., 2] // 3, cv2.COLOR_GRAY2BGR)],
    ids=["cut", "turn", "night"],
)
def test_a_new_scene_is_computed_whole_at_once_and_is_then_cheap(after):
    masks, _ = chosen_in([window(), window(), after, after, after, after])
    assert masks[1].all() and masks[-1].mean() < 0.1


def test_a_moving_camera_gets_the_whole_network_until_it_stops():
    masks, _ = chosen_in([window(min(12 * index, 96)) for index in range(12)])
    assert masks[:8].all() and masks[-1].mean() < 0.1


@given(st.integers(0, 750), st.integers(0, 750), st.integers(8, 60), st.integers(1, 9))
def test_even_a_small_faint_change_is_computed_within_40_frames(x, y, contrast, appears_at):
    plain = np.full((768, 768, 3), 100, np.uint8)
    marked = plain.copy()
    marked[y : y + 16, x : x + 16] += contrast
    chooser, patch = Chooser(SHAPE, 2.0), (y + 8) // 32 * 24 + (x + 8) // 32
    for index in range(appears_at + 40):
        _, chosen = chooser.choose(marked if index >= appears_at else plain, index / 25, NOTHING, None)
        chooser.computed(np.flatnonzero(chosen))
        if index >= appears_at and chosen[patch]:
            return
    pytest.fail("it was never computed")


def test_a_detection_is_computed_again_soon_after_its_neighbour_has_left():
    plain = np.full((768, 768, 3), 100, np.uint8)
    visited = plain.copy()
    visited[704:736, 672:704] = 200
    is_cone = np.arange(SHAPE.patches) == 22 * 24 + 22
    chooser, last, computed_in = Chooser(SHAPE, 2.0), LastRegions(NOTHING.boxes, is_cone, is_cone), []
    for index in range(20):
        frame = (visited if index < 10 else plain).copy()
        frame[:32, :32] = 255 * (index % 2)  # Something else keeps moving.
        _, chosen = chooser.choose(frame, index / 25, last, None)
        chooser.computed(np.flatnonzero(chosen))
        computed_in += [index] * bool(chosen[is_cone])
    assert any(10 <= index <= 14 for index in computed_in) and len(computed_in) <= 3


def test_on_a_busy_machine_the_largest_changes_go_first_and_none_waits_too_long():
    def frame_at(index):
        frame = np.full((768, 768, 3), 100, np.uint8)
        frame[:64] = 255 * (index % 2)
        frame[320:576] += 25 * (index > 0)
        return frame

    masks, stales = chosen_in(map(frame_at, range(8)), budget=48, max_stale=0.5, rate=4)
    assert masks[0, :48].all() and masks[0].sum() < 70
    assert 0 < max(stales) < 0.5 and masks[:3].any(axis=0)[240:432].all()
    assert chosen_in(map(frame_at, range(2)), rate=1)[0][0, 240:432].all(), "a file is never cut short"


@pytest.fixture
def taught(bundle, red_example):
    with Detector(bundle, precision="fp32") as detector:
        detector.add_class("red", red_example)
        yield detector


def test_the_first_frame_equals_a_single_picture(taught):
    image = scene((RED, 2, 2), (GREEN, 5, 5))[0]
    found, expected = Viewer(taught, threshold=0).see(image).detections(), taught.detect(image, 0)
    assert np.allclose(found.confidence, expected.confidence, atol=1e-4)
    assert np.allclose(found.xyxy[:3], expected.xyxy[:3], atol=1e-2)


def test_an_object_is_followed_and_leaves_no_box_behind(taught):
    viewer = Viewer(taught)
    for column in range(6):
        image, boxes = scene((RED, column, 3))
        found = viewer.see(image)
        assert np.allclose(found.detections().xyxy[:1], boxes, atol=6) and (not column or found.computed_share < 0.25)
    assert not len(viewer.see(scene()[0]).detections())


def test_a_new_class_is_found_in_a_still_picture_with_no_pass(taught):
    viewer, (image, boxes) = Viewer(taught), scene((BLUE, 3, 3))
    viewer.see(image)
    taught.add_class("blue", Example(*scene((BLUE, 1, 1), (BLUE, 5, 4))))
    found = viewer.see(image)
    assert found.computed_share == 0 and set(found.detections().names) == {"blue"}
    assert np.allclose(found.detections().xyxy[:1], boxes, atol=6)
    taught.remove_class("blue")
    assert "blue" not in viewer.see(image).boxes.names


def test_a_reconnection_or_a_new_size_starts_again(taught):
    viewer, image = Viewer(taught), scene((RED, 2, 2))[0]
    larger = cv2.resize(image, None, fx=1.1, fy=1.1)
    shares = [
        viewer.see(frame, connection=n).computed_share for frame, n in [(image, 0), (image, 0), (image, 1), (larger, 1)]
    ]
    assert shares == [1, 0, 1, 1]


def test_cameras_pictures_and_lessons_never_touch_each_others_cache(taught):
    frames = [scene((RED, index, 2))[0] for index in range(6)]
    alone = Viewer(taught)
    expected = [alone.features_after(frame) for frame in frames]
    first, second = Viewer(taught), Viewer(taught)
    for index, frame in enumerate(frames):
        assert np.array_equal(first.features_after(frame), expected[index])
        second.see(255 - frames[-index])
        taught.detect(scene((GREEN, index, 4))[0])
        taught.add_class("green", Example(*scene((GREEN, index, 1))), threshold=1)
        taught.remove_class("green")


def test_the_error_does_not_grow_with_time(taught):
    frames = [scene((RED, index, 2), (GREEN, 3, (2 * index) % 6))[0] for index in range(6)]
    exact = [Viewer(taught).features_after(frame) for frame in frames]
    viewer = Viewer(taught)
    errors = [np.abs(viewer.features_after(frames[n % 6]) - exact[n % 6]).mean() for n in range(3000)]
    assert 0 < np.mean(errors[-600:]) <= 1.05 * np.mean(errors[200:800])


@pytest.mark.parametrize(("options", "whole"), [([], False), (["--exact"], True), (["--max-stale", 0], True)])
def test_the_command(bundle, library, detector, red_example, clip, options, whole):
    detector.add_class("red", red_example)
    done = run("asd-edge", "--model", bundle, "--classes", library, "--source", clip, "--headless", *options)
    assert ("of the tokens" not in done.stderr) == whole
    lines = json_lines(done.stdout)
    tops = [line["detections"][0]["box"][1] for line in lines]
    assert np.allclose(tops, np.arange(12) // 2 * 32, atol=6) and "stale" not in lines[0]


def test_bench_says_how_many_cameras_a_machine_serves(bundle, clip):
    options = "--clip", clip, "--only", "cat", "--frames", 2, "--json", "-"
    figures = json_lines(run("asd-edge", "bench", "--model", bundle, *options).stdout.replace("\n", ""))[0]["clip"]
    assert figures["frames"] == 11 and 0 < figures["computed_share"] < 0.5
    assert figures["cameras_served"] == pytest.approx(figures["frames_per_second"] / 10)
