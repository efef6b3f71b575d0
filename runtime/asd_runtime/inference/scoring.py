"""Scoring regions on the host, and deciding which class gets each."""

import numpy as np

from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.bundle.contract import Candidates, Regions, logit, logits_of, sigmoid
from asd_runtime.common.arrays import Array, Floats

WEAK_SCORE = 0.02  # A region that scores this much is nearly a detection. It is watched, and may continue a track.
# A box or a class that gives way is sometimes the right one. Much as in Soft-NMS, its score is squeezed under this,
# which hides it at any usual threshold and leaves it to those who ask for every guess.
_DEMOTED_BELOW = 0.05
_MOST_PAIRS = 3000  # of a region and a class, in one view
_PASSING_BONUS = 1000  # in logits


def winners(regions: Regions, logits: Floats, classes: ClassMatrix, thresholds: Floats) -> Candidates:
    """Each region with its class: the best that passes its threshold or, if none does, the best of all.

    Of two classes that both fit, the more specific wins, so that "animal" does not hide the dogs.
    """
    rows, bars = np.arange(len(logits)), logits_of(thresholds)
    merits = logits + _PASSING_BONUS * (logits >= bars) if np.ptp(thresholds) else logits
    labels = merits.argmax(axis=1)

    is_notable = logits[rows, labels] >= logit(WEAK_SCORE)
    contested = {label: rows[is_notable & (labels == label)] for label in general_labels(classes, labels[is_notable])}
    for label, own in contested.items():
        head_starts = classes.head_starts(label)
        fits = (head_starts > 0) & (logits[own] >= bars) & (logits[own] + head_starts > logits[own, label, None])
        best_fitting = np.where(fits, logits[own], -np.inf).argmax(axis=1)
        labels[own] = np.where(fits.any(axis=1), best_fitting, label)

    boxes = classes.corrected(regions.features, regions.boxes, labels)
    return Candidates(boxes, sigmoid(logits[rows, labels]).astype(np.float32), labels.astype(np.int32))


def general_labels(classes: ClassMatrix, labels: Array) -> list[int]:
    """Those among the labels that have more specific classes."""
    return [label for label in set(labels.tolist()) if classes.head_starts(label).any()]


def every_pair(regions: Regions, logits: Floats, classes: ClassMatrix, thresholds: Floats) -> Candidates:
    """Each region once for every class that passes its threshold there."""
    rows, labels = np.nonzero(logits >= logits_of(thresholds).clip(min=-100))
    best = np.argsort(-logits[rows, labels], kind="stable")[:_MOST_PAIRS]
    rows, labels = rows[best], labels[best].astype(np.int32)
    boxes = regions.boxes[rows]
    if classes.reads_patches:
        boxes = classes.corrected(regions.features[rows], boxes, labels)
    return Candidates(boxes, sigmoid(logits[rows, labels]).astype(np.float32), labels)


def runners_up(regions: Regions, logits: Floats, classes: ClassMatrix, thresholds: Floats, won_by: Array) -> Candidates:
    """The classes that lost each region, demoted. Only those whose threshold asks for every guess have any."""
    losers = logits.copy()
    losers[np.arange(len(losers)), won_by] = -np.inf
    found = every_pair(regions, losers, classes, np.where(thresholds < WEAK_SCORE, thresholds, 1))
    return found._replace(scores=demoted_scores(found.scores))


def demoted_scores(scores: Floats) -> Floats:
    return scores / (1 + scores / _DEMOTED_BELOW)


def weak_floors(thresholds: Floats) -> Floats:
    """The lowest score that matters in a video, for each of these thresholds."""
    return np.minimum(thresholds, WEAK_SCORE)
