"""Examples, as users give them and as the library keeps them."""

import os
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import ArrayLike

from asd_runtime.common.errors import AsdError
from asd_runtime.pictures.geometry import areas, tidy
from asd_runtime.pictures.reading import Picture, encode, shrunk, to_bgr

# Above any input size, so that a later, sharper model can still learn from the picture.
_STORED_SIDE = 2048

Box = tuple[float, float, float, float]


@dataclass(frozen=True, eq=False)
class Example:
    """A picture that teaches a class. Boxes are left, top, right, bottom in the upright picture's pixels.

    With no boxes at all it is a counter-example: nothing in the picture is of the class.
    """

    image: Picture
    boxes: ArrayLike | None = None  # objects of the class
    _: KW_ONLY
    ignore: ArrayLike | None = None  # areas to learn nothing from
    not_this: ArrayLike | None = None  # false alarms; given alone, they say nothing of the rest of the picture
    whole: bool = False  # a plain photo or crop of one object, with no box


@dataclass(frozen=True)
class Marks:
    """An example's boxes, from 0 to 1 across its picture."""

    boxes: tuple[Box, ...] = ()
    ignore: tuple[Box, ...] = ()
    not_this: tuple[Box, ...] = ()
    whole: bool = False

    @property
    def objects(self) -> int:
        return len(self.boxes) or int(self.whole)

    def merged(self, later: "Marks") -> "Marks":
        """Both sets of marks on one picture. A later counter-example overrules the boxes, and later boxes `whole`."""
        if later == Marks():
            return later
        boxes = tuple(box for box in dict.fromkeys(self.boxes + later.boxes) if box not in later.not_this)
        ignore = tuple(box for box in dict.fromkeys(self.ignore + later.ignore) if box not in boxes)
        not_this = tuple(box for box in dict.fromkeys(self.not_this + later.not_this) if box not in later.boxes)
        whole = (self.whole or later.whole) and not boxes
        # A counter-example already covers every false alarm in it.
        return self if self == Marks() and not boxes and not whole else Marks(boxes, ignore, not_this, whole)


@dataclass(frozen=True)
class StoredExample:
    digest: str  # of the JPEG
    jpeg: bytes = field(repr=False)
    marks: Marks
    title: str  # to name it in messages
    regions: dict[str, bytes] = field(default_factory=dict, repr=False, compare=False)  # the teacher's cache

    @classmethod
    def of(cls, example: Example, number: int) -> "StoredExample":
        if not isinstance(example, Example):
            raise AsdError(f"Example {number} is a {type(example).__name__}", "Pass Example(image, boxes).")
        title = f"example {number}"
        if isinstance(example.image, str | os.PathLike):
            title = os.fsencode(Path(example.image).name).decode(errors="replace")
        image = to_bgr(example.image)
        size = image.shape[1], image.shape[0]
        groups = (_normalised(boxes, size, title) for boxes in (example.boxes, example.ignore, example.not_this))
        marks = Marks(next(groups), next(groups), next(groups))
        jpeg = encode(shrunk(image, _STORED_SIDE))
        return cls(digest_of(jpeg), jpeg, replace(marks, whole=example.whole and not marks.boxes), title)


def digest_of(jpeg: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(jpeg)


def _normalised(boxes: ArrayLike | None, size: tuple[int, int], title: str) -> tuple[Box, ...]:
    cure = "Give each box as [left, top, right, bottom] in the picture's pixels."
    try:
        given = np.asarray([] if boxes is None else boxes, np.float64)
    except (TypeError, ValueError) as error:
        raise AsdError(f"The boxes of {title} are not rows of numbers", cure) from error
    if not given.size:
        return ()
    if given.ndim not in (1, 2) or given.shape[-1] != 4 or not np.isfinite(given).all():
        raise AsdError(f"The boxes of {title} are not rows of four finite numbers", cure)
    xyxy = tidy(given, *size)
    if given.max() <= 1 < min(size):
        raise AsdError(f"The boxes of {title} run from 0 to 1, which is not pixels", cure)
    if not areas(xyxy).all():
        raise AsdError(f"A box of {title} has no area inside its {size[0]}×{size[1]} picture", cure)
    return tuple((a, b, c, d) for a, b, c, d in (xyxy / np.tile(size, 2)).round(5).tolist())
