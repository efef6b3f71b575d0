"""Reports from a made-up history, held to counts that are worked out the slow way."""

import csv
import io
import math
import shutil
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asd_edge import AsdError
from asd_edge.cli.edge import edge
from asd_edge.reports import writing
from asd_edge.reports.intervals import Step
from asd_edge.reports.tallying import make_report
from asd_runtime.common.times import parse_time
from asd_runtime.tracking import history
from asd_runtime.tracking.history import Entry, Span
from asd_runtime.tracking.totals_file import TotalsFile
from tests.released.test_first_release import EXPECTED, STORED
from tests.support.commands import refusal, run

NOON = parse_time("2027-01-04T12:00Z")


@pytest.fixture(autouse=True, scope="module")
def berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def rows_of(entries, spans, by, write=writing.counts_csv, **period):
    with TotalsFile(None).writing() as stored:
        stored.history.add("street", entries, spans)
        return list(csv.DictReader(io.StringIO(write(make_report(stored, Step.parse(by), **period)))))


def gate(start, end):
    return Span("gate", start, end, ("down", "up"))


def test_nothing_passed_is_zero_and_not_watched_is_no_row():
    rows = rows_of(
        [Entry(NOON + 5, "gate", "car", "up")], [gate(NOON, NOON + 1800), gate(NOON + 3600, NOON + 3601)], "15min"
    )
    assert list(rows[0]) == ["start", "end", "source", "counter", "name", "direction", "count"]
    assert [(row["start"][11:], row["count"]) for row in rows if row["direction"] == "up"] == [
        ("13:00:00+01:00", "1"),
        ("13:15:00+01:00", "0"),
        ("14:00:00+01:00", "0"),
    ]


@pytest.mark.parametrize(("day", "hours"), [("2027-03-28", 23), ("2027-10-31", 25)])
@pytest.mark.parametrize(("by", "per_hour"), [("15min", 4), ("1h", 1), ("6h", 0), ("1d", 0)])
def test_a_day_on_which_the_clock_is_changed(day, hours, by, per_hour):
    start = parse_time(day)
    entries = [Entry(start + 60 * minute, "gate", "car", "up") for minute in range(60 * hours)]
    rows = rows_of(entries, [gate(start, start + 3600 * hours)], by)[1::2]
    assert len(rows) == (per_hour * hours or {"6h": 4, "1d": 1}[by])
    for row in rows:
        length = datetime.fromisoformat(row["end"]) - datetime.fromisoformat(row["start"])
        assert int(row["count"]) == length.total_seconds() / 60


@given(
    st.lists(
        st.tuples(st.floats(0, 4e6), st.sampled_from(["car", "bus"]), st.sampled_from(["up", "down"])), min_size=1
    ),
    st.sampled_from(["7h", "1d", "1w", "month"]),
    st.integers(0, 3_000_000),
)
def test_every_event_is_in_its_own_interval(events, by, since):
    entries = [Entry(NOON + seconds, "gate", name, direction) for seconds, name, direction in events]
    rows = rows_of(entries, [gate(NOON, NOON + 4.1e6)], by, since=NOON + since)
    assert sum(int(row["count"]) for row in rows) == sum(entry.utc >= NOON + since for entry in entries)
    for row in (row for row in rows if row["count"] != "0"):
        start, end = parse_time(row["start"]), parse_time(row["end"])
        within = Counter((entry.name, entry.direction) for entry in entries if start <= entry.utc < end)
        assert int(row["count"]) == within[row["name"], row["direction"]]


def test_occupancy_and_dwell_times():
    steps = [(30, "in", math.nan, 1), (45, "in", math.nan, 2), (135, "out", 90, 1), (150, "out", 120, 0)]
    entries = [Entry(NOON + at, "bay", "car", *rest) for at, *rest in steps]
    rows = rows_of(entries, [Span("bay", NOON, NOON + 150, ("in", "out"))], "1min", writing.occupancy_csv)
    assert [list(row.values())[4:] for row in rows] == [
        ["60", "0.75", "2", "0", "", "", "0"],
        ["60", "2", "2", "0", "", "", "0"],
        ["30", "1.5", "2", "2", "105", "120", "0"],
    ]


def test_what_a_run_leaves_inside_counts_only_while_it_was_watched():
    steps = [(0, "in", math.nan, 1), (2, "in", math.nan, 2), (3, "in", math.nan, 3), (6, "out", 6, 2)]
    entries = [Entry(NOON + at, "bay", "car", *rest) for at, *rest in steps]
    (row,) = rows_of(entries, [Span("bay", NOON, NOON + 10, ("in", "out"))], "15min", writing.occupancy_csv)
    assert (row["mean_inside"], row["most_inside"]) == ("2.1", "3")


def test_names_stay_text_in_a_spreadsheet():
    rows = rows_of([Entry(NOON, "@a,b", '=1+"1"', "up")], [Span("@a,b", NOON, NOON + 1)], "1h")
    assert (rows[0]["counter"], rows[0]["name"]) == ("'@a,b", '\'=1+"1"')


def test_the_history_is_bounded(monkeypatch):
    monkeypatch.setattr(history, "MOST_EVENTS", 1000)
    rows = rows_of([Entry(NOON + n, "gate", "car", "up") for n in range(3000)], [gate(NOON, NOON + 3000)], "1min")
    assert 400 < sum(int(row["count"]) for row in rows) <= 1000 and parse_time(rows[0]["start"]) > NOON + 1900


@pytest.mark.parametrize("text", ["0min", "36h", "fortnight", "15", ""])
def test_bad_intervals(text):
    with pytest.raises(AsdError, match="15min"):
        Step.parse(text)


def test_the_command(tmp_path):
    with TotalsFile(shutil.copy(STORED / "totals.db", tmp_path / "t.db")).writing() as stored:
        stored.history.add("$treet$", [Entry(NOON, "gate", "vélo", "up")], [gate(NOON, NOON + 1)])
    report = "asd-edge", "report", "--totals", "t.db"
    assert "undated" in (table := run(*report).stdout) and "vélo" in table
    for chart in ("a.png", "a.png", "a.pdf", "a.pdf", "a.svg", "a.svg"):
        edge.main([*report[1:], "--csv", "a.csv", "--chart", chart], standalone_mode=False)
    rows = list(csv.DictReader(io.StringIO(Path("a.csv").read_text("utf-8-sig"))))
    assert sum(int(row["count"]) for row in rows if row["counter"] == "gate") == sum(EXPECTED["totals.db"].values()) + 1
    assert "not an earlier report" in refusal(*report, "--csv", "t.db")
    assert "no counts" in refusal("asd-edge", "report") and "$treet$" in refusal(*report, "--source", "road")
