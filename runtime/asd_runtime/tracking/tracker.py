"""Stable ids for a camera's objects.

A box that passes its threshold may start a track, and a weak one may only continue one. Scores differ widely between
classes and scenes, so a track is confirmed by its evidence over time. The constants were chosen on TUD-Campus and
PETS09's first 400 frames.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asd_runtime.common.arrays import Array, Floats
from asd_runtime.inference.detections import Detections, Observations
from asd_runtime.pictures.geometry import Crop, areas, intersections
from asd_runtime.tracking import motion
from asd_runtime.tracking.matching import match
from asd_runtime.tracking.tracks import Sightings, Tracks, centres, sides

# Evidence is counted per this many seconds. Each doubling of a box's score over its threshold gives 1.
_EVIDENCE_SECONDS = 0.1
_MOST_STEPS = 2.5  # One frame counts for at most this many.
_STILL_EVIDENCE, _MOVING_EVIDENCE = 0.2, 2.3  # what a box just at its threshold gives. False boxes rarely move.
# A thing that has never moved is held to this much of what moving ones of its class score, up to twice its threshold.
_STILL_BAR = 0.4
_TRAVELLED_SIZES = 0.5  # from where it was first seen, for it to count as having moved
_ENOUGH_EVIDENCE, _MOST_EVIDENCE = 4.5, 20.0  # for a track to be confirmed; and for or against one
_UNCONFIRMED_SECONDS = 0.4  # how long a track that is not confirmed may go unseen

_LOST_SECONDS = 2.2  # how long a moving thing may be hidden
_GONE_SECONDS = 0.3  # for one that was last seen leaving the picture
_STILL_SECONDS, _STILL_SIZES = 3.0, 0.25  # A thing stands still if it has stayed this long within this of one place.
_HIDDEN_STILL_SECONDS = 60.0  # It may then be hidden for this long, or for ten times as long as it stood if less.
_FRAMES_OF_GRACE = 2.5  # However slowly frames come, a track outlasts so many.
_OUTAGE_SECONDS, _OUTAGE_FRAMES = 3.0, 4  # A gap longer than both ends every track.

_EDGE = 0.01  # of the picture's side
_WEAKEST = 0.2  # of its threshold, for a box to continue a track
_PART_INSIDE, _PART_SCORE = 0.6, 0.65
_SMALLEST_PART = 1 / 20
_APPEARANCE_SECONDS = 2.0  # how far back a track's appearance remembers
_USUAL_SIGHTINGS = 2000  # and the camera's usual appearance


class Changes(NamedTuple):
    """What became of the confirmed tracks in a frame."""

    seen: Tracks
    is_new: Array  # for each of those, whether it has just been confirmed
    ended: Tracks
    has_left: Array  # for each of those, whether it went out over the picture's edge
    area: Crop
    frame_seconds: float  # since the last frame


class Tracker:
    def __init__(self, ids: Iterator[int]) -> None:
        self._ids = ids
        self._area = Crop(0, 0, 1, 1)
        self._seconds: float | None = None  # of the last frame, unless every track has been ended since
        self._frame_seconds = 0.0  # the time between the last two
        self._tracks = self._new_tracks(_sightings(Observations.none(self._area)), np.zeros(0, int), 0)
        self._usual_appearance: Floats = np.zeros(0, np.float32)
        self._mover_scores: dict[str, float] = {}
        self._sightings_so_far = self._objects_so_far = 0

    def is_outage(self, seconds: float) -> bool:
        """Whether a frame at this time comes too long after the last for any track to go on."""
        if self._seconds is None or not self._frame_seconds:
            return False
        return seconds - self._seconds > max(_OUTAGE_SECONDS, _OUTAGE_FRAMES * self._frame_seconds)

    def end_all(self) -> Changes:
        """For a camera that is lost. Nobody saw where its objects went."""
        ended = self._tracks[self._tracks.confirmed]
        self._tracks, self._seconds, self._frame_seconds = self._tracks[np.zeros(0, int)], None, 0.0
        return Changes(self._tracks, np.zeros(0, bool), ended, np.zeros(len(ended), bool), self._area, 0)

    def update(self, observations: Observations, seconds: float) -> tuple[Detections, Changes]:
        """Returns the boxes that belong to a track, with their ids, and what became of the tracks."""
        self._area = observations.area
        self._frame_seconds = 0.0 if self._seconds is None else max(seconds - self._seconds, 0.0)
        usable = np.flatnonzero(observations.boxes.confidence >= _WEAKEST * observations.thresholds)
        found = _sightings(observations, usable)
        self._predict(seconds)
        track_rows, box_rows = self._match(found)
        self._continue(track_rows, box_rows, found, seconds)

        starting = self._starting(found, box_rows)
        track_rows = np.append(track_rows, len(self._tracks) + np.arange(len(starting)))
        box_rows = np.append(box_rows, starting)
        if len(starting):
            self._tracks += self._new_tracks(found, starting, seconds)
        is_new = self._weigh_evidence(track_rows, found.scores[box_rows], found.thresholds[box_rows])
        self._seconds = seconds

        tracks, is_seen = self._tracks, np.zeros(len(self._tracks), bool)
        is_seen[track_rows] = True
        # A thing that mostly scores under its threshold, and does not move, is not shown when it happens to pass.
        is_shown = (tracks.evidence[track_rows] >= 0) & (found.is_strong[box_rows] | tracks.confirmed[track_rows])
        best_first = np.argsort(box_rows[is_shown])
        detections = observations.boxes[usable[box_rows[is_shown][best_first]]]
        detections = replace(detections, track_id=tracks.ids[track_rows[is_shown][best_first]])

        is_leaving = self._is_leaving()
        is_over = self._is_lost(seconds, is_leaving) | (tracks.confirmed & (tracks.evidence <= -_MOST_EVIDENCE))
        seen, ended = is_seen & tracks.confirmed & ~is_over, is_over & tracks.confirmed
        if is_over.any():
            self._tracks = tracks[~is_over]
        return detections, Changes(
            tracks[seen], is_new[seen], tracks[ended], is_leaving[ended], self._area, self._frame_seconds
        )

    def _predict(self, seconds: float) -> None:
        tracks = self._tracks
        # A thing that stood still is waited for where it stood.
        is_waited_for = self._stood_still() & (tracks.last_seen < seconds - 1.5 * self._frame_seconds)
        motion.predict(tracks, np.where(is_waited_for, 0, self._frame_seconds))

    def _match(self, found: Sightings) -> tuple[Array, Array]:
        strong = found.appearances[found.is_strong]
        if len(strong):
            self._sightings_so_far = min(self._sightings_so_far + len(strong), max(_USUAL_SIGHTINGS, 50 * len(strong)))
            usual = self._usual_appearance if self._usual_appearance.size else strong[0]
            self._usual_appearance = usual + len(strong) / self._sightings_so_far * (strong.mean(axis=0) - usual)
        if not len(self._tracks) or not len(found.boxes):
            return np.zeros(0, int), np.zeros(0, int)
        # Against the mean of just one or two objects, an object's own changes look like another object.
        variety = min(max(self._objects_so_far - 1, 0) / 3, 1)
        return match(self._tracks, found, self._usual_appearance, variety)

    def _continue(self, rows: Array, box_rows: Array, found: Sightings, seconds: float) -> None:
        if not len(rows):
            return
        tracks, boxes, scores = self._tracks, found.boxes[box_rows], found.scores[box_rows]
        motion.correct(tracks, rows, boxes, found.is_cut[box_rows], seconds)
        tracks.hits[rows] += 1
        # A weak box may show half of the object, or half of another, so nothing is learnt from it.
        rate = np.maximum(self._frame_seconds / _APPEARANCE_SECONDS, 1 / tracks.hits[rows]).clip(max=0.5)
        rate = (rate * found.is_strong[box_rows]).astype(np.float32)
        tracks.appearances[rows] += rate[:, None] * (found.appearances[box_rows] - tracks.appearances[rows])
        tracks.usual_scores[rows] += rate * (scores - tracks.usual_scores[rows])

        leads = tracks.name_leads[rows] + np.where(tracks.names[rows] == found.names[box_rows], scores, -scores)
        tracks.names[rows] = np.where(leads < 0, found.names[box_rows], tracks.names[rows])
        tracks.name_leads[rows] = np.abs(leads)

        places = tracks.states[rows, :2]
        has_moved = np.hypot(*(places - tracks.still_at[rows]).T) > _STILL_SIZES * motion.sizes_of(sides(boxes))
        tracks.still_at[rows[has_moved]], tracks.still_since[rows[has_moved]] = places[has_moved], seconds
        tracks.boxes[rows], tracks.were_cut[rows], tracks.last_seen[rows] = boxes, found.is_cut[box_rows], seconds

    def _starting(self, found: Sightings, matched: Array) -> Array:
        """The strong boxes that have no track, but for parts of objects."""
        is_free = found.is_strong & ~found.is_part
        is_free[matched] = False
        return np.flatnonzero(is_free)

    def _new_tracks(self, found: Sightings, rows: Array, seconds: float) -> Tracks:
        boxes, count = found.boxes[rows].astype(float), len(rows)
        return Tracks(
            ids=np.array([next(self._ids) for _ in range(count)], np.int64),
            states=np.hstack([centres(boxes), sides(boxes)]),
            velocities=np.zeros((count, 2)),
            variances=motion.first_variances(boxes, found.is_cut[rows]),
            boxes=boxes,
            were_cut=found.is_cut[rows],
            first_boxes=boxes.copy(),
            born=np.full(count, float(seconds)),
            last_seen=np.full(count, float(seconds)),
            hits=np.ones(count, int),
            still_since=np.full(count, float(seconds)),
            still_at=centres(boxes),
            from_the_start=np.full(count, self._seconds is None),
            names=found.names[rows],
            name_leads=found.scores[rows],
            appearances=found.appearances[rows],
            usual_scores=found.scores[rows],
            evidence=np.zeros(count),
            confirmed=np.zeros(count, bool),
        )

    def _weigh_evidence(self, seen_rows: Array, scores: Floats, thresholds: Floats) -> Array:
        """Returns which tracks this frame confirms."""
        tracks = self._tracks
        travelled = np.hypot(*(tracks.states[:, :2] - centres(tracks.first_boxes)).T)
        has_travelled = travelled > _TRAVELLED_SIZES * motion.sizes_of(tracks.states[:, 2:])
        has_moved = has_travelled & ~self._stood_still()
        gains = np.zeros(len(tracks))
        bars = (_STILL_BAR * self._scores_of_movers(seen_rows, scores, has_moved)).clip(thresholds, 2 * thresholds)
        bars = np.where(has_travelled[seen_rows], thresholds, bars)
        gains[seen_rows] = np.log2((scores + 1e-6) / (bars + 1e-6)).clip(max=3)
        gains[seen_rows] += np.where(has_moved[seen_rows], _MOVING_EVIDENCE, _STILL_EVIDENCE)
        steps = min(self._frame_seconds / _EVIDENCE_SECONDS or 1, _MOST_STEPS)
        tracks.evidence = (tracks.evidence + steps * gains).clip(-_MOST_EVIDENCE, _MOST_EVIDENCE)
        is_new = ~tracks.confirmed & (tracks.evidence >= _ENOUGH_EVIDENCE) & (tracks.hits > 1) & (gains > 0)
        tracks.confirmed |= is_new
        self._objects_so_far += int(is_new.sum())
        return is_new

    def _scores_of_movers(self, seen_rows: Array, scores: Floats, has_moved: Array) -> Floats:
        """For each of these tracks, what moving things of its class usually score here, or 0. It learns this too."""
        names, usual = self._tracks.names[seen_rows], np.zeros(len(scores))
        is_mover = has_moved[seen_rows] & self._tracks.confirmed[seen_rows]
        for name in set(names):
            of_class = names == name
            if (of_class & is_mover).any():
                mean = float(scores[of_class & is_mover].mean())
                self._mover_scores[name] = 0.95 * self._mover_scores.get(name, mean) + 0.05 * mean
            usual[of_class] = self._mover_scores.get(name, 0)
        return usual

    def _stood_still(self) -> Array:
        return self._tracks.last_seen - self._tracks.still_since >= _STILL_SECONDS

    def _is_leaving(self) -> Array:
        """Which tracks were last seen at the picture's edge, or a frame's way from it, and heading out."""
        tracks = self._tracks
        return (
            is_outward(tracks.boxes, tracks.velocities, self._frame_seconds, self._area).any(axis=1)
            & ~self._stood_still()
        )

    def _is_lost(self, seconds: float, is_leaving: Array) -> Array:
        tracks = self._tracks
        patience = np.full(len(tracks), max(_LOST_SECONDS, _FRAMES_OF_GRACE * self._frame_seconds))
        stood_for = tracks.last_seen - tracks.still_since
        patience = np.where(
            self._stood_still(), np.maximum(patience, np.minimum(10 * stood_for, _HIDDEN_STILL_SECONDS)), patience
        )
        patience[is_leaving] = _GONE_SECONDS
        patience[~tracks.confirmed] = max(_UNCONFIRMED_SECONDS, 1.5 * self._frame_seconds)
        return seconds - tracks.last_seen > patience


def is_outward(xyxy: Floats, velocities: Floats, seconds: float | Floats, area: Crop) -> Array:
    """For each box's left, top, right and bottom, whether it is moving out there and reaches the edge in `seconds`."""
    outwards = np.tile(velocities, 2) * (-1, -1, 1, 1)
    is_fast = outwards > 0.15 * motion.sizes_of(sides(xyxy))[:, None]
    return is_fast & (_gaps_to_edges(xyxy, area) <= outwards * seconds)


def _gaps_to_edges(xyxy: Floats, area: Crop) -> Floats:
    """From each side of each box. A side that is about on the edge has none."""
    return (xyxy - area.xyxy) * (1, 1, -1, -1) - _EDGE * np.tile((area.width, area.height), 2)


def _sightings(observations: Observations, rows: Array | slice = slice(None)) -> Sightings:
    found = observations.boxes
    xyxy = found.xyxy[rows]
    features = np.zeros((len(xyxy), 0), np.float32) if observations.features is None else observations.features[rows]
    features = features / (np.sqrt(np.einsum("ij,ij->i", features, features))[:, None] + np.float32(1e-9))
    at_edges = _gaps_to_edges(xyxy, observations.area) <= 0
    names = np.array(found.names, object)[rows]
    is_cut = at_edges[:, :2] | at_edges[:, 2:]
    return Sightings(
        xyxy,
        found.confidence[rows],
        observations.thresholds[rows],
        names,
        features,
        is_cut,
        _is_part(xyxy, found.confidence[rows], found.class_id[rows]),
    )


def _is_part(xyxy: Floats, scores: Floats, labels: Array) -> Array:
    """Which boxes lie in, or around, a much better one of their class. Most are a second box on the same object."""
    shared, sizes = intersections(xyxy, xyxy), areas(xyxy)
    box, other = np.nonzero(shared > _PART_INSIDE * np.minimum(sizes[:, None], sizes))
    is_worse = (labels[box] == labels[other]) & (scores[box] < _PART_SCORE * scores[other])
    # One of a very different size is rather another object, further off or nearer.
    is_comparable = np.minimum(sizes[box], sizes[other]) > _SMALLEST_PART * np.maximum(sizes[box], sizes[other])
    return np.bincount(box[is_worse & is_comparable], minlength=len(xyxy)) > 0
