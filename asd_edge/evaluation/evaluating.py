"""Running a deployed bundle over a dataset, in the paper's protocols."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from asd_edge.datasets import Dataset, Sample
from asd_edge.detector import Detector
from asd_edge.evaluation.metrics import LOWEST_SCORE, ClassScore, harmonic_mean, score
from asd_runtime.bundle.columns import ActiveClass, ClassMatrix, Kind
from asd_runtime.bundle.contract import Candidates, score_regions
from asd_runtime.classes.editing import check_class_count
from asd_runtime.classes.storage.records import ClassRecord
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import name_key, synonym_key
from asd_runtime.common.progress import progress
from asd_runtime.inference.nms import suppress
from asd_runtime.pictures.reading import readable_pictures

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


def evaluate(detector: Detector, dataset: Dataset, only: Sequence[str] = ()) -> list[Protocol]:
    """Score the dataset's classes, or `only` some: all together, then the novel ones alone if there are seen ones.

    As in the paper, the second protocol uses just the pictures that show a novel class.
    """
    labels = [dataset.label(name) for name in only] or list(range(len(dataset.names)))
    classes = _classes_for(detector, dataset, labels)
    novel = {label: entry for label, entry in classes.items() if entry.kind != "seen"}
    matrix, manifest = ClassMatrix(list(classes.values())), detector.bundle.manifest
    novel_inputs = ClassMatrix(list(novel.values()) or matrix.classes).inputs(LOWEST_SCORE)

    together: dict[Sample, Candidates] = {}
    alone: dict[Sample, Candidates] = {}
    samples = iter(dataset.samples)
    for path, picture in readable_pictures(progress([sample.path for sample in dataset.samples], "Detecting")):
        sample = next(sample for sample in samples if sample.path == path)
        found, regions = detector.network.inspect(picture, matrix, LOWEST_SCORE)
        together[sample] = _relabelled(found, list(classes))
        if len(novel) < len(classes) and any(len(sample.targets(label)) for label in novel):
            candidates = score_regions(regions, novel_inputs, manifest.dimensions.candidates)
            alone[sample] = _relabelled(suppress(candidates, 0, manifest.nms_iou), list(novel))
    return [_protocol(dataset, found, chosen) for found, chosen in ((together, classes), (alone, novel)) if found]


def _classes_for(detector: Detector, dataset: Dataset, labels: list[int]) -> dict[int, ActiveClass]:
    """The library's or the model's own class of each name, or else one made from the name. Nothing is stored."""
    if not any(len(sample.targets(label)) for sample in dataset.samples for label in labels):
        raise AsdError("The dataset has no boxes to score against", "Give labelled pictures, or another --split.")
    check_class_count(len(labels), detector.bundle.manifest.dimensions.max_classes)
    known = detector.catalog.live.refresh().classes
    by_key = {synonym_key(entry.name): entry for entry in known} | {name_key(entry.name): entry for entry in known}
    names, maker = [dataset.names[label] for label in labels], detector.catalog.maker
    entries = [by_key.get(name_key(name)) or by_key.get(synonym_key(name)) for name in names]
    maker.prepare(ClassRecord(name) for name, entry in zip(names, entries, strict=True) if not entry)
    classes = {}
    for label, name, entry in zip(labels, names, entries, strict=True):
        try:
            kind, column = (entry.kind, entry.column) if entry else maker.make(ClassRecord(name), ()).result
        except AsdError as error:
            raise AsdError(
                error.cause, f"Add {name!r} with `asd-edge classes add`, or give --only the others."
            ) from error
        classes[label] = ActiveClass(name, kind, column)
    maker.release_encoder()
    return classes


def _relabelled(found: Candidates, labels: list[int]) -> Candidates:
    return found._replace(labels=np.array(labels)[found.labels])


def _protocol(dataset: Dataset, found: dict[Sample, Candidates], classes: dict[int, ActiveClass]) -> Protocol:
    kinds = {entry.kind for entry in classes.values()}
    task = {(True, True): "ASD", (True, False): "FSD", (False, True): "ZSD"}.get(
        ("few-shot" in kinds, "zero-shot" in kinds)
    )
    name = "Seen classes" if task is None else f"G{task}" if "seen" in kinds else task
    scores = score(replace(dataset, samples=tuple(found)), list(found.values()), list(classes))
    return Protocol(name, len(found), scores, {entry.name: entry.kind for entry in classes.values()})


def _mean(scores: list[ClassScore]) -> dict[str, float]:
    return {name: fmean(getattr(s, name) for s in scores) for name in METRICS if getattr(scores[0], name) is not None}
