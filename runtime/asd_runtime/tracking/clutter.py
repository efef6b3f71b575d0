"""Where a camera has standing false alarms, such as a cone that always looks a little like a person.

A track whose object is hidden for a moment would otherwise take such a box, and stay on it for good.
"""

import numpy as np

from asd_runtime.common.arrays import Array, Floats
from asd_runtime.pictures.geometry import Crop, centres

_CELLS = 64  # along each side of the picture
_AROUND = np.array([row * _CELLS + column for row in (-1, 0, 1) for column in (-1, 0, 1)])
_MEMORY_SECONDS = 20.0
_LEAST_SECONDS = 2.0  # The first few frames do not show what is usual.


class Clutter:
    """For each cell of the picture, the usual score and the class of stray boxes: weak ones that are in no track."""

    def __init__(self) -> None:
        self.scores: Floats = np.zeros(_CELLS**2, np.float32)
        self.names: Array = np.full(_CELLS**2, "", object)
        self.watched_seconds = 0.0

    def learn(self, cells: Array, scores: Floats, names: Array, is_stray: Array, frame_seconds: float) -> None:
        """Take in one frame's boxes."""
        now = np.zeros_like(self.scores)
        np.maximum.at(now, cells[is_stray], scores[is_stray])
        now[_around(cells[~is_stray])] = 0  # A second box on an object must not count against the first.
        is_best = scores == now[cells]
        self.names[cells[is_best]] = names[is_best]

        self.watched_seconds = min(self.watched_seconds + frame_seconds, _MEMORY_SECONDS)
        rate = min(frame_seconds / max(self.watched_seconds, _LEAST_SECONDS), 1)
        self.scores += rate * (now - self.scores)

    def forget(self, names: frozenset[str]) -> None:
        """For classes that have changed, and so score differently."""
        self.scores[[name in names for name in self.names]] = 0

    def shares(self, cells: Array, scores: Floats, names: Array) -> Floats:
        """How much of each box's score, from 0 to 1, would be there with no object."""
        around = _around(cells)
        usual = (self.scores[around] * (self.names[around] == names[:, None])).sum(axis=1)
        return np.minimum(usual / (scores + 1e-6), 1)


def cells_of(xyxy: Floats, area: Crop) -> Array:
    """The cell in which each box has its centre."""
    places = (centres(xyxy) - area.xyxy[:2]) / (area.width, area.height)
    columns, rows = (places * _CELLS).astype(int).clip(0, _CELLS - 1).T
    return rows * _CELLS + columns


def _around(cells: Array) -> Array:
    """Each cell with its eight neighbours, since a box trembles from one to the next."""
    return (cells[:, None] + _AROUND).clip(0, _CELLS**2 - 1)
