"""Choosing the pictures that would teach the most: those whose objects best stand for all that is not yet known."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.bundle.contract import Candidates, Regions, sigmoid
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.common.arrays import Floats
from asd_runtime.inference.nms import suppress

_OBJECTS_PER_PICTURE = 32
_MOST_REPRESENTED = 3000  # of all pictures' objects
_SHARPNESS = 4  # the power of the cosine by which one object stands for another
_WEIGHT_POWER = 0.5
_LIKELY_SCORE = 0.003  # A higher one counts no more. Objects that a name finds easily are not the ones to teach.


class Prospects(NamedTuple):
    """A picture's likely objects."""

    directions: Floats
    scores: Floats

    @property
    def weights(self) -> Floats:
        return np.minimum(self.scores / _LIKELY_SCORE, 1) ** _WEIGHT_POWER


class Suggester:
    def __init__(self, bank: Bank, classes: ClassMatrix, known: Sequence[Floats]) -> None:
        """`known` has the features of the objects that the classes were taught from."""
        self._bank, self._classes = bank, classes
        self._known = self._directions(np.vstack([bank.features[:0], *known]))

    def prospects(self, regions: Regions) -> Prospects:
        scores = sigmoid(self._classes.logits(regions.features).max(axis=1))
        rows = suppress(Candidates(regions.boxes, scores, np.zeros(len(scores), np.int32)), 0, 0.5).rows
        rows = rows[:_OBJECTS_PER_PICTURE]
        return Prospects(self._directions(regions.features[rows]), scores[rows])

    def choose(self, pictures: Sequence[Prospects], count: int) -> list[int]:
        """The positions of the best pictures, best first. Each adds less for what earlier ones have shown."""
        every = Prospects(*map(np.concatenate, zip(*pictures, strict=True)))
        likeliest = np.argsort(-every.scores)[:_MOST_REPRESENTED]
        represented, importance = every.directions[likeliest], every.weights[likeliest]
        sure = np.quantile(every.weights, 0.98) + 1e-9

        def shown_by(objects: Floats, likelihoods: Floats) -> Floats:
            return np.maximum(represented @ objects.T, 0) ** _SHARPNESS @ likelihoods

        each = np.array([shown_by(picture.directions, np.minimum(picture.weights / sure, 1)) for picture in pictures])
        so_far, chosen = shown_by(self._known, np.ones(len(self._known))), list[int]()
        for _ in range(min(count, len(pictures))):
            merits = np.sqrt(so_far + each) @ importance
            merits[chosen] = -np.inf
            chosen.append(int(merits.argmax()))
            so_far = so_far + each[chosen[-1]]
        return chosen

    def _directions(self, features: Floats) -> Floats:
        return self._bank.directions(features)
