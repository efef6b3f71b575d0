import itertools
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asd_runtime.common.errors import AsdError
from asd_runtime.inference.detections import Detections
from asd_runtime.tracking.counters import parse_counter
from asd_runtime.tracking.counting import Counting
from asd_runtime.tracking.totals import TotalsFile
from asd_runtime.tracking.tracker import Tracker

LINE = parse_counter("line", "gate=0,200,300,200")[0]
ZONE = parse_counter("zone", "bay=0,150,300,250")[0]


def play(frames, rate=10, counting=None):
    """Frames are lists of (x, y, name): the centres of 60-pixel boxes. Returns each frame's ids, and all events."""
    tracker, counting, ids, events = Tracker(itertools.count(1)), counting or Counting("camera", [LINE]), [], []
    for index, objects in enumerate(frames):
        xyxy = np.array([[x - 30, y - 30, x + 30, y + 30] for x, y, _ in objects], np.float32).reshape(-1, 4)
        names = [name for *_, name in objects]
        found = Detections(xyxy, np.ones(len(names)), np.zeros(len(names), int), names, ["seen"] * len(names))
        tracked, changes = tracker.update(found, index / rate)
        ids.append(tracked.track_id.tolist())
        events += counting.events(index / rate, changes)
    return ids, [(event.event, event.name, event.direction) for event in events]


@given(st.sampled_from([2, 5, 30]), st.integers(0, 99))
def test_one_object_is_one_track_and_one_count_at_any_rate(rate, seed):
    generator = np.random.default_rng(seed)
    path = [[(100 + generator.normal(0, 2), 100 * step / rate, "car")] for step in range(4 * rate)]
    gappy = [[] if step > 2 and step % 5 == seed % 5 else objects for step, objects in enumerate(path)]
    ids, events = play(gappy + [[]] * (2 * rate + 1), rate)
    assert set(itertools.chain(*ids)) == {1}
    assert events == [("appear", "car", None), ("cross", "car", "down"), ("leave", "car", None)]


def test_two_that_pass_each_other_keep_their_ids():
    ids, events = play([[(100, 10 * step, "car"), (120, 400 - 10 * step, "car")] for step in range(40)])
    assert ids == [[1, 2]] * 40 and {direction for *_, direction in events} == {None, "up", "down"}


def test_a_flicker_of_class_or_a_second_box_is_not_a_second_object():
    frames = [
        [(100, 10 * step, "truck" if step % 4 == 3 else "car"), (110, 10 * step + 5, "car")] for step in range(40)
    ]
    assert play(frames)[1] == [("appear", "car", None), ("cross", "car", "down")]


@pytest.mark.parametrize(
    ("places", "crossings"),
    [
        ([(100, 200 + 4 * (-1) ** step) for step in range(40)], []),  # trembling on the line
        ([(400, 10 * step) for step in range(40)], []),  # past its end
        ([(100, 200 - 60 * np.cos(step / 4)) for step in range(80)], ["down"]),  # back and forth
        ([(100, 190)], []),
    ],
)
def test_what_a_line_counts(places, crossings):
    assert [
        direction for event, _, direction in play([[(*p, "car")] for p in places])[1] if event == "cross"
    ] == crossings


def test_a_zone_counts_arrivals_but_not_what_was_there_at_the_start():
    frames = [[(250, 200, "van"), (100, 10 * step, "car")] + [(180, 200, "bike")] * (step > 5) for step in range(40)]
    events = play(frames, counting=Counting("camera", [ZONE]))[1]
    assert [event[1:] for event in events if event[0] == "cross"] == [("bike", "in"), ("car", "in"), ("car", "out")]


def test_totals_and_drawn_counters_survive_a_restart(tmp_path):
    file = TotalsFile(tmp_path / "totals.db")
    Counting("camera", file=file).add_counter(LINE)
    for _ in range(2):
        counting = Counting("camera", file=file)
        play([[(100, 10 * step, "car")] for step in range(40)], counting=counting)
        counting.save()
        counting.save()
    expected = {"source": "camera", "counter": "gate", "name": "car", "direction": "down", "total": 2}
    assert Counting("camera", file=file).totals() == [expected]
    with closing(sqlite3.connect(tmp_path / "totals.db")) as connection:
        connection.execute("PRAGMA user_version = 3")
    with pytest.raises(AsdError, match="not a totals file that this release reads"):
        file.load("camera")


def test_counters_as_typed():
    counter, source = parse_counter("line", "a=b = (0, 1.5) (2, 3)@1")
    assert (counter.name, counter.points, source) == ("a=b", ((0, 1.5), (2, 3)), 1)
    assert parse_counter("zone", "0,0,9,0,9,9")[0].name == "zone 0,0,9,0,9,9"


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("line", "1,2,3"),
        ("line", "1,1,1,1"),
        ("line", "0,0,nan,1"),
        ("line", "a"),
        ("line", "0,0.5,1,0.5"),
        ("zone", "0.1,0.1,0.9,0.9"),
        ("zone", "0,0,1,1,2,2"),
    ],
)
def test_bad_counters(kind, text):
    with pytest.raises(AsdError):
        parse_counter(kind, text)


def test_two_counters_with_one_name_are_refused_unless_they_are_one():
    assert Counting("camera", [LINE, LINE]).counters() == [LINE]
    with pytest.raises(AsdError, match="Two counters of camera are called 'gate'"):
        Counting("camera", [LINE, parse_counter("zone", "gate=0,0,9,9")[0]])


@pytest.mark.parametrize(
    ("kind", "text", "outside"),
    [
        ("line", "0,600,1280,600", True),
        ("line", "-50,100,900,100", False),
        ("line", "600,-90,800,90", True),  # past a corner
        ("zone", "700,0,900,90", True),
        ("zone", "-9,-9,900,900", False),  # around all of it
    ],
)
def test_what_lies_outside_a_frame(kind, text, outside):
    assert parse_counter(kind, text)[0].is_outside(640, 480) == outside


def test_new_totals_take_no_spreadsheets_name_and_old_ones_keep_theirs(tmp_path):
    with pytest.raises(AsdError, match=r"such as counts\.db"):
        TotalsFile(tmp_path / "counts.CSV")
    TotalsFile(tmp_path / "counts.db").save_counter("camera", LINE)
    (tmp_path / "counts.db").rename(tmp_path / "counts.csv")
    assert TotalsFile(tmp_path / "counts.csv").load("camera")[0] == [LINE]
