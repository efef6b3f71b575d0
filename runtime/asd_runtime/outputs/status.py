"""What a run reports of itself: the status line, and its figures and totals at the end."""

import time
from collections.abc import Sequence
from logging import getLogger
from statistics import fmean

from tqdm import tqdm

from asd_runtime.cameras.camera import Camera
from asd_runtime.cameras.frames import Output, Result
from asd_runtime.common.errors import AsdError, MachineError

log = getLogger(__name__)

_WITH_AN_END = "{percentage:3.0f}% |{bar:20}| {n_fmt}/{total_fmt}, {remaining} left{postfix}"
_ENDLESS = "frame {n_fmt}{postfix}"


class StatusLine(Output):
    def __init__(self, cameras: Sequence[Camera], max_frames: int | None, *, visible: bool = True) -> None:
        self._healths = [camera.health for camera in cameras]
        counts = [min(filter(None, (camera.source.frame_count, max_frames)), default=0) for camera in cameras]
        total = sum(counts) if all(counts) else None
        shape = _WITH_AN_END if total else _ENDLESS
        self._bar = tqdm(total=total, bar_format=shape, disable=None if visible else True, leave=False, miniters=1)
        self._started = time.monotonic()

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
        self._bar.update()

    def close(self) -> None:
        self._bar.close()
        frames = sum(health.frames for health in self._healths)
        if frames > 2:
            rate = frames / (time.monotonic() - self._started)
            share = sum(health.computed_frames for health in self._healths) / frames
            saving = f", computing {share:.0%} of the tokens" if share < 1 else ""
            log.info("%d frames, %.1f a second%s.", frames, rate, saving)


class Totals(Output):
    """Saves totals as they change, and prints them at the end."""

    def __init__(self, cameras: Sequence[Camera]) -> None:
        self._cameras = cameras

    def write(self, result: Result) -> None:
        if result.events:
            self._save()

    def close(self) -> None:
        self._save()
        for camera in self._cameras:
            for row in camera.totals():
                log.info("%(source)s, %(counter)s: %(total)d %(name)s %(direction)s", row)
            for counter, counts in camera.counts().items():
                if counts.get("inside"):
                    log.info("%s, %s: %d inside", camera.name, counter.name, counts["inside"])
        if self.problem:
            raise MachineError("The last counts were not saved", "See why above.")

    def _save(self) -> None:
        """Counts that cannot be saved wait for the next call."""
        try:
            for camera in self._cameras:
                camera.save_totals()
        except AsdError as error:
            if not self.problem:
                log.warning("Totals are counted but not saved. %s", error)
            self.problem = f"Totals are counted but not saved. {error}"
        else:
            self.problem = None
