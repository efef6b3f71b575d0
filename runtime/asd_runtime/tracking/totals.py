"""The file that carries totals, and the counters drawn on the page, over a restart."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from asd_runtime.common.errors import AsdError, MachineError
from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.migration import migrated_name

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"ASDt", "big")
_TABLES = [
    "counters (source TEXT, name TEXT, shape TEXT NOT NULL, PRIMARY KEY (source, name))",
    "totals (source TEXT, counter TEXT, class TEXT, direction TEXT, total INTEGER NOT NULL,"
    " PRIMARY KEY (source, counter, class, direction))",
    # How many were counted into a zone and not yet out of it.
    "inside (source TEXT, counter TEXT, class TEXT, total INTEGER NOT NULL, PRIMARY KEY (source, counter, class))",
    # Totals as they stood when their counter was reset or removed. `until` is in UTC.
    "history (source TEXT, counter TEXT, class TEXT, direction TEXT, total INTEGER NOT NULL, until TEXT NOT NULL)",
]
_ADD_INSIDE = """
INSERT INTO inside VALUES (?, ?, ?, ?) ON CONFLICT (source, counter, class) DO UPDATE SET total = total + excluded.total
"""
_ARCHIVE = """
INSERT INTO history SELECT *, strftime('%Y-%m-%dT%H:%M:%SZ', 'now') FROM totals WHERE source = ? AND counter = ?
"""
_ADD = """
INSERT INTO totals VALUES (?, ?, ?, ?, ?)
ON CONFLICT (source, counter, class, direction) DO UPDATE SET total = total + excluded.total
"""
_SPREADSHEETS = (".csv", ".numbers", ".ods", ".tsv", ".xls", ".xlsb", ".xlsm", ".xlsx")


class Tally(NamedTuple):
    source: str
    counter: str
    name: str  # the class's
    direction: str


class TotalsFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        if path.suffix.lower() in _SPREADSHEETS and not self.exists():
            raise AsdError(
                f"Totals are kept as a database, which a spreadsheet cannot open, so {path} would mislead",
                f"Give --totals a name such as {path.with_suffix('.db').name}.",
            )

    def exists(self) -> bool:
        return self._path.exists() and self._path.stat().st_size > 0

    def load(self, source: str) -> tuple[list[Counter], dict[Tally, int]]:
        """A source's drawn counters, and its totals."""
        if not self.exists():
            return [], {}
        with self._transaction() as connection:
            shapes = connection.execute("SELECT shape FROM counters WHERE source = ? ORDER BY rowid", [source])
            counters = [msgspec.json.decode(shape, type=Counter) for (shape,) in shapes]
            rows = connection.execute("SELECT * FROM totals WHERE source = ?", [source])
            return counters, {Tally(*key): total for *key, total in rows}

    def rename_sources(self, earlier_names: Iterable[str], name: str) -> None:
        """Give a source whatever is stored under names that it had before."""
        with self._transaction() as connection:
            connection.execute("BEGIN IMMEDIATE")
            for earlier in earlier_names:
                _rename(connection, earlier, name)

    def add(self, increases: Mapping[Tally, int]) -> None:
        with self._transaction() as connection:
            connection.executemany(_ADD, [(*tally, increase) for tally, increase in increases.items()])
            for (*key, direction), increase in increases.items():
                if direction in ("in", "out"):
                    connection.execute(_ADD_INSIDE, (*key, increase if direction == "in" else -increase))

    def left_inside(self, source: str) -> dict[Tally, int]:
        """The counts out that would empty each of a source's zones."""
        if not self.exists():
            return {}
        with self._transaction() as connection:
            rows = connection.execute("SELECT * FROM inside WHERE source = ? AND total > 0", [source])
            return {Tally(source, counter, name, "out"): total for _, counter, name, total in rows}

    def archive(self, source: str, counter: str) -> None:
        """Move a counter's totals to the history."""
        with self._transaction() as connection:
            connection.execute(_ARCHIVE, (source, counter))
            for table in ("totals", "inside"):
                connection.execute(f"DELETE FROM {table} WHERE source = ? AND counter = ?", (source, counter))

    def history(self, source: str) -> list[dict[str, object]]:
        if not self.exists():
            return []
        with self._transaction() as connection:
            rows = connection.execute("SELECT * FROM history WHERE source = ? ORDER BY rowid", [source])
            return [dict(zip((*Tally._fields, "total", "until"), row, strict=True)) for row in rows]

    def save_counter(self, source: str, counter: Counter) -> None:
        with self._transaction() as connection:
            shape = msgspec.json.encode(counter).decode()
            connection.execute("INSERT OR REPLACE INTO counters VALUES (?, ?, ?)", (source, counter.name, shape))

    def delete_counter(self, source: str, name: str) -> None:
        with self._transaction() as connection:
            connection.execute("DELETE FROM counters WHERE source = ? AND name = ?", (source, name))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path)) as connection, connection:
                self._make_current(connection)
                yield connection
        except (sqlite3.Error, OSError) as error:
            raise MachineError(
                f"Cannot use {self._path}: {error}", "Check its permissions and the free disk space."
            ) from error

    def _make_current(self, connection: sqlite3.Connection) -> None:
        """Set up a new file, migrate an old one, and refuse any other."""
        connection.execute("PRAGMA secure_delete = ON")
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                _add_tables(connection)
        elif application != _APPLICATION_ID or version > FORMAT_VERSION:
            raise AsdError(f"{self._path} is not a totals file that this release reads", "Give --totals another path.")
        elif version == 1:
            _migrate_from_1(connection)


def _add_tables(connection: sqlite3.Connection) -> None:
    for table in _TABLES:
        connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _migrate_from_1(connection: sqlite3.Connection) -> None:
    """Add the newer tables, and erase the passwords from the sources' names."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if connection.execute("PRAGMA user_version").fetchone() != (1,):  # Another process got there first.
            return
        _add_tables(connection)
        for (name,) in connection.execute("SELECT source FROM totals UNION SELECT source FROM counters").fetchall():
            _rename(connection, name, migrated_name(name))
    connection.execute("VACUUM")  # Free pages may hold rows that were deleted long ago.


def _rename(connection: sqlite3.Connection, old: str, new: str) -> None:
    """Totals that both names have are added up. Of two counters with one name, the new name's stays."""
    rows = connection.execute("SELECT counter, class, direction, total FROM totals WHERE source = ?", [old]).fetchall()
    inside = connection.execute("SELECT counter, class, total FROM inside WHERE source = ?", [old]).fetchall()
    if old == new:
        return
    connection.executemany(_ADD, [(new, *row) for row in rows])
    connection.executemany(_ADD_INSIDE, [(new, *row) for row in inside])
    for table in ("counters", "history"):
        connection.execute(f"UPDATE OR IGNORE {table} SET source = ? WHERE source = ?", (new, old))
    for table in ("totals", "inside", "counters"):
        connection.execute(f"DELETE FROM {table} WHERE source = ?", [old])
