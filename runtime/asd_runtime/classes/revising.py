"""Changing what classes are made from, and fitting them again. A revision is stored whole, or not at all."""

import threading
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from asd_runtime.bundle.columns import Kind
from asd_runtime.bundle.contract import logit
from asd_runtime.classes.making import ColumnMaker, report_left_out
from asd_runtime.classes.storage.database import Database
from asd_runtime.classes.storage.records import ClassRecord, Records, WholeClass
from asd_runtime.classes.teaching.examples import StoredExample
from asd_runtime.classes.teaching.lesson import Learnt, Quality
from asd_runtime.classes.teaching.teacher import Outcome
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import name_key

# From a class and its examples by number, to what they become.
Edit: TypeAlias = Callable[[ClassRecord, dict[int, StoredExample]], WholeClass]


class CancelledError(AsdError):
    """A lesson was called off before it was stored."""


@dataclass(frozen=True)
class ClassChange:
    """What adding or refining a class came to."""

    name: str
    kind: Kind
    changed: bool
    objects: int  # example objects that the class now has
    unmatched: tuple[str, ...]  # a line for each one that no region of the network matches
    quality: Quality | None = None  # for a class that has example objects
    sharpened: tuple[str, ...] = ()  # the taught classes that took its objects for their own, and were fitted again
    hint: str | None = None  # advice on a name that the model is unlikely to understand
    removed: bool = False  # Its last example was deleted, and its name was only a label.


@dataclass
class Lesson:
    """A caller's handle on one revision, to call it off or to undo it."""

    cancelled: threading.Event = field(default_factory=threading.Event)
    steps: list["_Step"] = field(default_factory=list)  # once it is stored


@dataclass(eq=False)
class _Step:
    """One class's part in a revision."""

    before: WholeClass
    after: WholeClass
    outcome: Outcome | None = None
    is_fitted: bool = False  # in this revision
    is_removed: bool = False

    @property
    def is_revised(self) -> bool:
        """Whether its column is made from something else now."""
        return (self.after[0].prompt, self.after[1]) != (self.before[0].prompt, self.before[1])

    @property
    def is_changed(self) -> bool:
        return self.is_revised or self.before[0].id is None or self.after[0].threshold != self.before[0].threshold


class Reviser:
    def __init__(
        self,
        database: Database,
        maker: ColumnMaker,
        threshold: float,
        check_room: Callable[[Records, Sequence[ClassRecord]], None],
    ) -> None:
        self._database, self._maker, self._threshold, self._check_room = database, maker, threshold, check_room

    def revise(
        self, edits: Mapping[str, Edit], must_apply: Container[str] = (), lesson: Lesson | None = None
    ) -> list[ClassChange]:
        """Edit classes by name, and fit them again. `must_apply` has the digests of rejections that must be met.

        Fitting takes seconds, so it holds no lock, and starts again if another writer got there first.
        """
        lesson = lesson or Lesson()
        while True:
            steps, library = self._edited(edits)
            self._fit(steps, library, must_apply)
            siblings = self._sharpen_siblings(steps, library)
            changed = [step for step in (*steps, *siblings) if step.is_changed or step.is_fitted]
            if lesson.cancelled.is_set():
                raise CancelledError("The lesson was cancelled", "Nothing was stored.")
            if self._save_unless_overtaken(changed):
                lesson.steps = changed
                return [self._change(step, siblings) for step in steps]

    def undo(self, lesson: Lesson) -> None:
        """Put back what a lesson changed, unless a later one has built on it."""
        with self._database.writing() as connection:
            records = Records(connection)
            for step in lesson.steps:
                (before, examples), now = step.before, records.find(step.before[0].name)
                if (now and now.revision) != (None if step.is_removed else step.after[0].revision):
                    raise AsdError(f"{before.name!r} has changed since, so nothing was undone", "Delete its examples.")
                if now and before.id is None:
                    records.erase(now)
                elif now:
                    records.save(replace(before, revision=now.revision + 1), examples)
                else:
                    records.save(replace(before, id=None), examples)
        lesson.steps = []

    def _edited(self, edits: Mapping[str, Edit]) -> tuple[list[_Step], dict[str, Learnt]]:
        """Also gives the library's taught classes, by name."""
        with self._database.reading() as connection:
            records, steps = Records(connection), []
            for name, edit in edits.items():
                before = records.find(name) or ClassRecord(name)
                stored = records.examples(before)
                steps.append(_Step((before, list(stored.values())), edit(before, stored)))
            self._check_room(records, [step.before[0] for step in steps])
            for example in (example for step in steps for example in step.after[1] if not example.regions):
                example.regions.update(records.regions(example.digest))  # Another class may have had the picture.
            taught = records.taught() if any(step.after[1] for step in steps) else []
        return steps, {record.name: learnt for record in taught if (learnt := self._maker.stored(record))}

    def _fit(self, steps: Sequence[_Step], library: dict[str, Learnt], must_apply: Container[str]) -> None:
        """Give each step its outcome, and bring `library` up to date."""
        for step in steps:
            if not step.is_revised and (stored := self._maker.stored(step.before[0])):
                step.outcome = Outcome(stored)
        unmade = [step for step in steps if not step.outcome]
        for step, result in zip(unmade, self._maker.make([step.after for step in unmade], library), strict=True):
            record = step.after[0]
            has_lost_its_last = bool(step.before[1]) and not any(example.marks.objects for example in step.after[1])
            is_only_a_label = isinstance(result, AsdError) or (record.is_label and not record.prompt)
            if has_lost_its_last and is_only_a_label and step.is_revised:
                step.is_removed = True
                continue
            if isinstance(result, AsdError):
                raise result
            _refuse_unmet(record.name, [example for example in result.unmet if example.digest in must_apply])
            self._take(step, result)
            library[record.name] = result.learnt

    def _sharpen_siblings(self, steps: Sequence[_Step], library: Mapping[str, Learnt]) -> list[_Step]:
        """Fit again the taught classes that take the new objects for their own. No other class moves."""
        own_keys = {name_key(step.before[0].name) for step in steps}
        others = {name: learnt for name, learnt in library.items() if name_key(name) not in own_keys}
        confused = {name: None for step in steps for name in self._confused_with(step, others)}
        if not confused:
            return []
        with self._database.reading() as connection:
            records = Records(connection)
            found = [record for record in map(records.find, confused) if record and record.pictures]
            wholes = [(record, list(records.examples(record).values())) for record in found]
        siblings = []
        for whole, result in zip(wholes, self._maker.make(wholes, library), strict=True):
            if isinstance(result, Outcome):
                siblings.append(_Step(whole, whole))
                self._take(siblings[-1], result)
        return siblings

    def _confused_with(self, step: _Step, others: Mapping[str, Learnt]) -> list[str]:
        """The unrelated classes that fire on objects which this step has added."""
        learnt, earlier = step.outcome and step.outcome.learnt, self._maker.stored(step.before[0])
        if not step.is_fitted or not learnt or learnt.exemplars is None or not learnt.quality:
            return []
        known = set() if not earlier or earlier.exemplars is None else set(map(bytes, earlier.exemplars))
        new = learnt.exemplars[[bytes(row) not in known for row in learnt.exemplars.astype(np.float16)]]
        related = set(map(name_key, learnt.quality.within + learnt.quality.contains))
        unrelated = {name: other for name, other in others.items() if name_key(name) not in related and other.quality}
        return [name for name, other in unrelated.items() if (other.column.logits(new) >= logit(self._threshold)).any()]

    def _take(self, step: _Step, outcome: Outcome) -> None:
        record, examples = step.after
        current = {self._maker.model: outcome.learnt}
        step.after = replace(record, revision=record.revision + step.is_revised, current=current), examples
        step.outcome, step.is_fitted = outcome, True

    def _save_unless_overtaken(self, steps: Sequence[_Step]) -> bool:
        if not steps:
            return True
        with self._database.writing() as connection:
            records = Records(connection)
            for before, _ in (step.before for step in steps):
                now = records.find(before.name) or ClassRecord(before.name)
                if (now.id, now.revision, now.threshold) != (before.id, before.revision, before.threshold):
                    return False
            self._check_room(records, [step.before[0] for step in steps])
            for step in steps:
                if step.is_removed:
                    records.erase(step.before[0])
                else:
                    records.save(*step.after)
            return True

    def _change(self, step: _Step, siblings: Sequence[_Step]) -> ClassChange:
        record, examples = step.after
        if not step.outcome:
            return ClassChange(record.name, "few-shot", True, 0, (), removed=True)
        report_left_out(step.outcome)
        learnt, objects = step.outcome.learnt, sum(example.marks.objects for example in examples)
        earlier = {each.before[0].name: self._maker.stored(each.before[0]) for each in siblings}
        sharpened = self._confused_with(step, {name: each for name, each in earlier.items() if each})
        hint = self._maker.hint_for(record) if learnt.kind == "zero-shot" else None
        return ClassChange(
            record.name,
            learnt.kind,
            step.is_changed,
            objects,
            step.outcome.unmatched,
            learnt.quality,
            tuple(sharpened),
            hint,
        )


def _refuse_unmet(name: str, unmet: Sequence[StoredExample]) -> None:
    if not unmet:
        return
    what = f"What is in {unmet[0].title}" if unmet[0].marks.is_counter_example else "That box"
    raise AsdError(
        f"{what} is too like a true {name!r} to reject without losing true ones, so nothing was changed",
        "Teach the class from a few more boxes, raise its threshold, or add a class for what it really is.",
    )
