"""Lines and zones, in a source's pixels."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import cv2
import numpy as np

from asd_runtime.common.arrays import Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name

_MAX_POINTS = 256


@dataclass(frozen=True)
class Counter:
    kind: Literal["line", "zone"]
    points: tuple[tuple[float, float], ...]
    name: str
    size: tuple[int, int] | None = None  # of the frame that the points are in; None: whichever comes first

    @classmethod
    def of(cls, kind: Literal["line", "zone"], numbers: list[float], name: str | None = None) -> "Counter":
        """A line from its two ends, or a zone from its corners. Two corners make a rectangle."""
        points = tuple(zip(numbers[::2], numbers[1::2], strict=False))
        if kind == "zone" and len(points) == 2:
            (left, top), (right, bottom) = points
            points = (left, top), (right, top), (right, bottom), (left, bottom)
        valid = len(numbers) % 2 == 0 and all(abs(number) < 1e6 for number in numbers)
        if kind == "line" and not (valid and len(points) == len(set(points)) == 2):
            raise AsdError("A line needs two different points", "Give X1,Y1,X2,Y2 in the source's pixels.")
        if kind == "zone" and not (valid and 3 <= len(points) <= _MAX_POINTS and _hull_area(points)):
            raise AsdError(
                f"A zone needs 3 to {_MAX_POINTS} corners around an area", "Give X1,Y1,X2,Y2,X3,Y3,… in pixels."
            )
        if all(0 <= number <= 1 for number in numbers):
            raise AsdError(f"The {kind}'s points run from 0 to 1, which is not pixels", "Give them in pixels.")
        return cls(kind, points, clean_name(name or f"{kind} {','.join(f'{number:g}' for number in numbers[:12])}"))

    @property
    def directions(self) -> tuple[str, str]:
        """The two in which it counts."""
        if self.kind == "zone":
            return "in", "out"
        (x1, y1), (x2, y2) = self.points
        return ("down", "up") if abs(x2 - x1) >= abs(y2 - y1) else ("left", "right")

    def is_outside(self, width: int, height: int) -> bool:
        """Whether no part of it is in a frame of this size."""
        corners = [(round(x), round(y)) for x, y in self.points]
        if any(cv2.clipLine((0, 0, width, height), *edge)[0] for edge in pairwise([*corners, corners[0]])):
            return False
        # A zone with no edge in the frame may still lie around all of it.
        return self.kind == "line" or self.depths(np.array([[width / 2, height / 2]]))[0][0] < 0

    def in_frame(self, size: tuple[int, int]) -> "Counter":
        """At the same place in the scene, in a frame of this width and height."""
        across, down = np.divide(size, self.size or size).tolist()
        return replace(self, points=tuple((x * across, y * down) for x, y in self.points), size=size)

    def depths(self, points: Floats) -> tuple[Floats, Floats]:
        """How far each point is inside the zone, or to one side of the line, and the direction in which that is taken.

        A depth is negative outside, or on the other side.
        """
        starts = np.array(self.points)
        edges = np.roll(starts, -1, axis=0) - starts
        if self.kind == "line":
            normal = np.array([-edges[0, 1], edges[0, 0]]) / np.hypot(*edges[0])
            return (points - starts[0]) @ normal, np.tile(normal, (len(points), 1))

        offsets = points[:, None] - starts  # [points, edges, 2]
        along = ((offsets * edges).sum(axis=2) / np.maximum((edges**2).sum(axis=1), 1e-12)).clip(0, 1)
        from_edges = offsets - along[..., None] * edges
        nearest = from_edges[np.arange(len(points)), (from_edges**2).sum(axis=2).argmin(axis=1)]
        distances = np.hypot(*nearest.T)
        # A point is inside if a ray from it to the right meets an odd number of edges.
        spans_its_row = (offsets[..., 1] < 0) != (offsets[..., 1] < edges[:, 1])
        is_to_the_right = (edges[:, 0] * offsets[..., 1] - edges[:, 1] * offsets[..., 0]) * edges[:, 1] > 0
        is_inside = (spans_its_row & is_to_the_right).sum(axis=1) % 2 == 1
        return np.where(is_inside, distances, -distances), nearest / np.maximum(distances, 1e-12)[:, None]

    def direction(self, before: Floats, after: Floats) -> str | None:
        """The name of a move from one side of the line to the other. None if it passed beyond the line's ends."""
        (depth_before, depth_after), (normal, _) = self.depths(np.array([before, after]))
        start, end = np.array(self.points)
        crossing = before + (after - before) * depth_before / (depth_before - depth_after)
        if not 0 <= (crossing - start) @ (end - start) <= (end - start) @ (end - start):
            return None
        x, y = normal * depth_after  # toward where it went
        return ("down" if y > 0 else "up") if abs(y) >= abs(x) else ("right" if x > 0 else "left")


def parse_counter(kind: Literal["line", "zone"], text: str) -> tuple[Counter, int | None]:
    """Read `[NAME=]X1,Y1,X2,Y2…[@SOURCE]`. Returns the counter, and its source's position from 0 if one is given."""
    name, _, rest = text.rpartition("=")
    coordinates, _, source = rest.partition("@")
    try:
        numbers = [float(part) for part in re.split(r"[\s,;()]+", coordinates) if part]
        return Counter.of(kind, numbers, name.strip() or None), int(source) if source else None
    except ValueError as error:
        raise AsdError(f"Cannot read the {kind} {text!r}", "Write it as in gate=0,400,1280,400.") from error


def _hull_area(points: tuple[tuple[float, float], ...]) -> float:
    return cv2.contourArea(cv2.convexHull(np.array(points, np.float32)))
