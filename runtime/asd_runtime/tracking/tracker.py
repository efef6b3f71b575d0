"""Stable ids for a camera's objects. A box that passes its threshold may start a track; a weak one only continues one.

The constants of this folder were chosen on TUD-Campus and the first 400 frames of PETS09.
"""

from collections.abc import Iterator
from dataclasses import astuple, replace
from typing import NamedTuple

import numpy as np

from asd_runtime.common.arrays import Array, Floats
from asd_runtime.common.states import State, state_of
from asd_runtime.inference.detections import Detections, Observations
from asd_runtime.pictures.geometry import Crop, centres, sides
from asd_runtime.tracking import motion
from asd_runtime.tracking.clutter import Clutter
from asd_runtime.tracking.evidence import Judge, is_disproved, is_doubted
from asd_runtime.tracking.matching import match, match_leftovers
from asd_runtime.tracking.sightings import Sightings, is_outward
from asd_runtime.tracking.tracks import Tracks

# How long a track may go unseen:
_LOST_SECONDS = 2.2
_UNCONFIRMED_SECONDS = 0.4
_GONE_SECONDS = 0.3  # if it was last seen leaving the picture
_HIDDEN_STILL_SECONDS = 60.0  # if it stood still, or ten times as long as it stood if that is less
_FRAMES_OF_GRACE = 2.5  # However slowly frames come, a confirmed track outlasts so many.

_STILL_SIZES = 0.25  # A thing that stays this near one place is standing there.
_OUTAGE_SECONDS, _OUTAGE_FRAMES = 3.0, 4  # A gap between frames that is longer than both ends every track.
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
        self._clutter = Clutter()
        nothing = Sightings.of(Observations.none(self._area), self._clutter)
        self._tracks = self._new_tracks(nothing, np.zeros(0, int), 0)
        self._usual_appearance: Floats = np.zeros(0, np.float32)
        self._judge = Judge()
        self._sightings_so_far = self._objects_so_far = 0

    def is_outage(self, seconds: float) -> bool:
        """Whether a frame at this time comes too long after the last for any track to go on."""
        if self._seconds is None or not self._frame_seconds:
            return False
        return seconds - self._seconds > max(_OUTAGE_SECONDS, _OUTAGE_FRAMES * self._frame_seconds)

    def end_all(self) -> Changes:
        """For a camera that is lost. Nobody saw where its objects went, but for those that were all but out."""
        ended = self._tracks[self._tracks.confirmed]
        centres_leave = is_outward(np.tile(centres(ended.boxes), 2), ended.velocities, _GONE_SECONDS, self._area)
        has_left = np.asarray(centres_leave.any(axis=1) & ended.were_cut.any(axis=1))
        self._tracks, self._seconds, self._frame_seconds = self._tracks[np.zeros(0, int)], None, 0.0
        return Changes(self._tracks, np.zeros(0, bool), ended, has_left, self._area, 0)

    def update(self, observations: Observations, seconds: float) -> tuple[Detections, Changes]:
        """Returns the boxes that belong to a track, with their ids, and what became of the tracks."""
        self._area = observations.area
        self._frame_seconds = 0.0 if self._seconds is None else max(seconds - self._seconds, 0.0)
        found = Sightings.of(observations, self._clutter)
        self._predict(seconds)
        track_rows, box_rows = self._match(found)
        may_start = found.is_strong & ~found.is_part
        may_start[box_rows] = False
        if may_start.any():
            regained, their_boxes = self._regain(track_rows, found, may_start, seconds)
            track_rows, box_rows = np.append(track_rows, regained), np.append(box_rows, their_boxes)
        self._continue(track_rows, box_rows, found, seconds)

        may_start[box_rows] = False
        if len(starting := np.flatnonzero(may_start)):
            track_rows = np.append(track_rows, len(self._tracks) + np.arange(len(starting)))
            box_rows = np.append(box_rows, starting)
            self._tracks += self._new_tracks(found, starting, seconds)
        self._seconds = seconds

        tracks = self._tracks
        is_new = self._judge.weigh(tracks, track_rows, found, box_rows, self._frame_seconds)
        self._learn_clutter(found, box_rows[tracks.confirmed[track_rows]])
        self._objects_so_far += int(is_new.sum())
        is_shown = ~is_doubted(tracks)[track_rows] & (found.is_strong[box_rows] | tracks.confirmed[track_rows])
        shown = np.flatnonzero(is_shown)[np.argsort(box_rows[is_shown])]  # best first
        detections = replace(observations.boxes[found.rows[box_rows[shown]]], track_id=tracks.ids[track_rows[shown]])
        return detections, self._end_lost(seconds, track_rows, is_new)

    def put_on_trial(self, names: frozenset[str]) -> None:
        """Make the tracks of these classes pass their threshold again, or end.

        A user who raises a threshold, or rejects a box, wants it gone. Weak boxes must not keep its track alive.
        """
        tracks = self._tracks
        is_in_view = tracks.last_seen == self._seconds
        tracks.on_trial |= is_in_view & np.array([name in names for name in tracks.names], bool)
        self._clutter.forget(names)

    def state(self) -> State:
        counts = state_of(
            self, "_seconds", "_frame_seconds", "_usual_appearance", "_sightings_so_far", "_objects_so_far"
        )
        parts = {"tracks": vars(self._tracks), "area": astuple(self._area), "movers": self._judge.mover_scores}
        return parts | {"counts": counts, "clutter": vars(self._clutter), "next_id": next(self._ids)}

    def restore(self, state: State) -> None:
        vars(self).update(state["counts"])
        vars(self._clutter).update(state["clutter"])
        self._tracks, self._area, self._judge.mover_scores = (
            Tracks(**state["tracks"]),
            Crop(*state["area"]),
            state["movers"],
        )
        while next(self._ids) < state["next_id"]:
            pass

    def _end_lost(self, seconds: float, seen_rows: Array, is_new: Array) -> Changes:
        tracks, is_leaving = self._tracks, self._is_leaving()
        is_over = self._is_lost(seconds, is_leaving) | is_disproved(tracks)
        seen, ended = seen_rows[(tracks.confirmed & ~is_over)[seen_rows]], np.flatnonzero(is_over & tracks.confirmed)
        if is_over.any():
            self._tracks = tracks[~is_over]
        return Changes(tracks[seen], is_new[seen], tracks[ended], is_leaving[ended], self._area, self._frame_seconds)

    def _predict(self, seconds: float) -> None:
        tracks = self._tracks
        # A thing that stood still is waited for where it stood.
        is_waited_for = tracks.stood_still & (tracks.last_seen < seconds - 1.5 * self._frame_seconds)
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

    def _regain(self, matched_rows: Array, found: Sightings, is_free: Array, seconds: float) -> tuple[Array, Array]:
        """The rows of lost tracks that have turned up where they were not expected, and those of their boxes."""
        tracks = self._tracks
        is_lost = tracks.confirmed & ~self._is_leaving() & ~tracks.stood_still
        is_lost[matched_rows] = False
        rows, box_rows = match_leftovers(tracks, found, is_lost, is_free, seconds)
        motion.restart(tracks, rows, found.boxes[box_rows], found.is_cut[box_rows])
        return rows, box_rows

    def _continue(self, rows: Array, box_rows: Array, found: Sightings, seconds: float) -> None:
        if not len(rows):
            return
        tracks, boxes, scores = self._tracks, found.boxes[box_rows], found.scores[box_rows]
        motion.correct(tracks, rows, boxes, scores, found.is_cut[box_rows], seconds)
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

    def _learn_clutter(self, found: Sightings, tracked_rows: Array) -> None:
        is_stray = ~found.is_strong
        is_stray[tracked_rows] = False
        self._clutter.learn(found.cells, found.scores, found.names, is_stray, self._frame_seconds)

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
            on_trial=np.zeros(count, bool),
        )

    def _is_leaving(self) -> Array:
        """Which tracks were last seen at the picture's edge, or a frame's way from it, and heading out."""
        tracks = self._tracks
        return (
            is_outward(tracks.boxes, tracks.velocities, self._frame_seconds, self._area).any(axis=1)
            & ~tracks.stood_still
        )

    def _is_lost(self, seconds: float, is_leaving: Array) -> Array:
        tracks = self._tracks
        patience = np.full(len(tracks), max(_LOST_SECONDS, _FRAMES_OF_GRACE * self._frame_seconds))
        stood_for = tracks.last_seen - tracks.still_since
        may_be_hidden = tracks.stood_still & ~tracks.on_trial
        patience = np.where(
            may_be_hidden, np.maximum(patience, np.minimum(10 * stood_for, _HIDDEN_STILL_SECONDS)), patience
        )
        patience[is_leaving] = _GONE_SECONDS
        patience[~tracks.confirmed] = max(_UNCONFIRMED_SECONDS, 1.5 * self._frame_seconds)
        return seconds - tracks.last_seen > patience
