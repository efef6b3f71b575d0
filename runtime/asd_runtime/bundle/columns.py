"""Classes as the network sees them: one column each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from asd_runtime.bundle.contract import ClassInputs
from asd_runtime.common.arrays import Array, Floats, unit_rows
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import name_key
from asd_runtime.common.products import product
from asd_runtime.pictures.geometry import moved_by

Kind: TypeAlias = Literal["seen", "few-shot", "zero-shot"]

# One name probably covers another, as "animal" does "dog", if their columns are alike and it is nearer to "object".
_RELATED_COSINE = 0.68
_MORE_GENERAL_COSINE = 0.05
# In logits: how far a class may trail a more general one, and still get the box.
_LIKELY_HEAD_START, _KNOWN_HEAD_START = 1.0, 2.0


@dataclass(frozen=True, eq=False)
class Column:
    """A region with features `f` scores `sigmoid(f · weights + bias)`. Teaching adds the last two fields."""

    weights: Floats  # [D]
    bias: float
    patch_weights: Floats | None = None  # [P], for the patch features, pooled inside the region's box
    correction: Floats | None = None  # [D + P + 1, 4]: from the features and a 1, how to move the region's box

    @property
    def all_weights(self) -> Floats:
        return self.weights if self.patch_weights is None else np.append(self.weights, self.patch_weights)

    def logits(self, features: Floats) -> Floats:
        weights = self.all_weights
        return product(features[:, : len(weights)], weights) + self.bias

    def corrected(self, features: Floats, xyxy: Floats) -> Floats:
        """The regions' boxes, as the class's teacher would have drawn them."""
        if self.correction is None:
            return xyxy
        return moved_by(xyxy, product(features, self.correction[:-1]) + self.correction[-1])

    def widened(self, width: int) -> "Column":
        """The same scores from one vector of `width` weights, which is how a fit works on it."""
        weights = self.all_weights
        return Column(np.pad(weights, (0, width - len(weights))), self.bias)


@dataclass(frozen=True, eq=False)
class ActiveClass:
    """A class that is being looked for."""

    name: str
    kind: Kind
    column: Column
    threshold: float | None = None  # None takes the run's.
    # Names of classes that its examples showed it to be a kind of, and to cover:
    within: tuple[str, ...] = ()
    contains: tuple[str, ...] = ()

    def finds_as(self, other: "ActiveClass") -> bool:
        """Whether the two pass the same regions."""
        is_same_bar = (self.threshold, self.column.bias) == (other.threshold, other.column.bias)
        return is_same_bar and np.array_equal(self.column.all_weights, other.column.all_weights)


class ClassMatrix:
    """A set of classes that never changes, so a frame that holds one cannot mix old columns with new names."""

    def __init__(self, classes: Sequence[ActiveClass], generic: Floats | None = None) -> None:
        """`generic` has the weights for any object at all. Without it, no name is taken to cover another."""
        self.classes = tuple(classes)
        self.names = tuple(entry.name for entry in classes)
        self.kinds = tuple(entry.kind for entry in classes)
        self._generic = generic
        self._reading_patches = [i for i, entry in enumerate(classes) if entry.column.patch_weights is not None]
        self._correcting = {i for i, entry in enumerate(classes) if entry.column.correction is not None}
        self._head_starts: dict[int, Floats] = {}

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def reads_patches(self) -> bool:
        """Whether some class needs more than a graph's tail computes."""
        return bool(self._reading_patches or self._correcting)

    def inputs(self, threshold: float) -> ClassInputs:
        """The graph's inputs, with `threshold` for each class that has none of its own."""
        weights, bias, own_thresholds = self._arrays
        return ClassInputs(weights, bias, np.nan_to_num(own_thresholds, nan=threshold))

    def logits(self, features: Floats) -> Floats:
        """`[regions, classes]`."""
        logits = self._arrays.logits(features)
        if self._reading_patches:
            patches = features[:, len(self._arrays.weights) :]
            logits[:, self._reading_patches] += product(patches, self._patch_weights)
        return logits

    def corrected(self, features: Floats, xyxy: Floats, labels: Array) -> Floats:
        """Each region's box, with the correction of its class."""
        boxes = xyxy.copy()
        for label in self._correcting and self._correcting.intersection(labels.tolist()):
            rows = np.flatnonzero(labels == label)
            boxes[rows] = self.classes[label].column.corrected(features[rows], xyxy[rows].clip(0, 1))
        return boxes

    def changed_in(self, newer: "ClassMatrix") -> frozenset[str]:
        """The names that `newer` lacks, or has with other scores or another threshold."""
        now = {entry.name: entry for entry in newer.classes}
        return frozenset(old.name for old in self.classes if old.name not in now or not old.finds_as(now[old.name]))

    def likeness(self, first: Array, second: Array) -> Floats:
        """For pairs of positions, the cosine of the two columns. It says nothing of a taught class, which gets 1."""
        cosines = (self._directions[first] * self._directions[second]).sum(axis=1)
        return np.where(self.is_taught[first] | self.is_taught[second], 1, cosines)

    def head_starts(self, label: int) -> Floats:
        """For each class, by how many logits it may trail this one and still win. It is 0 unless it is a kind of it."""
        if label not in self._head_starts:
            head_starts = np.zeros(len(self), np.float32)
            if self._generic is not None and not self.is_taught[label]:
                is_related = product(self._directions, self._directions[label]) >= _RELATED_COSINE
                is_narrower = self._generality <= self._generality[label] - _MORE_GENERAL_COSINE
                head_starts[is_related & is_narrower & ~self.is_taught] = _LIKELY_HEAD_START
            head_starts[self._known_kinds.get(label, [])] = _KNOWN_HEAD_START
            self._head_starts[label] = head_starts
        return self._head_starts[label]

    @cached_property
    def _arrays(self) -> ClassInputs:
        """With NaN for each class that has no threshold of its own."""
        weights = np.array([entry.column.weights for entry in self.classes], np.float32).T
        bias = np.array([entry.column.bias for entry in self.classes], np.float32)
        return ClassInputs(weights, bias, np.array([entry.threshold for entry in self.classes], np.float32))

    @cached_property
    def _patch_weights(self) -> Floats:
        return np.array([self.classes[label].column.patch_weights for label in self._reading_patches], np.float32).T

    @cached_property
    def _directions(self) -> Floats:
        return unit_rows(self._arrays.weights.T)

    @cached_property
    def _generality(self) -> Floats:
        assert self._generic is not None
        return product(self._directions, unit_rows(self._generic[None])[0])

    @cached_property
    def is_taught(self) -> Array:
        return np.array([kind == "few-shot" for kind in self.kinds], bool)

    @cached_property
    def _known_kinds(self) -> dict[int, list[int]]:
        """By each class's position, those of the classes that examples showed to be kinds of it."""
        pairs = [(general, entry.name) for entry in self.classes for general in entry.within]
        pairs += [(entry.name, specific) for entry in self.classes for specific in entry.contains]
        labels = {name_key(name): label for label, name in enumerate(self.names)} if pairs else {}
        keys = {(name_key(general), name_key(specific)) for general, specific in pairs}
        kinds: dict[int, list[int]] = {}
        for general, specific in keys:
            if general in labels and specific in labels and (specific, general) not in keys:
                kinds.setdefault(labels[general], []).append(labels[specific])
        return kinds


NO_CLASSES = ClassMatrix(())


def checked_threshold(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise AsdError(f"The threshold {threshold} is out of range", "Give a number from 0 to 1, such as 0.1.")
    return float(threshold)
