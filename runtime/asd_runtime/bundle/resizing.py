"""Fitting a frame to the network's input, the way its checkpoint was trained."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from asd_runtime.common.arrays import Bgr

_INTERPOLATION = {"cubic": cv2.INTER_CUBIC, "linear": cv2.INTER_LINEAR}


@dataclass(frozen=True)
class Resize:
    width: int
    height: int
    fit: Literal["stretch", "pad"]  # `pad` keeps the aspect and fills the right or the bottom with black.
    interpolation: Literal["cubic", "linear"]

    def blank(self) -> Bgr:
        return np.zeros((self.height, self.width, 3), np.uint8)

    def of(self, frame: Bgr) -> Bgr:
        self.into(image := self.blank(), frame)
        return image

    def into(self, target: Bgr, frame: Bgr) -> tuple[float, float]:
        """Write `frame` into `target`. Returns the width and height that `target` spans, in the frame's pixels."""
        frame_height, frame_width = frame.shape[:2]
        width, height = self.width, self.height
        if self.fit == "pad":
            factor = min(width / frame_width, height / frame_height)
            width, height = max(1, round(frame_width * factor)), max(1, round(frame_height * factor))
            target[height:] = target[:, width:] = 0
        cv2.resize(
            _halved(frame, width, height),
            (width, height),
            dst=target[:height, :width],
            interpolation=_INTERPOLATION[self.interpolation],
        )
        return frame_width * self.width / width, frame_height * self.height / height


def _halved(frame: Bgr, width: int, height: int) -> Bgr:
    """Average pairs of pixels until under twice the wanted size: interpolation alone would alias."""
    while True:
        rows, columns = frame.shape[:2]
        size = columns // 2 if columns >= 2 * width else columns, rows // 2 if rows >= 2 * height else rows
        if size == (columns, rows):
            return frame
        frame = cv2.resize(frame, size, interpolation=cv2.INTER_LINEAR)
