"""Boxes, outlines and labels on a picture, drawn so that they can be read."""

import threading
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from asd_runtime.common.arrays import Array, Bgr, Floats
from asd_runtime.common.names import name_key
from asd_runtime.pictures.geometry import areas, intersections
from asd_runtime.pictures.lettering import lettering

# Light enough for black letters. The first half are the easiest to tell apart, and are used first.
_PALETTE = """
ffd640 5abeff ff82c8 ff9d45 b69cff 3fe0cf ff7b72 c6e84a 8fa8ff f0a6ff e8c39a 9be7ff ffb3ba d9d9d9 d4b106 7fd1ae
""".split()  # noqa: SIM905
GUIDE_COLOUR = "#82f08c"
_MOST_PLACED = 150  # labels. Any more could not be read anyway.

_colours: dict[str, int] = {}  # by each name's key
_colours_lock = threading.Lock()


class Outline(NamedTuple):
    """A line, a zone or a crop."""

    points: Sequence[Sequence[float]]
    is_closed: bool
    label: str = ""


def colour_of(name: str) -> str:
    """A class's colour, as `#rrggbb`. It follows from the name, unless another class of this process has that one."""
    key = name_key(name)
    with _colours_lock:
        if key not in _colours:
            first, half = zlib.crc32(key.encode(errors="replace")), len(_PALETTE) // 2
            in_order = [start + (first + step) % half for start in (0, half) for step in range(half)]
            taken = set(_colours.values())
            _colours[key] = next((index for index in in_order if index not in taken), in_order[0])
        return f"#{_PALETTE[_colours[key]]}"


def draw(
    image: Bgr, xyxy: Floats, names: Sequence[str], figures: Sequence[str], outlines: Sequence[Outline] = ()
) -> None:
    """Draw on `image` itself. Boxes come best first, each labelled with its name and its entry in `figures`."""
    usual = size = max(13, max(image.shape[:2]) // 64)
    if len(xyxy):  # Small objects get small labels, or those would hide them.
        size = max(11, min(size, round(float(np.median(np.sqrt(areas(xyxy)))) / 3)))
    thickness = max(1 if size < 13 else 2, size // 8)

    guide, labels = _bgr(GUIDE_COLOUR), []
    for outline in outlines:
        points = np.rint(outline.points).astype(np.int32)
        cv2.polylines(image, [points], outline.is_closed, guide, max(2, thickness), cv2.LINE_AA)
        if outline.label:
            labels.append((lettering(f" {outline.label} ", usual, guide), np.tile(points[0], 2)))
    boxes, colours = np.rint(xyxy).astype(int), [_bgr(colour_of(name)) for name in names]
    for box, colour in zip(boxes[::-1].tolist(), colours[::-1], strict=True):  # The best is drawn last, on top.
        cv2.rectangle(image, box[:2], box[2:], colour, thickness)
    for box, colour, name, figure in zip(boxes[:_MOST_PLACED], colours, names, figures, strict=False):
        # Word by word, since most words come again in the next frame.
        words = [lettering(f" {word}", size, colour) for word in (name, *figure.split(), "")]
        labels.append((np.hstack(words), box))
    _put_labels(image, labels)


def _put_labels(image: Bgr, labels: Sequence[tuple[Bgr, Array]]) -> None:
    """Each beside its box, at the first of some places where it covers least of those before it."""
    taken = np.zeros((len(labels), 4), int)
    for index, (label, (left, top, right, bottom)) in enumerate(labels):
        height, width = np.minimum(label.shape[:2], image.shape[:2]).tolist()
        rows = top - height, top, bottom, bottom - height, top - 2 * height, bottom + height
        corners = np.array([(x, y) for y in rows for x in (left - 1, right + 1 - width)])
        corners = corners.clip(0, (image.shape[1] - width, image.shape[0] - height))
        places = np.hstack([corners, corners + np.array([width, height])])
        x, y, _, _ = taken[index] = places[intersections(places, taken[:index]).sum(axis=1).argmin()]
        image[y : y + height, x : x + width] = label[:height, :width]


def _bgr(colour: str) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(colour[1:])
    return blue, green, red
