"""A camera's tracks, as one table, so that hundreds cost little more than one."""

from dataclasses import dataclass

import numpy as np

from asd_runtime.common.arrays import Array, Floats

_STILL_SECONDS = 3.0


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
    on_trial: Array  # Its class has been changed, and no box of it has passed the threshold since.

    @property
    def expected_boxes(self) -> Floats:
        return np.hstack([self.states[:, :2] - self.states[:, 2:] / 2, self.states[:, :2] + self.states[:, 2:] / 2])

    @property
    def stood_still(self) -> Array:
        """Which were standing still when they were last seen."""
        return self.last_seen - self.still_since >= _STILL_SECONDS

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array) -> "Tracks":
        return Tracks(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: "Tracks") -> "Tracks":
        if not len(self):
            return other
        return Tracks(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))
