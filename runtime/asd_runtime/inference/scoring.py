"""Scoring regions on the host, where tiling and tracking want the weak ones too."""

import numpy as np

from asd_runtime.bundle.contract import ClassInputs, sigmoid
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.inference.products import product

WEAK_SCORE = 0.02  # A region that scores this much is nearly a detection. It is watched, and may continue a track.


def best_classes(features: Floats, classes: ClassInputs) -> tuple[Floats, Array]:
    """Each region's score and class: the best that passes its threshold or, if none does, the best of all."""
    scores = sigmoid(product(features, classes.weights) + classes.bias)
    labels = (scores + (scores >= classes.thresholds)).argmax(axis=1)
    return scores[np.arange(len(scores)), labels].astype(np.float32), labels.astype(np.int32)


def weak_floors(thresholds: Floats) -> Floats:
    """The lowest score that matters in a video, for each of these thresholds."""
    return np.minimum(thresholds, WEAK_SCORE)
