"""The classes to look for right now, kept in step with a library that any process may change."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from logging import getLogger
from typing import TypeAlias

from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.classes.editing import check_class_count
from asd_runtime.classes.making import ColumnMaker, active_class, report_left_out
from asd_runtime.classes.storage.database import Database
from asd_runtime.classes.storage.records import ClassRecord, Records
from asd_runtime.classes.teaching.lesson import Learnt
from asd_runtime.common.errors import AsdError, describe
from asd_runtime.common.names import name_key

log = getLogger(__name__)

_POLL_SECONDS = 0.25

Selection: TypeAlias = tuple[str, ...] | None  # some names, or None for every class in the library
_Recipe: TypeAlias = tuple[object, ...]  # all that a column depends on, besides the model


@dataclass(frozen=True)
class _Snapshot:
    """The library as it was last read. It is replaced whole, so a frame never sees half of a change."""

    change_token: int | None = None
    matrices: dict[Selection, ClassMatrix] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)  # why, by name


class LiveClasses:
    """This process's changes show at the next call of `matrix`. A thread notices those of other processes."""

    def __init__(self, database: Database, maker: ColumnMaker, max_classes: int, *, store: bool) -> None:
        """With `store`, columns that have to be made for this model are kept for the next start."""
        self._database, self._maker, self._max_classes, self._stores = database, maker, max_classes, store
        self.problem: str | None = None  # why changes are not being picked up
        self._snapshot = _Snapshot()
        self._outdated = False
        self._made: dict[_Recipe, Learnt | AsdError] = {}  # the columns that the library does not hold
        self._refreshing = threading.Lock()
        self._stop = threading.Event()
        self._watcher: threading.Thread | None = None

    @property
    def change_token(self) -> int | None:
        return self._snapshot.change_token

    @property
    def unavailable(self) -> dict[str, str]:
        """Why each class that has no column under this model has none, by name."""
        return self._snapshot.unavailable

    def matrix(self, selection: Selection) -> ClassMatrix:
        """The selected classes. It reads nothing unless they have changed, so it can be called for every frame."""
        matrix = self._snapshot.matrices.get(selection)
        return self.refresh(selection) if self._outdated or matrix is None else matrix

    def mark_outdated(self) -> None:
        """Note a change. It is read when next needed, so that many changes in a row cost one reading."""
        self._outdated = True

    def refresh(self, selection: Selection) -> ClassMatrix:
        """Read the library now if it has changed. Making the columns that this model lacks can take a while."""
        with self._refreshing:
            self._outdated = False
            token = self._database.change_token()
            if token != self._snapshot.change_token or selection not in self._snapshot.matrices:
                self._snapshot = self._read(token, list(dict.fromkeys([*self._snapshot.matrices, selection])))
            if self._database.path and not self._watcher:
                self._watcher = threading.Thread(target=self._watch, args=[selection], name="asd-library", daemon=True)
                self._watcher.start()
            return self._snapshot.matrices[selection]

    def close(self) -> None:
        self._stop.set()
        if self._watcher:
            self._watcher.join(timeout=2)

    def _watch(self, selection: Selection) -> None:
        while not self._stop.wait(_POLL_SECONDS):
            try:
                self.refresh(selection)
            except Exception as error:  # Whatever went wrong, the next change may put it right.
                problem = f"Keeping the classes as they were. {describe(error)}"
                if problem != self.problem and not self._stop.is_set():
                    log.warning("%s", problem)
                self.problem = problem
            else:
                self.problem = None

    def _read(self, token: int, selections: list[Selection]) -> _Snapshot:
        with self._database.reading() as connection:
            stored = {name_key(record.name): record for record in Records(connection).in_use()}
        known = {key: ClassRecord(entry.name) for key, entry in self._maker.built_in.items()} | stored
        selected = {selection: _select(known, selection) for selection in selections}
        for records in selected.values():
            check_class_count(len(records), self._max_classes)
        self._make_missing([record for records in selected.values() for record in records])

        matrices, unavailable = {}, {}
        for selection, records in selected.items():
            classes = []
            for record in records:
                result = self._maker.stored(record) or self._made[_recipe(record)]
                if not isinstance(result, AsdError):
                    classes.append(active_class(record, result))
                elif selection is not None:  # It was asked for by name.
                    raise result
                else:
                    unavailable[record.name] = str(result)
                    if record.name not in self.unavailable:
                        log.warning("The class %r is unavailable. %s", record.name, result)
            matrices[selection] = self._maker.matrix_of(classes)
        return _Snapshot(token, matrices, unavailable)

    def _make_missing(self, records: Sequence[ClassRecord]) -> None:
        """Leave in `_made` the outcome for each class that the library has no column for."""
        missing = {_recipe(record): record for record in records if not self._maker.stored(record)}
        made = {recipe: result for recipe, result in self._made.items() if recipe in missing}
        new = [record for recipe, record in missing.items() if recipe not in made]
        named = [record for record in new if not record.pictures]
        made.update(zip(map(_recipe, named), self._maker.untaught(named), strict=True))
        if taught := [record for record in new if record.pictures]:
            made.update(zip(map(_recipe, taught), self._fit(taught), strict=True))
        self._made = made
        if self._stores:
            self._store(list(missing.values()))

    def _fit(self, taught: Sequence[ClassRecord]) -> list[Learnt | AsdError]:
        log.info("Fitting %s to this model, from the examples.", ", ".join(repr(record.name) for record in taught))
        with self._database.reading() as connection:
            records = Records(connection)
            classes = [(record, list(records.examples(record).values())) for record in taught]
            library = {record.name: learnt for record in records.taught() if (learnt := self._maker.stored(record))}
        results = self._maker.make(classes, library)
        for result in results:
            if not isinstance(result, AsdError):
                report_left_out(result)
        return [result if isinstance(result, AsdError) else result.learnt for result in results]

    def _store(self, records: list[ClassRecord]) -> None:
        outcomes = [(record, self._made[_recipe(record)]) for record in records if record.id]
        columns = [(record, outcome) for record, outcome in outcomes if not isinstance(outcome, AsdError)]
        if not columns:
            return
        try:
            with self._database.writing() as connection:
                stored = Records(connection)
                for record, column in columns:
                    now = stored.find(record.name)
                    if now and _recipe(now) == _recipe(record):
                        stored.save(replace(now, current={self._maker.model: column}))
        except AsdError as error:
            log.warning("%s. The classes work, but are made again at the next start.", error.cause)


def _select(known: dict[str, ClassRecord], selection: Selection) -> list[ClassRecord]:
    """A name that the library lacks is looked for by name."""
    if selection is None:
        return list(known.values())
    return [known.get(name_key(name)) or ClassRecord(name) for name in selection]


def _recipe(record: ClassRecord) -> _Recipe:
    return record.id, record.name, record.prompt, record.revision, record.pictures
