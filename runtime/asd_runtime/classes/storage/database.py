"""The library's SQLite file: its format, and transactions that survive a power cut."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from asd_runtime.common.errors import AsdError, MachineError

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"ASDe", "big")
_BUSY_SECONDS = 60
# The default rollback journal, unlike WAL, leaves the library one file that can be copied.
# EXTRA also syncs the journal's removal, without which a power cut could undo a commit.
_SETTINGS = ("synchronous = EXTRA", "foreign_keys = ON", "secure_delete = ON", "trusted_schema = OFF")

# A class's `revision` changes with its prompt or examples. A column is current if it has the same one.
# An imported column has no revision: nothing here could make it again.
_SCHEMA = f"""
CREATE TABLE changes (token INTEGER NOT NULL);
INSERT INTO changes VALUES (0);
CREATE TABLE classes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    key TEXT NOT NULL,
    prompt TEXT,
    threshold REAL,
    revision INTEGER NOT NULL DEFAULT 0,
    removed INTEGER  -- the order of removal; NULL for a class in use
);
CREATE UNIQUE INDEX classes_in_use ON classes (key) WHERE removed IS NULL;
CREATE TABLE pictures (digest TEXT PRIMARY KEY, jpeg BLOB NOT NULL);
CREATE TABLE regions (  -- a cache of what the network saw in a picture
    picture TEXT NOT NULL REFERENCES pictures ON DELETE CASCADE,
    key TEXT NOT NULL,
    arrays BLOB NOT NULL,
    PRIMARY KEY (picture, key)
);
CREATE TABLE examples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    class INTEGER NOT NULL REFERENCES classes ON DELETE CASCADE,
    picture TEXT NOT NULL REFERENCES pictures,
    marks TEXT NOT NULL,
    title TEXT NOT NULL,
    UNIQUE (class, picture)
);
CREATE INDEX examples_by_picture ON examples (picture);
CREATE TABLE columns (
    class INTEGER NOT NULL REFERENCES classes ON DELETE CASCADE,
    model TEXT NOT NULL,
    imported INTEGER NOT NULL,
    revision INTEGER,
    kind TEXT NOT NULL,
    weights BLOB NOT NULL,  -- little-endian float32
    bias REAL NOT NULL,
    PRIMARY KEY (class, model, imported)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = 1
"""
_TABLES_OF_2 = [
    # What teaching left beside a column, as `Learnt.packed_lesson` gives it.
    """lessons (
        class INTEGER NOT NULL REFERENCES classes ON DELETE CASCADE,
        model TEXT NOT NULL,
        imported INTEGER NOT NULL,
        packed BLOB,
        PRIMARY KEY (class, model, imported)
    )""",
    # Classes that began with examples, so that their names may be only labels.
    "labels (class INTEGER PRIMARY KEY REFERENCES classes ON DELETE CASCADE)",
]


class Database:
    """A file, or memory if there is no path. Each transaction opens the file anew, so one copied over it is seen."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._lock = threading.RLock()
        # Stands in for a file that does not exist yet too, so that reading never creates one.
        self._memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._memory.executescript(f"PRAGMA foreign_keys = ON; {_SCHEMA}")
        _upgrade(self._memory)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("DEFERRED", on_disk=self.path is not None and self.path.exists()) as connection:
            if not self._has_tables(connection):
                yield self._memory
                return
            for table in _TABLES_OF_2 if _version(connection) == 1 else ():  # Reading leaves an older file as it is.
                connection.execute(f"CREATE TEMP TABLE {table}")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._transaction("IMMEDIATE", on_disk=self.path is not None) as connection:
            if not self._has_tables(connection):
                for statement in _SCHEMA.split(";\n"):
                    connection.execute(statement)
            if _version(connection) == 1:
                _upgrade(connection)
            before = connection.total_changes
            yield connection
            if connection.total_changes != before:
                connection.execute("UPDATE changes SET token = random()")

    def change_token(self) -> int:
        """Differs after any process has changed the library."""
        with self.reading() as connection:
            return connection.execute("SELECT token FROM changes").fetchone()[0]

    def close(self) -> None:
        self._memory.close()

    @contextmanager
    def _transaction(self, mode: str, *, on_disk: bool) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, ExitStack() as stack:
                connection = self._memory
                if self.path and on_disk:
                    connection = stack.enter_context(
                        closing(sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None))
                    )
                    for setting in _SETTINGS:
                        connection.execute(f"PRAGMA {setting}")
                connection.execute(f"BEGIN {mode}")
                with connection:
                    yield connection
        except sqlite3.OperationalError as error:
            raise MachineError(
                f"Cannot use the class library {self.path}: {error}",
                "Nothing in it was changed. Check the path, its permissions and the free disk space.",
            ) from error
        except sqlite3.DatabaseError as error:
            raise self._foreign(str(error)) from error

    def _has_tables(self, connection: sqlite3.Connection) -> bool:
        """False for a new, empty file. Raises for one that is not ours to touch."""
        application, version = connection.execute("PRAGMA application_id").fetchone()[0], _version(connection)
        if application != _APPLICATION_ID:
            if application or connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise self._foreign("it is another program's database")
            return False
        if version > FORMAT_VERSION:
            raise MachineError(f"The class library {self.path} has the newer format {version}", "Upgrade asd-edge.")
        return True

    def _foreign(self, reason: str) -> AsdError:
        return MachineError(
            f"{self.path} is not a class library, or is damaged: {reason}",
            "Give --classes another path, and `asd-edge classes import` a backup if you have one.",
        )


def _version(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def _upgrade(connection: sqlite3.Connection) -> None:
    """From format 1, which `_SCHEMA` makes, to format 2."""
    for table in _TABLES_OF_2:
        connection.execute(f"CREATE TABLE {table}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
