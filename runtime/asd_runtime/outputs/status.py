"""What a run reports of itself: the status line, and its figures and totals at the end."""

import time
from collections.abc import Sequence
from logging import getLogger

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
        rate = sum(health.frames_per_second for health in self._healths)
        self._bar.set_postfix_str(
            f"{rate:.1f} fps, {1000 * result.latency_seconds:.0f} ms, {len(result.detections)} objects", refresh=False
        )
        self._bar.update()

    def close(self) -> None:
        self._bar.close()
        frames = sum(health.frames for health in self._healths)
        if frames > 2:
            log.info("%d frames, %.1f a second.", frames, frames / (time.monotonic() - self._started))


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
