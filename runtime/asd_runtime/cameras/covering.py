"""Which parts of a camera's frames to blur, so that a thing stays covered through frames in which it is missed."""

import numpy as np

from asd_runtime.common.arrays import Floats
from asd_runtime.inference.detections import Private
from asd_runtime.pictures.geometry import Crop, areas, intersections, sides

_MARGINS = np.array([0.3, 0.14], np.float32)  # of a box's width and height, on each side
_HELD_SECONDS = 0.6  # how long a box stays covered after it was last seen
_GROWTH = 0.3  # of its shorter side, on each side, in a second unseen
_REPLACED = 0.6  # A box that lies this far inside one of the next frame has been seen again.
_SURE_SCORE = 0.1
_LARGEST_FAINT = 0.1  # of the area. A faint box that is larger lies around a group, or around the scene.


class Coverer:
    def __init__(self) -> None:
        self._boxes: Floats = np.zeros((0, 4), np.float32)
        self._seen_at: Floats = np.zeros(0)

    def cover(self, found: Private, area: Crop, seconds: float | None) -> Floats:
        """The boxes to blur in this frame. A still picture has no `seconds`, and owes nothing to the last."""
        is_plausible = (found.scores >= _SURE_SCORE) | (areas(found.boxes) < _LARGEST_FAINT * area.width * area.height)
        boxes = found.boxes[is_plausible]
        if seconds is None:
            return _grown(boxes, sides(boxes) * _MARGINS)

        is_replaced = (intersections(self._boxes, boxes) >= _REPLACED * areas(self._boxes)[:, None]).any(axis=1)
        is_held = ~is_replaced & (seconds - self._seen_at <= _HELD_SECONDS)
        self._boxes = np.vstack([boxes, self._boxes[is_held]])
        self._seen_at = np.append(np.full(len(boxes), seconds), self._seen_at[is_held])
        drift = _GROWTH * (seconds - self._seen_at) * sides(self._boxes).min(axis=1)
        return _grown(self._boxes, sides(self._boxes) * _MARGINS + drift[:, None])


def _grown(xyxy: Floats, margins: Floats) -> Floats:
    return xyxy + np.hstack([-margins, margins])
