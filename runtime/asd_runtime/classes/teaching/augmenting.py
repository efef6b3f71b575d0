"""Mirrored and rescaled copies of an example. With only one or two pictures, they add about ten points of AP."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.pictures.geometry import Crop, areas
from asd_runtime.pictures.reading import shrunk


@dataclass(frozen=True, eq=False)
class Labelled:
    """An image with its boxes, which run from 0 to 1 across it."""

    image: Bgr
    boxes: Floats
    ignore: Floats

    def moved(self, image: Bgr, move: Callable[[Floats], Floats]) -> "Labelled":
        return Labelled(image, move(self.boxes), move(self.ignore))


def _flip(xyxy: Floats) -> Floats:
    return np.stack([1 - xyxy[:, 2], xyxy[:, 1], 1 - xyxy[:, 0], xyxy[:, 3]], axis=1)


def mirrored(picture: Labelled) -> Labelled:
    return picture.moved(np.ascontiguousarray(picture.image[:, ::-1]), _flip)


def tiled(picture: Labelled, count: int) -> Labelled:
    """Smaller copies side by side, every other one mirrored."""
    height, width = picture.image.shape[:2]
    factor = min(1, 1024 / count / min(height, width), 4096 / count / max(height, width))
    tile = cv2.resize(
        picture.image, (max(1, round(width * factor)), max(1, round(height * factor))), interpolation=cv2.INTER_AREA
    )
    row = np.hstack([tile[:, ::-1] if x % 2 else tile for x in range(count)])

    def into_every_tile(xyxy: Floats) -> Floats:
        copies = []
        for y, x in np.ndindex(count, count):
            in_tile = _flip(xyxy) if x % 2 else xyxy
            copies.append((in_tile + np.tile((x, y), 2)) / count)
        return np.vstack(copies)

    return picture.moved(np.vstack([row] * count), into_every_tile)


def zoomed(picture: Labelled, share: tuple[float, float]) -> Labelled:
    """This share of the width and height around the boxes, or as much more as holds them."""
    low, high = picture.boxes[:, :2].min(axis=0), picture.boxes[:, 2:].max(axis=0)
    side = np.clip(1.1 * (high - low), share, 1)
    corner = np.clip((low + high - side) / 2, 0, 1 - side)
    size = picture.image.shape[1::-1]
    (left, top), (right, bottom) = np.floor(corner * size).astype(int), np.ceil((corner + side) * size).astype(int)
    return picture.moved(
        picture.image[top:bottom, left:right], lambda xyxy: ((xyxy - np.tile(corner, 2)) / np.tile(side, 2)).clip(0, 1)
    )


def border_colour(image: Bgr) -> list[float]:
    return list(np.median(np.vstack([image[0], image[-1], image[:, 0], image[:, -1]]), axis=0))


def set_back(picture: Labelled, margin: int) -> Labelled:
    """The picture in the middle of a plain field of its border's colour, `margin` times its size on each side."""
    image = shrunk(picture.image, 512)
    height, width = image.shape[:2]
    rows, columns = margin * height, margin * width
    field = cv2.copyMakeBorder(image, rows, rows, columns, columns, cv2.BORDER_CONSTANT, value=border_colour(image))
    return picture.moved(field, lambda xyxy: (xyxy + margin) / (2 * margin + 1))


def best_part(picture: Labelled, tiles: Sequence[Crop]) -> Labelled:
    """Of the tiles that hold a whole box, the smallest with the most. Boxes that it cuts are ignored."""
    size = np.tile(picture.image.shape[1::-1], 2)
    parts = []
    for tile in tiles:
        corner, side = np.tile((tile.x, tile.y), 2), np.tile((tile.width, tile.height), 2)
        boxes, ignore = ((xyxy * size - corner) / side for xyxy in (picture.boxes, picture.ignore))
        is_whole = ((boxes >= 0) & (boxes <= 1)).all(axis=1)
        if is_whole.any():
            ignore = np.vstack([ignore, boxes[~is_whole]]).clip(0, 1)
            parts.append(Labelled(tile.of(picture.image), boxes[is_whole], ignore[areas(ignore) > 0]))
    return min(parts, key=lambda part: (part.image.size, -len(part.boxes)), default=picture)


def is_close_up(xyxy: Floats) -> bool:
    return bool(areas(xyxy).max() > 0.6)


def augmentations(picture: Labelled) -> list[Callable[[Labelled], Labelled]]:
    """The changes that suit this picture, the most useful first."""
    if is_close_up(picture.boxes):
        return [partial(set_back, margin=1), partial(set_back, margin=3), mirrored, partial(tiled, count=2)]
    return [
        partial(tiled, count=2),
        partial(zoomed, share=(0.6, 0.6)),
        mirrored,
        partial(tiled, count=3),
        partial(zoomed, share=(1.0, 0.5)),
    ]
