"""One column from evidence: logistic regression that starts at the name's column and is pulled back toward it.

The constants were chosen once, on blood smears, road surfaces and everyday photos together.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.contract import sigmoid
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.evidence import Evidence
from asd_runtime.classes.teaching.logistic import regress
from asd_runtime.common.arrays import Floats

_WEAK_PULL, _STRONG_PULL = 0.04, 0.8  # for a name that finds none of the examples, and one that finds them all
_BIAS_PULL = 0.1
_OBJECT_WEIGHT = 2.0
_BANK_PHOTOS_PER_OBJECT = 2.0
# A region this like a positive, by cosine, is probably another of the class that nobody boxed. Regions of one scene
# all resemble each other, so the bar is higher there than in the bank.
_ALIKE_IN_PICTURE, _ALIKE_IN_BANK = 0.88, 0.7
_REFUTED_MARGIN = 0.5  # logits below the threshold
_REFUTING_ROUNDS = 6
_ANCHORS, _ANCHOR_WEIGHT = 64, 5.0


class _Rows(NamedTuple):
    features: Floats
    targets: Floats
    weights: Floats

    @classmethod
    def of(cls, features: Floats, target: float | Floats, weight: float | Floats) -> "_Rows":
        return cls(features, np.broadcast_to(target, len(features)), np.broadcast_to(weight, len(features)))

    @classmethod
    def joined(cls, parts: Sequence["_Rows"]) -> "_Rows":
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def fit(evidence: Sequence[Evidence], start: Column, bank: Bank, threshold: float, regions_per_object: int) -> Column:
    """A column whose scores suit the model's default `threshold`, like those of every other class.

    An object has one positive. Where many regions fire on each object, that many negatives count as one too. The
    evidence is then thinner, so the pull toward the name is stronger.
    """
    edge = math.log(threshold / (1 - threshold))
    positives = _Rows.joined(
        [_Rows.of(e.positives, 1, e.weight * e.objects / max(1, len(e.positives))) for e in evidence]
    )
    objects = float(positives.weights.sum())
    if objects:
        # How well the name alone finds the examples decides how far they may move it.
        trust = float(positives.weights @ sigmoid(1.5 * (start.logits(positives.features) - edge + 1.5))) / objects
        pull = _WEAK_PULL * (_STRONG_PULL / _WEAK_PULL) ** trust * objects**0.25
        # The surer the fit, the nearer its best threshold lies to even odds, and so the more its scores must come down.
        lowering = 0.5 * math.log(min(objects, 40)) + 0.6 * trust
        background = _Rows.joined([_Rows.of(e.background, 0, e.weight / regions_per_object) for e in evidence])
        unrelated = _Rows.of(bank.features, 0, bank.per_photo * _BANK_PHOTOS_PER_OBJECT * objects / regions_per_object)
        known = [
            positives._replace(weights=positives.weights * _OBJECT_WEIGHT),
            _unlike(background, positives, bank, _ALIKE_IN_PICTURE),
            _unlike(unrelated, positives, bank, _ALIKE_IN_BANK),
        ]
    else:
        pull, lowering, known = _STRONG_PULL, 0.0, [_anchors(start, bank)]

    pulls = [pull * regions_per_object**0.5] * len(bank.mean) + [_BIAS_PULL * regions_per_object]
    penalties = np.array(pulls, np.float32)

    # A false alarm that the user pointed out must go, so it weighs more each round until it has.
    refuted = np.vstack([e.refuted for e in evidence])
    weights, ceiling = np.ones(len(refuted)), edge + lowering - _REFUTED_MARGIN
    column = start
    for _ in range(_REFUTING_ROUNDS):
        # With no positives to balance them, only the regions that fire are pushed down.
        active = weights * (objects > 0 or (start.logits(refuted) > ceiling) | (weights > 1))
        column = _regressed(_Rows.joined([*known, _Rows.of(refuted, 0, active)]), start, bank, penalties)
        if not (firing := column.logits(refuted) > ceiling).any():
            break
        weights[firing] *= 4
    if not objects:
        column = _just_far_enough(start, column, refuted, ceiling)
    return Column(column.weights, float(np.float32(column.bias - lowering)))  # as exports and the graph hold it


def _just_far_enough(start: Column, end: Column, refuted: Floats, ceiling: float) -> Column:
    """Every step away from the name's column costs a little accuracy that no example here can vouch for."""
    before, after = start.logits(refuted), end.logits(refuted)
    needed = (before - ceiling) / np.maximum(before - after, 1e-6)
    share = min(1.0, float(needed[before > ceiling].max(initial=0)))
    column = Column(start.weights + share * (end.weights - start.weights), start.bias + share * (end.bias - start.bias))
    return column if (column.logits(refuted) <= ceiling + 1e-3).all() else end


def _unlike(rows: _Rows, positives: _Rows, bank: Bank, limit: float) -> _Rows:
    def directions(features: Floats) -> Floats:
        centred = features - bank.mean
        return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)

    kept = (directions(rows.features) @ directions(positives.features).T).max(axis=1) < limit
    return _Rows(*(field[kept] for field in rows))


def _anchors(start: Column, bank: Bank) -> _Rows:
    """With counter-examples only, the easiest fit would switch the class off. These rows must keep their scores.

    They stand in for positives: the bank's regions nearest to the class, moved along it to even odds.
    """
    along = bank.covariance @ start.weights
    nearest = bank.features[np.argsort(-start.logits(bank.features))[:_ANCHORS]]
    features = nearest - np.outer(start.logits(nearest), along / max(float(start.weights @ along), 1e-12))
    return _Rows.of(features.astype(np.float32), 0.5, _ANCHOR_WEIGHT)


def _regressed(rows: _Rows, start: Column, bank: Bank, penalties: Floats) -> Column:
    x = np.ones((len(rows.features), len(bank.mean) + 1), np.float32)
    x[:, :-1] = (rows.features - bank.mean) @ bank.whitening
    v = regress(x, rows.targets, rows.weights, start.logits(rows.features), penalties)
    change = bank.whitening @ v[:-1]
    return Column((start.weights + change).astype(np.float32), start.bias + float(v[-1] - bank.mean @ change))
