"""The classes to look for right now, kept in step with a library that any process may change."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from logging import getLogger

from asd_runtime.bundle.columns import ActiveClass, ClassMatrix
from asd_runtime.bundle.folder import DamagedBundleError
from asd_runtime.classes.editing import check_class_count
from asd_runtime.classes.making import ColumnMaker
from asd_runtime.classes.storage.database import Database
from asd_runtime.classes.storage.records import ClassRecord, KindedColumn, Records
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import name_key
from asd_runtime.common.progress import progress
from asd_runtime.inference.backends.base import GraphFailedError, UnavailableError

log = getLogger(__name__)

_POLL_SECONDS = 0.25


class LiveClasses:
    """`matrix` is replaced whole, and off the thread that detects, so a change never holds up or confuses a frame."""

    def __init__(self, database: Database, maker: ColumnMaker, max_classes: int, only: Sequence[str] | None) -> None:
        self._database, self._maker, self._max_classes = database, maker, max_classes
        self.only = None if only is None else list(only)
        self.matrix = ClassMatrix(())
        self.unavailable: dict[str, str] = {}  # why, by name
        self.token: int | None = None
        self._unstored: dict[tuple[object, ...], KindedColumn | AsdError] = {}
        self._refreshing = threading.Lock()
        self._stop = threading.Event()
        self._watcher: threading.Thread | None = None

    def refresh(self) -> ClassMatrix:
        """Catch up with the library. Columns that this model lacks are made first, which can take a while."""
        with self._refreshing:
            if (token := self._database.change_token()) != self.token:
                self.matrix, self.token = self._read(), token
            return self.matrix

    def watch(self) -> None:
        if self._database.path and not self._watcher:
            self._watcher = threading.Thread(target=self._poll, name="asd-library", daemon=True)
            self._watcher.start()

    def close(self) -> None:
        self._stop.set()
        if self._watcher:
            self._watcher.join(timeout=2)

    def _poll(self) -> None:
        reported = None
        while not self._stop.wait(_POLL_SECONDS):
            try:
                self.refresh()
                reported = None
            except AsdError as error:
                if str(error) != reported and not self._stop.is_set():
                    log.warning("Keeping the classes as they were. %s", error)
                reported = str(error)

    def _read(self) -> ClassMatrix:
        with self._database.reading() as connection:
            stored = {name_key(record.name): record for record in Records(connection).in_use()}
        records = {key: ClassRecord(entry.name) for key, entry in self._maker.built_in.items()} | stored
        if self.only is not None:
            records = {name_key(name): records.get(name_key(name)) or ClassRecord(name) for name in self.only}
        check_class_count(len(records), self._max_classes)

        model = self._maker.model
        missing = [record for record in records.values() if model not in record.current]
        self._maker.prepare(record for record in missing if _recipe(record) not in self._unstored)
        self._unstored = {
            _recipe(record): self._make(record) for record in progress(missing, "Preparing classes", "class")
        }
        self._store(missing)
        classes, unavailable = [], {}
        for record in records.values():
            result = record.current.get(model) or self._unstored[_recipe(record)]
            if not isinstance(result, AsdError):
                classes.append(ActiveClass(record.name, *result, record.threshold))
            elif self.only is not None:
                raise result
            else:
                unavailable[record.name] = str(result)
                if record.name not in self.unavailable:
                    log.warning("The class %r is unavailable. %s", record.name, result)
        self.unavailable = unavailable
        return ClassMatrix(classes)

    def _make(self, record: ClassRecord) -> KindedColumn | AsdError:
        if earlier := self._unstored.get(_recipe(record)):
            return earlier
        examples = []
        if record.pictures:
            log.info("Fitting %r to this model, from its examples.", record.name)
            with self._database.reading() as connection:
                examples = list(Records(connection).examples(record).values())
        try:
            column, unmatched = self._maker.make(record, examples)
        except (DamagedBundleError, UnavailableError, GraphFailedError):
            raise
        except AsdError as error:
            return error
        for line in unmatched:
            log.warning("%s", line)
        return column

    def _store(self, made: list[ClassRecord]) -> None:
        """Keep the new columns for the next start, unless the run is one that stores nothing."""
        columns = [(r, column) for r in made if r.id and not isinstance(column := self._unstored[_recipe(r)], AsdError)]
        if not columns or self.only is not None:
            return
        try:
            with self._database.writing() as connection:
                records = Records(connection)
                for record, column in columns:
                    if (now := records.find(record.name)) and _recipe(now) == _recipe(record):
                        records.save(replace(now, current={self._maker.model: column}))
        except AsdError as error:
            log.warning("%s. The classes work, but are made again at the next start.", error.cause)


def _recipe(record: ClassRecord) -> tuple[object, ...]:
    return record.id, record.name, record.prompt, record.revision, record.pictures
