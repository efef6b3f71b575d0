"""From evidence to a change of the name's column: logistic regression, with an L2 penalty on leaving the name.

The constants were chosen on the training pictures of chess pieces, blood smears, road surfaces and everyday photos.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.contract import logit, sigmoid
from asd_runtime.bundle.folder import Manifest
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.evidence import Evidence
from asd_runtime.classes.teaching.logistic import Regression, cross_entropies
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.pictures.geometry import iou

MOST_FOLDS = 5
_NEVER_HELD_OUT = -1

_WEAK_L2, _STRONG_L2 = 0.025, 0.8  # for a name that finds none of the examples, and for one that finds them all
_L2_GROWTH = 0.45  # the power of the number of objects with which it grows
_BIAS_L2 = 1.0
_POSITIVE_WEIGHT = 3.0
_RIVAL_WEIGHT = 0.3  # of an object that another class was taught from
_BANK_PHOTOS_PER_OBJECT = 1.0
# A region this like a positive, by cosine, is probably another of the class that nobody boxed. Regions of one scene
# all resemble each other, so the bar is higher there than in the bank.
_ALIKE_IN_PICTURE, _ALIKE_IN_BANK = 0.88, 0.7
_MOST_COMPARED = 256  # positives
# Most negatives are easy, and do not move the fit. The hardest are taken in, round by round.
_MINED_ROWS, _MINING_ROUNDS, _NEGLIGIBLE_LOSS = 150, 6, 0.1


class _Rows(NamedTuple):
    """Training data for the regression."""

    features: Floats
    targets: Floats
    weights: Floats
    folds: Array

    @classmethod
    def of(cls, features: Floats, target: float, weight: float | Floats, fold: int | Array) -> "_Rows":
        return cls(features, *(np.broadcast_to(value, len(features)) for value in (target, weight, fold)))

    @classmethod
    def joined(cls, parts: Sequence["_Rows"]) -> "_Rows":
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Fit:
    """Each change is a vector of weights and then a bias, to add to the column that the class started from."""

    change: Floats  # [D + P + 1]
    held_out: Floats  # [D + P + 1, folds]: the change as it would be without each fold's pictures
    folds: Mapping[int, int]  # of each picture with objects
    negatives: Sequence[Array]  # for each view, a mask of the regions that were taken not to be the class
    objects: float
    name_recall: float

    def held_out_changes(self, features: Floats, folds: int | Array) -> Floats:
        """How much each row's logit changes, by a fit that has not seen its fold."""
        changes = features @ self.held_out[:-1] + self.held_out[-1]
        return changes[np.arange(len(features)), np.mod(folds, self.held_out.shape[1])]


def fit(
    evidence: Sequence[Evidence],
    start: Column,
    bank: Bank,
    manifest: Manifest,
    rivals: Sequence[Floats] = (),
    related: Container[str] = (),
) -> Fit:
    """Fit evidence that has at least one positive.

    `rivals` has the features of other classes' objects. `related` has the names whose boxes are no negatives.
    """
    pictures = list(dict.fromkeys(view.picture for view in evidence if len(view.positive_rows)))
    folds = {picture: index % MOST_FOLDS for index, picture in enumerate(pictures)}
    positives = _Rows.joined([_positive_rows(view, folds.get(view.picture, _NEVER_HELD_OUT)) for view in evidence])
    objects = sum(view.objects * view.weight for view in evidence if len(view.positive_rows))
    name_recall = recall_of(start, positives.features, manifest.threshold)
    like = bank.directions(positives.features[:: 1 + len(positives.features) // _MOST_COMPARED])

    # An object has one positive. Where many regions fire on each thing, that many negatives count as one too.
    per_region = 1 / manifest.regions_per_object
    negatives = [_negatives(view, like, bank, related) for view in evidence]
    parts = [positives]
    for view, mask in zip(evidence, negatives, strict=True):
        fold = folds.get(view.picture, _NEVER_HELD_OUT)
        parts.append(_Rows.of(view.regions.features, 0, mask * view.weight * per_region, fold))
    is_unlike = (bank.own_directions @ like.T).max(axis=1) < _ALIKE_IN_BANK
    bank_weights = is_unlike * bank.per_photo * _BANK_PHOTOS_PER_OBJECT * objects * per_region
    parts.append(_Rows.of(bank.features, 0, bank_weights, _NEVER_HELD_OUT))
    fold_count = min(len(pictures), MOST_FOLDS)
    parts += [_Rows.of(rows, 0, _RIVAL_WEIGHT, np.arange(len(rows)) % fold_count) for rows in rivals]

    # The better the name alone finds the examples, the less they may move it.
    l2_strength = _WEAK_L2 * (_STRONG_L2 / _WEAK_L2) ** name_recall * objects**_L2_GROWTH
    scales = np.full(len(bank.mean) + 1, l2_strength**-0.5, np.float32)
    scales[-1] = _BIAS_L2**-0.5
    change, held_out = _regress(_Rows.joined(parts), start, bank, scales, fold_count)
    return Fit(change, held_out, folds, negatives, objects, name_recall)


def recall_of(column: Column, objects: Floats, threshold: float) -> float:
    """About what share of the objects a column finds. One that it nearly finds counts in part."""
    above_threshold = column.logits(objects) - logit(threshold)
    return float(sigmoid(1.5 * (above_threshold + 1.5)).mean())


def _positive_rows(view: Evidence, fold: int) -> _Rows:
    """An object counts the same however many copies of it there are, and less if its region overlaps it badly."""
    rows = view.positive_rows
    overlaps = iou(view.regions.boxes[rows], view.boxes).max(axis=1, initial=0)
    weight = _POSITIVE_WEIGHT * view.weight * view.objects / max(1, len(rows))
    return _Rows.of(view.positives, 1, weight * sigmoid(8 * (overlaps - 0.5)), fold)


def _negatives(view: Evidence, like: Floats, bank: Bank, related: Container[str]) -> Array:
    negatives = view.background.copy()
    if not view.is_complete:
        negatives &= (bank.directions(view.regions.features) @ like.T).max(axis=1) < _ALIKE_IN_PICTURE
    for name, rows in view.others.items():
        if name not in related:
            negatives[rows] = True  # Labels are believed, however alike the two look.
    for name, rows in view.others.items():
        if name in related:
            negatives &= iou(view.regions.boxes, view.regions.boxes[rows]).max(axis=1) < 0.5
    return negatives


def _regress(rows: _Rows, start: Column, bank: Bank, scales: Floats, fold_count: int) -> tuple[Floats, Floats]:
    """The change, and the changes without each fold. The penalty is on the whitened step, divided by `scales`."""
    offsets = start.logits(rows.features)
    taken = np.flatnonzero(rows.targets > 0)
    x = bank.whitened(rows.features[taken]) * scales
    regression = Regression(x, rows.targets[taken], rows.weights[taken], offsets[taken])
    solution = regression.solve()
    for _ in range(_MINING_ROUNDS):
        change = bank.unwhitened(solution * scales)
        losses = rows.weights * cross_entropies(rows.features @ change[:-1] + change[-1] + offsets, rows.targets)
        total, losses[taken] = losses.sum(), 0
        if losses.sum() <= _NEGLIGIBLE_LOSS * total:
            break
        hardest = np.argsort(-losses)[: max(_MINED_ROWS, len(taken) // 2)]
        hardest = hardest[losses[hardest] > 0]
        taken, x = np.append(taken, hardest), np.vstack([x, bank.whitened(rows.features[hardest]) * scales])
        regression = Regression(x, rows.targets[taken], rows.weights[taken], offsets[taken])
        solution = regression.solve(solution)

    without_each = [regression.without(rows.folds[taken] == fold, solution) for fold in range(fold_count)]
    return bank.unwhitened(solution * scales), bank.unwhitened(np.transpose(without_each) * scales[:, None])
