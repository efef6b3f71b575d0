"""Boxes as `[N, 4]` arrays of left, top, right, bottom."""

from dataclasses import dataclass

import numpy as np

from asd_runtime.common.arrays import Array, Bgr, Floats
from asd_runtime.common.errors import AsdError

_MOST_OFFSETS = np.array([0.5, 0.5, 0.7, 0.7], np.float32)


def areas(xyxy: Floats) -> Floats:
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])


def centres(xyxy: Floats) -> Floats:
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2


def sides(xyxy: Floats) -> Floats:
    """Widths and heights."""
    return xyxy[:, 2:] - xyxy[:, :2]


def offsets_to(xyxy: Floats, targets: Floats) -> Floats:
    """How each box must move to become its target: its centre by its own sides, and its sides by their logarithms."""
    own_sides = np.maximum(sides(xyxy), 1e-6)
    shifts = (centres(targets) - centres(xyxy)) / own_sides
    return np.hstack([shifts, np.log(np.maximum(sides(targets), 1e-6) / own_sides)])


def moved_by(xyxy: Floats, offsets: Floats) -> Floats:
    """The inverse of `offsets_to`, for a box that moves by at most half its side and at most doubles."""
    offsets = offsets.clip(-_MOST_OFFSETS, _MOST_OFFSETS)
    middles, halves = centres(xyxy) + offsets[:, :2] * sides(xyxy), sides(xyxy) * np.exp(offsets[:, 2:]) / 2
    return np.hstack([middles - halves, middles + halves])


def overlapping_pairs(xyxy: Floats) -> tuple[Array, Array, Floats]:
    """Each pair of boxes that overlap, both ways round, and their shared area. Among many boxes, few do."""
    left, top, right, bottom = np.ascontiguousarray(xyxy.T)
    is_before = (left[:, None] < right) & (top[:, None] < bottom)
    np.fill_diagonal(is_before, False)
    first, second = np.divmod(np.flatnonzero(is_before & is_before.T), max(len(xyxy), 1))
    shared = np.minimum(xyxy[first, 2:], xyxy[second, 2:]) - np.maximum(xyxy[first, :2], xyxy[second, :2])
    return first, second, shared[:, 0] * shared[:, 1]


def intersections(a: Floats, b: Floats) -> Floats:
    """Shared area of every pair: `[len(a), len(b)]`."""
    width = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    height = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: Floats, b: Floats) -> Floats:
    shared = intersections(a, b)
    return shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-12)


def paired_iou(a: Floats, b: Floats) -> Floats:
    """Of each box with the one in the same row."""
    shared = np.maximum(np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2]), 0).prod(axis=1)
    return shared / np.maximum(areas(a) + areas(b) - shared, 1e-12)


def tidy(xyxy: Floats, width: float, height: float) -> Floats:
    """Put swapped corners in order and clip to the picture."""
    corners = np.sort(xyxy.reshape(-1, 2, 2), axis=1)
    return corners.clip(0, (width, height)).reshape(-1, 4).astype(np.float32)


@dataclass(frozen=True)
class Crop:
    """A part of the frame, in pixels."""

    x: int
    y: int
    width: int
    height: int

    def __post_init__(self) -> None:
        if min(self.x, self.y) < 0 or min(self.width, self.height) < 1:
            raise AsdError(f"The crop {self} is not valid", "Give X,Y,W,H in pixels: X, Y from 0 and W, H from 1.")

    def __str__(self) -> str:
        return f"{self.x},{self.y},{self.width},{self.height}"

    @property
    def xyxy(self) -> tuple[int, int, int, int]:
        return self.x, self.y, self.x + self.width, self.y + self.height

    def scaled(self, across: float, down: float) -> "Crop":
        """The same part of the scene in a frame of another size."""
        size = max(1, round(self.width * across)), max(1, round(self.height * down))
        return Crop(round(self.x * across), round(self.y * down), *size)

    def of(self, frame: Bgr) -> Bgr:
        """A view of the part that lies inside `frame`."""
        part = frame[self.y : self.y + self.height, self.x : self.x + self.width]
        if not part.size:
            raise AsdError(
                f"The crop {self} lies outside the {frame.shape[1]}×{frame.shape[0]} frame",
                "Give X,Y,W,H in the frame's pixels.",
            )
        return part
