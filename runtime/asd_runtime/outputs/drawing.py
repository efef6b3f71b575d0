"""Boxes, names and counters on a frame."""

import cv2
import numpy as np

from asd_runtime.bundle.columns import Kind
from asd_runtime.cameras.frames import Result
from asd_runtime.common.arrays import Bgr
from asd_runtime.outputs.lettering import lettering
from asd_runtime.pictures.geometry import areas

Colour = tuple[int, int, int]

# As in the paper's figures: yellow, blue and pink, in BGR.
COLOURS: dict[Kind, Colour] = {"seen": (64, 214, 255), "few-shot": (255, 190, 90), "zero-shot": (200, 130, 255)}
_GUIDE: Colour = (140, 240, 130)


class Painter:
    def __init__(self) -> None:
        self._last: tuple[Result, Bgr] | None = None

    def __call__(self, result: Result) -> Bgr:
        """An annotated copy, drawn once however many outputs ask for it."""
        if result.frame.released:  # There is no room for a copy of a very large picture.
            return self._paint(result.frame.image, result)
        if not self._last or self._last[0] is not result:
            self._last = result, self._paint(result.frame.image.copy(), result)
        return self._last[1]

    def _paint(self, image: Bgr, result: Result) -> Bgr:
        found = result.detections
        size = max(13, max(image.shape[:2]) // 64)
        if len(found):  # Small objects get small labels, or those would hide them.
            size = max(11, min(size, round(float(np.median(np.sqrt(areas(found.xyxy)))) / 3)))
        thickness = max(1 if size < 13 else 2, size // 8)
        if crop := result.crop:
            cv2.rectangle(image, (crop.x, crop.y), (crop.x + crop.width, crop.y + crop.height), _GUIDE, 1)
        for counter, counts in result.counts.items():
            figures = ", ".join(f"{count} {direction}" for direction, count in counts.items()) or "0"
            points = np.rint(counter.points).astype(np.int32)
            cv2.polylines(image, [points], counter.kind == "zone", _GUIDE, thickness, cv2.LINE_AA)
            _label(image, counter.name, figures, points[0].tolist(), size, _GUIDE)
        found = found[::-1]  # The best is drawn last, on top.
        boxes = np.rint(found.xyxy).astype(int).tolist()
        for box, kind in zip(boxes, found.kinds, strict=True):
            cv2.rectangle(image, box[:2], box[2:], COLOURS[kind], thickness)
        for box, kind, name, score in zip(boxes, found.kinds, found.names, found.confidence, strict=True):
            _label(image, name, f"{score:.2f}", box, size, COLOURS[kind])
        return image


def _label(image: Bgr, name: str, figure: str, corner: list[int], size: int, colour: Colour) -> None:
    """Above the corner, moved as far as it takes to stay inside the frame."""
    label = np.hstack([lettering(f" {name}", size, colour), lettering(f" {figure} ", size, colour)])
    height, width = min(label.shape[0], image.shape[0]), min(label.shape[1], image.shape[1])
    x, y = max(0, min(corner[0] - 1, image.shape[1] - width)), max(0, min(corner[1], image.shape[0]) - height)
    image[y : y + height, x : x + width] = label[:height, :width]
