"""Frame rate and latency: measured per source, and shown as a live line."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from logging import getLogger

from tqdm import tqdm

from asd_runtime.cameras.frames import Output, Result, Source

log = getLogger(__name__)

_WINDOW_SECONDS = 5.0


@dataclass
class Pace:
    """Written by the output thread. Any thread may read the plain fields."""

    frames: int = 0
    inferences: int = 0
    frames_per_second: float = 0.0
    latency_seconds: float = 0.0  # of the last frame that was inferred
    last_at: float = field(default_factory=time.monotonic)
    _recent: deque[float] = field(default_factory=deque)

    def add(self, result: Result) -> None:
        self.last_at = now = time.monotonic()
        self.frames += 1
        self._recent.append(now)
        while len(self._recent) > 2 and now - self._recent[0] > _WINDOW_SECONDS:
            self._recent.popleft()
        if now > self._recent[0]:
            self.frames_per_second = (len(self._recent) - 1) / (now - self._recent[0])
        if result.inferred:
            self.inferences += 1
            self.latency_seconds = result.latency_seconds

    @property
    def age_seconds(self) -> float:
        return time.monotonic() - self.last_at


class StatusLine(Output):
    def __init__(self, sources: Sequence[Source], max_frames: int | None, *, visible: bool = True) -> None:
        self.paces = {source: Pace() for source in sources}
        counts = [min(filter(None, (source.frame_count, max_frames)), default=0) for source in sources]
        total = sum(counts) if all(counts) else None
        shape = (
            "{percentage:3.0f}% |{bar:20}| {n_fmt}/{total_fmt}, {remaining} left{postfix}"
            if total
            else "frame {n_fmt}{postfix}"
        )
        self._bar = tqdm(total=total, bar_format=shape, disable=None if visible else True, leave=False, miniters=1)
        self._started = time.monotonic()

    def write(self, result: Result) -> None:
        pace = self.paces[result.frame.source]
        pace.add(result)
        rate = sum(each.frames_per_second for each in self.paces.values())
        self._bar.set_postfix_str(
            f"{rate:.1f} fps, {1000 * pace.latency_seconds:.0f} ms, {len(result.detections)} objects", refresh=False
        )
        self._bar.update()

    def close(self) -> None:
        self._bar.close()
        if (frames := sum(pace.frames for pace in self.paces.values())) > 2:
            log.info("%d frames, %.1f a second.", frames, frames / (time.monotonic() - self._started))
