"""Which box continues which track: a cost for each plausible pair, and the assignment with the least in all.

Costs are roughly negative log-likelihoods. The constants were chosen on TUD-Campus and PETS09's first 400 frames.
"""

import lap
import numpy as np

from asd_runtime.common.arrays import Array, Floats
from asd_runtime.pictures.geometry import centres, sides
from asd_runtime.tracking import motion
from asd_runtime.tracking.sightings import Sightings, lengths
from asd_runtime.tracking.tracks import Tracks

_MOST_COST = 6.5  # A pair that costs more is better left apart.
_FARTHEST = 4.5  # standard deviations
_SURPRISE = 1.25  # the cost of each of them, far out
_VAGUENESS = 0.45  # the cost of a track's being unsure where it is
_SIZE_ERROR = 0.29  # in the logarithm of a side
_MOST_GROWTH = 3  # of a side, from one sighting to the next
_APPEARANCE = 3.2  # for each unit by which the cosine falls short of `_ALIKE`
_ALIKE = 0.57
_LOW_SCORE = 1.0  # for each factor of e by which a box scores less than its track usually does
_WEAK = 2.0
_PART = 2.0
_CLUTTER = 5.0  # for a box that scores no more than is usual at its place
_OTHER_CLASS = 3.0
_UNCONFIRMED = 1.0

# For tracks and boxes that are left over:
_REACH, _REACH_A_SECOND = 0.5, 0.5  # how far from its last box a track is looked for, in its sizes
_LEFTOVER_SIZE_ERROR = 2 * _SIZE_ERROR
_MOST_LEFTOVER_COST = 2.0
_MOST_LEFTOVER_CLUTTER = 0.3  # of a box's score


def match(tracks: Tracks, found: Sightings, usual_appearance: Floats, variety: float) -> tuple[Array, Array]:
    """The rows of the tracks that continue, and those of their boxes.

    `usual_appearance` is the mean of all objects that the camera has seen, and `variety` says from 0 to 1 how many
    different ones that is a mean of.
    """
    track_rows, box_rows, costs = _motion_costs(tracks, found)
    costs += _OTHER_CLASS * (tracks.names[track_rows] != found.names[box_rows])
    costs += _UNCONFIRMED * ~tracks.confirmed[track_rows] + _WEAK * ~found.is_strong[box_rows]
    costs += _PART * found.is_part[box_rows]
    costs += _CLUTTER * found.clutter[box_rows] * tracks.confirmed[track_rows]
    shortfall = np.log(tracks.usual_scores[track_rows] + 1e-6) - np.log(found.scores[box_rows] + 1e-6)
    costs += _LOW_SCORE * np.maximum(shortfall, 0)

    weight = variety * _APPEARANCE * (found.appearances.shape[1] > 0)
    hopeful = costs < _MOST_COST + weight * (1 - _ALIKE)
    track_rows, box_rows, costs = track_rows[hopeful], box_rows[hopeful], costs[hopeful]
    # Things of one class have much the same features. What is left without that tells them apart.
    known, current = tracks.appearances - usual_appearance, found.appearances - usual_appearance
    products = np.einsum("ij,ij->i", known[track_rows], current[box_rows])
    costs += weight * (_ALIKE - products / (lengths(known)[track_rows] * lengths(current)[box_rows] + 1e-9))

    plausible = costs < _MOST_COST
    return _assign(track_rows[plausible], box_rows[plausible], costs[plausible] - _MOST_COST)


def match_leftovers(
    tracks: Tracks, found: Sightings, is_lost: Array, is_free: Array, seconds: float
) -> tuple[Array, Array]:
    """Pair tracks that got no box with boxes that would start a track, by where each was last seen.

    In the middle of a picture, one thing rarely vanishes just where another appears. It is the same one, which has
    turned, or was half hidden and so misled the motion model.
    """
    is_free = is_free & ~found.is_cut.any(axis=1) & (found.clutter < _MOST_LEFTOVER_CLUTTER)
    track_rows, box_rows = np.nonzero(is_lost[:, None] & is_free)
    boxes = found.boxes[box_rows]
    from_last_box = lengths(centres(tracks.boxes[track_rows]) - centres(boxes))
    from_first_box = lengths(centres(tracks.first_boxes[track_rows]) - centres(boxes))

    sizes = motion.sizes_of(tracks.states[track_rows, 2:])
    unseen_seconds = seconds - tracks.last_seen[track_rows]
    reach = sizes * (_REACH + _REACH_A_SECOND * unseen_seconds)
    size_errors = np.log(motion.sizes_of(sides(boxes)) / sizes) / _LEFTOVER_SIZE_ERROR
    costs = (from_last_box / reach) ** 2 + size_errors**2

    plausible = (costs < _MOST_LEFTOVER_COST) & (tracks.names[track_rows] == found.names[box_rows])
    # What appears nearer to where the lost one began is probably the next to come through a doorway.
    plausible &= from_last_box <= from_first_box
    return _assign(track_rows[plausible], box_rows[plausible], costs[plausible] - _MOST_LEFTOVER_COST)


def _motion_costs(tracks: Tracks, found: Sightings) -> tuple[Array, Array, Floats]:
    """The pairs that are near enough to consider, and what their places and sizes cost."""
    places, box_variances = centres(found.boxes), motion.box_variances(found.boxes, found.is_cut)
    track_x, track_x_variances = tracks.states[:, :1].astype(np.float32), tracks.variances[:, 0, :1].astype(np.float32)
    near_in_x = (track_x - places[:, 0]) ** 2 < _FARTHEST**2 * (track_x_variances + box_variances[:, 0])
    track_rows, box_rows = np.nonzero(near_in_x)
    spreads = tracks.variances[track_rows, :, 0] + box_variances[box_rows]
    distances = ((tracks.states[track_rows, :2] - places[box_rows]) ** 2 / spreads).sum(axis=1)
    near = distances < _FARTHEST**2
    track_rows, box_rows = track_rows[near], box_rows[near]

    expected_sides, box_sides = tracks.states[track_rows, 2:], sides(found.boxes)[box_rows]
    vagueness = np.log(spreads[near] / box_variances[box_rows]).sum(axis=1) / 2
    size_errors = np.log(box_sides / expected_sides) / _SIZE_ERROR
    # A side may be any amount shorter where the picture's edge cuts it, now or when last seen.
    size_errors[np.where(size_errors < 0, found.is_cut[box_rows], tracks.were_cut[track_rows])] = 0
    size_costs = np.log1p(size_errors**2)  # It levels off, since a box that is half hidden is no rarity.
    size_costs[size_errors > np.log(_MOST_GROWTH) / _SIZE_ERROR] = np.inf
    # Things do start, stop and turn suddenly, so beyond a few deviations the cost grows only slowly.
    place_costs = np.minimum(distances[near] / 2, _SURPRISE * np.sqrt(distances[near]))
    return track_rows, box_rows, place_costs + _VAGUENESS * vagueness + size_costs.sum(axis=1)


def _assign(track_rows: Array, box_rows: Array, costs: Floats) -> tuple[Array, Array]:
    """The cheapest set of pairs, in which each track and each box is at most once.

    The costs are negative: each says what a pair saves over leaving both unmatched.
    """
    if not len(costs):
        return track_rows, box_rows
    is_alone = (np.bincount(track_rows)[track_rows] == 1) & (np.bincount(box_rows)[box_rows] == 1)
    if is_alone.all():
        return track_rows, box_rows
    tracks, table_rows = np.unique(track_rows[~is_alone], return_inverse=True)
    boxes, table_columns = np.unique(box_rows[~is_alone], return_inverse=True)
    table = np.zeros((len(tracks), len(boxes)))  # A pair that is not plausible saves nothing.
    table[table_rows, table_columns] = costs[~is_alone]
    columns = lap.lapjv(table, extend_cost=True, return_cost=False)[0]
    rows = np.flatnonzero((columns >= 0) & (table[np.arange(len(tracks)), columns] < 0))
    return np.append(track_rows[is_alone], tracks[rows]), np.append(box_rows[is_alone], boxes[columns[rows]])
