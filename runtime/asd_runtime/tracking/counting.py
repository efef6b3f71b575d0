"""Turning what tracks do into events and totals."""

import collections
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from logging import getLogger
from typing import Any, Literal

from asd_runtime.common.arrays import Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.crossing import Sides
from asd_runtime.tracking.totals import Tally, TotalsFile
from asd_runtime.tracking.tracker import Changes
from asd_runtime.tracking.tracks import Tracks

log = getLogger(__name__)

_MAX_COUNTERS = 64


@dataclass(frozen=True)
class Event:
    """Something that happened to a track."""

    event: Literal["appear", "leave", "cross"]
    source: str
    time: float
    track: int
    name: str
    box: tuple[float, ...]
    counter: str | None = None  # the line or zone that was crossed
    direction: str | None = None

    def record(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}


class Counting:
    """One source's counters and totals. Any thread may read and change them."""

    def __init__(self, source: str, given: Sequence[Counter] = (), file: TotalsFile | None = None) -> None:
        """The `given` counters come from the command or the configuration. Those in the `file` were drawn."""
        self._source, self._file = source, file
        self._lock = threading.RLock()
        self._saving = threading.RLock()  # held while the file changes, so that a reset and a save take turns
        self._given: dict[str, Counter] = {}
        for counter in given:
            if self._given.setdefault(counter.name, counter) != counter:
                raise AsdError(f"Two counters of {source} are called {counter.name!r}", "Give each its own name.")

        drawn, totals = file.load(source) if file else ([], {})
        for counter in drawn:
            if counter.name in self._given and self._given[counter.name].points != counter.points:
                log.warning("%r is given for %s, so the drawn counter of that name is not used.", counter.name, source)
        self._sides = {counter.name: Sides(counter) for counter in (*drawn, *self._given.values())}
        self._size: tuple[int, int] | None = None
        self._totals = collections.Counter(totals)
        self._unsaved: collections.Counter[Tally] = collections.Counter()
        # Whatever the last run left inside a zone was not seen to go, and is counted out like any that vanishes.
        for tally, count in (file.left_inside(source) if file else {}).items():
            self._count(tally, count)

    def counters(self) -> list[Counter]:
        """In the pixels of the newest frame."""
        with self._lock:
            return [sides.counter for sides in self._sides.values()]

    def is_given(self, name: str) -> bool:
        return name in self._given

    def set_size(self, size: tuple[int, int]) -> None:
        """Keep every counter at its place in the scene, in frames of this width and height."""
        with self._lock:
            self._size = size
            self._sides = {name: Sides(sides.counter.in_frame(size)) for name, sides in self._sides.items()}

    def totals(self) -> list[dict[str, Any]]:
        """A row for each class and direction that a counter now in use has counted."""
        with self._lock:
            rows = sorted(row for row in self._totals.items() if row[0].counter in self._sides)
        return [{**tally._asdict(), "total": total} for tally, total in rows]

    def counts(self) -> dict[Counter, dict[str, int]]:
        """Each counter's totals by direction, over all classes. A zone's include how many are `inside`."""
        with self._lock:
            counts: dict[str, dict[str, int]] = {name: {} for name in self._sides}
            for tally, total in sorted(self._totals.items()):
                if (own := counts.get(tally.counter)) is not None:
                    own[tally.direction] = own.get(tally.direction, 0) + total
            for name, sides in self._sides.items():
                if sides.counter.kind == "zone":
                    counts[name]["inside"] = len(sides.occupants)
            return {sides.counter: counts[name] for name, sides in self._sides.items()}

    def inside(self, seconds: float) -> dict[str, list[dict[str, Any]]]:
        """For each zone, the tracks in it and for how long each has been there, at this time on the camera's clock."""
        with self._lock:
            return {
                name: [
                    {"track": track, "name": occupant.name, "seconds": round(seconds - occupant.since, 2)}
                    for track, occupant in sides.occupants.items()
                ]
                for name, sides in self._sides.items()
                if sides.counter.kind == "zone"
            }

    def add_counter(self, counter: Counter) -> None:
        """It starts from zero. Totals that an earlier counter left under its name go to the history."""
        with self._saving:
            if counter.name in self._sides:
                raise AsdError(f"There is already a counter {counter.name!r}", "Give another name, or delete that one.")
            if len(self._sides) >= _MAX_COUNTERS:
                raise AsdError(f"A source can have {_MAX_COUNTERS} counters", "Delete one first.")
            counter = replace(counter, size=self._size)
            self._archive(counter.name)
            if self._file:
                self._file.save_counter(self._source, counter)
            with self._lock:
                self._sides[counter.name] = Sides(counter)

    def remove_counter(self, name: str) -> None:
        with self._saving:
            if name not in self._sides or name in self._given:
                raise AsdError(
                    f"No counter {name!r} was drawn on the page", "Remove it from the command or the configuration."
                )
            if self._file:
                self._file.delete_counter(self._source, name)
            with self._lock:
                del self._sides[name]
            self._archive(name)

    def reset(self, name: str) -> None:
        """Move a counter's totals to the history. What is inside a zone now is its first count in."""
        with self._saving, self._lock:
            if name not in self._sides:
                raise AsdError(f"{self._source} has no counter {name!r}", "See its counters in /api/state.")
            self._archive(name)
            for occupant in self._sides[name].occupants.values():
                self._count(Tally(self._source, name, occupant.name, "in"))
        self.save()

    def history(self) -> list[dict[str, Any]]:
        """The totals that were reset or removed, oldest first."""
        return self._file.history(self._source) if self._file else []

    def events(self, time: float, seconds: float, changes: Changes) -> list[Event]:
        """Count one frame's crossings. Returns those, and the tracks that appeared and left.

        `time` goes into the events, and `seconds` is the same moment on the camera's clock.
        """

        def event(kind: Literal["appear", "leave", "cross"], track: int, name: str, box: Floats, *more: str) -> Event:
            return Event(kind, self._source, round(time, 3), track, name, tuple(box.round(1).tolist()), *more)

        def each(kind: Literal["appear", "leave"], tracks: Tracks) -> list[Event]:
            return [event(kind, *row) for row in zip(tracks.ids.tolist(), tracks.names, tracks.boxes, strict=True)]

        events = each("appear", changes.seen[changes.is_new]) if changes.is_new.any() else []
        with self._lock:
            for counter, sides in self._sides.items():
                for track, name, box, direction in sides.update(changes, seconds):
                    events.append(event("cross", track, name, box, counter, direction))
                    self._count(Tally(self._source, counter, name, direction))
        return events + each("leave", changes.ended)

    def save(self) -> None:
        """Write new counts to the file. If that raises, they wait for the next call."""
        with self._saving:
            with self._lock:
                unsaved = self._unsaved.copy()
            if unsaved and self._file:
                self._file.add(unsaved)
                with self._lock:
                    self._unsaved -= unsaved

    def _count(self, tally: Tally, count: int = 1) -> None:
        self._totals[tally] += count
        self._unsaved[tally] += count

    def _archive(self, name: str) -> None:
        self.save()
        if self._file:
            self._file.archive(self._source, name)
        with self._lock:
            for totals in (self._totals, self._unsaved):
                for tally in [tally for tally in totals if tally.counter == name]:
                    del totals[tally]
