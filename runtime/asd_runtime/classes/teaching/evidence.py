"""Sorting a picture's regions into the class, its background, and those to learn nothing from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from asd_runtime.bundle.contract import Regions
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.pictures.geometry import areas, centres, intersections, iou

MATCH_IOU = 0.3  # Below this, a region is not about the box at all.
GOOD_IOU = 0.5
UNMATCHED = -1
_LOGITS_PER_IOU = 8.0  # how overlap weighs against objectness
# How size and place weigh against it, in a plain photo:
_LOGITS_PER_LOG_AREA, _LOGITS_PER_OFFSET = 0.5, 8.0
_FILLING, _LOGITS_FOR_FILLING = 0.85, 3.0  # the share of the photo from which a box fills it, and what that costs


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one view of a picture, or one augmented copy of it, gives to a fit. Boxes run from 0 to 1."""

    regions: Regions
    boxes: Floats  # the class's objects
    matched: Array  # the row of each one's region, or `UNMATCHED`
    background: Array  # a mask of the regions that are on no object of the class
    is_complete: bool = False  # If not, a background region that looks like the positives may be one.
    others: Mapping[str, Array] = field(default_factory=dict)  # the rows that match other classes' boxes, by name
    picture: int = 0  # Views of one picture are held out together.
    objects: float = 0  # how many objects the positives count as: a tiled copy shows each several times
    weight: float = 1  # its share among the views of its picture
    boxed_share: float = 1  # of the picture's objects of the class. The rest are ignored.
    is_main_view: bool = True  # the one in which detection would find the objects
    is_staged: bool = False  # It shows a crop on a plain field, and so nothing of how the class does in a scene.

    @property
    def positive_rows(self) -> Array:
        return self.matched[self.matched != UNMATCHED]

    @property
    def positives(self) -> Floats:
        return self.regions.features[self.positive_rows]


def match_regions(regions: Regions, boxes: Floats, objectness: Floats, least_iou: float) -> Array:
    """For each box, the index of the one region that should detect it, or `UNMATCHED`.

    Several regions overlap an object, and a detector is trained to fire on one. That is the one that overlaps well
    and has a high `objectness`, a logit.
    """
    overlap = iou(regions.boxes, boxes)  # [regions, boxes]
    best_overlap = overlap.max(axis=0)
    overlaps_well = overlap >= np.minimum(GOOD_IOU, 0.8 * best_overlap)
    merit = np.where(overlaps_well, objectness[:, None] + _LOGITS_PER_IOU * overlap, -np.inf)
    return np.where(best_overlap >= least_iou, merit.argmax(axis=0), UNMATCHED)


def is_background(regions: Regions, boxes: Floats, ignore: Floats) -> Array:
    """Which regions would find none of the boxes, and lie on no ignored area."""
    clear_of_all = (iou(regions.boxes, np.vstack([boxes, ignore])) < GOOD_IOU).all(axis=1)
    # An ignored area may be a crowd, so what lies inside one is left alone too.
    inside_ignored = (intersections(regions.boxes, ignore) > 0.8 * areas(regions.boxes)[:, None]).any(axis=1)
    return np.asarray(clear_of_all & ~inside_ignored)


def on_boxes(regions: Regions, boxes: Floats) -> Array:
    """Which regions overlap some box well or, where none does, best."""
    overlap = iou(regions.boxes, boxes)
    enough = overlap.max(axis=0).clip(MATCH_IOU, GOOD_IOU)
    return np.asarray((overlap >= enough).any(axis=1))


def main_object(regions: Regions, objectness: Floats) -> Floats:
    """The box of what a plain photo is of: something that looks like an object, is large and is central. `[1, 4]`."""
    sizes = np.maximum(areas(regions.boxes), 1e-6)
    off_centre = np.linalg.norm(centres(regions.boxes) - 0.5, axis=1)
    merit = objectness + _LOGITS_PER_LOG_AREA * np.log(sizes) - _LOGITS_PER_OFFSET * off_centre
    merit -= _LOGITS_FOR_FILLING * (sizes > _FILLING)  # Some region always takes the whole photo for a thing.
    return regions.boxes[[merit.argmax()]]
