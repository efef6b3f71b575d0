"""Every crossing and alert with its time, and when each counter was watching. These tables are in the totals file.

Events are packed some hundreds to a row, so that a report reads a year of them at the disk's speed.
"""

import json
import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from asd_runtime.common.arrays import Array

TABLES = [
    # With an empty class, a direction that a counter has, whether or not anything has gone that way.
    "series (id INTEGER PRIMARY KEY, source TEXT, counter TEXT, class TEXT, direction TEXT)",
    "events (source TEXT, counter TEXT, first REAL, last REAL, count INTEGER, records BLOB)",
    "watched (source TEXT, counter TEXT, start REAL, end REAL, PRIMARY KEY (source, counter, start))",
    "alerts (source TEXT, counter TEXT, utc REAL, event TEXT)",
]
INDEXES = [
    "series_by_counter ON series (source, counter)",
    "events_by_time ON events (source, counter, last, first, count)",
    "alerts_by_time ON alerts (source, utc)",
]
TABLES_WITH_COUNTERS = ("series", "events", "watched", "alerts")

# `inside` is how many are in the zone afterwards. `stayed` is in seconds, and NaN but for an exit.
RECORD = np.dtype([("utc", "<f8"), ("series", "<u4"), ("stayed", "<f4"), ("inside", "<u2")])
ALERT = "alert"  # in place of a direction
MOST_EVENTS, MOST_ALERTS = 20_000_000, 100_000
_ROW_RECORDS = 512


class Entry(NamedTuple):
    """One event, as it waits to be written."""

    utc: float
    counter: str
    name: str
    direction: str
    stayed: float = math.nan
    inside: int = 0
    alert: dict[str, Any] | None = None


class Span(NamedTuple):
    """A time for which a counter was watching, in UTC epoch seconds."""

    counter: str
    start: float
    end: float
    directions: tuple[str, ...] = ()


class History:
    """Inside one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def add(self, source: str, entries: Sequence[Entry], spans: Iterable[Span] = ()) -> None:
        for span in spans:
            self._run(
                "INSERT OR REPLACE INTO watched VALUES (?, ?, ?, ?)", (source, span.counter, span.start, span.end)
            )
            for direction in span.directions:
                self.series_id(source, span.counter, "", direction)
        ids = {key: self.series_id(source, *key) for key in {entry[1:4] for entry in entries}}
        by_counter = defaultdict(list)
        for entry in entries:
            by_counter[entry.counter].append((entry.utc, ids[entry[1:4]], entry.stayed, entry.inside))
            if entry.alert:
                self._add_alert(source, entry)
        for counter, rows in by_counter.items():
            self.append(source, counter, np.array(rows, RECORD))

    def series_id(self, *key: str) -> int:
        """Of a source, counter, class and direction."""
        query = "SELECT id FROM series WHERE source = ? AND counter = ? AND class = ? AND direction = ?"
        found = self._run(query, key).fetchone()
        return found[0] if found else self._run("INSERT INTO series VALUES (NULL, ?, ?, ?, ?)", key).lastrowid or 0

    def append(self, source: str, counter: str, records: Array) -> None:
        query = "SELECT rowid, records FROM events WHERE source = ? AND counter = ? ORDER BY last DESC LIMIT 1"
        newest = self._run(query, (source, counter)).fetchone()
        has_room = newest and len(newest[1]) < _ROW_RECORDS * RECORD.itemsize
        if has_room:
            self._run("DELETE FROM events WHERE rowid = ?", newest[:1])
            records = np.concatenate([np.frombuffer(newest[1], RECORD), records])
        for start in range(0, len(records), _ROW_RECORDS):
            self._insert(source, counter, records[start : start + _ROW_RECORDS])
        if not has_room or len(records) > _ROW_RECORDS:
            self._drop_oldest()

    def erase(self, source: str, counter: str, start: float, end: float) -> Counter[tuple[str, str]]:
        """Forget a stretch of time. Returns how many events of each class and direction it held."""
        erased, key = Counter[int](), (source, counter)
        query = "SELECT rowid, records FROM events WHERE source = ? AND counter = ? AND last >= ? AND first < ?"
        for row, packed in self._run(query, (*key, start, end)).fetchall():
            records = np.frombuffer(packed, RECORD)
            is_within = (records["utc"] >= start) & (records["utc"] < end)
            erased.update(records["series"][is_within].tolist())
            self._run("DELETE FROM events WHERE rowid = ?", (row,))
            self._insert(source, counter, records[~is_within])
        self._run("DELETE FROM alerts WHERE source = ? AND counter = ? AND utc >= ? AND utc < ?", (*key, start, end))

        overlapping = "FROM watched WHERE source = ? AND counter = ? AND end >= ? AND start < ?"
        spans = self._run(f"SELECT start, end {overlapping}", (*key, start, end)).fetchall()
        self._run(f"DELETE {overlapping}", (*key, start, end))
        rests = [Span(counter, *rest) for first, last in spans for rest in ((first, start), (end, last))]
        self.add(source, [], [span for span in rests if span.end > span.start])
        series = self.series(source, counter)
        return Counter({series[number]: count for number, count in erased.items()})

    def counters(self) -> list[tuple[str, str]]:
        """Each source and counter that has ever been watching."""
        return self._run("SELECT DISTINCT source, counter FROM series ORDER BY source, counter").fetchall()

    def series(self, source: str, counter: str) -> dict[int, tuple[str, str]]:
        """Each one's class and direction."""
        rows = self._run("SELECT id, class, direction FROM series WHERE source = ? AND counter = ?", (source, counter))
        return {number: (name, direction) for number, name, direction in rows}

    def records(self, source: str, counter: str, start: float, end: float) -> Array:
        """In order of time: those from `start` to `end`, and at least the last one before."""
        own = "FROM events WHERE source = :source AND counter = :counter"
        before = f"coalesce((SELECT max(last) {own} AND last < :start), :start)"
        values = {"source": source, "counter": counter, "start": start, "end": end}
        rows = self._run(f"SELECT records {own} AND last >= {before} AND first < :end ORDER BY last, rowid", values)
        records = np.frombuffer(b"".join(packed for (packed,) in rows), RECORD)
        is_in_order = (np.diff(records["utc"]) >= 0).all()
        return records if is_in_order else records[np.argsort(records["utc"], kind="stable")]

    def watched(self, source: str, counter: str) -> Array:
        """`[spans, 2]`, by their starts."""
        query = "SELECT start, end FROM watched WHERE source = ? AND counter = ? ORDER BY start"
        return np.array(self._run(query, (source, counter)).fetchall()).reshape(-1, 2)

    def alerts(self, source: str, most: int) -> list[dict[str, Any]]:
        """The newest, newest first."""
        rows = self._run("SELECT event FROM alerts WHERE source = ? ORDER BY utc DESC LIMIT ?", (source, most))
        return [json.loads(event) for (event,) in rows]

    def _add_alert(self, source: str, entry: Entry) -> None:
        row = source, entry.counter, entry.utc, json.dumps(entry.alert)
        newest = self._run("INSERT INTO alerts VALUES (?, ?, ?, ?)", row).lastrowid or 0
        self._run("DELETE FROM alerts WHERE rowid <= ?", (newest - MOST_ALERTS,))

    def _insert(self, source: str, counter: str, records: Array) -> None:
        if len(records):
            times = float(records["utc"].min()), float(records["utc"].max())
            self._run(
                "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)",
                (source, counter, *times, len(records), records.tobytes()),
            )

    def _drop_oldest(self) -> None:
        """Beyond the limit, the oldest time becomes one that was not watched. The totals keep its counts."""
        while (self._run("SELECT sum(count) FROM events").fetchone()[0] or 0) > MOST_EVENTS:
            source, counter, last = self._run("SELECT source, counter, min(last) FROM events").fetchone()
            self.erase(source, counter, -math.inf, math.nextafter(last, math.inf))
