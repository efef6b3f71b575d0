"""Scoring a video's regions on the host, where a tracker wants the weak ones too."""

import numpy as np

from asd_runtime.bundle.contract import NO_SCORE, ClassInputs, sigmoid
from asd_runtime.common.arrays import Array, Floats

WEAK_SCORE = 0.02  # A region that scores this much is nearly a detection. It is watched, and may continue a track.


def best_classes(features: Floats, classes: ClassInputs) -> tuple[Floats, Array]:
    """Each region's score and class: the best that passes its threshold or, failing that, the best that is weak."""
    scores = sigmoid(features @ classes.weights + classes.bias)
    labels = (scores + (scores >= classes.thresholds)).argmax(axis=1)
    best = scores[np.arange(len(scores)), labels]
    counts = best >= np.minimum(classes.thresholds[labels], WEAK_SCORE)
    return np.where(counts, best, NO_SCORE).astype(np.float32), labels.astype(np.int32)
