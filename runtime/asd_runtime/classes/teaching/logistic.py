"""Weighted logistic regression with an L2 penalty, by Newton's method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asd_runtime.bundle.contract import sigmoid
from asd_runtime.common.arrays import Array, Floats

_STEPS = 25
_CURVATURE_ROWS = 1024  # Almost all rows are far from the boundary, and add nothing to the Hessian.
_LEAST_CURVATURE = 1e-3  # times a row's squared length, beside the penalty's 1


@dataclass(frozen=True, eq=False)
class Regression:
    """The search for the `v` that minimises `Σ weights · cross_entropy(x·v + offsets, targets) + ½ v²`."""

    x: Floats
    targets: Floats
    weights: Floats
    offsets: Floats

    def solve(self, start: Floats | None = None) -> Floats:
        v = np.zeros(self.x.shape[1], np.float32) if start is None else start
        logits = self.x @ v + self.offsets.astype(np.float64)
        current = self._cost(logits, v)
        for _ in range(_STEPS):
            step = self._newton_step(v, logits, self.weights)
            change, length = self.x @ step, 1.0
            while (trial := self._cost(logits - length * change, v - length * step)) > current:
                length /= 2
                if length < 1e-6:
                    return v
            v, logits = v - length * step, logits - length * change
            if current - trial < 2e-3 * current:
                break
            current = trial
        return v

    def without(self, left_out: Array, solution: Floats) -> Floats:
        """About what the solution would be without some rows. From the whole one, a single step comes close."""
        return solution - self._newton_step(solution, self.x @ solution + self.offsets, self.weights * ~left_out)

    def _cost(self, logits: Floats, v: Floats) -> float:
        return float(self.weights @ cross_entropies(logits, self.targets) + 0.5 * v @ v)

    def _newton_step(self, v: Floats, logits: Floats, weights: Floats) -> Floats:
        p = sigmoid(logits)
        gradient = (weights * (p - self.targets)).astype(np.float32) @ self.x + v
        curvatures = weights * p * (1 - p)
        rows = np.argsort(-curvatures)[:_CURVATURE_ROWS]
        rows = rows[curvatures[rows] * self._squared_lengths[rows] > _LEAST_CURVATURE]
        scales = np.sqrt(curvatures[rows]).astype(np.float32)
        scaled = self.x[rows] * scales[:, None]
        if len(self.x) > _CURVATURE_ROWS or len(rows) > len(v):
            return np.linalg.solve(scaled.T @ scaled + np.eye(len(v), dtype=np.float32), gradient)
        # With fewer rows than features, Woodbury's identity gives the same from a smaller system.
        inner = self._gram[np.ix_(rows, rows)] * np.outer(scales, scales) + np.eye(len(rows), dtype=np.float32)
        return gradient - np.linalg.solve(inner, scaled @ gradient) @ scaled

    @cached_property
    def _gram(self) -> Floats:
        return self.x @ self.x.T

    @cached_property
    def _squared_lengths(self) -> Floats:
        return np.einsum("ij,ij->i", self.x, self.x)


def cross_entropies(logits: Floats, targets: Floats | float) -> Floats:
    return np.logaddexp(0, logits) - targets * logits
