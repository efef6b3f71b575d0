"""What a run reports of itself: the status line, and its figures at the end."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from logging import getLogger
from statistics import fmean

from tqdm import tqdm

from asd_runtime.cameras.camera import Camera
from asd_runtime.cameras.frames import Output, Result, Source

log = getLogger(__name__)

_WITH_AN_END = "{percentage:3.0f}% |{bar:20}| {n_fmt}/{total_fmt}, {remaining} left{postfix}"
_ENDLESS = "frame {n_fmt}{postfix}"


class StatusLine(Output):
    def __init__(self, cameras: Sequence[Camera], max_frames: int | None, *, visible: bool = True) -> None:
        self._healths = [camera.health for camera in cameras]
        counts = [min(filter(None, (camera.source.frame_count, max_frames)), default=0) for camera in cameras]
        total = sum(counts) if all(counts) else None
        shape = _WITH_AN_END if total else _ENDLESS
        self._bar = tqdm(
            total=total, bar_format=shape, disable=None if visible else True, leave=False, miniters=1, smoothing=0
        )
        self._started, self._is_limited = time.monotonic(), bool(max_frames)
        self._done: Counter[Source] = Counter()

    def write(self, result: Result) -> None:
        if result.frame.is_lost:
            return
        rate = sum(health.frames_per_second for health in self._healths)
        parts = [f"{rate:.1f} fps", f"{1000 * result.latency_seconds:.0f} ms", f"{len(result.detections)} objects"]
        if not result.frame.source.still:
            parts.append(f"{fmean(health.computed_share for health in self._healths):.0%} of tokens")
        if result.stale_seconds:
            parts.append(f"{result.stale_seconds:.1f} s stale")
        self._bar.set_postfix_str(", ".join(parts), refresh=False)
        # A file's frames are counted by their numbers, which covers those that --fps passes over.
        source = result.frame.source
        done = self._done[source] + 1 if source.live or self._is_limited else result.frame.index + 1
        if (
            not self._done[source] and not self._bar.disable
        ):  # What an earlier run did says nothing of the time that is left.
            self._bar.initial += done - 1
        self._bar.update(min(done - self._done[source], (self._bar.total or math.inf) - self._bar.n))
        self._done[source] = done

    def close(self) -> None:
        self._bar.close()
        frames = sum(health.frames for health in self._healths)
        if frames > 2:
            rate = frames / (time.monotonic() - self._started)
            share = sum(health.computed_frames for health in self._healths) / frames
            saving = f", computing {share:.0%} of the tokens" if share < 1 else ""
            log.info("%d frames, %.1f a second%s.", frames, rate, saving)
