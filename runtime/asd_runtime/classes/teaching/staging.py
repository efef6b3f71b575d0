"""Setting a close-up or a crop into a real scene, at sizes at which a camera would show it."""

import cv2
import numpy as np

from asd_runtime.classes.teaching.augmenting import Labelled, mirrored
from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.pictures.reading import at_size

_SIDE = 768
# Each copy's middle, and its longer side, from 0 to 1.
_LAYOUTS = (
    ((0.3, 0.62, 0.36), (0.76, 0.28, 0.24), (0.78, 0.78, 0.14)),
    ((0.64, 0.55, 0.48), (0.17, 0.3, 0.18)),
)
_SCENE_SHARE = 0.7  # of the scene's width and height that one staging shows
_MOST_ENLARGED = 2.5
_BLURRED, _FADED = 0.1, 0.5  # how far from a copy that is complete, in its longer sides


def staged(picture: Labelled, scene: Bgr, number: int) -> Labelled:
    """Several copies, every other one mirrored. Each `number` gives another layout on another part of the scene."""
    height, width = scene.shape[:2]
    left, top = ((1 - _SCENE_SHARE) * np.random.default_rng(number).random(2) * (width, height)).astype(int)
    part = scene[top : top + round(_SCENE_SHARE * height), left : left + round(_SCENE_SHARE * width)]
    stage = cv2.resize(part, (_SIDE, _SIDE)).astype(np.float32)
    boxes, ignore = [], []
    for index, (x, y, side) in enumerate(_LAYOUTS[number % len(_LAYOUTS)]):
        own = mirrored(picture) if (index + number) % 2 else picture
        scale = min(side * _SIDE / max(own.image.shape[:2]), _MOST_ENLARGED / (1 + index / 2))
        size = np.ceil(scale * np.array(own.image.shape[1::-1])).astype(int)
        corner = (np.array([x, y]) * _SIDE - size / 2).astype(int)
        stage = _blended(stage, at_size(own.image, (int(size[0]), int(size[1]))), *corner.tolist())
        boxes.append((own.boxes * np.tile(size, 2) + np.tile(corner, 2)) / _SIDE)
        ignore.append((own.ignore * np.tile(size, 2) + np.tile(corner, 2)) / _SIDE)
    return Labelled(stage.astype(np.uint8), np.vstack(boxes), np.vstack(ignore))


def _blended(stage: Floats, copy: Bgr, left: int, top: int) -> Floats:
    """The copy's edges run on, ever more blurred, and fade into the stage.

    With an edge of its own, the network would see a picture on a wall, and not what it shows.
    """
    height, width = copy.shape[:2]
    margins = top, _SIDE - top - height, left, _SIDE - left - width
    sharp = cv2.copyMakeBorder(copy, *margins, cv2.BORDER_REPLICATE).astype(np.float32)
    is_outside = cv2.copyMakeBorder(np.zeros((height, width), np.uint8), *margins, cv2.BORDER_CONSTANT, value=[1])
    away = cv2.distanceTransform(is_outside, cv2.DIST_L2, 3)[..., None] / max(height, width)
    soft = cv2.blur(sharp, (1 + max(height, width) // 3,) * 2)
    around = sharp + (soft - sharp) * np.minimum(away / _BLURRED, 1)
    return around + (stage - around) * (1 - np.cos(np.pi * np.minimum(away / _FADED, 1))) / 2
