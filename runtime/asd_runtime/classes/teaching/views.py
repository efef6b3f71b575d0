"""Other views of an example. With one or two pictures, seeing them at other sizes is worth about ten points of AP."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.pictures.geometry import areas
from asd_runtime.pictures.reading import shrunk


@dataclass(frozen=True, eq=False)
class View:
    """Boxes run from 0 to 1 across the image."""

    image: Bgr
    boxes: Floats
    ignore: Floats

    def moved(self, image: Bgr, move: Callable[[Floats], Floats]) -> "View":
        return View(image, move(self.boxes), move(self.ignore))


def _flip(xyxy: Floats) -> Floats:
    return np.stack([1 - xyxy[:, 2], xyxy[:, 1], 1 - xyxy[:, 0], xyxy[:, 3]], axis=1)


def mirrored(view: View) -> View:
    return view.moved(np.ascontiguousarray(view.image[:, ::-1]), _flip)


def tiled(view: View, count: int) -> View:
    """Smaller copies side by side, every other one mirrored."""
    height, width = view.image.shape[:2]
    factor = min(1, 1024 / count / min(height, width), 4096 / count / max(height, width))
    tile = cv2.resize(
        view.image, (max(1, round(width * factor)), max(1, round(height * factor))), interpolation=cv2.INTER_AREA
    )
    image = np.vstack([np.hstack([tile[:, ::-1] if x % 2 else tile for x in range(count)])] * count)
    cells = [(x, y) for y in range(count) for x in range(count)]
    return view.moved(
        image,
        lambda xyxy: np.vstack([((_flip(xyxy) if x % 2 else xyxy) + np.tile((x, y), 2)) / count for x, y in cells]),
    )


def zoomed(view: View, share: tuple[float, float]) -> View:
    """This share of the width and height around the boxes, or as much more as holds them."""
    low, high = view.boxes[:, :2].min(axis=0), view.boxes[:, 2:].max(axis=0)
    side = np.clip(1.1 * (high - low), share, 1)
    corner = np.clip((low + high - side) / 2, 0, 1 - side)
    size = view.image.shape[1::-1]
    (left, top), (right, bottom) = np.floor(corner * size).astype(int), np.ceil((corner + side) * size).astype(int)
    return view.moved(
        view.image[top:bottom, left:right], lambda xyxy: ((xyxy - np.tile(corner, 2)) / np.tile(side, 2)).clip(0, 1)
    )


def set_back(view: View, margin: int) -> View:
    """The picture in the middle of a plain field of its border's colour, `margin` times its size on each side."""
    image = shrunk(view.image, 512)
    height, width = image.shape[:2]
    colour = np.median(np.vstack([image[0], image[-1], image[:, 0], image[:, -1]]), axis=0).tolist()
    rows, columns = margin * height, margin * width
    field = cv2.copyMakeBorder(image, rows, rows, columns, columns, cv2.BORDER_CONSTANT, value=colour)
    return view.moved(field, lambda xyxy: (xyxy + margin) / (2 * margin + 1))


def is_close_up(view: View) -> bool:
    return bool(areas(view.boxes).max() > 0.6)


def other_views(view: View) -> list[Callable[[View], View]]:
    """The most useful first."""
    if is_close_up(view):
        return [partial(set_back, margin=1), partial(set_back, margin=3), mirrored, partial(tiled, count=2)]
    return [
        partial(tiled, count=2),
        partial(zoomed, share=(0.6, 0.6)),
        mirrored,
        partial(tiled, count=3),
        partial(zoomed, share=(1.0, 0.5)),
    ]
