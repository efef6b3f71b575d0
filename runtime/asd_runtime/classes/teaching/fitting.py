"""One column from evidence: logistic regression that starts at the name's column, with an L2 penalty on leaving it.

The constants were chosen once, on blood smears, road surfaces and everyday photos together.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.contract import logit, sigmoid
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.evidence import Evidence
from asd_runtime.classes.teaching.logistic import regress
from asd_runtime.common.arrays import Floats

_WEAK_L2, _STRONG_L2 = 0.04, 0.8  # for a name that finds none of the examples, and for one that finds them all
_BIAS_L2 = 0.1
_POSITIVE_WEIGHT = 2.0
_BANK_PHOTOS_PER_OBJECT = 2.0
# A region this like a positive, by cosine, is probably another of the class that nobody boxed. Regions of one scene
# all resemble each other, so the bar is higher there than in the bank.
_ALIKE_IN_PICTURE, _ALIKE_IN_BANK = 0.88, 0.7


class _Rows(NamedTuple):
    """Training data for the regression."""

    features: Floats
    targets: Floats
    weights: Floats

    @classmethod
    def of(cls, features: Floats, target: float, weight: float | Floats) -> "_Rows":
        return cls(features, np.broadcast_to(target, len(features)), np.broadcast_to(weight, len(features)))

    @classmethod
    def joined(cls, parts: Sequence["_Rows"]) -> "_Rows":
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def fit(evidence: Sequence[Evidence], start: Column, bank: Bank, threshold: float, regions_per_object: int) -> Column:
    """Fit a column to evidence that has at least one positive.

    Its scores suit the model's default `threshold`, like those of every other class.
    """
    positives = _Rows.joined([_positive_rows(each) for each in evidence])
    objects = float(positives.weights.sum())
    name_recall = _name_recall(start, positives, threshold)

    # An object has one positive. Where many regions fire on each thing, that many negatives count as one too.
    background = _Rows.joined([_Rows.of(each.background, 0, each.weight / regions_per_object) for each in evidence])
    bank_weights = bank.per_photo * _BANK_PHOTOS_PER_OBJECT * objects / regions_per_object
    rows = _Rows.joined(
        [
            positives._replace(weights=positives.weights * _POSITIVE_WEIGHT),
            _drop_likely_positives(background, positives, bank, _ALIKE_IN_PICTURE),
            _drop_likely_positives(_Rows.of(bank.features, 0, bank_weights), positives, bank, _ALIKE_IN_BANK),
            *(_Rows.of(each.hard_negatives, 0, 1) for each in evidence),
        ]
    )

    # The better the name alone finds the examples, the less they may move it.
    l2_strength = _WEAK_L2 * (_STRONG_L2 / _WEAK_L2) ** name_recall * objects**0.25
    # With many regions to an object the evidence is thinner, so the penalty is stronger.
    penalties = np.full(len(bank.mean) + 1, l2_strength * regions_per_object**0.5, np.float32)
    penalties[-1] = _BIAS_L2 * regions_per_object
    step = regress(bank.whitened(rows.features), rows.targets, rows.weights, start.logits(rows.features), penalties)
    column = bank.moved(start, step)

    # With more examples the best threshold nears 0.5. Lower the bias so that the default still suits.
    lowering = 0.5 * math.log(min(objects, 40)) + 0.6 * name_recall
    return Column(column.weights, column.bias - lowering)


def _positive_rows(evidence: Evidence) -> _Rows:
    """Their weights add up to the picture's objects, however many copies of each there are."""
    weight = evidence.weight * evidence.objects / max(1, len(evidence.positives))
    return _Rows.of(evidence.positives, 1, weight)


def _name_recall(start: Column, positives: _Rows, threshold: float) -> float:
    """About what share of the positives the name alone finds. One that it nearly finds counts in part."""
    above_threshold = start.logits(positives.features) - logit(threshold)
    found = sigmoid(1.5 * (above_threshold + 1.5))
    return float(np.average(found, weights=positives.weights))


def _drop_likely_positives(negatives: _Rows, positives: _Rows, bank: Bank, most_alike: float) -> _Rows:
    def directions(features: Floats) -> Floats:
        centred = features - bank.mean
        return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)

    cosines = directions(negatives.features) @ directions(positives.features).T
    kept = cosines.max(axis=1) < most_alike
    return _Rows(*(field[kept] for field in negatives))
