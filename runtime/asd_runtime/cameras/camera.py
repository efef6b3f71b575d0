"""One source with all that belongs to it: its settings, its tracks, its counters and its health."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from logging import getLogger
from typing import Any

import numpy as np

from asd_runtime.cameras.frames import Frame, Result, Source
from asd_runtime.cameras.health import Health
from asd_runtime.common.errors import AsdError
from asd_runtime.inference.detections import Detections, Observations
from asd_runtime.inference.layout import Layout, Tiles
from asd_runtime.inference.watch import DEFAULT_MAX_STALE_SECONDS, MOST_TILES, Watch
from asd_runtime.pictures.geometry import Crop
from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.counting import Counting, Event
from asd_runtime.tracking.tracker import Tracker

log = getLogger(__name__)


@dataclass(frozen=True)
class CameraSettings:
    name: str | None = None  # None: its source's
    classes: tuple[str, ...] | None = None  # None: the run's
    threshold: float | None = None  # None: the model's
    crop: Crop | None = None
    tiles: Tiles = "auto"
    counters: tuple[Counter, ...] = ()
    max_stale_seconds: float = DEFAULT_MAX_STALE_SECONDS  # 0: every frame is computed whole
    most_tiles: int = MOST_TILES  # for `auto`


class Camera:
    """A video file or a folder of pictures is a camera too."""

    def __init__(self, source: Source, settings: CameraSettings, counting: Counting, track_ids: Iterator[int]) -> None:
        self.source, self.settings, self._counting = source, settings, counting
        self.layout = Layout(settings.crop, settings.tiles)  # for the newest frame's size
        self.watch = Watch(settings.max_stale_seconds, settings.most_tiles)
        self.health = Health()
        self.newest: Result | None = None
        self._tracker = Tracker(track_ids)
        self._first_size: tuple[int, int] | None = None  # in whose pixels the crop and the counters were given
        self._size: tuple[int, int] | None = None  # of the newest frame
        self._connection = 0

    @property
    def name(self) -> str:
        return self.source.name

    def prepare_for(self, frame: Frame) -> None:
        """Fit the layout to a frame's size. Raises if the crop leaves nothing of it to look at."""
        crop = self.settings.crop
        if crop and self._first_size and _size_of(frame) != self._size:
            across, down = np.divide(_size_of(frame), self._first_size).tolist()
            self.layout = replace(self.layout, crop=crop.scaled(across, down))
        self.layout.area(frame.image)

    def update(self, frame: Frame, found: Detections | Observations, started: float) -> Result:
        """Track and count what was found in a frame. `started` is when work on it began, by `time.monotonic`."""
        # A still picture has plain detections.
        result = Result(frame, found) if isinstance(found, Detections) else self._tracked(frame, found)
        latency = time.monotonic() - (frame.taken_at if self.source.live else started)
        self.newest = self._with_counts(replace(result, latency_seconds=latency))
        self.health.add(self.newest)
        return self.newest

    def lose(self, frame: Frame) -> Result | None:
        """End the tracks of a camera that has stopped sending. With none to end, there is nothing to report."""
        if events := self._end_tracks(frame):
            self.newest = self._with_counts(Result(frame, Detections.none(), tuple(events), computed_share=0))
            return self.newest
        return None

    def counters(self) -> list[Counter]:
        return self._counting.counters()

    def is_given(self, counter: Counter) -> bool:
        """Whether it comes from the command or the configuration, and not from the page."""
        return self._counting.is_given(counter.name)

    def counts(self) -> dict[Counter, dict[str, int]]:
        return self._counting.counts()

    def totals(self) -> list[dict[str, Any]]:
        return self._counting.totals()

    def history(self) -> list[dict[str, Any]]:
        return self._counting.history()

    def save_totals(self) -> None:
        self._counting.save()

    def reset_counter(self, name: str) -> None:
        self._counting.reset(name)

    def remove_counter(self, name: str) -> None:
        self._counting.remove_counter(name)

    def add_counter(self, counter: Counter) -> None:
        if self._size and counter.is_outside(*self._size):
            width, height = self._size
            raise AsdError(f"That {counter.kind} lies outside the {width}×{height} frame", "Give it in those pixels.")
        self._counting.add_counter(counter)

    def _tracked(self, frame: Frame, found: Observations) -> Result:
        events = []
        is_resized = _size_of(frame) != self._size
        # What was last seen before an outage is not the next thing to appear in its place.
        if is_resized or frame.connection != self._connection or self._tracker.is_outage(frame.clock):
            events = self._end_tracks(frame)
        if is_resized:
            self._set_size(_size_of(frame))
        self._connection = frame.connection
        detections, changes = self._tracker.update(found, frame.clock)
        events += self._counting.events(frame.time, frame.clock, changes)
        return Result(frame, detections, tuple(events), found.computed_share, found.stale_seconds, found.tiles)

    def _end_tracks(self, frame: Frame) -> list[Event]:
        return self._counting.events(frame.time, frame.clock, self._tracker.end_all())

    def _with_counts(self, result: Result) -> Result:
        inside = {} if self.source.still else self._counting.inside(result.frame.clock)
        return replace(result, crop=self.layout.crop, counts=self._counting.counts(), inside=inside)

    def _set_size(self, size: tuple[int, int]) -> None:
        self._first_size, self._size = self._first_size or size, size
        self._counting.set_size(size)
        for counter in self._counting.counters():
            if counter.is_outside(*size):
                log.warning(
                    "%r lies outside the %d×%d frame of %s, so it counts nothing.", counter.name, *size, self.name
                )


def _size_of(frame: Frame) -> tuple[int, int]:
    return frame.image.shape[1], frame.image.shape[0]
