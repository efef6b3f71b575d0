"""Showing a crop to the network as a camera would: several copies of it, at smaller sizes, on a plain field."""

import cv2
import numpy as np

from asd_runtime.classes.teaching.augmenting import Labelled, border_colour
from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.pictures.reading import at_size

# It is wide, like a camera's frame, so a model that squeezes frames into a square squeezes the copies too.
_WIDTH, _HEIGHT = 920, 640
# Each copy's middle, from 0 to 1 across the stage, and its longer side in pixels.
_LAYOUTS = (
    ((0.3, 0.62, 276), (0.76, 0.28, 184), (0.78, 0.78, 108)),
    ((0.64, 0.55, 368), (0.17, 0.3, 138)),
)
STAGINGS = 2 * len(_LAYOUTS)  # that differ: each layout, and the same with every copy mirrored
_MOST_ENLARGED = 2.5
_BLURRED, _FADED = 0.1, 0.5  # how far from a copy that is complete, in its longer sides


def cut_out(image: Bgr, box: Floats) -> Bgr:
    """The pixels in a box that runs from 0 to 1. There is at least one."""
    size = np.array(image.shape[1::-1])
    left, top = np.floor(box[:2] * size).astype(int).clip(0, size - 1)
    right, bottom = np.ceil(box[2:] * size).astype(int).clip((left + 1, top + 1), size)
    return image[top:bottom, left:right]


def staged(crop: Bgr, number: int) -> Labelled:
    """Every other copy is mirrored. Each `number` up to `STAGINGS` gives another picture."""
    turn, layout = divmod(number % STAGINGS, len(_LAYOUTS))
    stage = np.full((_HEIGHT, _WIDTH, 3), border_colour(crop), np.uint8)
    boxes = []
    for index, (x, y, side) in enumerate(_LAYOUTS[layout]):
        scale = min(side / max(crop.shape[:2]), _MOST_ENLARGED / (1 + index / 2))
        size = np.ceil(scale * np.array(crop.shape[1::-1])).astype(int)
        copy = at_size(crop, (int(size[0]), int(size[1])))
        corner = (np.array([x * _WIDTH, y * _HEIGHT]) - size / 2).astype(int)
        _blend_in(stage, cv2.flip(copy, 1) if (index + turn) % 2 else copy, *corner.tolist())
        boxes.append(np.append(corner, corner + size) / np.tile((_WIDTH, _HEIGHT), 2))
    return Labelled(stage, np.array(boxes, np.float32), np.zeros((0, 4), np.float32))


def _blend_in(stage: Bgr, copy: Bgr, left: int, top: int) -> None:
    """The copy's edges run on, ever more blurred, and fade into the stage.

    With an edge of its own, the network would see a picture on a wall, and not what it shows.
    """
    height, width = copy.shape[:2]
    side = max(height, width)
    room = top, _HEIGHT - top - height, left, _WIDTH - left - width
    above, below, before, after = margins = [min(each, round(_FADED * side)) for each in room]
    sharp = cv2.copyMakeBorder(copy, above, below, before, after, cv2.BORDER_REPLICATE)
    is_outside = np.pad(np.zeros((height, width), np.uint8), np.reshape(margins, (2, 2)), constant_values=1)
    away = cv2.distanceTransform(is_outside, cv2.DIST_L2, 3) / side

    blurred = np.minimum(away / _BLURRED, 1)
    around = cv2.blendLinear(sharp, cv2.blur(sharp, (1 + side // 3,) * 2), 1 - blurred, blurred)
    faded = (1 - np.cos(np.pi * np.minimum(away / _FADED, 1))) / 2
    part = stage[top - above : top + height + below, left - before : left + width + after]
    part[...] = cv2.blendLinear(around, part, 1 - faded, faded)
