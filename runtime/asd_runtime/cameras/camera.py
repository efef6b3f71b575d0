"""One source with all that belongs to it: its settings, its tracks, its counters and its health."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from logging import getLogger
from typing import Any

from asd_runtime.cameras.frames import Frame, Result, Source
from asd_runtime.cameras.health import Health
from asd_runtime.common.errors import AsdError
from asd_runtime.inference.detections import Detections, Observations
from asd_runtime.inference.layout import Layout
from asd_runtime.inference.watch import DEFAULT_MAX_STALE_SECONDS, Watch
from asd_runtime.pictures.geometry import Crop
from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.counting import Counting
from asd_runtime.tracking.tracker import Tracker

log = getLogger(__name__)


@dataclass(frozen=True)
class CameraSettings:
    name: str | None = None  # None: its source's
    classes: tuple[str, ...] | None = None  # None: the run's
    threshold: float | None = None  # None: the model's
    crop: Crop | None = None
    counters: tuple[Counter, ...] = ()
    max_stale_seconds: float = DEFAULT_MAX_STALE_SECONDS  # 0: every frame is computed whole


class Camera:
    """A video file or a folder of pictures is a camera too."""

    def __init__(self, source: Source, settings: CameraSettings, counting: Counting, track_ids: Iterator[int]) -> None:
        self.source, self.settings, self._counting = source, settings, counting
        self.layout = Layout(settings.crop)
        self.watch = Watch(self.layout, settings.max_stale_seconds)
        self.health = Health()
        self.newest: Result | None = None
        self._tracker = Tracker(track_ids)
        self._size: tuple[int, int] | None = None  # of the last frame

    @property
    def name(self) -> str:
        return self.source.name

    def check(self, frame: Frame) -> None:
        """Raise if the settings leave nothing of this frame to look at."""
        if self.settings.crop:
            self.settings.crop.of(frame.image)

    def update(self, frame: Frame, found: Detections | Observations, started: float) -> Result:
        """Track and count what was found in a frame. `started` is when work on it began, by `time.monotonic`."""
        if isinstance(found, Detections):  # in a still picture
            result = Result(frame, found)
        else:
            self._note_size(frame)
            detections, changes = self._tracker.update(found.detections(), frame.clock)
            events = tuple(self._counting.events(frame.time, changes))
            result = Result(frame, detections, events, found.computed_share, found.stale_seconds)
        latency = time.monotonic() - (frame.taken_at if self.source.live else started)
        result = replace(result, latency_seconds=latency, crop=self.settings.crop, counts=self._counting.counts())
        self.newest = result
        self.health.add(result)
        return result

    def counters(self) -> list[Counter]:
        return self._counting.counters()

    def totals(self) -> list[dict[str, Any]]:
        return self._counting.totals()

    def save_totals(self) -> None:
        self._counting.save()

    def remove_counter(self, name: str) -> None:
        self._counting.remove_counter(name)

    def add_counter(self, counter: Counter) -> None:
        if self._size and counter.is_outside(*self._size):
            width, height = self._size
            raise AsdError(f"That {counter.kind} lies outside the {width}×{height} frame", "Give it in those pixels.")
        self._counting.add_counter(counter)

    def _note_size(self, frame: Frame) -> None:
        height, width = frame.image.shape[:2]
        if (width, height) == self._size:
            return
        self._size = width, height
        for counter in self._counting.counters():
            if counter.is_outside(width, height):
                log.warning(
                    "%r lies outside the %d×%d frame of %s, so it counts nothing.", counter.name, *self._size, self.name
                )
