"""A camera's tracks, as one table, so that hundreds cost little more than one."""

from dataclasses import dataclass, fields

import numpy as np

from asd_runtime.common.arrays import Array, Floats


@dataclass(eq=False)
class Tracks:
    """Every field has one row per track."""

    ids: Array
    # Where it is, by the motion model. `states` has centre x and y, then width and height.
    states: Floats  # [T, 4]
    velocities: Floats  # [T, 2], in pixels a second
    variances: Floats  # [T, 2, 3]: along x and y, of the centre, of it with the velocity, and of the velocity
    # What was seen of it.
    boxes: Floats  # [T, 4], the last
    were_cut: Array  # [T, 2]: whether the picture's edge cut that one's width, and its height
    first_boxes: Floats  # [T, 4]
    born: Floats
    last_seen: Floats
    hits: Array
    still_since: Floats
    still_at: Floats  # [T, 2], where it has been since then
    from_the_start: Array  # It was in the camera's first frame, so nobody saw it arrive.
    # What it is.
    names: Array  # of `str`: the class that it has been most, so that a flicker between two makes no second object
    name_leads: Floats  # by how much score that class is ahead
    appearances: Floats  # [T, D], the mean of its regions' unit features
    usual_scores: Floats
    evidence: Floats  # that it is an object at all
    confirmed: Array

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array) -> "Tracks":
        return Tracks(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Tracks") -> "Tracks":
        if not len(self):
            return other
        return Tracks(*(np.concatenate([getattr(self, each.name), getattr(other, each.name)]) for each in fields(self)))


@dataclass(frozen=True, eq=False)
class Sightings:
    """A frame's boxes, as the tracker wants them. Every field has one row per box."""

    boxes: Floats  # [N, 4]
    scores: Floats
    thresholds: Floats
    names: Array
    appearances: Floats  # [N, D], unit features. D is 0 for a model that gives none.
    is_cut: Array  # [N, 2]: whether the picture's edge cuts the box's width, and its height
    is_part: Array  # whether it is likely to be a second box on an object

    @property
    def is_strong(self) -> Array:
        return self.scores >= self.thresholds


def centres(xyxy: Floats) -> Floats:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def sides(xyxy: Floats) -> Floats:
    return xyxy[..., 2:] - xyxy[..., :2]


def to_xyxy(states: Floats) -> Floats:
    return np.hstack([states[:, :2] - states[:, 2:] / 2, states[:, :2] + states[:, 2:] / 2])
