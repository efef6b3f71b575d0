"""Making parts of a picture unrecognisable."""

import cv2
import numpy as np

from asd_runtime.common.arrays import Bgr, Floats

_CELLS_ACROSS = 4  # of a box's shorter side. A plain blur can be partly undone, and so few means cannot.


def blur(image: Bgr, xyxy: Floats) -> None:
    """Replace each box, in `image` itself, by a smooth blend of the means of a few cells."""
    whole = np.hstack([np.floor(xyxy[:, :2]), np.ceil(xyxy[:, 2:])]).clip(0).astype(int)
    for left, top, right, bottom in whole.tolist():
        if (part := image[top:bottom, left:right]).size:
            height, width = part.shape[:2]
            cell = max(min(height, width) / _CELLS_ACROSS, 4)
            cells = max(1, round(width / cell)), max(1, round(height / cell))
            means = cv2.resize(part, cells, interpolation=cv2.INTER_AREA)
            part[...] = cv2.resize(means, (width, height), interpolation=cv2.INTER_LINEAR)
