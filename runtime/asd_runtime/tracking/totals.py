"""Reading and writing totals, drawn counters and a run's progress, inside one transaction of the totals file."""

import sqlite3
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.history import ALERT, TABLES_WITH_COUNTERS, History

_COUNTS = "source TEXT, counter TEXT, class TEXT, direction TEXT, total INTEGER NOT NULL"
TABLES = [
    "counters (source TEXT, name TEXT, shape TEXT NOT NULL, PRIMARY KEY (source, name))",
    f"totals ({_COUNTS}, PRIMARY KEY (source, counter, class, direction))",
    # How many were counted into a zone and not yet out of it.
    "inside (source TEXT, counter TEXT, class TEXT, total INTEGER NOT NULL, PRIMARY KEY (source, counter, class))",
    # Totals as they stood when their counter was reset or removed. `until` is in UTC.
    f"resets ({_COUNTS}, until TEXT NOT NULL)",
    # What format 1 had counted, at times that nobody knows.
    f"undated ({_COUNTS})",
    # The video files that were counted, and where a run over them can be taken up again.
    "recordings (source TEXT, key TEXT, start REAL, end REAL, PRIMARY KEY (source, key, start))",
    "checkpoints (source TEXT PRIMARY KEY, state BLOB NOT NULL)",
]
_ADD = """
INSERT INTO totals VALUES (?1, ?2, ?3, ?4, max(?5, 0))
ON CONFLICT (source, counter, class, direction) DO UPDATE SET total = max(total + ?5, 0)
"""
_ADD_INSIDE = """
INSERT INTO inside VALUES (?1, ?2, ?3, ?4) ON CONFLICT (source, counter, class) DO UPDATE SET total = total + ?4
"""
_ARCHIVE = (
    "INSERT INTO resets SELECT *, strftime('%Y-%m-%dT%H:%M:%SZ', 'now') FROM totals WHERE source = ? AND counter = ?"
)
_TABLES_WITH_COUNTERS = ("totals", "inside", "resets", "undated", *TABLES_WITH_COUNTERS)


class Tally(NamedTuple):
    source: str
    counter: str
    name: str  # the class's
    direction: str


class Recording(NamedTuple):
    key: str
    start: float  # in UTC epoch seconds
    end: float


class Totals:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run, self.history = connection.execute, History(connection)

    # Counts

    def of(self, source: str) -> dict[Tally, int]:
        rows = self._run("SELECT * FROM totals WHERE source = ? AND total > 0", [source])
        return {Tally(*key): total for *key, total in rows}

    def add(self, increases: Mapping[Tally, int]) -> None:
        for tally, increase in increases.items():
            self._run(_ADD, (*tally, increase))
            if sign := {"in": 1, "out": -1}.get(tally.direction):
                self._run(_ADD_INSIDE, (*tally[:3], sign * increase))

    def erase(self, source: str, counter: str, start: float, end: float) -> None:
        """Take back what was counted in a stretch of time, which is about to be counted again."""
        erased = self.history.erase(source, counter, start, end)
        self.add({Tally(source, counter, *key): -count for key, count in erased.items() if key[1] != ALERT})

    def left_inside(self, source: str) -> dict[Tally, int]:
        """The counts out that would empty each of a source's zones."""
        rows = self._run("SELECT * FROM inside WHERE source = ? AND total > 0", [source])
        return {Tally(source, counter, name, "out"): total for _, counter, name, total in rows}

    def archive(self, source: str, counter: str) -> int:
        """Move a counter's totals to the resets. Its history stays. Returns a mark for `unarchive`."""
        (mark,) = self._run("SELECT coalesce(max(rowid), 0) FROM resets").fetchone()
        self._run(_ARCHIVE, (source, counter))
        for table in ("totals", "inside"):
            self._run(f"DELETE FROM {table} WHERE source = ? AND counter = ?", (source, counter))
        return mark

    def unarchive(self, source: str, counter: str, mark: int) -> None:
        """What was inside a zone then is counted out, since nobody saw it go."""
        own = "FROM resets WHERE source = ? AND counter = ? AND rowid > ?"
        self.add(
            {Tally(*key): total for *key, total, _ in self._run(f"SELECT * {own}", (source, counter, mark)).fetchall()}
        )
        self._run(f"DELETE {own}", (source, counter, mark))
        self.add({tally: count for tally, count in self.left_inside(source).items() if tally.counter == counter})

    def resets(self, source: str) -> list[dict[str, object]]:
        rows = self._run("SELECT * FROM resets WHERE source = ? ORDER BY rowid", [source])
        return [dict(zip((*Tally._fields, "total", "until"), row, strict=True)) for row in rows]

    def undated(self) -> list[tuple[Tally, int]]:
        return [(Tally(*key), total) for *key, total in self._run("SELECT * FROM undated ORDER BY 1, 2, 3, 4")]

    # Counters and sources

    def counters(self, source: str) -> list[Counter]:
        """Those that were drawn."""
        shapes = self._run("SELECT shape FROM counters WHERE source = ? ORDER BY rowid", [source])
        return [msgspec.json.decode(shape, type=Counter) for (shape,) in shapes]

    def save_counter(self, source: str, counter: Counter, earlier_name: str | None = None) -> None:
        """A counter that has had another name takes its counts along."""
        shape, earlier_name = msgspec.json.encode(counter).decode(), earlier_name or counter.name
        query = "UPDATE OR REPLACE counters SET name = ?, shape = ? WHERE source = ? AND name = ?"
        if not self._run(query, (counter.name, shape, source, earlier_name)).rowcount:
            self._run("INSERT INTO counters VALUES (?, ?, ?)", (source, counter.name, shape))
        for table in _TABLES_WITH_COUNTERS if earlier_name != counter.name else ():
            query = f"UPDATE OR REPLACE {table} SET counter = ? WHERE source = ? AND counter = ?"
            self._run(query, (counter.name, source, earlier_name))

    def delete_counter(self, source: str, name: str) -> None:
        self._run("DELETE FROM counters WHERE source = ? AND name = ?", (source, name))

    def rename_source(self, old: str, new: str) -> None:
        """Totals that both names have are added up. Of two counters with one name, the new name's stays."""
        if old == new:
            return
        for table, addition in (("totals", _ADD), ("inside", _ADD_INSIDE)):
            for _, *row in self._run(f"SELECT * FROM {table} WHERE source = ?", [old]).fetchall():
                self._run(addition, (new, *row))
            self._run(f"DELETE FROM {table} WHERE source = ?", [old])
        for table in ("counters", "recordings", "checkpoints", *_TABLES_WITH_COUNTERS):
            self._run(f"UPDATE OR IGNORE {table} SET source = ? WHERE source = ?", (new, old))
            self._run(f"DELETE FROM {table} WHERE source = ?", [old])

    # Runs over recordings

    def recordings(self, source: str) -> list[Recording]:
        return [
            Recording(*row) for row in self._run("SELECT key, start, end FROM recordings WHERE source = ?", [source])
        ]

    def set_recordings(self, source: str, recordings: Iterable[Recording]) -> None:
        self._run("DELETE FROM recordings WHERE source = ?", [source])
        for recording in recordings:
            self._run("INSERT OR REPLACE INTO recordings VALUES (?, ?, ?, ?)", (source, *recording))

    def source_of(self, keys: Iterable[str]) -> str | None:
        """The one under which any of these video files was counted."""
        known = dict(self._run("SELECT key, source FROM recordings"))
        return next((known[key] for key in keys if key in known), None)

    def checkpoint(self, source: str) -> bytes | None:
        return next((state for (state,) in self._run("SELECT state FROM checkpoints WHERE source = ?", [source])), None)

    def set_checkpoint(self, source: str, state: bytes | None) -> None:
        self._run("DELETE FROM checkpoints WHERE source = ?", [source])
        if state:
            self._run("INSERT INTO checkpoints VALUES (?, ?)", (source, state))
