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
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS counters (source TEXT, name TEXT, shape TEXT NOT NULL, PRIMARY KEY (source, name));
CREATE TABLE IF NOT EXISTS totals (
    source TEXT, counter TEXT, class TEXT, direction TEXT, total INTEGER NOT NULL,
    PRIMARY KEY (source, counter, class, direction)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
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

    def save_counter(self, source: str, counter: Counter) -> None:
        with self._transaction() as connection:
            shape = msgspec.json.encode(counter).decode()
            connection.execute("INSERT OR REPLACE INTO counters VALUES (?, ?, ?)", (source, counter.name, shape))

    def delete_counter(self, source: str, name: str) -> None:
        """Its totals stay, and go on if a counter of that name is drawn again."""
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
            connection.executescript(_SCHEMA)
        elif application != _APPLICATION_ID or version > FORMAT_VERSION:
            raise AsdError(f"{self._path} is not a totals file that this release reads", "Give --totals another path.")
        elif version == 1:
            _erase_passwords(connection)


def _erase_passwords(connection: sqlite3.Connection) -> None:
    """From format 1 to 2."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if connection.execute("PRAGMA user_version").fetchone() != (1,):  # Another process got there first.
            return
        for (name,) in connection.execute("SELECT source FROM totals UNION SELECT source FROM counters").fetchall():
            _rename(connection, name, migrated_name(name))
        connection.execute("PRAGMA user_version = 2")
    connection.execute("VACUUM")  # Free pages may hold rows that were deleted long ago.


def _rename(connection: sqlite3.Connection, old: str, new: str) -> None:
    """Totals that both names have are added up. Of two counters with one name, the new name's stays."""
    rows = connection.execute("SELECT counter, class, direction, total FROM totals WHERE source = ?", [old]).fetchall()
    has_counters = connection.execute("SELECT 1 FROM counters WHERE source = ?", [old]).fetchone()
    if old == new or not (rows or has_counters):
        return
    connection.executemany(_ADD, [(new, *row) for row in rows])
    connection.execute("UPDATE OR IGNORE counters SET source = ? WHERE source = ?", (new, old))
    for table in ("totals", "counters"):
        connection.execute(f"DELETE FROM {table} WHERE source = ?", [old])
