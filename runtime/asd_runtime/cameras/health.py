"""How a camera is doing: its pace, and whether results still come."""

import time
from collections import deque

from asd_runtime.cameras.frames import Result

_WINDOW_SECONDS = 5.0
_SILENCE_SECONDS = 5.0


class Health:
    """One thread adds to it. Any thread may read it."""

    def __init__(self) -> None:
        self.frames = 0
        self.frames_per_second = 0.0
        self.latency_seconds = 0.0  # of the last frame
        self._last_at = -float("inf")
        self._recent: deque[float] = deque()  # when each result came

    def add(self, result: Result) -> None:
        self._last_at = now = time.monotonic()
        self.frames += 1
        self.latency_seconds = result.latency_seconds
        self._recent.append(now)
        while len(self._recent) > 2 and now - self._recent[0] > _WINDOW_SECONDS:
            self._recent.popleft()
        if now > self._recent[0]:
            self.frames_per_second = (len(self._recent) - 1) / (now - self._recent[0])

    def is_flowing(self, round_seconds: float) -> bool:
        """Whether results still come, given how long the detector takes to get round to every camera."""
        return time.monotonic() - self._last_at < max(_SILENCE_SECONDS, 3 * round_seconds)
