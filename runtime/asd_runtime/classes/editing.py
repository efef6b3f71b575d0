"""Changing the classes of a library. A change is stored whole, with its column, or not at all."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice
from logging import getLogger

from asd_runtime.bundle.columns import Kind, checked_threshold
from asd_runtime.classes.making import ColumnMaker, Made
from asd_runtime.classes.storage.database import Database
from asd_runtime.classes.storage.records import ClassRecord, Records
from asd_runtime.classes.teaching.examples import Example, StoredExample
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name, distinct, name_key
from asd_runtime.common.progress import progress

log = getLogger(__name__)

Edit = Callable[[ClassRecord, dict[int, StoredExample]], tuple[ClassRecord, list[StoredExample]]]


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
    def __init__(self, database: Database, maker: ColumnMaker, max_classes: int) -> None:
        self._database, self._maker, self._max_classes = database, maker, max_classes

    def add_names(self, names: Iterable[str]) -> None:
        """Add those that are not there yet, in one transaction."""
        with self._database.reading() as connection:
            known = Records(connection).keys() | self._maker.built_in.keys()
        new = [ClassRecord(name) for name in distinct(map(clean_name, names)) if name_key(name) not in known]
        if not new:
            return
        self.check_room(known, (record.name for record in new))
        self._maker.prepare(new)
        made = [self._maker.make(record, ()).result for record in new]
        with self._database.writing() as connection:
            records = Records(connection)
            self.check_room(known := records.keys(), (record.name for record in new))
            for record, column in zip(new, made, strict=True):
                if name_key(record.name) not in known:
                    records.save(replace(record, current={self._maker.model: column}))

    def add(
        self, name: str, text: str | None = None, examples: Iterable[Example] = (), threshold: float | None = None
    ) -> ClassChange:
        """Add a class, or refine one. What is not given stays as it is."""
        prompt = None if text is None else clean_name(text)
        threshold = None if threshold is None else checked_threshold(threshold)
        examples = list(islice(examples, limits.PICTURES_PER_CLASS + 1))
        _check_picture_count(len(examples))
        new = [StoredExample.of(example, n) for n, example in enumerate(progress(examples, "Reading examples"), 1)]

        def edit(record: ClassRecord, stored: dict[int, StoredExample]) -> tuple[ClassRecord, list[StoredExample]]:
            by_picture = {example.digest: example for example in stored.values()}
            for example in new:
                earlier = by_picture.get(example.digest)
                by_picture[example.digest] = (
                    replace(earlier, marks=earlier.marks.merged(example.marks)) if earlier else example
                )
            _check_picture_count(len(by_picture))
            if prompt and record.imported:
                raise AsdError(f"{name!r} was imported as a column, so text cannot change it", "Remove it first.")
            own = record.threshold if threshold is None else threshold
            return replace(record, prompt=prompt or record.prompt, threshold=own), list(by_picture.values())

        return self._change(clean_name(name), edit)

    def delete_example(self, name: str, number: int) -> ClassChange:
        def edit(record: ClassRecord, stored: dict[int, StoredExample]) -> tuple[ClassRecord, list[StoredExample]]:
            if number not in stored:
                raise NoSuchClassError(f"{name!r} has no example {number}", "List its examples again.")
            return record, [example for key, example in stored.items() if key != number]

        return self._change(name, edit)

    def set_threshold(self, name: str, threshold: float | None) -> None:
        """None returns the class to the run's threshold."""
        threshold = None if threshold is None else checked_threshold(threshold)
        with self._database.writing() as connection:
            records, built_in = Records(connection), self._maker.built_in.get(name_key(name))
            record = ClassRecord(built_in.name) if built_in and not records.find(name) else self.existing(records, name)
            records.save(replace(record, threshold=threshold))

    def remove(self, names: Sequence[str], *, forever: bool = False) -> None:
        """`forever` also erases the removed classes of those names, with their pictures."""
        with self._database.writing() as connection:
            records = Records(connection)
            for name in distinct(names):
                earlier = [
                    record for record in records.removed() if forever and name_key(record.name) == name_key(name)
                ]
                in_use = [] if earlier and not records.find(name) else [self.existing(records, name)]
                for record in earlier + in_use:
                    (records.erase if forever else records.retire)(record)

    def restore(self, name: str) -> None:
        """Bring back the class last removed under this name. One now in use under it is removed in its turn."""
        with self._database.writing() as connection:
            records = Records(connection)
            removed = [record for record in records.removed() if name_key(record.name) == name_key(name)]
            if not removed:
                raise NoSuchClassError(f"No removed class is called {name!r}", "See `asd-edge classes list --removed`.")
            self._check_room_for_one(records, name)
            if in_use := records.find(name):
                records.retire(in_use)
            records.restore(removed[-1])

    def existing(self, records: Records, name: str) -> ClassRecord:
        if record := records.find(name):
            return record
        if name_key(name) in self._maker.built_in:
            raise AsdError(f"{name!r} is built into the model", "Give --only to look for other classes alone.")
        near = get_close_matches(name_key(name), records.keys(), n=1)
        cure = f"Did you mean {near[0]!r}?" if near else "See `asd-edge classes list`."
        raise NoSuchClassError(f"There is no class {name!r}", cure)

    def check_room(self, keys: set[str], names: Iterable[str]) -> None:
        check_class_count(len(keys | self._maker.built_in.keys() | set(map(name_key, names))), self._max_classes)

    def _check_room_for_one(self, records: Records, name: str) -> None:
        """Reading every key at every addition would make adding many quadratic."""
        if records.count() + len(self._maker.built_in) >= self._max_classes:
            self.check_room(records.keys(), [name])

    def _change(self, name: str, edit: Edit) -> ClassChange:
        """Fitting takes seconds, so it holds no lock, and starts again if another writer got there first."""
        model = self._maker.model
        while True:
            with self._database.reading() as connection:
                records = Records(connection)
                before = records.find(name) or ClassRecord(name)
                stored = records.examples(before)
                if before.id is None:
                    self._check_room_for_one(records, name)
            after, examples = edit(before, stored)
            revised = after.prompt != before.prompt or examples != list(stored.values())
            changed = revised or before.id is None or after.threshold != before.threshold
            objects = sum(example.marks.objects for example in examples)
            if not revised and model in before.current:
                column, unmatched = Made(before.current[model])
                if not changed:
                    return ClassChange(before.name, column.kind, False, objects, ())
            else:
                column, unmatched = self._maker.make(after, examples)
            with self._database.writing() as connection:
                records = Records(connection)
                now = records.find(name) or ClassRecord(name)
                if (now.id, now.revision, now.threshold) != (before.id, before.revision, before.threshold):
                    continue
                if before.id is None:
                    self._check_room_for_one(records, name)
                records.save(replace(after, revision=after.revision + revised, current={model: column}), examples)
            for line in unmatched:
                log.warning("%s", line)
            return ClassChange(before.name, column.kind, changed, objects, unmatched)


def check_class_count(count: int, limit: int) -> None:
    if count > limit:
        raise AsdError(f"That makes {count:,} classes, and this model takes {limit:,}", "Remove some, or use --only.")


def _check_picture_count(count: int) -> None:
    if count > limits.PICTURES_PER_CLASS:
        raise AsdError(
            f"A class can have at most {limits.PICTURES_PER_CLASS:,} example pictures",
            "Choose some with --shots, or learn from all with asd-train finetune.",
        )
