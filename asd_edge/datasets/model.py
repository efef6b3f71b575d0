"""A labelled set of pictures, whatever format it came in."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from logging import getLogger
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from asd_runtime.common.arrays import Array, Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name, name_key
from asd_runtime.pictures.geometry import areas, tidy
from asd_runtime.pictures.reading import upright_size

log = getLogger(__name__)

Format: TypeAlias = Literal["coco", "voc", "yolo", "labelme", "cvat", "label-studio", "createml", "csv", "photos"]


class Box(NamedTuple):
    name: str
    xyxy: tuple[float, ...]
    ignored: bool = False  # A crowd or a difficult object: neither a target nor background.


@dataclass(frozen=True, eq=False)
class Sample:
    path: Path
    width: int
    height: int
    boxes: Floats  # [N, 4], xyxy in the upright picture's pixels
    labels: Array  # [N], indices into the dataset's names
    ignored: Array  # [N], bool

    def targets(self, label: int) -> Array:
        """The indices of a class's boxes that count."""
        return np.flatnonzero((self.labels == label) & ~self.ignored)

    def keeping(self, chosen: Array) -> "Sample":
        return replace(self, boxes=self.boxes[chosen], labels=self.labels[chosen], ignored=self.ignored[chosen])


@dataclass(frozen=True, eq=False)
class Dataset:
    format: Format
    names: tuple[str, ...]
    samples: tuple[Sample, ...]

    def label(self, name: str) -> int:
        keys = [name_key(known) for known in self.names]
        if name_key(name) not in keys:
            near = get_close_matches(name_key(name), keys, n=8, cutoff=0)
            raise AsdError(f"The dataset has no class {name!r}", f"Its nearest names are: {', '.join(near)}.")
        return keys.index(name_key(name))


class Collector:
    """What every reader does with the boxes it finds."""

    def __init__(self, format: Format, names: Iterable[str] = (), listed_in: Path | None = None) -> None:
        self._format = format
        self._names: list[str] = []
        self._labels: dict[str, int] = {}  # by key
        self._spellings: dict[str, int] = {}  # the same, by each spelling met, which is quicker
        self._samples: list[Sample] = []
        self._left_out: Counter[str] = Counter()
        try:
            for name in names:
                self._label(name)
        except AsdError as error:
            raise AsdError(f"{error.cause}, among the classes of {listed_in}", "Correct it.") from error

    def add(
        self,
        path: Path,
        boxes: Sequence[Box],
        stated_size: tuple[float, float] = (0, 0),
        *,
        normalised: bool = False,
    ) -> None:
        """Add a picture. `stated_size` is the width and height that the annotation gives it, if any."""
        try:
            width, height = upright_size(path)
        except AsdError as error:
            log.warning("%s. It is left out.", error.cause)
            return
        xyxy: Floats = np.array([box.xyxy for box in boxes], np.float64).reshape(-1, 4)
        if not np.isfinite(xyxy).all():
            raise AsdError(f"A box of {path.name} has a coordinate that is not a number", "Correct its annotation.")
        if normalised:
            xyxy *= (width, height, width, height)
        elif boxes and all(stated_size):
            _check_size(path, (width, height), stated_size)
        xyxy = tidy(xyxy, width, height)
        try:
            labels = np.array([self._label(box.name) for box in boxes], np.int64)
        except AsdError as error:
            raise AsdError(f"{error.cause}, in the annotation of {path.name}", "Correct it.") from error
        real = areas(xyxy) > 0
        self._left_out[path.name] += int((~real).sum())
        ignored = np.array([box.ignored for box in boxes], bool)
        self._samples.append(Sample(path, width, height, xyxy, labels, ignored).keeping(real))

    def dataset(self, source: Path) -> Dataset:
        if not self._samples:
            raise AsdError(f"{source} has no readable picture", "Check that the pictures lie with their annotations.")
        if left_out := +self._left_out:
            log.warning("Left out %d boxes with no area, the first in %s.", left_out.total(), next(iter(left_out)))
        return Dataset(self._format, tuple(self._names), tuple(self._samples))

    def _label(self, name: str) -> int:
        if name not in self._spellings:
            cleaned = clean_name(name)
            self._spellings[name] = self._labels.setdefault(name_key(cleaned), len(self._names))
            if len(self._labels) > len(self._names):
                self._names.append(cleaned)
        return self._spellings[name]


def _check_size(path: Path, real: tuple[int, int], stated: tuple[float, float]) -> None:
    """Boxes drawn on another size or orientation of the picture would land in the wrong place."""
    if max(abs(real[0] - stated[0]), abs(real[1] - stated[1])) > 1:
        raise AsdError(
            f"{path} is {real[0]}×{real[1]} when upright, but its annotation says {stated[0]:g}×{stated[1]:g}, "
            "so the boxes may belong to a rotated or resized copy",
            "Use the pictures that were labelled, or correct the size in the annotation.",
        )
