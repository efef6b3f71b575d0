"""The upright box around a shape that a labelling tool allows."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from asd_runtime.common.arrays import Array


def around(points: Iterable[Sequence[float]]) -> tuple[float, ...]:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def around_rotated(xyxy: Sequence[float], degrees: float, pivot: Sequence[float] | None = None) -> tuple[float, ...]:
    """Clockwise, about the box's middle unless a `pivot` is given."""
    if not degrees:
        return tuple(xyxy)
    left, top, right, bottom = xyxy
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    centre = corners.mean(axis=0) if pivot is None else np.array(pivot)
    return around(((corners - centre) @ _rotation(degrees) + centre).tolist())


def around_ellipse(x: float, y: float, x_radius: float, y_radius: float, degrees: float) -> tuple[float, ...]:
    across, down = np.linalg.norm(np.diag([x_radius, y_radius]) @ _rotation(degrees), axis=0).tolist()
    return x - across, y - down, x + across, y + down


def _rotation(degrees: float) -> Array:
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([(cosine, sine), (-sine, cosine)])
