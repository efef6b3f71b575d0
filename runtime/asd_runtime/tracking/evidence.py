"""Whether a track is an object at all. Scores differ widely between classes and scenes, so one score cannot say.

Each doubling of a box's score over its threshold adds 1 to the evidence, and each halving takes 1 away.
"""

import numpy as np

from asd_runtime.common.arrays import Array, Floats
from asd_runtime.pictures.geometry import areas, centres, intersections
from asd_runtime.tracking import motion
from asd_runtime.tracking.sightings import Sightings
from asd_runtime.tracking.tracks import Tracks

_STEP_SECONDS = 0.1  # Evidence is counted per this much time,
_MOST_STEPS = 2.5  # and one frame counts for at most so many steps.
_MOST_FROM_A_SCORE = 3.0
_ENOUGH = 4.5  # for a track to be confirmed
_MOST = 20.0  # for or against one

# What a box just at its threshold adds. False boxes rarely move.
_WHEN_STILL, _WHEN_MOVING = 0.2, 2.3
_TRAVELLED_SIZES = 0.5  # from where it was first seen, for a thing to have moved
# One that never has is held to this much of what moving ones of its class score, up to twice its threshold.
_STILL_BAR = 0.4
_HIGHEST_BAR = 0.2  # A box that passes a high threshold is sure, however narrowly it passes.
# A new track on top of a confirmed one is often a second box on the same thing, and gains only this share.
_CROWDED_GAIN, _CROWDED_OVERLAP = 0.3, 0.3
_LOSS_IN_CLUTTER = 2.0  # for a box that scores no more than is usual at its place
_LOSS_ON_TRIAL = 2.0  # for a weak box of a track that is on trial, which then lasts a second


class Judge:
    def __init__(self) -> None:
        self.mover_scores: dict[str, float] = {}  # what this camera's moving things usually score, by class

    def weigh(self, tracks: Tracks, rows: Array, found: Sightings, box_rows: Array, frame_seconds: float) -> Array:
        """Add one frame's evidence for the tracks in `rows`. Returns a mask of the tracks that it confirms."""
        scores, thresholds = found.scores[box_rows], found.thresholds[box_rows]
        travelled = np.hypot(*(tracks.states[rows, :2] - centres(tracks.first_boxes[rows])).T)
        has_travelled = travelled > _TRAVELLED_SIZES * motion.sizes_of(tracks.states[rows, 2:])
        is_moving = has_travelled & ~tracks.stood_still[rows]
        mover_scores = self._learn_mover_scores(tracks.names[rows], scores, is_moving & tracks.confirmed[rows])
        bars = np.where(has_travelled, thresholds, (_STILL_BAR * mover_scores).clip(thresholds, 2 * thresholds))
        bars = np.where(scores >= thresholds, np.minimum(bars, _HIGHEST_BAR), bars)

        gains = np.minimum(np.log2((scores + 1e-6) / (bars + 1e-6)), _MOST_FROM_A_SCORE)
        gains += np.where(is_moving, _WHEN_MOVING, _WHEN_STILL)
        gains -= _LOSS_IN_CLUTTER * found.clutter[box_rows]
        gains[_is_crowded(tracks, rows) & (gains > 0)] *= _CROWDED_GAIN
        steps = min(frame_seconds / _STEP_SECONDS, _MOST_STEPS) if frame_seconds else 1
        evidence = tracks.evidence[rows] + steps * gains
        if (on_trial := tracks.on_trial[rows]).any():
            is_weak = scores < thresholds
            after_trial = np.where(is_weak, evidence.clip(max=0) - steps * _LOSS_ON_TRIAL, evidence.clip(min=0))
            evidence = np.where(on_trial, after_trial, evidence)
            tracks.on_trial[rows] = on_trial & is_weak
        tracks.evidence[rows] = evidence.clip(-_MOST, _MOST)

        is_new = ~tracks.confirmed & (tracks.evidence >= _ENOUGH) & (tracks.hits > 1)
        tracks.confirmed |= is_new
        return is_new

    def _learn_mover_scores(self, names: Array, scores: Floats, is_mover: Array) -> Floats:
        """Returns the usual score for each of the names, or 0 if nothing of that class has moved yet."""
        usual = np.zeros(len(scores))
        for name in set(names):
            of_class = names == name
            if (of_class & is_mover).any():
                mean = float(scores[of_class & is_mover].mean())
                self.mover_scores[name] = 0.95 * self.mover_scores.get(name, mean) + 0.05 * mean
            usual[of_class] = self.mover_scores.get(name, 0)
        return usual


def is_doubted(tracks: Tracks) -> Array:
    """Which have mostly scored too little. They are not shown when they happen to pass their threshold."""
    return tracks.evidence < 0


def is_disproved(tracks: Tracks) -> Array:
    """Which were confirmed, and have long since been no more than weak boxes."""
    return tracks.confirmed & (tracks.evidence <= -_MOST)


def _is_crowded(tracks: Tracks, rows: Array) -> Array:
    """For each of the rows, whether it is unconfirmed and lies where a confirmed track of its class should be."""
    result = ~tracks.confirmed[rows]
    if result.any():
        boxes, names = tracks.boxes[rows[result]], tracks.names[rows[result]]
        shared = intersections(boxes, tracks.expected_boxes[tracks.confirmed])
        new, old = np.nonzero(shared > _CROWDED_OVERLAP * areas(boxes)[:, None])
        result[result] = np.bincount(new[names[new] == tracks.names[tracks.confirmed][old]], minlength=len(boxes)) > 0
    return result
