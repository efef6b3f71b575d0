"""One source with all that belongs to it: its settings, its tracks, its counters and its health."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from logging import getLogger

import numpy as np

from asd_runtime.bundle.columns import NO_CLASSES, ClassMatrix
from asd_runtime.cameras.covering import Coverer
from asd_runtime.cameras.frames import Frame, Result, Source
from asd_runtime.cameras.health import Health
from asd_runtime.common.states import State
from asd_runtime.inference.detections import Detections, Observations, Private
from asd_runtime.inference.layout import Layout, Tiles
from asd_runtime.inference.watch import DEFAULT_MAX_STALE_SECONDS, MOST_TILES, Watch
from asd_runtime.pictures.geometry import Crop
from asd_runtime.tracking.alerts import Rule
from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.counting import Counting
from asd_runtime.tracking.events import Event, Instant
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
    rules: tuple[Rule, ...] = ()
    blur: tuple[str, ...] = ()  # the classes to cover


class Camera:
    """A video file or a folder of pictures is a camera too."""

    def __init__(self, source: Source, settings: CameraSettings, counting: Counting, track_ids: Iterator[int]) -> None:
        self.source, self.settings, self.counting = source, settings, counting
        self.layout = Layout(settings.crop, settings.tiles)  # for the newest frame's size
        self.watch = Watch(settings.max_stale_seconds, settings.most_tiles)
        self.health = Health()
        self.newest: Result | None = None
        self._tracker = Tracker(track_ids)
        self._first_size: tuple[int, int] | None = None  # in whose pixels the crop and the counters were given
        self._size: tuple[int, int] | None = None  # of the newest frame
        self._connection = 0
        self._last: Instant | None = None  # of the newest frame
        self._classes = NO_CLASSES  # that it was searched for
        self._coverer = Coverer()
        self.before_frame: Callable[[Frame], None] = lambda frame: None  # where a run can take its checkpoints

    @property
    def name(self) -> str:
        return self.source.name

    def prepare_for(self, frame: Frame) -> None:
        """Fit the layout to a frame's size. Raises if the crop leaves nothing of it to look at."""
        crop = self.settings.crop
        if crop and self._first_size:
            across, down = np.divide(_size_of(frame), self._first_size).tolist()
            self.layout = replace(self.layout, crop=crop.scaled(across, down))
        self.layout.area(frame.image)
        self.before_frame(frame)

    def note_classes(self, classes: ClassMatrix) -> None:
        """Call it with those that the next frame is searched for."""
        if classes is not self._classes:
            self._tracker.put_on_trial(self._classes.changed_in(classes))
            self._classes = classes

    def update(self, frame: Frame, found: Detections | Observations, started: float, private: Private | None) -> Result:
        """Track and count what was found in a frame. `started` is when work on it began, by `time.monotonic`."""
        # A still picture has plain detections.
        result = Result(frame, found) if isinstance(found, Detections) else self._tracked(frame, found)
        if private:
            seconds = None if self.source.still else frame.clock
            result = replace(result, blurred=self._coverer.cover(private, self.layout.area(frame.image), seconds))
        latency = time.monotonic() - (frame.taken_at if self.source.live else started)
        self.newest = self._with_counts(replace(result, latency_seconds=latency))
        self.health.add(self.newest)
        return self.newest

    def lose(self, frame: Frame) -> Result | None:
        """End the tracks of a camera that has stopped sending. With none to end, there is nothing to report."""
        events = self._end_tracks(frame.instant)
        if not events or not self.newest:
            return None
        # Its picture is the last one that was looked at, since only there is it known what to blur.
        frame = replace(frame, pixels=self.newest.frame.image)
        result = Result(frame, Detections.none(), tuple(events), computed_share=0, blurred=self.newest.blurred)
        self.newest = self._with_counts(result)
        return self.newest

    def checkpoint(self) -> State:
        """All that the next frame's result depends on. That frame will be computed whole."""
        return {
            "sizes": (self._first_size, self._size),
            "last": self._last,
            "plan": self.watch.start_afresh(),
            "tracker": self._tracker.state(),
            "counting": self.counting.state(),
        }

    def resume(self, state: State) -> None:
        for size in state["sizes"]:
            self._set_size((size[0], size[1]))
        self._last, self.watch.saved_plan = Instant(*state["last"]), state["plan"]
        self._tracker.restore(state["tracker"])
        self.counting.restore(state["counting"])

    def _tracked(self, frame: Frame, found: Observations) -> Result:
        events, now, last = [], frame.instant, self._last
        is_resized = _size_of(frame) != self._size
        # What was last seen before an outage is not the next thing to appear in its place.
        if last and (is_resized or frame.connection != self._connection or self._tracker.is_outage(frame.clock)):
            events = self._end_tracks(now)
        if is_resized:
            self._set_size(_size_of(frame))
        self._connection, self._last = frame.connection, now
        detections, changes = self._tracker.update(found, frame.clock)
        self.counting.ledger.watch(self.counting.counters(), now)
        events += self.counting.events(now, changes)
        return Result(frame, detections, tuple(events), found.computed_share, found.stale_seconds, found.tiles)

    def _end_tracks(self, now: Instant) -> list[Event]:
        """In the history, they end when they were last watched."""
        self.counting.ledger.stop_watching()
        return self.counting.events(now._replace(utc=(self._last or now).utc), self._tracker.end_all())

    def _with_counts(self, result: Result) -> Result:
        inside = {} if self.source.still else self.counting.inside(result.frame.clock)
        counts = self.counting.counts()
        counters = tuple(counter for counter in self.counting.counters() if counter.name in counts)
        return replace(result, crop=self.layout.crop, counters=counters, counts=counts, inside=inside)

    def _set_size(self, size: tuple[int, int]) -> None:
        self._first_size, self._size = self._first_size or size, size
        self.counting.set_size(size)
        for counter in self.counting.counters():
            if counter.is_outside(*size):
                log.warning(
                    "%r lies outside the %d×%d frame of %s, so it counts nothing.", counter.name, *size, self.name
                )


def _size_of(frame: Frame) -> tuple[int, int]:
    return frame.image.shape[1], frame.image.shape[0]
