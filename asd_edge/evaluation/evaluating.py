"""Running a deployed bundle over a dataset, in the paper's protocols."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from logging import getLogger
from statistics import fmean

import numpy as np

from asd_edge.datasets import Dataset, Sample
from asd_edge.evaluation.confusion import Confusion
from asd_edge.evaluation.metrics import LOWEST_SCORE, ClassScore, harmonic_mean, score
from asd_edge.evaluation.thresholds import LOWEST_SUGGESTED, suggest_thresholds
from asd_runtime.bundle.columns import ActiveClass, Kind
from asd_runtime.bundle.contract import Candidates
from asd_runtime.classes.editing import check_class_count
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.classes.teaching.examples import digests_of
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import name_key, synonym_key
from asd_runtime.common.progress import progress
from asd_runtime.inference.detections import Detections
from asd_runtime.inference.layout import Layout, Tiles
from asd_runtime.inference.looking import Fetched, Search
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.pictures.reading import readable_pictures

log = getLogger(__name__)

METRICS = ("ap", "ap50", "recall100", "voc_ap")
_GROUPS: dict[Kind, str] = {"seen": "seen", "few-shot": "few-shot", "zero-shot": "unseen"}


@dataclass(frozen=True)
class Protocol:
    name: str  # ZSD, FSD or ASD, after a G if seen classes compete too
    pictures: int
    scores: list[ClassScore]
    kinds: dict[str, Kind]

    def means(self) -> dict[str, dict[str, float]]:
        """Each metric for each group of classes that is present, their harmonic mean, and the mean of all classes."""
        groups = {title: [s for s in self.scores if self.kinds[s.name] == kind] for kind, title in _GROUPS.items()}
        means = {title: _mean(scores) for title, scores in groups.items() if scores}
        if len(means) > 1:
            means["harmonic mean"] = {
                name: harmonic_mean([m[name] for m in means.values()]) for name in _mean(self.scores)
            }
        return means | {"all": _mean(self.scores)}


@dataclass(frozen=True)
class EvaluationSettings:
    only: Sequence[str] = ()  # the classes to score; none means all
    tiles: Tiles = "auto"
    threshold: float | None = None  # in force for classes that have none of their own; None is the model's
    competing: bool = True  # False, as in the paper, scores each class as if it were alone


@dataclass(frozen=True, eq=False)
class Evaluation:
    names: Sequence[str]  # the dataset's. The fields below go by its labels.
    protocols: list[Protocol]
    confusion: Confusion
    thresholds: dict[int, float]  # in force
    suggested: dict[int, float]
    stored_names: dict[int, str]  # of the classes that the library or the model has
    taught_pictures: int  # how many of the pictures also taught one of the classes


def evaluate(pipeline: Pipeline, library: ClassLibrary, dataset: Dataset, settings: EvaluationSettings) -> Evaluation:
    """Score the dataset's classes: all together, then the novel ones alone if there are seen ones.

    As in the paper, the second protocol uses just the pictures that show a novel class.
    """
    labels = [dataset.label(name) for name in settings.only] or list(range(len(dataset.names)))
    check_class_count(len(labels), pipeline.manifest.dimensions.max_classes)
    classes, stored_names = _classes_for(library, dataset, labels)
    threshold = pipeline.manifest.threshold if settings.threshold is None else settings.threshold
    thresholds = {label: threshold if each.threshold is None else each.threshold for label, each in classes.items()}
    bare = {label: replace(entry, threshold=None) for label, entry in classes.items()}
    novel = {label: entry for label, entry in bare.items() if entry.kind != "seen"}

    def collector(chosen: dict[int, ActiveClass], lowest: float, *, competing: bool = settings.competing) -> _Collector:
        return _Collector(Search(library.matrix_of(list(chosen.values())), lowest, competing), list(chosen))

    together, novel_only = collector(bare, LOWEST_SCORE), collector(novel, LOWEST_SCORE)
    in_force, each_alone = collector(classes, threshold), collector(bare, LOWEST_SUGGESTED, competing=False)
    taught = {digest for name in stored_names.values() for digest in library.taught_pictures(name)}
    samples, layout, taught_pictures = iter(dataset.samples), Layout(tiles=settings.tiles), 0
    for path, picture in readable_pictures(progress([sample.path for sample in dataset.samples], "Detecting")):
        sample, fetched = next(sample for sample in samples if sample.path == path), Fetched()
        shows_novel = len(novel) < len(classes) and any(len(sample.targets(label)) for label in novel)
        for each in [together, in_force, each_alone] + [novel_only] * shows_novel:
            found = pipeline.search(picture, replace(each.search, fetched=fetched), layout)
            each.found[sample] = _relabelled(found, each.labels)
        taught_pictures += bool(taught and taught & digests_of(picture))

    if taught_pictures:
        log.warning("%d of the pictures taught these classes, so the figures flatter them.", taught_pictures)
    protocols = [_protocol(dataset, each, classes) for each in (together, novel_only) if each.found]
    confusion, suggested = Confusion.of(in_force.found, labels), suggest_thresholds(each_alone.found, thresholds)
    return Evaluation(dataset.names, protocols, confusion, thresholds, suggested, stored_names, taught_pictures)


@dataclass(frozen=True)
class _Collector:
    """One way to search every picture, and what it has found."""

    search: Search
    labels: list[int]  # the dataset's, of the search's classes
    found: dict[Sample, Candidates] = field(default_factory=dict)


def _classes_for(
    library: ClassLibrary, dataset: Dataset, labels: list[int]
) -> tuple[dict[int, ActiveClass], dict[int, str]]:
    """The library's or the model's own class of each name, or else one made from the name. Nothing is stored.

    Also gives the stored ones' own names.
    """
    if not any(len(sample.targets(label)) for sample in dataset.samples for label in labels):
        raise AsdError("The dataset has no boxes to score against", "Give labelled pictures, or another --split.")
    known = library.in_use()
    by_key = {synonym_key(entry.name): entry for entry in known} | {name_key(entry.name): entry for entry in known}
    names = {label: dataset.names[label] for label in labels}
    stored = {
        label: entry
        for label, name in names.items()
        if (entry := by_key.get(name_key(name)) or by_key.get(synonym_key(name)))
    }
    others = [label for label in labels if label not in stored]
    by_name = dict(zip(others, library.by_name([names[label] for label in others]), strict=True))
    library.unload_name_encoder()

    classes = {}
    for label, name in names.items():
        found = stored.get(label) or by_name[label]
        if isinstance(found, AsdError):
            raise AsdError(found.cause, f"Add {name!r} with `asd-edge classes add`, or give --only the others.")
        classes[label] = found
    return classes, {label: entry.name for label, entry in stored.items()}


def _relabelled(found: Detections, labels: list[int]) -> Candidates:
    return Candidates(found.xyxy, found.confidence, np.array(labels)[found.class_id])


def _protocol(dataset: Dataset, collector: _Collector, classes: dict[int, ActiveClass]) -> Protocol:
    found, kinds = collector.found, {classes[label].kind for label in collector.labels}
    task = {(True, True): "ASD", (True, False): "FSD", (False, True): "ZSD"}.get(
        ("few-shot" in kinds, "zero-shot" in kinds)
    )
    name = "Seen classes" if task is None else f"G{task}" if "seen" in kinds else task
    scores = score(replace(dataset, samples=tuple(found)), list(found.values()), collector.labels)
    return Protocol(name, len(found), scores, {dataset.names[label]: classes[label].kind for label in collector.labels})


def _mean(scores: list[ClassScore]) -> dict[str, float]:
    return {name: fmean(getattr(s, name) for s in scores) for name in METRICS if getattr(scores[0], name) is not None}
