"""Which parts of a picture the network sees, and the way back from its boxes to the picture's pixels."""

import math
import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from asd_runtime.bundle.resizing import Resize
from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.pictures.geometry import Crop

Tiles: TypeAlias = Literal["auto", "off"] | tuple[int, int]  # or columns and rows

OVERLAP = 0.2  # of a tile's side, with each neighbour
_MOST_GRID_TILES = 256


@dataclass(frozen=True)
class View:
    """A part of a picture, as it was fitted to the network's input."""

    part: Crop
    span: tuple[float, float]  # the pixels that the input covers, which are more than the part's where it was padded

    @classmethod
    def fit(cls, picture: Bgr, part: Crop, resize: Resize, target: Bgr) -> "View":
        """Write the part into `target`, the network's input."""
        return cls(part, resize.into(target, part.of(picture)))

    def to_pixels(self, xyxy: Floats) -> Floats:
        """Boxes from 0 to 1 across the input, as boxes in the picture."""
        part = self.part
        span, size, corner = np.array([self.span * 2, (part.width, part.height) * 2, (part.x, part.y) * 2], np.float32)
        return (xyxy * span).clip(0, size) + corner


@dataclass(frozen=True)
class Layout:
    """The whole of the crop is always one view. Tiles are closer views of it."""

    crop: Crop | None = None  # None: the whole picture
    tiles: Tiles = "off"

    def area(self, picture: Bgr) -> Crop:
        """The part of this picture that is looked at."""
        height, width = (self.crop.of(picture) if self.crop else picture).shape[:2]
        return Crop(self.crop.x, self.crop.y, width, height) if self.crop else Crop(0, 0, width, height)

    def fixed_tiles(self, area: Crop) -> list[Crop]:
        return [] if isinstance(self.tiles, str) else grid(area, *self.tiles)


WHOLE_PICTURE = Layout()


def parse_tiles(given: object) -> Tiles:
    """Read `auto`, `off` or `COLUMNSxROWS`."""
    text = "x".join(map(str, given)) if isinstance(given, tuple | list) else str(given).strip().lower()
    if text == "auto":
        return "auto"
    if text == "off":
        return "off"
    match = re.fullmatch(r"(\d{1,4})\s*[x×]\s*(\d{1,4})", text)
    columns, rows = map(int, match.groups()) if match else (0, 0)
    if not 1 <= columns * rows <= _MOST_GRID_TILES:
        raise AsdError(
            f"Cannot use {text!r} for tiles", f"Give auto, off, or a grid of up to {_MOST_GRID_TILES}, as in 3x2."
        )
    return (columns, rows) if columns * rows > 1 else "off"


def grid(area: Crop, columns: int, rows: int) -> list[Crop]:
    """Overlapping tiles of one size that cover the area, row by row."""
    across, down = _spans(area.width, columns), _spans(area.height, rows)
    tiles = (Crop(area.x + x, area.y + y, width, height) for y, height in down for x, width in across)
    return [tile for tile in dict.fromkeys(tiles) if tile != area]  # In a picture of a few pixels, they coincide.


def tile_side(length: float, count: int) -> float:
    return length / (count - OVERLAP * (count - 1))


def _spans(length: int, count: int) -> list[tuple[int, int]]:
    """The start and the length of each tile along one side."""
    side = min(math.ceil(tile_side(length, count)), length)
    return [(round(start), side) for start in np.linspace(0, length - side, count).tolist()]
