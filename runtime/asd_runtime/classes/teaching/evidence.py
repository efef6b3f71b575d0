"""Sorting a picture's regions into the class, its background, and those to learn nothing from."""

from dataclasses import dataclass

import numpy as np

from asd_runtime.bundle.contract import Regions
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.pictures.geometry import areas, intersections, iou

MATCH_IOU = 0.3  # Below this, a region is not about the box at all.
_GOOD_IOU = 0.5
_BACKGROUND_IOU = 0.4
_LOGITS_PER_IOU = 8.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """Features from one view. `weight` is its share of its picture, and `objects` what its positives count as."""

    positives: Floats
    background: Floats  # Presumed not to be the class, unless it looks like the positives.
    refuted: Floats  # Said not to be.
    objects: float = 0
    weight: float = 1


def owners(regions: Regions, boxes: Floats, appeal: Floats, least_iou: float) -> Array:
    """For each box, the region that answers for it, or -1.

    Several regions overlap an object, and a detector is trained to fire on one. `appeal` tells which: their logits.
    """
    overlap = iou(regions.boxes, boxes)  # [regions, boxes]
    best = overlap.max(axis=0)
    merit = np.where(overlap >= np.minimum(_GOOD_IOU, 0.8 * best), appeal[:, None] + _LOGITS_PER_IOU * overlap, -np.inf)
    return np.where(best >= least_iou, merit.argmax(axis=0), -1)


def is_background(regions: Regions, boxes: Floats, ignore: Floats) -> Array:
    """An ignored area may be a crowd, so what lies inside one is left alone too."""
    inside = intersections(regions.boxes, ignore) > 0.8 * areas(regions.boxes)[:, None]
    return np.asarray(
        (iou(regions.boxes, np.vstack([boxes, ignore])) < _BACKGROUND_IOU).all(axis=1) & ~inside.any(axis=1)
    )


def on_boxes(regions: Regions, boxes: Floats) -> Array:
    overlap = iou(regions.boxes, boxes)
    return np.asarray((overlap >= overlap.max(axis=0).clip(MATCH_IOU, _GOOD_IOU)).any(axis=1))


def main_object(regions: Regions, appeal: Floats) -> Floats:
    """The box of what a plain photo is of: something that looks like an object, and is large. `[1, 4]`."""
    return regions.boxes[[(appeal + np.log(np.maximum(areas(regions.boxes), 1e-6))).argmax()]]
