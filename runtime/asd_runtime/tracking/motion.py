"""The motion model: a Kalman filter with constant velocity for each axis of a box's centre, and a smoothed size.

It works in seconds, so at any frame rate, and in each object's own size, so at any distance.
"""

import numpy as np

from asd_runtime.common.arrays import Array, Floats
from asd_runtime.pictures.geometry import centres, sides
from asd_runtime.tracking.tracks import Tracks

_BOX_ERROR = 0.085  # of a box's centre, in its sides
_CUT_BOX_ERROR = 0.2  # the same where the picture's edge cuts the box, in its longer side
_ACCELERATION = 0.33  # how far the velocity wanders in a second, in sizes a second
_FIRST_SPEED = 1.6  # how fast a new object may be, in sizes a second
_SIZE_SECONDS = 0.5  # how far back the size remembers
# A half-hidden object's box has the wrong size and centre, and a low score. Such a box is trusted less.
_PARTIAL_BOX_ERROR = 0.4  # A box whose side differs from its track's by 10 pixels may have its centre 4 pixels off.
_SIZE_TRUST_POWER = 1.5  # A box with half of its track's usual score changes the size 0.5 ** 1.5 as much.


def sizes_of(widths_and_heights: Floats) -> Floats:
    """One length for each box. It leans to the longer side, since an edge or another object may hide most of one."""
    return np.maximum(np.sqrt(widths_and_heights.prod(axis=-1)), 0.6 * widths_and_heights.max(axis=-1))


def box_variances(xyxy: Floats, is_cut: Array) -> Floats:
    """How far a box's centre may be from its object's, along x and y."""
    box_sides = sides(xyxy)
    return np.where(is_cut, _CUT_BOX_ERROR * box_sides.max(axis=1, keepdims=True), _BOX_ERROR * box_sides) ** 2


def first_variances(xyxy: Floats, is_cut: Array) -> Floats:
    variances = np.zeros((len(xyxy), 2, 3))
    variances[..., 0] = box_variances(xyxy, is_cut)
    variances[..., 2] = (_FIRST_SPEED * sizes_of(sides(xyxy))[:, None]) ** 2
    return variances


def predict(tracks: Tracks, elapsed: Floats) -> None:
    """Move each track on by its own number of seconds."""
    dt = elapsed[:, None]
    noise = (_ACCELERATION * sizes_of(tracks.states[:, 2:])[:, None]) ** 2
    place, joint, speed = np.moveaxis(tracks.variances, 2, 0)
    tracks.states[:, :2] += tracks.velocities * dt
    tracks.variances = np.stack(
        [
            place + 2 * dt * joint + dt**2 * speed + noise * dt**3 / 3,
            joint + dt * speed + noise * dt**2 / 2,
            speed + noise * dt,
        ],
        axis=2,
    )


def restart(tracks: Tracks, rows: Array, xyxy: Floats, is_cut: Array) -> None:
    """Forget how these tracks were moving, and put them at these boxes."""
    tracks.states[rows, :2] = centres(xyxy)
    tracks.velocities[rows] = 0
    tracks.variances[rows] = first_variances(xyxy, is_cut)


def correct(tracks: Tracks, rows: Array, xyxy: Floats, scores: Floats, is_cut: Array, seconds: float) -> None:
    """Take a box into account for each of these rows."""
    place, joint, speed = np.moveaxis(tracks.variances[rows], 2, 0)
    growth = sides(xyxy) - tracks.states[rows, 2:]
    partial_box_errors = np.where(is_cut, 0, _PARTIAL_BOX_ERROR * growth)
    spread = place + box_variances(xyxy, is_cut) + partial_box_errors**2
    place_gain, speed_gain = place / spread, joint / spread
    surprise = centres(xyxy) - tracks.states[rows, :2]
    tracks.states[rows, :2] += place_gain * surprise
    tracks.velocities[rows] += speed_gain * surprise
    kept = 1 - place_gain
    tracks.variances[rows] = np.stack([kept * place, kept * joint, speed - speed_gain * joint], axis=2)

    since_seen = seconds - tracks.last_seen[rows]
    size_gain = np.maximum(1 - np.exp(-since_seen / _SIZE_SECONDS), 1 / (tracks.hits[rows] + 1))
    share_of_usual_score = np.minimum(scores / (tracks.usual_scores[rows] + 1e-6), 1)
    size_gain *= share_of_usual_score**_SIZE_TRUST_POWER
    tracks.states[rows, 2:] += np.where(is_cut, 1, size_gain[:, None]) * growth
