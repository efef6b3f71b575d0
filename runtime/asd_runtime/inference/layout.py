"""Which part of a picture the network sees, and the way back from its boxes to the picture's pixels."""

from dataclasses import dataclass

import numpy as np

from asd_runtime.bundle.resizing import Resize
from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.pictures.geometry import Crop


@dataclass(frozen=True)
class View:
    """A rectangle of a picture, as it was fitted to the network's input. All is in the picture's pixels."""

    corner: tuple[int, int]  # left, top
    size: tuple[int, int]  # width, height
    span: tuple[float, float]  # what the input covers, which is more than `size` where it was padded

    def to_pixels(self, xyxy: Floats) -> Floats:
        """Boxes from 0 to 1 across the input, as boxes in the picture."""
        inside = (xyxy * np.tile(self.span, 2)).clip(0, np.tile(self.size, 2))
        return (inside + np.tile(self.corner, 2)).astype(np.float32)


@dataclass(frozen=True)
class Layout:
    crop: Crop | None = None  # None: the whole picture

    def fit(self, picture: Bgr, resize: Resize, target: Bgr) -> View:
        """Write the part that is looked at into `target`, the network's input, and say where it came from."""
        part = self.crop.of(picture) if self.crop else picture
        corner = (self.crop.x, self.crop.y) if self.crop else (0, 0)
        return View(corner, (part.shape[1], part.shape[0]), resize.into(target, part))


WHOLE_PICTURE = Layout()
