"""Running a deployed bundle over a dataset, in the paper's protocols."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from asd_edge.datasets import Dataset, Sample
from asd_edge.evaluation.metrics import LOWEST_SCORE, ClassScore, harmonic_mean, score
from asd_runtime.bundle.columns import ActiveClass, ClassMatrix, Kind
from asd_runtime.bundle.contract import Candidates
from asd_runtime.classes.editing import check_class_count
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import name_key, synonym_key
from asd_runtime.common.progress import progress
from asd_runtime.inference.detections import Detections
from asd_runtime.inference.layout import Layout, Tiles
from asd_runtime.inference.pipeline import Pipeline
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


def evaluate(
    pipeline: Pipeline, library: ClassLibrary, dataset: Dataset, only: Sequence[str] = (), tiles: Tiles = "auto"
) -> list[Protocol]:
    """Score the dataset's classes, or `only` some: all together, then the novel ones alone if there are seen ones.

    As in the paper, the second protocol uses just the pictures that show a novel class.
    """
    labels = [dataset.label(name) for name in only] or list(range(len(dataset.names)))
    check_class_count(len(labels), pipeline.manifest.dimensions.max_classes)
    classes = _classes_for(library, dataset, labels)
    novel = {label: entry for label, entry in classes.items() if entry.kind != "seen"}
    all_matrix, novel_matrix = ClassMatrix(list(classes.values())), ClassMatrix(list(novel.values()))

    together: dict[Sample, Candidates] = {}
    alone: dict[Sample, Candidates] = {}
    samples, layout = iter(dataset.samples), Layout(tiles=tiles)
    for path, picture in readable_pictures(progress([sample.path for sample in dataset.samples], "Detecting")):
        sample = next(sample for sample in samples if sample.path == path)
        together[sample] = _relabelled(pipeline.detect(picture, all_matrix, LOWEST_SCORE, layout), list(classes))
        if len(novel) < len(classes) and any(len(sample.targets(label)) for label in novel):
            alone[sample] = _relabelled(pipeline.detect(picture, novel_matrix, LOWEST_SCORE, layout), list(novel))
    return [_protocol(dataset, found, chosen) for found, chosen in ((together, classes), (alone, novel)) if found]


def _classes_for(library: ClassLibrary, dataset: Dataset, labels: list[int]) -> dict[int, ActiveClass]:
    """The library's or the model's own class of each name, or else one made from the name. Nothing is stored."""
    if not any(len(sample.targets(label)) for sample in dataset.samples for label in labels):
        raise AsdError("The dataset has no boxes to score against", "Give labelled pictures, or another --split.")
    known = library.in_use()
    by_key = {synonym_key(entry.name): entry for entry in known} | {name_key(entry.name): entry for entry in known}
    names = [dataset.names[label] for label in labels]
    stored = {name: entry for name in names if (entry := by_key.get(name_key(name)) or by_key.get(synonym_key(name)))}
    others = [name for name in names if name not in stored]
    by_name = dict(zip(others, library.by_name(others), strict=True))
    library.unload_name_encoder()

    classes = {}
    for label, name in zip(labels, names, strict=True):
        found = stored.get(name) or by_name[name]
        if isinstance(found, AsdError):
            raise AsdError(found.cause, f"Add {name!r} with `asd-edge classes add`, or give --only the others.")
        classes[label] = ActiveClass(name, found.kind, found.column)
    return classes


def _relabelled(found: Detections, labels: list[int]) -> Candidates:
    return Candidates(found.xyxy, found.confidence, np.array(labels)[found.class_id])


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
