"""Changing the classes of a library. A change is stored whole, with its column, or not at all."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice
from logging import getLogger
from typing import Literal, TypeAlias

import numpy as np

from asd_runtime.bundle.columns import Kind, checked_threshold
from asd_runtime.bundle.folder import Manifest
from asd_runtime.classes.making import ColumnMaker, Made, report_left_out
from asd_runtime.classes.storage.database import Database
from asd_runtime.classes.storage.records import ClassRecord, Records, WholeClass
from asd_runtime.classes.teaching.examples import Example, StoredExample, check_picture_count, with_more_examples
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name, distinct, name_key
from asd_runtime.common.progress import progress

log = getLogger(__name__)

OnConflict: TypeAlias = Literal["refuse", "replace", "skip"]
# From a class and its examples by number, to what they become.
_Edit: TypeAlias = Callable[[ClassRecord, dict[int, StoredExample]], WholeClass]


class NoSuchClassError(AsdError):
    """The name, or the example, is not in the library."""


@dataclass(frozen=True)
class ClassChange:
    """What adding or refining a class came to."""

    name: str
    kind: Kind
    changed: bool
    objects: int  # example objects that the class now has
    unmatched: tuple[str, ...]  # a line for each one that no region of the network matches


class Editor:
    """The work behind the changing methods of `ClassLibrary`, which describe it."""

    def __init__(self, database: Database, maker: ColumnMaker, manifest: Manifest) -> None:
        self._database, self._maker = database, maker
        self._max_classes, self._default_threshold = manifest.dimensions.max_classes, manifest.threshold

    def add_names(self, names: Iterable[str]) -> None:
        with self._database.reading() as connection:
            known = Records(connection).keys() | self._maker.built_in.keys()
        new = [ClassRecord(name) for name in distinct(map(clean_name, names)) if name_key(name) not in known]
        if not new:
            return
        self._check_room(known, new)
        made = []
        for record, column in zip(new, self._maker.untaught(new), strict=True):
            if isinstance(column, AsdError):
                raise column
            made.append(replace(record, current={self._maker.model: column}))
        with self._database.writing() as connection:
            records = Records(connection)
            known = records.keys()  # Another process may have added some meanwhile.
            self._check_room(known, new)
            for record in made:
                if name_key(record.name) not in known:
                    records.save(record)

    def add(
        self,
        name: str,
        examples: Iterable[Example] = (),
        text: str | None = None,
        threshold: float | None = None,
        run_threshold: float | None = None,
    ) -> ClassChange:
        prompt = None if text is None else clean_name(text)
        threshold = None if threshold is None else checked_threshold(threshold)
        examples = list(islice(examples, limits.PICTURES_PER_CLASS + 1))
        check_picture_count(len(examples))
        new = [StoredExample.of(example, n) for n, example in enumerate(progress(examples, "Reading examples"), 1)]

        def edit(record: ClassRecord, stored: dict[int, StoredExample]) -> WholeClass:
            if prompt and record.imported:
                raise AsdError(f"{name!r} was imported as a column, so text cannot change it", "Remove it first.")
            own = record.threshold if threshold is None else threshold
            in_force = next(each for each in (own, run_threshold, self._default_threshold) if each is not None)
            edited = replace(record, prompt=prompt or record.prompt, threshold=own)
            return edited, with_more_examples(stored.values(), new, in_force)

        return self._change(clean_name(name), edit, must_apply={e.digest for e in new if e.marks.rejects})

    def delete_example(self, name: str, number: int) -> ClassChange:
        def edit(record: ClassRecord, stored: dict[int, StoredExample]) -> WholeClass:
            if number not in stored:
                raise NoSuchClassError(f"{name!r} has no example {number}", "List its examples again.")
            return record, [example for key, example in stored.items() if key != number]

        return self._change(name, edit)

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
            self._check_room_for_one(records, removed[-1])
            if in_use := records.find(name):
                records.retire(in_use)
            records.restore(removed[-1])

    def merge(self, incoming: Sequence[WholeClass], on_conflict: OnConflict) -> list[str]:
        """Store classes from elsewhere. Returns the names that changed."""
        changed, conflicts = [], []
        with self._database.writing() as connection:
            records = Records(connection)
            self._check_room(records.keys(), [record for record, _ in incoming])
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

    def _change(self, name: str, edit: _Edit, must_apply: Container[str] = ()) -> ClassChange:
        """Edit a class and fit it again. `must_apply` has the digests of rejections that may not be left out.

        Fitting takes seconds, so it holds no lock, and starts again if another writer got there first.
        """
        model = self._maker.model
        while True:
            with self._database.reading() as connection:
                records = Records(connection)
                before = records.find(name) or ClassRecord(name)
                stored = records.examples(before)
                self._check_room_for_one(records, before)
            after, examples = edit(before, stored)
            revised = after.prompt != before.prompt or examples != list(stored.values())
            changed = revised or before.id is None or after.threshold != before.threshold
            has_column = not revised and model in before.current
            made = Made(before.current[model]) if has_column else self._maker.make(after, examples)
            _refuse_unmet(before.name, [example for example in made.unmet if example.digest in must_apply])

            if changed or not has_column:
                after = replace(after, revision=after.revision + revised, current={model: made.result})
                if not self._save_unless_overtaken(before, (after, examples)):
                    continue
            report_left_out(made)
            objects = sum(example.marks.objects for example in examples)
            return ClassChange(before.name, made.result.kind, changed, objects, made.unmatched)

    def _save_unless_overtaken(self, before: ClassRecord, after: WholeClass) -> bool:
        with self._database.writing() as connection:
            records = Records(connection)
            now = records.find(before.name) or ClassRecord(before.name)
            if (now.id, now.revision, now.threshold) != (before.id, before.revision, before.threshold):
                return False
            self._check_room_for_one(records, before)
            records.save(*after)
            return True

    def _check_room(self, keys: set[str], new: Iterable[ClassRecord]) -> None:
        all_keys = keys | self._maker.built_in.keys() | {name_key(record.name) for record in new}
        check_class_count(len(all_keys), self._max_classes)

    def _check_room_for_one(self, records: Records, record: ClassRecord) -> None:
        # Reading every key at every addition would make adding many quadratic.
        if records.count() + len(self._maker.built_in) >= self._max_classes:
            self._check_room(records.keys(), [record])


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


def _removed_as(records: Records, name: str) -> list[ClassRecord]:
    return [record for record in records.removed() if name_key(record.name) == name_key(name)]


def _refuse_unmet(name: str, unmet: Sequence[StoredExample]) -> None:
    if not unmet:
        return
    what = f"What is in {unmet[0].title}" if unmet[0].marks.is_counter_example else "That box"
    raise AsdError(
        f"{what} is too like a true {name!r} to reject without losing true ones, so nothing was changed",
        "Teach the class from a few more boxes, raise its threshold, or add a class for what it really is.",
    )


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
