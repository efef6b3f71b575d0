"""Suggesting thresholds. A box goes to the best class that passes, so each threshold changes what others find."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from asd_edge.datasets import Sample
from asd_edge.evaluation.confusion import pairings
from asd_runtime.bundle.contract import Candidates
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.inference.scoring import WEAK_SCORE
from asd_runtime.pictures.geometry import iou

LOWEST_SUGGESTED = WEAK_SCORE  # Below it, a class fires on things that no dataset of its own shows.
_CHOICES = np.array([LOWEST_SUGGESTED, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.12, 0.15, *np.arange(4, 20) / 20])
_SAME_OBJECT_IOU = 0.8
_ROUNDS = 2


class _Boxes(NamedTuple):
    """Every detection of a dataset, each class's as if it were alone."""

    scores: Floats
    labels: Array
    is_right: Array
    losers: Array  # with `winners`, the pairs of positions in which two classes are on one object
    winners: Array


def suggest_thresholds(found: Mapping[Sample, Candidates], in_force: Mapping[int, float]) -> dict[int, float]:
    """By label, the thresholds with the best mean F1. A class that finds none of its objects gets no suggestion."""
    boxes, size = _gathered(found), 1 + max(in_force)
    targets = sum(np.bincount(s.labels[~s.ignored & (s.labels < size)], minlength=size) for s in found)
    thresholds = np.ones(size)
    thresholds[list(in_force)] = list(in_force.values())

    def f1_scores() -> Floats:
        is_shown = boxes.scores >= thresholds[boxes.labels]
        is_shown[boxes.losers[is_shown[boxes.winners]]] = False
        shown, right = (
            np.bincount(boxes.labels[mask], minlength=size) for mask in (is_shown, is_shown & boxes.is_right)
        )
        return 2 * right / np.maximum(shown + targets, 1)

    hopeful = [label for label in in_force if boxes.is_right[boxes.labels == label].any()]
    for label in hopeful * _ROUNDS:
        merits = []
        for thresholds[label] in _CHOICES:
            merits.append(f1_scores().sum())
        best = _CHOICES[np.isclose(merits, max(merits))]
        thresholds[label] = best[len(best) // 2]
    return {label: round(float(thresholds[label]), 2) for label in hopeful}


def _gathered(found: Mapping[Sample, Candidates]) -> _Boxes:
    parts, count = [], 0
    for sample, detections in found.items():
        judged = []
        for label in np.unique(detections.labels):
            own = Candidates(*(field[detections.labels == label] for field in detections))
            judged += [each for each in pairings(sample.keeping(sample.labels == label), own) if each.score]
        xyxy = np.array([each.box for each in judged]).reshape(-1, 4)
        scores, labels = np.array([each.score for each in judged]), np.array([each.found_label for each in judged], int)
        competes = (iou(xyxy, xyxy) > _SAME_OBJECT_IOU) & (scores[:, None] < scores) & (labels[:, None] != labels)
        losers, winners = np.nonzero(competes)
        parts.append(
            (scores, labels, np.array([each.is_right for each in judged], bool), losers + count, winners + count)
        )
        count += len(judged)
    return _Boxes(*map(np.concatenate, zip(*parts, strict=True)))
