"""Saving the counts as they come, and printing them at the end."""

import time
from collections.abc import Sequence
from logging import getLogger

from asd_runtime.cameras.camera import Camera
from asd_runtime.cameras.frames import Output, Result
from asd_runtime.common.errors import AsdError, MachineError

log = getLogger(__name__)

_BATCH_SECONDS = 1.0  # Events wait this long for others.
_QUIET_SECONDS = 15.0  # With none, only the time that was watched is new.


class Counts(Output):
    def __init__(self, cameras: Sequence[Camera]) -> None:
        self._cameras = cameras
        self._saved_at = time.monotonic()

    def write(self, result: Result) -> None:
        self.idle()

    def idle(self) -> None:
        has_news = any(camera.counting.ledger.has_unsaved for camera in self._cameras)
        if time.monotonic() - self._saved_at >= (_BATCH_SECONDS if has_news else _QUIET_SECONDS):
            self._save()

    def close(self) -> None:
        self._save()
        for camera in self._cameras:
            rows = camera.counting.totals()
            for counter, counts in camera.counting.counts().items():
                for direction, count in counts.items():
                    own = [row for row in rows if (row["counter"], row["direction"]) == (counter, direction)]
                    for what in [f"{row['total']} {row['name']}" for row in own] or [str(count)]:
                        log.info("%s, %s: %s %s", camera.name, counter, what, direction)
        if self.problem:
            raise MachineError("The last counts were not saved", "See why above.")

    def _save(self) -> None:
        """Counts that cannot be saved wait for the next call."""
        self._saved_at = time.monotonic()
        try:
            for camera in self._cameras:
                camera.counting.ledger.save()
        except AsdError as error:
            if not self.problem:
                log.warning("Totals are counted but not saved. %s", error)
            self.problem = f"Totals are counted but not saved. {error}"
        else:
            self.problem = None
