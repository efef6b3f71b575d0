"""How a camera is doing: its pace, its cost, and whether results still come."""

import time
from collections import deque
from typing import NamedTuple

from asd_runtime.cameras.frames import Result

_WINDOW_SECONDS = 5.0
_SILENCE_SECONDS = 5.0


class _Mark(NamedTuple):
    """Where things stood after a result."""

    at: float
    frame_index: int
    computed_frames: float


class Health:
    """One thread adds to it. Any thread may read it."""

    def __init__(self) -> None:
        self.frames = 0
        self.inferences = 0  # frames of which any part was computed
        self.computed_frames = 0.0  # the work done, in whole frames
        # Of the last frame:
        self.latency_seconds = 0.0
        self.stale_seconds = 0.0
        # Over the last few seconds:
        self.frames_per_second = 0.0
        self.computed_share = 1.0
        self.source_interval_seconds = 0.0  # between the source's frames, including those that were passed over
        self._last_at = -float("inf")
        self._recent: deque[_Mark] = deque()

    def add(self, result: Result) -> None:
        self._last_at = now = time.monotonic()
        self.frames += 1
        self.inferences += result.computed_share > 0
        self.computed_frames += result.computed_share
        self.latency_seconds, self.stale_seconds = result.latency_seconds, result.stale_seconds
        self._recent.append(_Mark(now, result.frame.index, self.computed_frames))
        while len(self._recent) > 2 and now - self._recent[0].at > _WINDOW_SECONDS:
            self._recent.popleft()
        first, results = self._recent[0], len(self._recent) - 1
        if now > first.at:
            self.frames_per_second = results / (now - first.at)
            self.computed_share = (self.computed_frames - first.computed_frames) / results
            self.source_interval_seconds = (now - first.at) / max(result.frame.index - first.frame_index, 1)

    def is_flowing(self, round_seconds: float) -> bool:
        """Whether results still come, given how long the detector takes to get round to every camera."""
        return time.monotonic() - self._last_at < max(_SILENCE_SECONDS, 3 * round_seconds)
