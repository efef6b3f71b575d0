"""Lines and zones as users give them, and the file that keeps their totals."""

import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asd_runtime.common.errors import AsdError
from asd_runtime.tracking.counters import Counter, parse_counter
from asd_runtime.tracking.counting import Counting
from asd_runtime.tracking.totals_file import TotalsFile
from tests.support.street import LINE, ZONE, Street

DOWN = [[(100, 100 + 10 * step, "car")] for step in range(25)]


def totals(counting):
    return {(row["counter"], row["direction"]): row["total"] for row in counting.totals()}


def test_totals_and_drawn_counters_survive_a_restart(tmp_path):
    file = TotalsFile(tmp_path / "totals.db")
    Counting("camera", file=file).add_counter(LINE)
    for _ in range(2):
        counting = Counting("camera", file=file)
        Street(counting).play(DOWN)
        counting.ledger.save()
        counting.ledger.save()
    expected = {"source": "camera", "counter": "gate", "name": "car", "direction": "down", "total": 2}
    assert Counting("camera", file=file).totals() == [expected]
    with closing(sqlite3.connect(tmp_path / "totals.db")) as connection:
        connection.execute("PRAGMA user_version = 3")
    with pytest.raises(AsdError, match="not a totals file that this release reads"):
        Counting("camera", file=TotalsFile(tmp_path / "totals.db"))


def test_what_a_killed_run_left_inside_a_zone_is_counted_out_once(tmp_path):
    file = TotalsFile(tmp_path / "totals.db")
    Street(counting := Counting("camera", [ZONE], file)).play([[(100, 200, "car")]] * 9)
    counting.ledger.save()
    for _ in range(3):
        counting = Counting("camera", [ZONE], file)
        counting.ledger.save()
        assert counting.counts() == {"bay": {"in": 1, "out": 1, "inside": 0}}


@pytest.mark.parametrize("stored", [True, False])
def test_removed_and_reset_totals_go_to_the_history(tmp_path, stored):
    file = TotalsFile(tmp_path / "totals.db") if stored else None
    counting = Counting("camera", [ZONE], file)
    counting.add_counter(LINE)
    Street(counting).play([[*objects, (250, 200, "van")] for objects in DOWN])
    counting.remove_counter("gate")
    counting.add_counter(LINE)
    counting.reset("bay")
    assert totals(counting) == {("bay", "in"): 1}, "the van that is still there"
    if file:
        assert totals(Counting("camera", [ZONE], file)) == {("bay", "in"): 1, ("bay", "out"): 1}
        with file.reading() as stored:
            kept = sorted(
                (row["counter"], row["name"], row["direction"], row["total"]) for row in stored.resets("camera")
            )
        assert kept == [
            ("bay", "car", "in", 1),
            ("bay", "car", "out", 1),
            ("bay", "van", "in", 1),
            ("gate", "car", "down", 1),
        ]


def test_a_drawn_counter_keeps_its_place_at_another_resolution_after_a_restart(tmp_path):
    counting = Counting("camera", file=TotalsFile(tmp_path / "totals.db"))
    counting.set_size((600, 400))
    counting.add_counter(LINE)
    later = Counting("camera", file=TotalsFile(tmp_path / "totals.db"))
    later.set_size((1200, 200))
    assert later.counters()[0].points == ((0, 100), (600, 100))


@given(
    st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=3, max_size=7, unique=True), st.integers(0, 9)
)
def test_a_zones_depths_are_opencvs(corners, seed):
    points = np.random.default_rng(seed).uniform(-5, 55, (20, 2))
    expected = [cv2.pointPolygonTest(np.array(corners, np.float32), point, True) for point in points.tolist()]
    assert np.allclose(Counter("zone", tuple(corners), "zone").depths(points)[0], expected, atol=1e-3)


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
    with closing(TotalsFile(tmp_path / "counts.db")) as file:
        Counting("camera", file=file).add_counter(LINE)
    (tmp_path / "counts.db").rename(tmp_path / "counts.csv")
    assert Counting("camera", file=TotalsFile(tmp_path / "counts.csv")).counters() == [LINE]
