"""The file that carries totals, and the counters drawn on the page, over a restart."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from asd_runtime.common.errors import AsdError
from asd_runtime.tracking.counters import Counter

FORMAT_VERSION = 1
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


class Tally(NamedTuple):
    source: str
    counter: str
    name: str  # the class's
    direction: str


class TotalsFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def load(self) -> tuple[list[tuple[str, Counter]], dict[Tally, int]]:
        if not self._path.exists():
            return [], {}
        with self._transaction() as connection:
            shapes = connection.execute("SELECT source, shape FROM counters ORDER BY rowid").fetchall()
            totals = {Tally(*key): total for *key, total in connection.execute("SELECT * FROM totals")}
        return [(source, msgspec.json.decode(shape, type=Counter)) for source, shape in shapes], totals

    def add(self, increases: Mapping[Tally, int]) -> None:
        with self._transaction() as connection:
            connection.executemany(
                "INSERT INTO totals VALUES (?, ?, ?, ?, ?) "
                "ON CONFLICT (source, counter, class, direction) DO UPDATE SET total = total + excluded.total",
                [(*tally, increase) for tally, increase in increases.items()],
            )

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
                stamp = [
                    connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
                ]
                if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                    connection.executescript(_SCHEMA)
                elif stamp[0] != _APPLICATION_ID or stamp[1] > FORMAT_VERSION:
                    raise AsdError(
                        f"{self._path} is not a totals file that this release reads", "Give --totals another path."
                    )
                yield connection
        except (sqlite3.Error, OSError) as error:
            raise AsdError(
                f"Cannot use {self._path}: {error}", "Check its permissions and the free disk space."
            ) from error
