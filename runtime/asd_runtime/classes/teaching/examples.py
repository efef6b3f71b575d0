"""Examples, as users give them and as the library keeps them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from logging import getLogger
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import ArrayLike

from asd_runtime.common import limits
from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name
from asd_runtime.pictures.geometry import areas, tidy
from asd_runtime.pictures.reading import Picture, encode, shrunk, to_bgr, upright_size

log = getLogger(__name__)

# Above any input size, so that a later, sharper model can still learn from the picture.
_STORED_SIDE = 2048
# A picture with a box that would be smaller than this keeps more of its pixels, for the tiles that will see the box.
_SMALL_BOX_PIXELS, _STORED_SIDE_FOR_SMALL_BOXES = 64, 6144

LOWEST_THRESHOLD = 1e-3  # Below this nearly every region has a box, and none can be rejected.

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
    others: Mapping[str, ArrayLike] | None = None  # the boxes of other classes, by name
    complete: bool = False  # Every object of the class has a box, or is ignored: whatever else looks like it is not.


@dataclass(frozen=True)
class Marks:
    """An example's boxes, from 0 to 1 across its picture."""

    boxes: tuple[Box, ...] = ()
    ignore: tuple[Box, ...] = ()
    not_this: tuple[Box, ...] = ()
    whole: bool = False
    threshold: float | None = None  # the class's when this was given: what is rejected must score below it
    others: tuple[tuple[str, Box], ...] = ()
    complete: bool = False

    @property
    def objects(self) -> int:
        return len(self.boxes) or int(self.whole)

    @property
    def is_counter_example(self) -> bool:
        """Whether it says that nothing in the picture, outside `ignore`, is of the class."""
        return not self.objects and not self.not_this

    @property
    def rejects(self) -> bool:
        return self.is_counter_example or bool(self.not_this)

    @property
    def every_box(self) -> tuple[Box, ...]:
        """Whatever each is said to be, so it is the same for all the classes of a labelled picture."""
        return tuple(sorted({*self.boxes, *self.ignore, *self.not_this, *(box for _, box in self.others)}))

    def merged(self, later: "Marks") -> "Marks":
        """Both sets of marks on one picture. Where they disagree about a box, the later ones hold."""
        boxes = tuple(box for box in dict.fromkeys(self.boxes + later.boxes) if box not in later.not_this)
        ignore = tuple(box for box in dict.fromkeys(self.ignore + later.ignore) if box not in boxes)
        not_this = tuple(box for box in dict.fromkeys(self.not_this + later.not_this) if box not in later.boxes)
        whole = (self.whole or later.whole) and not boxes
        if not boxes and not whole and (self.is_counter_example or later.is_counter_example):
            not_this = ()  # A counter-example already covers every false alarm in it.
        thresholds = [marks.threshold for marks in (self, later) if marks.threshold is not None]
        others = tuple(dict.fromkeys(self.others + later.others))
        complete = self.complete or later.complete
        return Marks(boxes, ignore, not_this, whole, min(thresholds, default=None), others, complete)


@dataclass(frozen=True)
class StoredExample:
    digest: str  # of the JPEG
    jpeg: bytes = field(repr=False)
    marks: Marks
    title: str  # to name it in messages
    regions: dict[str, bytes] = field(default_factory=dict, repr=False, compare=False)  # the teacher's cache


class ExampleReader:
    """Reads and checks a lesson's examples. A file that teaches several classes is read once, and they share it."""

    def __init__(self) -> None:
        self._files: dict[tuple[Path, int], StoredExample] = {}  # by the longest side that is stored
        self._sizes: dict[Path, tuple[int, int]] = {}
        self._regions: dict[str, dict[str, bytes]] = {}  # of pictures that are no files, by digest

    def read(self, example: Example, number: int) -> StoredExample:
        """`number` names it in messages, unless its file does."""
        if not isinstance(example, Example):
            raise AsdError(f"Example {number} is a {type(example).__name__}", "Pass Example(image, boxes).")
        if not isinstance(example.image, str | os.PathLike):
            image = to_bgr(example.image)
            size, title = (image.shape[1], image.shape[0]), f"example {number}"
            marks = _marks_of(example, size, title)
            stored = _stored(image, _stored_side(marks, size), marks, title)
            return replace(stored, regions=self._regions.setdefault(stored.digest, {}))

        path = Path(example.image)
        title = os.fsencode(path.name).decode(errors="replace")
        size = self._sizes[path] = self._sizes.get(path) or upright_size(path)
        marks = _marks_of(example, size, title)
        side = _stored_side(marks, size)
        if (path, side) not in self._files:
            self._files[path, side] = _stored(to_bgr(path), side, marks, title)
        return replace(self._files[path, side], marks=marks)


def _marks_of(example: Example, size: tuple[int, int], title: str) -> Marks:
    boxes, ignore, not_this = (
        _normalised(each, size, title) for each in (example.boxes, example.ignore, example.not_this)
    )
    named = (example.others or {}).items()
    others = tuple((clean_name(name), box) for name, each in named for box in _normalised(each, size, title))
    return Marks(boxes, ignore, not_this, example.whole and not boxes, others=others, complete=example.complete)


def _stored_side(marks: Marks, size: tuple[int, int]) -> int:
    stored_size = np.multiply(size, _STORED_SIDE / max(size))
    has_small_box = (areas(box_array(marks.every_box)) * stored_size.prod() < _SMALL_BOX_PIXELS**2).any()
    return _STORED_SIDE_FOR_SMALL_BOXES if has_small_box else _STORED_SIDE


def _stored(image: Bgr, side: int, marks: Marks, title: str) -> StoredExample:
    jpeg = encode(shrunk(image, side))
    return StoredExample(digest_of(jpeg), jpeg, marks, title)


def with_more_examples(
    stored: Iterable[StoredExample], new: Sequence[StoredExample], threshold: float
) -> list[StoredExample]:
    """A class's examples, with new ones added. Those of one picture become one. `threshold` is the one in force."""
    by_picture = {example.digest: example for example in stored}
    contradicting = []
    # Objects come first, so that the order of one lesson's examples does not matter.
    for example in sorted(new, key=lambda example: example.marks.is_counter_example):
        marks, earlier = example.marks, by_picture.get(example.digest)
        if marks.is_counter_example and earlier and earlier.marks.objects:
            contradicting.append(example.title)
            continue
        if marks.not_this and threshold < LOWEST_THRESHOLD:
            raise AsdError(f"At the threshold {threshold:g}, no box can be rejected", "Raise the threshold first.")
        if marks.rejects:
            marks = replace(marks, threshold=threshold)
        by_picture[example.digest] = replace(
            earlier or example, marks=earlier.marks.merged(marks) if earlier else marks
        )

    if contradicting:
        cause = f"{contradicting[0]} was taught as showing the class, so it cannot be a counter-example"
        if len(contradicting) == len(new):
            raise AsdError(cause, "If it was taught by mistake, delete that example first.")
        log.warning("%s. In all, %d such pictures keep their boxes.", cause, len(contradicting))
    check_picture_count(len(by_picture))
    return list(by_picture.values())


def check_picture_count(count: int) -> None:
    if count > limits.PICTURES_PER_CLASS:
        raise AsdError(
            f"A class can have at most {limits.PICTURES_PER_CLASS:,} example pictures",
            "Choose some with --shots, or learn from all with asd-train finetune.",
        )


def box_array(boxes: Sequence[Box]) -> Floats:
    return np.array(boxes, np.float32).reshape(-1, 4)


def digests_of(image: Bgr) -> set[str]:
    """Those under which a library would hold this picture."""
    sides = {min(side, max(image.shape[:2])) for side in (_STORED_SIDE, _STORED_SIDE_FOR_SMALL_BOXES)}
    return {_stored(image, side, Marks(), "").digest for side in sides}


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
