"""One source's totals, and all that waits to be written to the totals file."""

import collections
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.events import Instant
from asd_runtime.tracking.history import ALERT, Entry, Span
from asd_runtime.tracking.totals import Tally, Totals
from asd_runtime.tracking.totals_file import TotalsFile

_MOST_WAITING = 100_000  # events, while the disk is full. Beyond that the totals go on, and the history does not.
_CLOCK_JUMP_SECONDS = 2.0


@dataclass
class _Batch:
    increases: collections.Counter[Tally] = field(default_factory=collections.Counter)
    entries: list[Entry] = field(default_factory=list)
    spans: dict[tuple[str, float], Span] = field(default_factory=dict)  # by counter and start
    checkpoint: bytes | None = None

    def followed_by(self, later: "_Batch") -> "_Batch":
        checkpoint = later.checkpoint or self.checkpoint
        return _Batch(
            self.increases + later.increases, self.entries + later.entries, self.spans | later.spans, checkpoint
        )


class Ledger:
    """Any thread may use it. Counting never waits for the disk."""

    def __init__(self, source: str, file: TotalsFile | None) -> None:
        self._source, self._file = source, file
        self._lock = threading.Lock()
        self._saving = threading.RLock()  # held while the file changes, so that a reset and a save take turns
        self._span_starts: dict[str, float] = {}  # by counter
        self._last: Instant | None = None
        self.load()

    def load(self, *, empty_zones: bool = True) -> None:
        """Start from what the file holds.

        What the last run left inside a zone was not seen to go, and is counted out like any that vanishes.
        """
        self._totals, self._batch = collections.Counter[Tally](), _Batch()
        if not self._file:
            return
        with self._file.reading() as stored:
            self._totals.update(stored.of(self._source))
            for tally, count in stored.left_inside(self._source).items() if empty_zones else ():
                last_watched = stored.history.watched(self._source, tally.counter).max(initial=0)
                for _ in range(count):
                    self.add(Entry(last_watched - 0.001, *tally[1:]))

    @property
    def has_unsaved(self) -> bool:
        return bool(self._batch.increases or self._batch.entries or self._batch.checkpoint)

    def totals(self) -> list[tuple[Tally, int]]:
        with self._lock:
            return sorted(self._totals.items())

    def add(self, entry: Entry) -> None:
        if entry.direction != ALERT:
            self.add_to_total(Tally(self._source, entry.counter, entry.name, entry.direction))
        with self._lock:
            if self._file and len(self._batch.entries) < _MOST_WAITING:
                self._batch.entries.append(entry)

    def add_to_total(self, tally: Tally) -> None:
        with self._lock:
            self._totals[tally] += 1
            self._batch.increases[tally] += 1

    def watch(self, counters: Sequence[Counter], now: Instant) -> None:
        """Note that these counters have seen a frame."""
        last, self._last = self._last, now
        # A board's clock jumps when it finds the network.
        if not last or abs((now.utc - last.utc) - (now.clock - last.clock)) > _CLOCK_JUMP_SECONDS:
            self._span_starts = {}
        self._span_starts = {counter.name: self._span_starts.get(counter.name, now.utc) for counter in counters}
        with self._lock:
            for counter in counters if self._file and len(self._batch.entries) < _MOST_WAITING else ():
                start = self._span_starts[counter.name]
                self._batch.spans[counter.name, start] = Span(
                    counter.name, start, now.utc + now.duration, counter.directions
                )

    def stop_watching(self) -> None:
        self._last = None

    def set_checkpoint(self, state: bytes) -> None:
        """It is written with the events that led to it."""
        with self._lock:
            self._batch.checkpoint = state

    def save(self) -> None:
        """Write what waits, in one transaction. If that raises, it waits for the next call."""
        with self._saving:
            with self._lock:
                batch, self._batch = self._batch, _Batch()
            if not self._file or batch == _Batch():
                return
            try:
                with self._file.writing() as stored:
                    stored.add(batch.increases)
                    stored.history.add(self._source, batch.entries, batch.spans.values())
                    if batch.checkpoint:
                        stored.set_checkpoint(self._source, batch.checkpoint)
            except BaseException:
                with self._lock:
                    self._batch = batch.followed_by(self._batch)
                raise

    @contextmanager
    def changing(self) -> Iterator[Totals]:
        """Save, let the caller change the file, and take the totals from it again. The caller holds back new counts."""
        with self._saving:
            self.save()
            with (self._file or TotalsFile(None)).writing() as stored:
                if not self._file:
                    stored.add(self._totals)
                yield stored
                totals = stored.of(self._source)
            with self._lock:
                self._totals = collections.Counter(totals)
