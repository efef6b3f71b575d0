"""Turning what tracks do into events and totals."""

import collections
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from logging import getLogger
from typing import Any
from weakref import WeakKeyDictionary

from asd_runtime.common.arrays import Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.events import Event
from asd_runtime.tracking.totals import Tally, TotalsFile
from asd_runtime.tracking.tracker import Changes, Track, centre

log = getLogger(__name__)

_MARGIN = 0.1  # of a box's shorter side: an object that stands on a line trembles across it.
_MAX_COUNTERS = 64


@dataclass
class _Progress:
    """One track against one counter."""

    settled_at: Floats | None = None  # where it last was clearly on one side
    counted: set[str] = field(default_factory=set)


class Counting:
    def __init__(self, counters: Mapping[str, Sequence[Counter]], file: TotalsFile | None = None) -> None:
        """`counters` has an entry for every source's name."""
        self._file = file
        self._lock = threading.Lock()
        self._progress: WeakKeyDictionary[Track, dict[Counter, _Progress]] = WeakKeyDictionary()
        self._unsaved: collections.Counter[Tally] = collections.Counter()
        self._save_failed = False
        drawn, totals = file.load() if file else ([], {})
        self._totals = collections.Counter(
            {tally: total for tally, total in totals.items() if tally.source in counters}
        )
        self.fixed = {source: {counter.name: counter for counter in own} for source, own in counters.items()}
        self._counters = {
            source: {counter.name: counter for place, counter in drawn if place == source} | own
            for source, own in self.fixed.items()
        }

    def counters(self, source: str) -> list[Counter]:
        with self._lock:
            return list(self._counters[source].values())

    def totals(self) -> list[dict[str, Any]]:
        """Of the counters now in use."""
        with self._lock:
            rows = sorted(row for row in self._totals.items() if row[0].counter in self._counters[row[0].source])
        return [{**tally._asdict(), "total": total} for tally, total in rows]

    def add_counter(self, source: str, counter: Counter) -> None:
        if counter.name in self._counters[source]:
            raise AsdError(f"There is already a counter {counter.name!r}", "Give another name, or delete that one.")
        if len(self._counters[source]) >= _MAX_COUNTERS:
            raise AsdError(f"A source can have {_MAX_COUNTERS} counters", "Delete one first.")
        if self._file:
            self._file.save_counter(source, counter)
        with self._lock:
            self._counters[source][counter.name] = counter

    def remove_counter(self, source: str, name: str) -> None:
        if name not in self._counters[source] or name in self.fixed[source]:
            raise AsdError(
                f"No counter {name!r} was drawn on the page", "Remove it from the command or the configuration."
            )
        if self._file:
            self._file.delete_counter(source, name)
        with self._lock:
            del self._counters[source][name]

    def events(self, source: str, time: float, changes: Changes) -> list[Event]:
        def event(track: Track) -> Event:
            return Event(
                "appear", source, round(time, 3), track.id, track.name, tuple(track.box.astype(float).round(1).tolist())
            )

        events = list(map(event, changes.appeared))
        for counter in self.counters(source):
            for track in changes.seen:
                if direction := self._crossing(track, counter, new=track in changes.appeared):
                    events.append(replace(event(track), event="cross", counter=counter.name, direction=direction))
                    with self._lock:
                        for totals in (self._totals, self._unsaved):
                            totals[Tally(source, counter.name, track.name, direction)] += 1
        return events + [replace(event(track), event="leave") for track in changes.left]

    def save(self) -> None:
        """Write new counts to the file. If that fails, they wait for the next call."""
        with self._lock:
            unsaved = self._unsaved.copy()
        if not unsaved or not self._file:
            return
        try:
            self._file.add(unsaved)
        except AsdError as error:
            if not self._save_failed:
                log.warning("Totals are counted but not saved. %s", error)
            self._save_failed = True
        else:
            self._save_failed = False
            with self._lock:
                self._unsaved -= unsaved

    def _crossing(self, track: Track, counter: Counter, *, new: bool) -> str | None:
        """A track counts once at a line, whichever way; and once in and once out at a zone."""
        progress = self._progress.setdefault(track, {}).setdefault(counter, _Progress())
        margin = _MARGIN * float((track.box[2:] - track.box[:2]).min())
        here, start = centre(track.box), centre(track.first_box)
        if new and abs(counter.depth(start)) > margin:  # It may have crossed while it was being confirmed.
            progress.settled_at = start
        if abs(depth := counter.depth(here)) <= margin:
            return None
        before, progress.settled_at = progress.settled_at, here
        direction = None
        if before is not None and counter.depth(before) * depth < 0:
            direction = counter.direction(before, here)
        elif new and counter.kind == "zone" and depth > 0 and not track.from_the_start:
            direction = "in"
        if direction is None or direction in progress.counted or (counter.kind == "line" and progress.counted):
            return None
        progress.counted.add(direction)
        return direction
