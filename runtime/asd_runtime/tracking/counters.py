"""Lines and zones, in a source's pixels."""

import math
import re
from dataclasses import dataclass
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

    def is_outside(self, width: int, height: int) -> bool:
        """Whether no part of it is in a frame of this size."""
        corners = [(round(x), round(y)) for x, y in self.points]
        if any(cv2.clipLine((0, 0, width, height), *edge)[0] for edge in pairwise([*corners, corners[0]])):
            return False
        # A zone with no edge in the frame may still lie around all of it.
        return self.kind == "line" or self.depth(np.array([width / 2, height / 2])) < 0

    def depth(self, point: Floats) -> float:
        """How far a point is inside the zone, or to one side of the line. Negative outside, or on the other side."""
        x, y = point.tolist()
        if self.kind == "zone":
            return cv2.pointPolygonTest(np.array(self.points, np.float32), (x, y), True)
        (x1, y1), (x2, y2) = self.points
        return ((x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)) / math.dist(*self.points)

    def direction(self, before: Floats, after: Floats) -> str | None:
        """The name of a move from one side to the other. None if it passed beyond the line's ends."""
        if self.kind == "zone":
            return "in" if self.depth(after) > 0 else "out"
        start, end = np.array(self.points)
        along = end - start
        crossing = before + (after - before) * self.depth(before) / (self.depth(before) - self.depth(after))
        if not 0 <= (crossing - start) @ along <= along @ along:
            return None
        x, y = np.array([-along[1], along[0]]) * self.depth(after)  # the line's normal, toward where it went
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
