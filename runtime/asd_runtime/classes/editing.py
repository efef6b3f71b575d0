"""Changing the classes of a library. A change is stored whole, with its column, or not at all."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from itertools import islice
from logging import getLogger
from typing import Literal, TypeAlias

import numpy as np

from asd_runtime.bundle.columns import checked_threshold
from asd_runtime.bundle.folder import Manifest
from asd_runtime.classes.making import ColumnMaker
from asd_runtime.classes.revising import ClassChange, Edit, Lesson, Reviser
from asd_runtime.classes.storage.database import Database
from asd_runtime.classes.storage.records import ClassRecord, Records, WholeClass
from asd_runtime.classes.teaching.examples import (
    Example,
    ExampleReader,
    StoredExample,
    check_picture_count,
    with_more_examples,
)
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name, distinct, name_key
from asd_runtime.common.progress import progress

log = getLogger(__name__)

OnConflict: TypeAlias = Literal["refuse", "replace", "skip"]


class NoSuchClassError(AsdError):
    """The name, or the example, is not in the library."""


@dataclass(frozen=True)
class Addition:
    """A class to add or to refine. What is not given stays as it is."""

    name: str
    examples: Iterable[Example] = ()
    text: str | None = None
    threshold: float | None = None
    must_exist: bool = False


class Editor:
    """The work behind the changing methods of `ClassLibrary`, which describe it."""

    def __init__(self, database: Database, maker: ColumnMaker, manifest: Manifest) -> None:
        self._database, self._maker = database, maker
        self._max_classes, self._default_threshold = manifest.dimensions.max_classes, manifest.threshold
        self._reviser = Reviser(database, maker, manifest.threshold, self._check_room)

    def add_names(self, names: Iterable[str]) -> None:
        with self._database.reading() as connection:
            records = Records(connection)
            known = records.keys() | self._maker.built_in.keys()
            new = [ClassRecord(name) for name in distinct(map(clean_name, names)) if name_key(name) not in known]
            self._check_room(records, new)
        if not new:
            return
        made = []
        for record, column in zip(new, self._maker.untaught(new), strict=True):
            if isinstance(column, AsdError):
                raise column
            warn_of(self._maker.hint_for(record))
            made.append(replace(record, current={self._maker.model: column}))
        with self._database.writing() as connection:
            records = Records(connection)
            known = records.keys()  # Another process may have added some meanwhile.
            self._check_room(records, new)
            for record in made:
                if name_key(record.name) not in known:
                    records.save(record)

    def add(
        self, additions: Sequence[Addition], run_threshold: float | None, lesson: Lesson | None
    ) -> list[ClassChange]:
        reader, edits, rejections = ExampleReader(), dict[str, Edit](), set[str]()
        for addition in additions:
            text = None if addition.text is None else clean_name(addition.text)
            threshold = None if addition.threshold is None else checked_threshold(addition.threshold)
            checked = replace(addition, name=clean_name(addition.name), text=text, threshold=threshold)
            examples = list(islice(addition.examples, limits.PICTURES_PER_CLASS + 1))
            check_picture_count(len(examples))
            new = [reader.read(example, n) for n, example in enumerate(progress(examples, "Reading examples"), 1)]
            rejections.update(example.digest for example in new if example.marks.rejects)
            edits[checked.name] = partial(self._added_to, checked, new, run_threshold)
        return self._reviser.revise(edits, rejections, lesson)

    def undo(self, lesson: Lesson) -> None:
        self._reviser.undo(lesson)

    def delete_example(self, name: str, number: int, lesson: Lesson | None) -> ClassChange:
        def edit(record: ClassRecord, stored: dict[int, StoredExample]) -> WholeClass:
            if number not in stored:
                raise NoSuchClassError(f"{name!r} has no example {number}", "List its examples again.")
            return record, [example for key, example in stored.items() if key != number]

        return self._reviser.revise({name: edit}, lesson=lesson)[0]

    def set_threshold(self, name: str, threshold: float | None) -> None:
        threshold = None if threshold is None else checked_threshold(threshold)
        with self._database.writing() as connection:
            records, built_in = Records(connection), self._maker.built_in.get(name_key(name))
            if built_in and not records.find(name):
                record = ClassRecord(built_in.name)
            else:
                record = existing_class(records, name, self._maker.built_in)
            records.save(replace(record, threshold=threshold))

    def remove(self, names: Sequence[str], *, forever: bool) -> None:
        with self._database.writing() as connection:
            records = Records(connection)
            for name in distinct(names):
                if not forever:
                    records.retire(existing_class(records, name, self._maker.built_in))
                    continue
                doomed = _removed_as(records, name)
                if records.find(name) or not doomed:
                    doomed.append(existing_class(records, name, self._maker.built_in))
                for record in doomed:
                    records.erase(record)

    def restore(self, name: str) -> None:
        with self._database.writing() as connection:
            records = Records(connection)
            removed = _removed_as(records, name)
            if not removed:
                raise NoSuchClassError(f"No removed class is called {name!r}", "See `asd-edge classes list --removed`.")
            self._check_room(records, removed[-1:])
            if in_use := records.find(name):
                records.retire(in_use)
            records.restore(removed[-1])

    def merge(self, incoming: Sequence[WholeClass], on_conflict: OnConflict) -> list[str]:
        """Store classes from elsewhere. Returns the names that changed."""
        changed, conflicts = [], []
        with self._database.writing() as connection:
            records = Records(connection)
            self._check_room(records, [record for record, _ in incoming])
            for record, examples in incoming:
                if own := records.find(record.name):
                    own_examples = list(records.examples(own).values())
                    if on_conflict == "skip" or _adds_nothing((record, examples), (own, own_examples)):
                        continue
                    conflicts.append(own.name)
                    records.retire(own)
                records.save(record, examples)
                changed.append(record.name)
            if conflicts and on_conflict == "refuse":
                raise AsdError(
                    f"Nothing was imported: the library has its own {', '.join(map(repr, conflicts[:10]))}",
                    "Give --replace to take the file's, or --skip-existing to keep yours.",
                )
        return changed

    def _added_to(
        self,
        addition: Addition,
        new: Sequence[StoredExample],
        run_threshold: float | None,
        record: ClassRecord,
        stored: dict[int, StoredExample],
    ) -> WholeClass:
        is_new = record.id is None and name_key(record.name) not in self._maker.built_in
        if is_new and addition.must_exist:
            raise NoSuchClassError(f"There is no class {record.name!r} any more", "Restore it, or add it again.")
        if addition.text and record.imported:
            raise AsdError(f"{record.name!r} was imported as a column, so text cannot change it", "Remove it first.")
        own = record.threshold if addition.threshold is None else addition.threshold
        in_force = next(each for each in (own, run_threshold, self._default_threshold) if each is not None)
        is_label = record.is_label or (is_new and any(example.marks.objects for example in new))
        edited = replace(record, prompt=addition.text or record.prompt, threshold=own, is_label=is_label)
        return edited, with_more_examples(stored.values(), new, in_force)

    def _check_room(self, records: Records, new: Sequence[ClassRecord]) -> None:
        # Reading every key at every addition would make adding many quadratic.
        if records.count() + len(self._maker.built_in) + len(new) > self._max_classes:
            keys = records.keys() | self._maker.built_in.keys() | {name_key(record.name) for record in new}
            check_class_count(len(keys), self._max_classes)


def existing_class(records: Records, name: str, built_in: Container[str]) -> ClassRecord:
    """The stored class of that name. If there is none, the error says what the user may have meant."""
    if record := records.find(name):
        return record
    if name_key(name) in built_in:
        raise AsdError(f"{name!r} is built into the model", "Give --only to look for other classes alone.")
    near = get_close_matches(name_key(name), records.keys(), n=1)
    cure = f"Did you mean {near[0]!r}?" if near else "See `asd-edge classes list`."
    raise NoSuchClassError(f"There is no class {name!r}", cure)


def check_class_count(count: int, limit: int) -> None:
    if count > limit:
        raise AsdError(f"That makes {count:,} classes, and this model takes {limit:,}", "Remove some, or use --only.")


def warn_of(hint: str | None) -> None:
    if hint:
        log.warning("%s Describe it in English with --text, or teach it with --examples.", hint)


def _removed_as(records: Records, name: str) -> list[ClassRecord]:
    return [record for record in records.removed() if name_key(record.name) == name_key(name)]


def _adds_nothing(incoming: WholeClass, own: WholeClass) -> bool:
    """Whether importing a class would leave the library's own as it is."""
    (their_record, their_examples), (record, examples) = incoming, own
    if (record.prompt, record.threshold) != (their_record.prompt, their_record.threshold):
        return False
    if their_examples or not their_record.imported:
        return examples == their_examples and record.imported.keys() == their_record.imported.keys()
    known = {**record.imported, **record.current}
    return all(
        model in known and np.array_equal(known[model].column.weights, theirs.column.weights)
        for model, theirs in their_record.imported.items()
    )
