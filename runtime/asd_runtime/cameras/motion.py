"""Telling when a scene has not changed, so that the network can rest."""

import cv2
import numpy as np

from asd_runtime.common.arrays import Array, Bgr

MAX_STALE_SECONDS = 2.0

# A cell is a quarter of the default model's patch. Averaging over it removes a sensor's noise.
_CELLS = 96
_CHANGE = 14  # of 255, in any colour
_CHANGED_CELLS = 2


class MotionGate:
    """Compares with the last frame that was inferred, so that slow movement adds up."""

    def __init__(self, max_stale_seconds: float = MAX_STALE_SECONDS) -> None:
        self._max_stale_seconds = max_stale_seconds
        self._last: tuple[Bgr, float, object] | None = None

    def needs_inference(self, image: Bgr, seconds: float, classes: object) -> bool:
        # Two steps, because area averaging is only fast for whole factors.
        sampled = cv2.resize(image, (4 * _CELLS, 4 * _CELLS), interpolation=cv2.INTER_LINEAR)
        cells = cv2.resize(sampled, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
        if self._last:
            last_cells, last_seconds, last_classes = self._last
            fresh = 0 <= seconds - last_seconds < self._max_stale_seconds and classes is last_classes
            if fresh and np.count_nonzero(_new(cells, last_cells) | _new(last_cells, cells)) < _CHANGED_CELLS:
                return False
        self._last = cells, seconds, classes
        return True


def _new(cells: Bgr, other: Bgr) -> Array:
    """Where a cell is unlike all its neighbours in the other frame. A swaying camera only shifts them."""
    neighbours = np.ones((3, 3), np.uint8)
    above, below = cv2.subtract(cells, cv2.dilate(other, neighbours)), cv2.subtract(cv2.erode(other, neighbours), cells)
    return np.maximum(above, below).max(axis=2) > _CHANGE
