"""What flows through the camera loop: sources give frames, cameras make results of them, and outputs take those."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any, TypeAlias

import numpy as np

from asd_runtime.common.arrays import Bgr
from asd_runtime.inference.detections import Detections
from asd_runtime.pictures.geometry import Crop
from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.counting import Event

VIDEO_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".webm")

# Most of a live stream's frames are never looked at, so their colours are converted only when they are.
Pixels: TypeAlias = Bgr | Callable[[], Bgr]


class Source(ABC):
    name: str  # safe to show: it has no password
    address: str | None = None  # the URL or pipeline as it was typed, which is never shown
    live: bool = False  # A live source never ends, and only its newest frame matters.
    still: bool = False  # Its frames are unrelated pictures.
    path: Path | None = None
    frame_rate: float = 30.0
    frame_count: int | None = None
    problem: str | None = None  # why it gives no frames at the moment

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
    connection: int = 0  # Counts a live source's connections.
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
    def clock(self) -> float:
        """Seconds that never run backwards, as a board's wall clock does when it finds the network."""
        return self.taken_at if self.source.live else self.time


@dataclass(frozen=True, eq=False)
class Result:
    frame: Frame
    detections: Detections
    events: tuple[Event, ...] = ()
    computed_share: float = 1.0  # of the frame's tokens
    stale_seconds: float = 0.0  # how long the oldest change that there was no time for has waited
    tiles: tuple[Crop, ...] = ()
    latency_seconds: float = 0.0  # from capture for a live source, from the start of inference for a file
    crop: Crop | None = None
    counts: dict[Counter, dict[str, int]] = field(default_factory=dict)  # each counter's totals, by direction
    inside: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # each zone's tracks, as they are in JSON


class Output(ABC):
    """Called on the main thread, in order."""

    problem: str | None = None  # why it is not writing at the moment

    @abstractmethod
    def write(self, result: Result) -> None: ...

    def idle(self) -> None:  # noqa: B027
        """Called a few times a second while no result comes."""

    def close(self) -> None:  # noqa: B027
        """Finish whatever was being written."""
