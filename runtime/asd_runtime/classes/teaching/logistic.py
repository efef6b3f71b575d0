"""Weighted logistic regression with an L2 penalty, by Newton's method."""

import numpy as np

from asd_runtime.bundle.contract import sigmoid
from asd_runtime.common.arrays import Floats

_STEPS = 25
_CURVATURE_ROWS = 1024  # Almost all rows are far from the boundary, and add nothing to the Hessian.


def regress(x: Floats, targets: Floats, weights: Floats, offsets: Floats, penalties: Floats) -> Floats:
    """The `v` that minimises `Σ weights · cross_entropy(x·v + offsets, targets) + ½ Σ penalties · v²`."""

    def cost(logits: Floats, v: Floats) -> float:
        return float(weights @ (np.logaddexp(0, logits) - targets * logits) + 0.5 * penalties @ v**2)

    v, logits = np.zeros(x.shape[1], np.float32), offsets.astype(np.float64)
    current = cost(logits, v)
    for _ in range(_STEPS):
        p = sigmoid(logits)
        gradient = (weights * (p - targets)).astype(np.float32) @ x + penalties * v
        curvature = weights * p * (1 - p)
        rows = np.argsort(-curvature)[:_CURVATURE_ROWS]
        scaled = x[rows] * np.sqrt(curvature[rows, None]).astype(np.float32)
        step = np.linalg.solve(scaled.T @ scaled + np.diag(penalties), gradient).astype(np.float32)
        change, length = x @ step, 1.0
        while (trial := cost(logits - length * change, v - length * step)) > current:
            length /= 2
            if length < 1e-6:
                return v
        v, logits = v - length * step, logits - length * change
        if current - trial < 1e-3 * current:
            break
        current = trial
    return v
