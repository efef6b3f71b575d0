"""Which side of one line or zone each track is on, and when that changes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asd_runtime.common.arrays import Array, Floats
from asd_runtime.common.states import State, state_of
from asd_runtime.pictures.geometry import Crop, centres, sides
from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.sightings import is_outward
from asd_runtime.tracking.tracker import Changes
from asd_runtime.tracking.tracks import Tracks

# A track changes side when its centre is this much of its box past the line, so trembling on it does not count.
_MARGIN = 0.25
_MOST_OF_A_ZONE = 0.5  # The margin is at most this much of the way to a zone's middle, or a large thing never enters.
_UNSEEN_SECONDS = 0.5  # how long a thing may have been coming in over the edge before it was first seen


class Crossing(NamedTuple):
    track: int
    name: str
    box: Floats
    direction: str
    stayed: float | None = None  # seconds in the zone, for an exit


class Occupant(NamedTuple):
    """A track that is inside a zone."""

    name: str  # the class under which it was counted in, and will be counted out
    since: float  # on the camera's clock
    last_seen: float
    box: Floats


class Sides:
    def __init__(self, counter: Counter) -> None:
        self.occupants: dict[int, Occupant] = {}  # by track
        self._sides: dict[int, int] = {}  # 1 or -1: where each track last clearly was
        self._places: dict[int, Floats] = {}  # and the last point at which it was on that side at all
        self.counter = counter
        self.move_to(counter)

    def move_to(self, counter: Counter) -> None:
        """A line that is moved past a track has not been crossed by it. A zone's occupants follow its new shape."""
        if counter.kind == "line" and counter.points != self.counter.points:
            self._sides, self._places = {}, {}
        self.counter = counter
        self._most_margin = _MOST_OF_A_ZONE * _deepest(counter) if counter.kind == "zone" else np.inf

    def update(self, changes: Changes, seconds: float) -> list[Crossing]:
        frame_seconds = changes.frame_seconds
        crossings: list[Crossing] = []
        seen, ended = changes.seen, changes.ended
        if changes.is_new.any():
            crossings += self._arrive(seen[changes.is_new], changes.area, seconds, frame_seconds)
        crossings += self._move(seen, centres(seen.boxes), sides(seen.boxes), seconds)
        if self.occupants:
            for track, box in zip(seen.ids.tolist(), seen.boxes, strict=True):
                if occupant := self.occupants.get(track):
                    self.occupants[track] = occupant._replace(last_seen=seconds, box=box)
        if len(ended):
            # The centre of a box that the edge cuts never gets to the edge, though the thing itself goes over it.
            gone = ended[changes.has_left]
            beyond = _beyond_the_edge(gone.boxes, gone.velocities, frame_seconds, changes.area)
            if self.counter.kind == "line":
                crossings += self._move(gone, beyond, np.zeros_like(beyond), seconds)
            crossings += self._forget(ended)
        return crossings

    def state(self) -> State:
        return state_of(self, "occupants", "_sides", "_places")

    def restore(self, state: State) -> None:
        vars(self).update(state)
        self.occupants = {track: Occupant(*fields) for track, fields in state["occupants"].items()}

    def _arrive(self, tracks: Tracks, area: Crop, seconds: float, frame_seconds: float) -> Iterator[Crossing]:
        """Follow each newly confirmed track from where it came."""
        if self.counter.kind == "line":
            arrived = tracks[~tracks.from_the_start]
            velocities = (centres(arrived.boxes) - centres(arrived.first_boxes)) / np.maximum(
                seconds - arrived.born, 1e-3
            )[:, None]
            origins = _beyond_the_edge(arrived.first_boxes, -velocities, max(frame_seconds, _UNSEEN_SECONDS), area)
            came_in = (origins != centres(arrived.first_boxes)).any(axis=1)
            yield from self._move(arrived[came_in], origins[came_in], np.zeros_like(origins[came_in]), seconds)
        yield from self._move(tracks, centres(tracks.first_boxes), sides(tracks.first_boxes), seconds)

    def _move(self, tracks: Tracks, points: Floats, box_sides: Floats, seconds: float) -> Iterator[Crossing]:
        depths, normals = self.counter.depths(points)
        margins = np.minimum(_MARGIN * np.abs(normals * box_sides).sum(axis=1), self._most_margin)
        ids, is_zone = tracks.ids.tolist(), self.counter.kind == "zone"
        before = np.array([self._sides.get(track, 0) for track in ids], int)
        now = np.sign(depths).astype(int)
        is_clear = np.abs(depths) > margins
        # Something that is first seen inside a zone is in it, however near its edge.
        changed = (now != before) & (is_clear | (is_zone & (before == 0) & (now != 0)))
        for row in np.flatnonzero(changed).tolist():
            track, name, direction, stayed = ids[row], tracks.names[row], None, None
            if is_zone and now[row] > 0:
                self.occupants[track], direction = Occupant(name, seconds, seconds, tracks.boxes[row]), "in"
            elif is_zone and track in self.occupants:
                occupant = self.occupants.pop(track)
                name, direction, stayed = occupant.name, "out", seconds - occupant.since
            elif not is_zone and before[row]:
                direction = self.counter.direction(self._places[track], points[row])
            self._sides[track] = before[row] = now[row]
            if direction:
                yield Crossing(track, name, tracks.boxes[row], direction, stayed)
        if not is_zone:
            on_own_side = (now == before) & (now != 0)
            self._places.update(zip(tracks.ids[on_own_side].tolist(), points[on_own_side], strict=True))

    def _forget(self, tracks: Tracks) -> Iterator[Crossing]:
        """What vanishes inside a zone is counted out, so that in, out and inside add up."""
        for track, box in zip(tracks.ids.tolist(), tracks.boxes, strict=True):
            self._sides.pop(track, None)
            self._places.pop(track, None)
            if occupant := self.occupants.pop(track, None):
                yield Crossing(track, occupant.name, box, "out", occupant.last_seen - occupant.since)


def _beyond_the_edge(xyxy: Floats, velocities: Floats, seconds: float, area: Crop) -> Floats:
    """Each box's centre, moved just outside the area over whichever edges it is leaving by."""
    leaving: Array = is_outward(xyxy, velocities, seconds, area)
    outside = np.add(area.xyxy, (-1, -1, 1, 1))
    return np.where(leaving[:, :2], outside[:2], np.where(leaving[:, 2:], outside[2:], centres(xyxy)))


def _deepest(zone: Counter) -> float:
    """About how far inside it a point can be."""
    corners = np.array(zone.points)
    xs, ys = np.meshgrid(*np.linspace(corners.min(axis=0), corners.max(axis=0), 33).T)
    return max(float(zone.depths(np.column_stack([xs.ravel(), ys.ravel()]))[0].max()), 0.0)
