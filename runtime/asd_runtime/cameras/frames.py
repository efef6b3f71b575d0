"""What flows through the camera loop: sources give frames, cameras make results of them, and outputs take those."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any, TypeAlias

import numpy as np

from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.inference.detections import Detections
from asd_runtime.pictures.blurring import blur
from asd_runtime.pictures.drawing import Outline, draw
from asd_runtime.pictures.geometry import Crop
from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.events import Event, Instant

VIDEO_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".webm")  # that can be saved
RECORDING_SUFFIXES = frozenset(
    {*VIDEO_SUFFIXES, *".264 .265 .3gp .asf .dav .flv .h264 .h265 .m2ts .mjpeg .mpeg .mpg .mts .ts .wmv".split()}  # noqa: SIM905
)

# Most of a live stream's frames are never looked at, so their colours are converted only when they are.
Pixels: TypeAlias = Bgr | Callable[[], Bgr]


class Source(ABC):
    name: str  # safe to show: it has no password
    address: str | None = None  # the URL or pipeline as it was typed, which is never shown
    live: bool = False  # A live source never ends, and only its newest frame matters.
    still: bool = False  # Its frames are unrelated pictures.
    path: Path | None = None
    files: tuple[Path, ...] = ()  # its videos
    start_time: float = 0.0  # of its time 0, in UTC epoch seconds
    most_rate: float | None = None  # frames a second; any more are passed over
    frame_size: tuple[int, int] | None = None  # the width and height that its video is scaled to
    frame_rate: float = 30.0
    frame_count: int | None = None
    problem: str | None = None  # why it gives no frames at the moment

    def settled(self, start_time: float | None = None) -> "Source":
        """The source, once what it is has been found out. That may take seconds. A recording takes `start_time`."""
        return self

    @abstractmethod
    def frames(self, stop: threading.Event) -> Iterator["Frame"]:
        """Raises `AsdError` if the source cannot be opened. A live source ends when its connection is lost."""


@dataclass(frozen=True, eq=False)
class Frame:
    source: Source
    pixels: Pixels
    index: int
    time: float  # media seconds for files, UTC epoch seconds for live sources
    file: Path | None = None  # a still picture's own
    page: int | None = None  # from 1, in a file that has several
    duration: float = 0.0  # until a file's next frame
    connection: int = 0  # Counts a live source's connections, and the gaps between recordings.
    is_lost: bool = False  # It is no new frame, but the last one again: its live source has stopped sending.
    taken_at: float = field(default_factory=monotonic)
    released: threading.Event | None = None  # A very large picture has this: its source waits for it.

    @cached_property
    def image(self) -> Bgr:
        return self.pixels() if callable(self.pixels) else self.pixels

    def release(self) -> None:
        """Called once every output has had it. A very large picture gives up its pixels, and keeps only its shape."""
        if self.released:
            vars(self)["image"] = np.broadcast_to(np.uint8(0), self.image.shape)
            self.released.set()

    @property
    def instant(self) -> Instant:
        rate = self.source.most_rate
        duration = max(self.duration, 1 / rate if rate and not self.source.live else 0)
        return Instant(self.time, self.clock, self.source.start_time + self.time, duration)

    @property
    def clock(self) -> float:
        """Seconds that never run backwards, as a board's wall clock does when it finds the network."""
        return self.taken_at if self.source.live else self.time


@dataclass(frozen=True, eq=False)
class Result:
    """What a camera made of one frame."""

    frame: Frame
    detections: Detections
    events: tuple[Event, ...] = ()
    computed_share: float = 1.0  # of the frame's tokens
    stale_seconds: float = 0.0  # how long the oldest change that there was no time for has waited
    tiles: tuple[Crop, ...] = ()
    latency_seconds: float = 0.0  # from capture for a live source, from the start of inference for a file
    crop: Crop | None = None
    counters: tuple[Counter, ...] = ()
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # each counter's totals, by direction
    inside: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # each zone's tracks, as they are in JSON
    blurred: Floats | None = None  # boxes

    @property
    def time(self) -> float:
        return self.frame.time

    @cached_property
    def image(self) -> Bgr:
        """The frame as it may be shown. Whatever is saved or served starts from this, and never from `frame`."""
        if self.blurred is None or not len(self.blurred):
            return self.frame.image
        image = self._copy_of(self.frame.image)
        blur(image, self.blurred)
        return image

    def draw(self) -> Bgr:
        """A copy of the image, with the boxes, the counters and their totals."""
        outlines = []
        if crop := self.crop:
            left, top, right, bottom = crop.xyxy
            outlines.append(Outline([(left, top), (right, top), (right, bottom), (left, bottom)], True))
        for counter in self.counters:
            totals = ", ".join(f"{count} {direction}" for direction, count in self.counts[counter.name].items())
            outlines.append(Outline(counter.points, counter.kind == "zone", f"{counter.name}: {totals}"))
        image, found = self._copy_of(self.image), self.detections
        draw(image, found.xyxy, found.names, found.figures(), outlines)
        return image

    @cached_property
    def drawn(self) -> Bgr:
        """As `draw`, but made once for all the outputs."""
        return self.draw()

    def release(self) -> None:
        """Called once every output has had it."""
        vars(self).pop("drawn", None)
        if self.frame.released:
            vars(self).pop("image", None)
        self.frame.release()

    def _copy_of(self, image: Bgr) -> Bgr:
        """There is no room for a copy of a very large picture."""
        return image if self.frame.released else image.copy()


class Thinning:
    """Keeps the first frame of every so many seconds, so that at most `rate` a second are left."""

    def __init__(self, rate: float | None) -> None:
        self._rate, self._last_slot = rate, -1

    def keeps(self, seconds: float) -> bool:
        if not self._rate:
            return True
        last_slot, self._last_slot = self._last_slot, math.floor(seconds * self._rate + 1e-3)
        return self._last_slot != last_slot


class Output(ABC):
    """Called on the main thread, in order."""

    problem: str | None = None  # why it is not writing at the moment

    @abstractmethod
    def write(self, result: Result) -> None: ...

    def idle(self) -> None:  # noqa: B027
        """Called a few times a second while no result comes."""

    def close(self) -> None:  # noqa: B027
        """Finish whatever was being written."""
