"""Stable ids by overlap with where each object should be by now. It works in seconds, so at any frame rate."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from asd_runtime.common.arrays import Floats
from asd_runtime.inference.detections import Detections
from asd_runtime.pictures.geometry import areas, intersections, iou

# Each has a floor in frames too, for detectors that see only one or two a second.
_CONFIRM_SECONDS, _CONFIRM_HITS = 0.2, 2
_LOST_SECONDS, _LOST_MISSES = 1.5, 3
_VELOCITY_SECONDS = 0.3  # how far back the velocity remembers
_SEARCH_SIZES_PER_SECOND = 4.0  # how fast an object may stray from its predicted place


@dataclass(eq=False)
class Track:
    id: int
    box: Floats
    first_box: Floats
    born: float
    last_seen: float
    from_the_start: bool  # It was in the source's first frame, so it did not arrive.
    velocity: Floats = field(default_factory=lambda: np.zeros(2))  # of the centre, in pixels a second
    votes: Counter[str] = field(default_factory=Counter)
    hits: int = 0
    misses: int = 0
    confirmed: bool = False

    @property
    def name(self) -> str:
        """The class it has most often been, so that a flicker between two makes no second object."""
        return self.votes.most_common(1)[0][0]

    def observe(self, box: Floats, name: str, seconds: float) -> None:
        if (elapsed := seconds - self.last_seen) > 0:
            weight = 1 if self.hits == 1 else 1 - np.exp(-elapsed / _VELOCITY_SECONDS)
            self.velocity = self.velocity + weight * ((centre(box) - centre(self.box)) / elapsed - self.velocity)
        self.box, self.last_seen, self.misses = box, seconds, 0
        self.hits += 1
        self.votes[name] += 1


class Changes(NamedTuple):
    """Confirmed tracks only."""

    appeared: list[Track]
    present: list[Track]
    left: list[Track]


def centre(xyxy: Floats) -> Floats:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


class Tracker:
    def __init__(self, ids: Iterator[int]) -> None:
        self._ids = ids
        self._tracks: list[Track] = []
        self._started = False

    def update(self, detections: Detections, seconds: float) -> tuple[Detections, Changes]:
        """Returns the detections with their track ids, and what became of the tracks."""
        matches = self._match(detections, seconds)
        for track in self._tracks:
            track.misses += 1
        tracks = []
        for row, (box, name) in enumerate(zip(detections.xyxy, detections.names, strict=True)):
            track = matches.get(row) or Track(next(self._ids), box, box, seconds, seconds, not self._started)
            if not track.hits:
                self._tracks.append(track)
            track.observe(box, name, seconds)
            tracks.append(track)

        appeared = []
        for track in tracks:
            settled = track.hits >= _CONFIRM_HITS and seconds - track.born >= _CONFIRM_SECONDS
            if settled and not track.confirmed and not _repeats(track, [other for other in tracks if other.confirmed]):
                track.confirmed = True
                appeared.append(track)
        lost = [track for track in self._tracks if _is_lost(track, seconds)]
        self._tracks = [track for track in self._tracks if not _is_lost(track, seconds)]
        self._started = True
        changes = Changes(appeared, [t for t in tracks if t.confirmed], [t for t in lost if t.confirmed])
        return replace(detections, track_id=np.array([track.id for track in tracks], np.int64)), changes

    def _match(self, detections: Detections, seconds: float) -> dict[int, Track]:
        """Pair detections with tracks: confirmed tracks first, and among those the closest pairs first."""
        if not self._tracks or not len(detections):
            return {}
        elapsed = np.array([seconds - track.last_seen for track in self._tracks])[:, None]
        travel = np.array([track.velocity for track in self._tracks]) * elapsed
        expected, found = np.array([track.box for track in self._tracks]) + np.tile(travel, 2), detections.xyxy
        overlap = iou(expected, found)  # [tracks, detections]
        same_class = np.array([track.name for track in self._tracks])[:, None] == np.array(detections.names)
        sizes, found_sizes = np.sqrt(areas(expected))[:, None], np.sqrt(areas(found))
        distance = np.linalg.norm(centre(expected)[:, None] - centre(found), axis=2) / np.maximum(sizes, found_sizes)
        reach = np.minimum(0.4 + _SEARCH_SIZES_PER_SECOND * elapsed, 1.5)
        near = (distance < reach) & (np.abs(np.log(sizes / found_sizes)) < np.log(2))
        allowed = np.where(same_class, near | (overlap > 0.3), overlap > 0.6)
        confirmed = np.array([track.confirmed for track in self._tracks])[:, None]
        merit = overlap - 0.3 * distance + 0.2 * same_class + confirmed * np.where(overlap > 0.3, 1.0, 0.1)

        matches: dict[int, Track] = {}
        taken = set()
        for index, row in np.argwhere(allowed)[np.argsort(-merit[allowed], kind="stable")].tolist():
            if index not in taken and row not in matches:
                taken.add(index)
                matches[row] = self._tracks[index]
        return matches


def _is_lost(track: Track, seconds: float) -> bool:
    patience = 1 if track.confirmed else 0.3
    return track.misses >= _LOST_MISSES * patience and seconds - track.last_seen > _LOST_SECONDS * patience


def _repeats(track: Track, others: list[Track]) -> bool:
    """Whether it is a second box on an object that already has a track."""
    if not others:
        return False
    own, boxes = track.box[None], np.array([other.box for other in others])
    nested = intersections(own, boxes)[0] > 0.8 * np.minimum(areas(own), areas(boxes))
    same_class = np.array([other.name == track.name for other in others])
    overlap = iou(own, boxes)[0]
    return bool((overlap > 0.7).any() or (same_class & (overlap > 0.3) & (nested | (overlap > 0.5))).any())
