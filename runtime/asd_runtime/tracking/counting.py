"""Turning what tracks do into events and totals."""

import collections
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from logging import getLogger
from typing import Any, Literal
from weakref import WeakKeyDictionary

from asd_runtime.common.arrays import Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.totals import Tally, TotalsFile
from asd_runtime.tracking.tracker import Changes, Track, centre

log = getLogger(__name__)

_MARGIN = 0.1  # of a box's shorter side: an object that stands on a line trembles across it.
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


@dataclass
class _Progress:
    """One track against one counter."""

    settled_at: Floats | None = None  # where it last was clearly on one side
    counted: set[str] = field(default_factory=set)  # directions


class Counting:
    """One source's counters and totals. Any thread may read and change them."""

    def __init__(self, source: str, given: Sequence[Counter] = (), file: TotalsFile | None = None) -> None:
        """The `given` counters come from the command or the configuration. Those in the `file` were drawn."""
        self._source, self._file = source, file
        self._lock = threading.Lock()
        self._progress: WeakKeyDictionary[Track, dict[Counter, _Progress]] = WeakKeyDictionary()
        self._given: dict[str, Counter] = {}
        for counter in given:
            if self._given.setdefault(counter.name, counter) != counter:
                raise AsdError(f"Two counters of {source} are called {counter.name!r}", "Give each its own name.")

        drawn, totals = file.load(source) if file else ([], {})
        for counter in drawn:
            if self._given.get(counter.name, counter) != counter:
                log.warning("%r is given for %s, so the drawn counter of that name is not used.", counter.name, source)
        self._counters = {counter.name: counter for counter in drawn} | self._given
        self._totals = collections.Counter(totals)
        self._unsaved: collections.Counter[Tally] = collections.Counter()

    def counters(self) -> list[Counter]:
        with self._lock:
            return list(self._counters.values())

    def totals(self) -> list[dict[str, Any]]:
        """A row for each class and direction that a counter now in use has counted."""
        with self._lock:
            rows = sorted(row for row in self._totals.items() if row[0].counter in self._counters)
        return [{**tally._asdict(), "total": total} for tally, total in rows]

    def counts(self) -> dict[Counter, int]:
        """Each counter's total, over all classes and directions."""
        by_name: collections.Counter[str] = collections.Counter()
        with self._lock:
            for tally, total in self._totals.items():
                by_name[tally.counter] += total
            return {counter: by_name[name] for name, counter in self._counters.items()}

    def add_counter(self, counter: Counter) -> None:
        if counter.name in self._counters:
            raise AsdError(f"There is already a counter {counter.name!r}", "Give another name, or delete that one.")
        if len(self._counters) >= _MAX_COUNTERS:
            raise AsdError(f"A source can have {_MAX_COUNTERS} counters", "Delete one first.")
        if self._file:
            self._file.save_counter(self._source, counter)
        with self._lock:
            self._counters[counter.name] = counter

    def remove_counter(self, name: str) -> None:
        if name not in self._counters or name in self._given:
            raise AsdError(
                f"No counter {name!r} was drawn on the page", "Remove it from the command or the configuration."
            )
        if self._file:
            self._file.delete_counter(self._source, name)
        with self._lock:
            del self._counters[name]

    def events(self, time: float, changes: Changes) -> list[Event]:
        """Count one frame's crossings. Returns those, and the tracks that appeared and left."""

        def event(kind: Literal["appear", "leave", "cross"], track: Track, *crossing: str) -> Event:
            box = tuple(track.box.astype(float).round(1).tolist())
            return Event(kind, self._source, round(time, 3), track.id, track.name, box, *crossing)

        events = [event("appear", track) for track in changes.appeared]
        for counter in self.counters():
            for track in changes.present:
                if direction := self._crossing(track, counter, is_new=track in changes.appeared):
                    events.append(event("cross", track, counter.name, direction))
                    tally = Tally(self._source, counter.name, track.name, direction)
                    with self._lock:
                        self._totals[tally] += 1
                        self._unsaved[tally] += 1
        return events + [event("leave", track) for track in changes.left]

    def save(self) -> None:
        """Write new counts to the file. If that raises, they wait for the next call."""
        with self._lock:
            unsaved = self._unsaved.copy()
        if unsaved and self._file:
            self._file.add(unsaved)
            with self._lock:
                self._unsaved -= unsaved

    def _crossing(self, track: Track, counter: Counter, *, is_new: bool) -> str | None:
        """A track counts once at a line, whichever way; and once in and once out at a zone."""
        progress = self._progress.setdefault(track, {}).setdefault(counter, _Progress())
        margin = _MARGIN * float((track.box[2:] - track.box[:2]).min())
        here, start = centre(track.box), centre(track.first_box)
        if is_new and abs(counter.depth(start)) > margin:  # It may have crossed while it was being confirmed.
            progress.settled_at = start
        depth = counter.depth(here)
        if abs(depth) <= margin:
            return None
        before, progress.settled_at = progress.settled_at, here
        direction = None
        if before is not None and counter.depth(before) * depth < 0:
            direction = counter.direction(before, here)
        elif is_new and counter.kind == "zone" and depth > 0 and not track.from_the_start:
            direction = "in"
        if direction is None or direction in progress.counted or (counter.kind == "line" and progress.counted):
            return None
        progress.counted.add(direction)
        return direction
