"""The totals' SQLite file: its format, its migration, and transactions that spare a board's SD card."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asd_runtime.common.errors import AsdError, MachineError
from asd_runtime.tracking import history
from asd_runtime.tracking.migration import migrated_name
from asd_runtime.tracking.totals import TABLES, Totals

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"ASDt", "big")
_SPREADSHEETS = (".csv", ".numbers", ".ods", ".tsv", ".xls", ".xlsb", ".xlsm", ".xlsx")
_BUSY_SECONDS = 30
# A commit goes to the write-ahead log with no sync, which outlasts a killed process. A power cut loses this much.
_SYNC_SECONDS = 60.0


class TotalsFile:
    """With no path, it lives in memory. Any thread may use it."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._lock, self._synced_at = threading.RLock(), time.monotonic()
        if path and path.suffix.lower() in _SPREADSHEETS and not self.exists():
            raise AsdError(
                f"Totals are kept as a database, which a spreadsheet cannot open, so {path} would mislead",
                f"Give --totals a name such as {path.with_suffix('.db').name}. `asd-edge report --csv` writes a table.",
            )

    def exists(self) -> bool:
        return self._connection is not None or bool(self.path and self.path.exists() and self.path.stat().st_size)

    @contextmanager
    def reading(self) -> Iterator[Totals]:
        """It never creates the file."""
        with (self if self.exists() else TotalsFile(None))._transaction("DEFERRED") as totals:
            yield totals

    @contextmanager
    def writing(self) -> Iterator[Totals]:
        with self._transaction("IMMEDIATE") as totals:
            yield totals

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[Totals]:
        try:
            with self._lock:
                self._connection = connection = self._connection or self._opened()
                with connection:
                    connection.execute(f"BEGIN {mode}")
                    yield Totals(connection)
                if mode == "IMMEDIATE" and time.monotonic() - self._synced_at > _SYNC_SECONDS:
                    self._synced_at = time.monotonic()
                    connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
        except (sqlite3.Error, OSError) as error:
            raise MachineError(
                f"Cannot use {self.path}: {error}", "Check its permissions and the free disk space."
            ) from error

    def _opened(self) -> sqlite3.Connection:
        """Set up a new file, migrate an old one, and refuse any other."""
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute("PRAGMA secure_delete = ON")
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        is_new = not connection.execute("SELECT 1 FROM sqlite_master").fetchone()
        if not is_new and (application != _APPLICATION_ID or _version(connection) > FORMAT_VERSION):
            connection.close()
            raise AsdError(f"{self.path} is not a totals file that this release reads", "Give --totals another path.")
        if _version(connection) < FORMAT_VERSION:
            _upgrade(connection)
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection


def _version(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def _upgrade(connection: sqlite3.Connection) -> None:
    """From an empty file, or from format 1, whose totals have no times and whose names may hold passwords."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if _version(connection) == FORMAT_VERSION:  # Another process got there first.
            return
        for table in TABLES + history.TABLES:
            connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        for index in history.INDEXES:
            connection.execute(f"CREATE INDEX {index}")
        for (name,) in connection.execute("SELECT source FROM totals UNION SELECT source FROM counters").fetchall():
            Totals(connection).rename_source(name, migrated_name(name))
        connection.execute("INSERT INTO undated SELECT * FROM totals")
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    connection.execute("VACUUM")  # Free pages may hold rows that were deleted long ago.
    connection.execute("PRAGMA journal_mode = WAL")
