"""Reading and writing classes, inside one transaction."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import msgspec
import numpy as np

from asd_runtime.bundle.columns import Column
from asd_runtime.classes.teaching.examples import Marks, StoredExample
from asd_runtime.classes.teaching.lesson import Learnt
from asd_runtime.common.names import name_key


@dataclass(frozen=True, eq=False)
class ClassRecord:
    name: str
    prompt: str | None = None  # None: the name
    threshold: float | None = None
    id: int | None = None  # None until it is stored
    revision: int = 0
    pictures: int = 0
    is_label: bool = False  # It began with examples, so its name may mean nothing.
    current: Mapping[str, Learnt] = field(default_factory=dict)  # by model: made from today's prompt and examples
    imported: Mapping[str, Learnt] = field(default_factory=dict)  # by model

    @property
    def taught(self) -> bool:
        """Whether it holds work that typing its name would not bring back."""
        return bool(self.pictures or self.imported)


WholeClass: TypeAlias = tuple[ClassRecord, list[StoredExample]]


class Records:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def in_use(self) -> list[ClassRecord]:
        return self._select("removed IS NULL")

    def removed(self) -> list[ClassRecord]:
        """In the order they were removed. They pile up over the years, so their columns and lessons are not read."""
        return self._select_bare("removed IS NOT NULL", order="removed")

    def taught(self) -> list[ClassRecord]:
        """Those in use that have something from a lesson."""
        return self._select("removed IS NULL AND id IN (SELECT class FROM lessons WHERE packed IS NOT NULL)")

    def find(self, name: str) -> ClassRecord | None:
        return next(iter(self._select("removed IS NULL AND key = ?", name_key(name))), None)

    def keys(self) -> set[str]:
        return {key for (key,) in self._run("SELECT key FROM classes WHERE removed IS NULL")}

    def all_keys(self) -> set[str]:
        """Those of removed classes too."""
        return {key for (key,) in self._run("SELECT key FROM classes")}

    def count(self) -> int:
        return self._run("SELECT count(*) FROM classes WHERE removed IS NULL").fetchone()[0]

    def marks(self, record: ClassRecord) -> dict[int, tuple[Marks, str]]:
        """Each example's marks and title, by its id."""
        rows = self._run("SELECT id, marks, title FROM examples WHERE class = ? ORDER BY id", (record.id,))
        return {number: (msgspec.json.decode(marks, type=Marks), title) for number, marks, title in rows}

    def marks_by_picture(self, record: ClassRecord) -> dict[str, Marks]:
        rows = self._run("SELECT picture, marks FROM examples WHERE class = ?", (record.id,))
        return {digest: msgspec.json.decode(marks, type=Marks) for digest, marks in rows}

    def examples(self, record: ClassRecord, only: int | None = None) -> dict[int, StoredExample]:
        rows = self._run(
            "SELECT id, digest, jpeg, marks, title FROM examples JOIN pictures ON picture = digest "
            "WHERE class = ? AND id = coalesce(?, id) ORDER BY id",
            (record.id, only),
        )
        examples = {}
        for number, digest, jpeg, marks, title in rows:
            regions = self.regions(digest)
            examples[number] = StoredExample(digest, jpeg, msgspec.json.decode(marks, type=Marks), title, regions)
        return examples

    def regions(self, digest: str) -> dict[str, bytes]:
        """The teacher's cache for a picture, whichever class it was made for."""
        return dict(self._run("SELECT key, arrays FROM regions WHERE picture = ?", (digest,)))

    def save(self, record: ClassRecord, examples: Iterable[StoredExample] | None = None) -> None:
        """Store the record as it is. `examples`, if given, become all of its examples."""
        fields = record.name, name_key(record.name), record.prompt, record.threshold, record.revision
        number = record.id
        if number is None:
            query = "INSERT INTO classes (name, key, prompt, threshold, revision) VALUES (?, ?, ?, ?, ?)"
            number = self._run(query, fields).lastrowid
        else:
            query = "UPDATE classes SET name = ?, key = ?, prompt = ?, threshold = ?, revision = ? WHERE id = ?"
            self._run(query, (*fields, number))
        for imported, columns in enumerate((record.current, record.imported)):
            for model, learnt in columns.items():
                key, revision = (number, model, imported), None if imported else record.revision
                column = learnt.kind, learnt.column.weights.astype("<f4").tobytes(), learnt.column.bias
                self._run("INSERT OR REPLACE INTO columns VALUES (?, ?, ?, ?, ?, ?, ?)", (*key, revision, *column))
                self._run("INSERT OR REPLACE INTO lessons VALUES (?, ?, ?, ?)", (*key, learnt.packed_lesson()))
        if record.is_label:
            self._run("INSERT OR IGNORE INTO labels VALUES (?)", (number,))
        if examples is not None:
            self._set_examples(number, examples)

    def retire(self, record: ClassRecord) -> None:
        """Take a class out of use. It is kept, to be restored, unless it is a bare name that would hide one that is."""
        hides_another = self._run(
            "SELECT 1 FROM classes WHERE removed AND key = ?", (name_key(record.name),)
        ).fetchone()
        if record.taught or record.prompt or record.threshold is not None or not hides_another:
            order = "(SELECT coalesce(max(removed), 0) + 1 FROM classes)"
            self._run(f"UPDATE classes SET removed = {order} WHERE id = ?", (record.id,))
        else:
            self.erase(record)

    def restore(self, record: ClassRecord) -> None:
        self._run("UPDATE classes SET removed = NULL WHERE id = ?", (record.id,))

    def erase(self, record: ClassRecord) -> None:
        self._set_examples(record.id, ())
        self._run("DELETE FROM classes WHERE id = ?", (record.id,))

    def _set_examples(self, number: int | None, examples: Iterable[StoredExample]) -> None:
        dropped = {digest for (digest,) in self._run("SELECT picture FROM examples WHERE class = ?", (number,))}
        for example in examples:
            dropped.discard(example.digest)
            self._run("INSERT OR IGNORE INTO pictures VALUES (?, ?)", (example.digest, example.jpeg))
            for key, arrays in example.regions.items():
                self._run("INSERT OR IGNORE INTO regions VALUES (?, ?, ?)", (example.digest, key, arrays))
            self._run(
                "INSERT INTO examples (class, picture, marks, title) VALUES (?, ?, ?, ?) "
                "ON CONFLICT (class, picture) DO UPDATE SET marks = excluded.marks",
                (number, example.digest, msgspec.json.encode(example.marks).decode(), example.title),
            )
        for digest in dropped:
            self._run("DELETE FROM examples WHERE class = ? AND picture = ?", (number, digest))
            unused = "NOT EXISTS (SELECT 1 FROM examples WHERE picture = digest)"
            self._run(f"DELETE FROM pictures WHERE digest = ? AND {unused}", (digest,))

    def _select(self, condition: str, *values: object) -> list[ClassRecord]:
        """Classes with their columns."""
        columns: dict[tuple[int | None, bool], dict[str, Learnt]] = defaultdict(dict)
        for number, imported, model, kind, weights, bias, lesson in self._run(
            "SELECT id, imported, model, kind, weights, bias, packed FROM classes JOIN columns ON columns.class = id "
            "LEFT JOIN lessons USING (class, model, imported) "
            f"WHERE {condition} AND (imported OR columns.revision = classes.revision)",
            values,
        ):
            learnt = Learnt(kind, Column(np.frombuffer(weights, "<f4"), bias))
            columns[number, bool(imported)][model] = learnt.with_lesson(lesson)
        return [
            replace(record, current=columns[record.id, False], imported=columns[record.id, True])
            for record in self._select_bare(condition, *values)
        ]

    def _select_bare(self, condition: str, *values: object, order: str = "id") -> list[ClassRecord]:
        """Classes without their columns."""
        rows = self._run(
            "SELECT name, prompt, threshold, id, revision, (SELECT count(*) FROM examples WHERE class = classes.id), "
            f"id IN labels FROM classes WHERE {condition} ORDER BY {order}",
            values,
        )
        return [ClassRecord(*row) for row in rows]
