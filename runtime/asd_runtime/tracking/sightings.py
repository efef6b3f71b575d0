"""A frame's boxes as the tracker wants them, and how boxes lie to the picture's edges."""

from dataclasses import dataclass

import numpy as np

from asd_runtime.common.arrays import Array, Floats
from asd_runtime.inference.detections import Observations
from asd_runtime.pictures.geometry import Crop, areas, overlapping_pairs, sides
from asd_runtime.tracking.clutter import Clutter, cells_of

_EDGE = 0.01  # of the picture's side: a box this near the edge is cut by it
_SLOWEST_LEAVING = 0.1  # of a box's longer side, in a second
_WEAKEST = 0.2  # of its threshold, for a box to continue a track

# A box is a part when this much of it lies in a box of its class whose score it has less than this much of.
_PART_INSIDE, _PART_SCORE = 0.6, 0.65
_SMALLEST_PART = 1 / 20  # of that box. One of a very different size is rather another object, further off or nearer.


@dataclass(frozen=True, eq=False)
class Sightings:
    """Every field has one row per box."""

    rows: Array  # among the observations
    boxes: Floats  # [N, 4]
    scores: Floats
    thresholds: Floats
    names: Array
    appearances: Floats  # [N, D], unit features. D is 0 for a model that gives none.
    is_cut: Array  # [N, 2]: whether the picture's edge cuts the box's width, and its height
    is_part: Array  # whether it is likely to be a second box on an object
    cells: Array  # of the clutter map
    clutter: Floats  # the share of its score that a standing false alarm at its place would explain

    @classmethod
    def of(cls, observations: Observations, clutter: Clutter) -> "Sightings":
        found = observations.boxes
        rows = np.flatnonzero(found.confidence >= _WEAKEST * observations.thresholds)
        xyxy, scores = found.xyxy[rows], found.confidence[rows]
        features = (
            np.zeros((len(rows), 0), np.float32) if observations.features is None else observations.features[rows]
        )
        names, cells = np.array(found.names, object)[rows], cells_of(xyxy, observations.area)
        at_edges = _gaps_to_edges(xyxy, observations.area) <= 0
        return cls(
            rows=rows,
            boxes=xyxy,
            scores=scores,
            thresholds=observations.thresholds[rows],
            names=names,
            appearances=features / (lengths(features)[:, None] + np.float32(1e-9)),
            is_cut=at_edges[:, :2] | at_edges[:, 2:],
            is_part=_is_part(xyxy, scores, found.class_id[rows]),
            cells=cells,
            clutter=clutter.shares(cells, scores, names),
        )

    @property
    def is_strong(self) -> Array:
        return self.scores >= self.thresholds


def lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def is_outward(xyxy: Floats, velocities: Floats, seconds: float, area: Crop) -> Array:
    """For each box's left, top, right and bottom, whether it is moving out there and reaches the edge in `seconds`."""
    outwards = np.hstack([-velocities, velocities])
    is_fast = outwards > _SLOWEST_LEAVING * sides(xyxy).max(axis=1, keepdims=True)
    return is_fast & (_gaps_to_edges(xyxy, area) <= outwards * seconds)


def _gaps_to_edges(xyxy: Floats, area: Crop) -> Floats:
    """From each side of each box. A side that is about on the edge has none."""
    return (xyxy - area.xyxy) * (1, 1, -1, -1) - _EDGE * np.array((area.width, area.height) * 2)


def _is_part(xyxy: Floats, scores: Floats, labels: Array) -> Array:
    """Which boxes lie in, or around, a much better one of their class."""
    box, other, shared = overlapping_pairs(xyxy)
    sizes = areas(xyxy)
    smaller, larger = np.minimum(sizes[box], sizes[other]), np.maximum(sizes[box], sizes[other])
    is_nested = (shared > _PART_INSIDE * smaller) & (smaller > _SMALLEST_PART * larger)
    is_worse = (labels[box] == labels[other]) & (scores[box] < _PART_SCORE * scores[other])
    return np.bincount(box[is_nested & is_worse], minlength=len(xyxy)) > 0
