"""What flows through the camera loop."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

from asd_runtime.common.arrays import Bgr
from asd_runtime.inference.detections import Detections
from asd_runtime.tracking.events import Event


class Source(ABC):
    name: str  # safe to show: it has no password
    live: bool = False  # A live source never ends, and only its newest frame matters.
    still: bool = False  # Its frames are unrelated pictures.
    path: Path | None = None
    frame_rate: float = 30.0
    frame_count: int | None = None

    @abstractmethod
    def frames(self, stop: threading.Event) -> Iterator["Frame"]:
        """Raises `AsdError` if the source cannot be opened. A live source ends when its connection is lost."""


@dataclass(frozen=True, eq=False)
class Frame:
    source: Source
    image: Bgr
    index: int
    time: float  # media seconds for files, UTC epoch seconds for live sources
    file: Path | None = None  # the picture's own, in a folder of them
    taken_at: float = field(default_factory=monotonic)


@dataclass(frozen=True, eq=False)
class Result:
    frame: Frame
    detections: Detections
    events: tuple[Event, ...]
    latency_seconds: float  # from capture for a live source, from the start of inference for a file
    inferred: bool  # False if the scene had not changed, so the last boxes were used again.


class Output(ABC):
    """Called on the main thread, in order."""

    @abstractmethod
    def write(self, result: Result) -> None: ...

    def idle(self) -> None:  # noqa: B027
        """Called a few times a second while no result comes."""

    def close(self) -> None:  # noqa: B027
        """Finish whatever was being written."""
