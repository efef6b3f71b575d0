"""Tracks and counts, from boxes that are made by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asd_runtime.tracking.counters import parse_counter
from asd_runtime.tracking.counting import Counting
from asd_runtime.tracking.events import Instant
from tests.support.street import ZONE, Street


def path(start, end, frames, *rest):
    return [[(*point, *(rest or ["car"]))] for point in np.linspace(start, end, frames).tolist()]


def together(*paths):
    return [[each for objects in frame for each in objects] for frame in zip(*paths, strict=True)]


@given(st.sampled_from([1, 2, 5, 30]), st.integers(0, 99))
def test_one_object_is_one_track_and_one_count_at_any_rate(rate, seed):
    generator = np.random.default_rng(seed)
    frames = [[(100 + generator.normal(0, 2), 40 + 50 * step / rate, "car")] for step in range(7 * rate)]
    gappy = [[] if step > 2 and step % 5 == seed % 5 else objects for step, objects in enumerate(frames)]
    street = Street(rate=rate).play(gappy).wait(4)
    assert street.all_ids == {1} and street.kinds == ["appear", "down", "leave"]


def test_two_that_pass_each_other_keep_their_ids():
    street = Street().play(together(path((100, 40), (100, 360), 40), path((120, 360), (120, 40), 40)))
    assert street.ids == [[1, 2]] * 40 and sorted(street.crossings) == ["down", "up"]


def test_two_that_meet_unseen_and_turn_back_are_told_apart_by_their_looks():
    others = [[(400 + 70 * n, 60, "car", 0.5, 3 + n) for n in range(3)]] * 40
    first = [
        *path((40, 300), (130, 300), 18, "car", 0.5, 1),
        *[[]] * 4,
        *path((135, 300), (40, 300), 18, "car", 0.5, 1),
    ]
    second = [[(300 - x, y, name, score, 2) for x, y, name, score, _ in objects] for objects in first]
    street = Street().play(together(first, second, others))
    assert street.ids[0] == street.ids[-1]


def test_a_flicker_of_class_or_a_second_box_is_not_a_second_object():
    frames = [
        [(100, 40 + 8 * step, "truck" if step % 4 == 3 else "car"), (110, 45 + 8 * step, "car", 0.2)][
            : 1 + (step % 4 < 3)
        ]
        for step in range(40)
    ]
    street = Street().play(frames)
    assert [(event.direction, event.name) for event in street.events] == [(None, "car"), ("down", "car")]


def test_weak_boxes_continue_a_track_and_never_start_one():
    frames = path((100, 60), (100, 340), 50)
    frames[10:40] = [[(*objects[0], 0.05)] for objects in frames[10:40]]
    street = Street().play(together(frames, path((200, 60), (200, 340), 50, "car", 0.09)))
    assert street.ids == [[1]] * 50 and street.crossings == ["down"]


def test_a_faint_thing_that_moves_counts_and_a_still_one_that_flickers_does_not():
    flicker = [[(250, 200, "car", 0.12 if step % 5 == 0 else 0.06)] for step in range(50)]
    street = Street(Counting("camera", [ZONE])).play(together(path((100, 60), (100, 340), 50, "car", 0.1), flicker))
    assert street.kinds == ["appear", "in", "out"] and street.ids[-20:] == [[1]] * 20


def test_a_track_does_not_stay_on_a_standing_false_alarm():
    cone = [[(300, 200, "car", 0.095)]] * 150
    walker = [*[[]] * 50, *path((200, 200), (290, 200), 30, "car", 0.3), *[[]] * 70]  # It goes in at a door there.
    street = Street().play(together(cone, walker))
    assert street.kinds == ["appear", "leave"] and street.ids[-60:] == [[]] * 60


@pytest.mark.parametrize(("name", "seconds_alone"), [("car", 0), ("road", 30)])
def test_weak_boxes_on_a_faint_still_thing_do_not_make_it_a_false_alarm(name, seconds_alone):
    weak = [(100, 200, name, 0.09)]
    street = Street().play([weak] * 10 * seconds_alone).play([[(100, 200, "car", 0.12), *weak]] * 300)
    assert street.kinds == ["appear"] and street.ids[-300:] == [[1]] * 300


def test_what_turns_back_while_hidden_in_a_zone_enters_it_once():
    there, back = path((40, 200), (200, 200), 16), path((195, 200), (40, 200), 16)
    street = Street(Counting("camera", [ZONE])).play(there).wait(1).play(back)
    assert street.all_ids == {1} and street.kinds == ["appear", "in"]


@pytest.mark.parametrize("gap_seconds", [0.5, 1, 2])
@pytest.mark.parametrize("half_way", [25, 40, 60])
def test_things_that_follow_each_other_past_a_narrow_opening_never_go_back(half_way, gap_seconds):
    street = Street()
    for _ in range(3):
        street.play(path((100, 200 - half_way), (100, 200 + half_way), half_way // 3)).wait(gap_seconds)
    assert street.crossings == ["down"] * 3 and street.all_ids == {1, 2, 3}


def test_what_stands_still_and_is_hidden_is_the_same_afterwards():
    parked = [[(100, 200, "car")]] * 50
    street = Street(Counting("camera", [ZONE])).play(parked).wait(30).play(parked)
    assert street.all_ids == {1} and street.kinds == ["appear", "in"]
    assert street.counting.inside(street.seconds) == {
        "bay": [{"track": 1, "name": "car", "seconds": pytest.approx(40, abs=0.3)}]
    }


def test_what_left_the_picture_is_not_the_next_to_come_in_there():
    street = Street().play(path((100, 300), (100, -30), 30)).wait(0.5).play(path((100, -30), (100, 300), 30))
    assert street.all_ids == {1, 2} and street.kinds == ["appear", "up", "leave", "appear", "down"]


@pytest.mark.parametrize(
    ("places", "crossings"),
    [
        ([(100, 200 + 12 * (-1) ** (step // 3)) for step in range(40)], []),  # trembling on the line
        ([(400, 40 + 8 * step) for step in range(40)], []),  # past its end
        ([(100, 200 - 60 * np.cos(step / 8)) for step in range(80)], ["down", "up", "down"]),
        ([(100, 190)], []),
    ],
)
def test_what_a_line_counts(places, crossings):
    assert Street().play([[(*place, "car")] for place in places]).crossings == crossings


@pytest.mark.parametrize("y", [2, 10, 40, 390, 399])
@pytest.mark.parametrize("rate", [2, 10])
def test_a_line_at_the_edge_counts_what_goes_over_it(y, rate):
    street = Street(Counting("camera", [parse_counter("line", f"0,{y},600,{y}")[0]]), rate)
    street.play(path((100, -40), (100, 440), 5 * rate)).wait(3).play(path((300, 440), (300, -40), 5 * rate)).wait(3)
    assert street.crossings == ["down", "up"]


def test_a_zone_drawn_later_counts_what_is_already_in_it():
    street = Street().play([[(100, 200, "car")]] * 10)
    street.counting.add_counter(ZONE)
    assert street.play([[(100, 200, "car")]]).counting.counts()["bay"] == {"in": 1, "out": 0, "inside": 1}


def test_a_zone_that_is_smaller_than_the_thing_still_counts_it():
    street = Street(Counting("camera", [parse_counter("zone", "0,190,300,210")[0]]))
    assert street.play(path((100, 60), (100, 340), 60)).crossings == ["in", "out"]


walks = st.tuples(st.integers(0, 30), st.integers(1, 40), *[st.integers(-50, 450)] * 4, st.sampled_from(["car", "van"]))


@given(st.lists(walks, max_size=6))
def test_in_out_and_inside_always_add_up(walks):
    frames = [[] for _ in range(70)]
    for start, length, x1, y1, x2, y2, name in walks:
        for index, objects in enumerate(path((x1, y1), (x2, y2), length, name), start):
            frames[index] += objects
    street = Street(Counting("camera", [ZONE]))
    for objects in frames:
        counts = street.play([objects]).counting.counts()["bay"]
        assert counts.get("in", 0) - counts.get("out", 0) == counts["inside"]
        assert len(set(street.ids[-1])) == len(street.ids[-1])
    street.events += street.counting.events(Instant(7, 7, 7), street.tracker.end_all())
    assert street.kinds.count("appear") == street.kinds.count("leave")
    for name in ("car", "van"):
        directions = [event.direction for event in street.events if event.name == name]
        assert directions.count("in") == directions.count("out")
