"""What teaching leaves with a class beside its weights and bias, and how that is stored."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from asd_runtime.bundle.columns import Column, Kind
from asd_runtime.bundle.contract import Dimensions
from asd_runtime.common.arrays import Floats


@dataclass(frozen=True)
class Quality:
    """How good a taught class is, by how it does on each of its pictures when that one is held out."""

    precision: float | None = None  # None without two pictures of a scene, since none can be held out
    recall: float | None = None
    confused_with: str | None = None  # the class whose objects it most often takes for its own
    uses_examples: bool = True  # False: they did no better than the name, so the name's scores are kept
    within: tuple[str, ...] = ()  # classes that it is a kind of, as a car is of a vehicle
    contains: tuple[str, ...] = ()  # and those that are kinds of it. A class in both is the same thing.

    def __str__(self) -> str:
        if self.precision is None or self.recall is None:
            parts = ["To learn how good it is, box it in two pictures of its scene"]
        else:
            parts = [f"Estimated precision {self.precision:.0%} and recall {self.recall:.0%}"]
        if not self.uses_examples:
            parts.append("The examples did no better than the name, so that is kept")
        if self.confused_with:
            parts.append(f"Most confused with {self.confused_with}")
        return ". ".join(parts) + "."


@dataclass(frozen=True, eq=False)
class Learnt:
    """A class under one model."""

    kind: Kind
    column: Column
    # Only a class that was taught from objects has these:
    quality: Quality | None = None
    exemplars: Floats | None = None  # [objects, D + P]: the features of some of them, which its look-alikes learn from
    name_column: Column | None = None  # what it started from

    def packed_lesson(self) -> bytes | None:
        """All but the kind, the weights and the bias, as a safetensors file. None if there is nothing more."""
        name = self.name_column
        tensors = {
            "patch_weights": self.column.patch_weights,
            "correction": self.column.correction,
            "exemplars": None if self.exemplars is None else self.exemplars.astype(np.float16),
            "name": name and np.append(name.weights, name.bias).astype(np.float32),
            "quality": self.quality and np.frombuffer(msgspec.json.encode(self.quality), np.uint8),
        }
        present = {key: np.ascontiguousarray(value) for key, value in tensors.items() if value is not None}
        return save(present) if present else None

    def with_lesson(self, packed: bytes | None) -> "Learnt":
        """The inverse of `packed_lesson`. Raises `ValueError` for damaged bytes."""
        if not packed:
            return self
        try:
            tensors = load(packed)
        except SafetensorError as error:
            raise ValueError(str(error)) from error
        quality, name = tensors.get("quality"), tensors.get("name")
        return Learnt(
            self.kind,
            replace(self.column, patch_weights=tensors.get("patch_weights"), correction=tensors.get("correction")),
            None if quality is None else msgspec.json.decode(quality.tobytes(), type=Quality),
            tensors.get("exemplars"),
            None if name is None else Column(name[:-1], float(name[-1])),
        )

    def fits(self, size: Dimensions) -> bool:
        """Whether all its arrays are finite, and have the shapes that a model of this size needs."""
        exemplar_count = 0 if self.exemplars is None else self.exemplars.size // size.width
        shapes = [
            (self.column.weights, (size.features,)),
            (self.column.patch_weights, (size.patch_features,)),
            (self.column.correction, (size.width + 1, 4)),
            (self.exemplars, (max(exemplar_count, 1), size.width)),
            (self.name_column.weights if self.name_column else None, (size.features,)),
        ]
        return all(array is None or (array.shape == shape and np.isfinite(array).all()) for array, shape in shapes)
