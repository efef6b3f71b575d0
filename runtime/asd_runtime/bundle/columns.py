"""Classes as the network sees them: one column each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from asd_runtime.bundle.contract import ClassInputs
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.common.errors import AsdError

Kind: TypeAlias = Literal["seen", "few-shot", "zero-shot"]


@dataclass(frozen=True, eq=False)
class Column:
    """A region with features `f` scores `sigmoid(f · weights + bias)`."""

    weights: Floats  # [D]
    bias: float

    def logits(self, features: Floats) -> Floats:
        return features @ self.weights + self.bias


@dataclass(frozen=True, eq=False)
class ActiveClass:
    """A class that is being looked for."""

    name: str
    kind: Kind
    column: Column
    threshold: float | None = None  # None takes the run's.


class ClassMatrix:
    """A set of classes that never changes, so a frame that holds one cannot mix old columns with new names."""

    def __init__(self, classes: Sequence[ActiveClass]) -> None:
        self.classes = tuple(classes)
        self.names = tuple(entry.name for entry in classes)
        self.kinds = tuple(entry.kind for entry in classes)

    def __len__(self) -> int:
        return len(self.classes)

    def inputs(self, threshold: float) -> ClassInputs:
        """The graph's inputs, with `threshold` for each class that has none of its own."""
        weights, bias, own_thresholds = self._arrays
        return ClassInputs(weights, bias, np.nan_to_num(own_thresholds, nan=threshold))

    def likeness(self, first: Array, second: Array) -> Floats:
        """For pairs of positions, the cosine of the two columns. It says nothing of a taught class, which gets 1."""
        weights = self._arrays.weights
        a, b = weights[:, first], weights[:, second]
        cosines = (a * b).sum(axis=0) / np.maximum(np.linalg.norm(a, axis=0) * np.linalg.norm(b, axis=0), 1e-12)
        pairs = zip(first.tolist(), second.tolist(), strict=True)
        return np.where(["few-shot" in (self.kinds[i], self.kinds[j]) for i, j in pairs], 1, cosines)

    @cached_property
    def _arrays(self) -> ClassInputs:
        """With NaN for each class that has no threshold of its own."""
        weights = np.array([entry.column.weights for entry in self.classes], np.float32).T
        bias = np.array([entry.column.bias for entry in self.classes], np.float32)
        return ClassInputs(weights, bias, np.array([entry.threshold for entry in self.classes], np.float32))


NO_CLASSES = ClassMatrix(())


def checked_threshold(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise AsdError(f"The threshold {threshold} is out of range", "Give a number from 0 to 1, such as 0.1.")
    return float(threshold)
