"""From example pictures to a column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.contract import logit
from asd_runtime.classes.teaching import relating
from asd_runtime.classes.teaching.assessing import Verdict, assess
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.correcting import fit_correction
from asd_runtime.classes.teaching.examples import StoredExample
from asd_runtime.classes.teaching.fitting import Fit, fit
from asd_runtime.classes.teaching.lesson import Learnt, Quality
from asd_runtime.classes.teaching.rejecting import apply_rejections
from asd_runtime.classes.teaching.relating import Relation, Shown
from asd_runtime.classes.teaching.studying import Student, Study
from asd_runtime.common.arrays import Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import name_key
from asd_runtime.common.products import one_thread
from asd_runtime.inference.pipeline import Pipeline

_MOST_EXEMPLARS = 48
_CONFUSED_SHARE = 0.15  # of another class's objects, that a class must fire on to be called confused with it


@dataclass(frozen=True, eq=False)
class Pupil:
    """A class that is to be taught."""

    name: str
    start: Learnt | None  # None if the model does not know the name
    examples: Sequence[StoredExample]
    threshold: float | None = None  # its own


@dataclass(frozen=True, eq=False)
class Outcome:
    learnt: Learnt
    unmatched: tuple[str, ...] = ()  # a line for each box that no region matches
    unmet: tuple[StoredExample, ...] = ()  # the rejections that were left out, since they would cost true detections


class Teacher:
    def __init__(self, pipeline: Pipeline, bank: Bank, column_of_name: Callable[[str], Column | None]) -> None:
        self._pipeline, self._manifest, self._bank = pipeline, pipeline.manifest, bank
        self._column_of_name = column_of_name

    def preview(self, pupil: Pupil) -> Learnt:
        """The class with its exemplars and no fit yet, for the others of its lesson to learn from."""
        start = pupil.start or Learnt("few-shot", self._bank.generic)
        return replace(start, exemplars=_exemplars(self._study(pupil)), name_column=_name_column(pupil), quality=None)

    def teach(self, pupil: Pupil, others: Mapping[str, Learnt]) -> Outcome:
        """Fit a column to the examples' objects, and then remove the false alarms that they reject.

        `others` has the other taught classes by name. Their objects are negatives, unless the classes are related.
        """
        has_objects = any(example.marks.objects for example in pupil.examples)
        study = self._study(pupil)
        if has_objects and study.positives():
            with one_thread():
                learnt = self._fitted(pupil, study, others)
        elif has_objects:
            raise AsdError(
                f"The model has no region that matches an example of {pupil.name!r}, so nothing was stored",
                "Draw each box closely around one whole object, or give pictures in which it is larger.",
            )
        elif pupil.start:
            learnt = pupil.start
        else:
            cause = f"{pupil.name!r} has no example of what it is, and the model does not know the name"
            raise AsdError(cause, "Add one.")

        column, unmet = self._after_rejections(learnt.column, study)
        column = replace(column, bias=float(np.float32(column.bias)))  # as exports and the graph hold it
        return Outcome(replace(learnt, column=column), tuple(study.unmatched), unmet)

    def _study(self, pupil: Pupil) -> Study:
        start = pupil.start.column if pupil.start else self._bank.generic
        student = Student(self._pipeline, self._bank, start)
        return student.study(pupil.name, pupil.examples, pupil.threshold or self._manifest.threshold)

    def _fitted(self, pupil: Pupil, study: Study, others: Mapping[str, Learnt]) -> Learnt:
        bank, manifest, exemplars = self._bank, self._manifest, _exemplars(study)
        assert exemplars is not None
        start = pupil.start.column if pupil.start else bank.generic
        own = Shown(pupil.name, exemplars, _name_column(pupil))
        taught = [
            Shown(name, other.exemplars.astype(np.float32), other.name_column)
            for name, other in others.items()
            if other.exemplars is not None
        ]
        labelled = self._labelled_beside(own, study, {name_key(each.name) for each in taught})
        relations = self._relations(pupil, own, [*taught, *labelled], others)
        related = {name_key(name) for name, relation in relations.items() if any(relation)}
        rivals = [each for each in taught if name_key(each.name) not in related]

        contained = {name_key(name) for name, relation in relations.items() if relation.contains}
        related_labels = {name for view in study.evidence for name in view.others if name_key(name) in contained}
        fitted = fit(study.evidence, start, bank, manifest, [each.exemplars for each in rivals], related_labels)
        is_corrected = manifest.has_few_features and any(example.marks.boxes for example in pupil.examples)
        correction = fit_correction(study.evidence, fitted.folds, bank) if is_corrected else None
        verdict = assess(study.evidence, start, fitted, correction, manifest)

        widened = start.widened(len(bank.mean))
        change = verdict.share * fitted.change
        column = self._split(
            Column(widened.weights + change[:-1], start.bias + float(change[-1]) + verdict.bias_change)
        )
        rivals += [each for each in labelled if name_key(each.name) not in related]
        quality = Quality(
            verdict.precision,
            verdict.recall,
            self._most_confused(start, fitted, verdict, rivals),
            uses_examples=verdict.share > 0,
            within=tuple(name for name, relation in relations.items() if relation.within),
            contains=tuple(name for name, relation in relations.items() if relation.contains),
        )
        column = replace(column, correction=correction.weights if correction else start.correction)
        return Learnt("few-shot", column, quality, exemplars, own.name_column)

    def _labelled_beside(self, own: Shown, study: Study, known: set[str]) -> list[Shown]:
        """The classes that have boxes in the examples' pictures, and have not been taught."""
        objects: dict[str, list[Floats]] = {}
        for view in study.evidence:
            for name, rows in view.others.items():
                if name_key(name) not in known:
                    objects.setdefault(name, []).extend(view.regions.features[rows])
        shown, is_complete = [], all(view.is_complete for view in study.evidence)
        for name, features in objects.items():
            exemplars = np.array(features[:_MOST_EXEMPLARS])
            # Encoding a name takes a while, and it matters only if this class may contain that one.
            may_contain = not is_complete and relating.name_finds(own, exemplars, self._manifest.threshold)
            shown.append(Shown(name, exemplars, self._column_of_name(name) if may_contain else None))
        return shown

    def _relations(
        self, pupil: Pupil, own: Shown, shown: Sequence[Shown], others: Mapping[str, Learnt]
    ) -> dict[str, Relation]:
        relations = relating.by_labels([example.marks for example in pupil.examples])
        settled = set(map(name_key, relations))
        for other in shown:
            if name_key(other.name) not in settled:
                relations[other.name] = relating.by_looks(own, other, self._bank, self._manifest.threshold)
        for name, learnt in others.items():  # Their own pictures may have shown objects with both labels.
            if (theirs := learnt.quality) and name_key(name) not in settled:
                is_in = (name_key(own.name) in map(name_key, names) for names in (theirs.contains, theirs.within))
                relations[name] = Relation(*is_in) | relations.get(name, Relation())
        return relations

    def _most_confused(self, start: Column, fitted: Fit, verdict: Verdict, rivals: Sequence[Shown]) -> str | None:
        shares = {}
        for rival in rivals:
            objects = rival.exemplars
            changes = fitted.held_out_changes(objects, np.arange(len(objects)))
            if len(fitted.folds) < 2:
                changes = objects @ fitted.change[:-1] + fitted.change[-1]
            logits = start.logits(objects) + verdict.share * changes + verdict.bias_change
            shares[rival.name] = np.count_nonzero(logits >= logit(self._manifest.threshold)) / (len(objects) + 1)
        worst = max(shares, key=shares.__getitem__, default=None)
        return worst if worst and shares[worst] >= _CONFUSED_SHARE else None

    def _after_rejections(self, column: Column, study: Study) -> tuple[Column, tuple[StoredExample, ...]]:
        """Also gives the examples whose rejections had to be left out."""
        if not study.rejections:
            return column, ()
        examples, rejections = zip(*study.rejections, strict=True)
        # The user rejected boxes as they were shown.
        shown = [
            replace(each, regions=each.regions._replace(boxes=column.corrected(*each.regions))) for each in rejections
        ]
        positives = np.vstack([self._bank.features[:0], *(view.positives for view in study.evidence)])
        widened = column.widened(len(self._bank.mean))
        with one_thread():
            moved, left_out = apply_rejections(widened, shown, positives, self._bank, self._manifest.nms_iou)
        return replace(self._split(moved), correction=column.correction), tuple(examples[index] for index in left_out)

    def _split(self, widened: Column) -> Column:
        """The inverse of `Column.widened`."""
        weights, patch_weights = np.split(widened.weights.astype(np.float32), [self._bank.name_features])
        return Column(weights, widened.bias, patch_weights if patch_weights.any() else None)


def _name_column(pupil: Pupil) -> Column | None:
    if not pupil.start:
        return None
    is_by_name = pupil.start.kind != "few-shot"
    return Column(pupil.start.column.weights, pupil.start.column.bias) if is_by_name else pupil.start.name_column


def _exemplars(study: Study) -> Floats | None:
    """From all over the examples, and rounded as they will be stored."""
    positives = study.positives()
    chosen = np.unique(np.linspace(0, len(positives) - 1, _MOST_EXEMPLARS).round().astype(int))
    return np.array([positives[index] for index in chosen], np.float16).astype(np.float32) if positives else None
