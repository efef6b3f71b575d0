"""Letting a live run outlast one of its outputs."""

import time
from logging import getLogger

from asd_runtime.cameras.frames import Output, Result
from asd_runtime.common.errors import AsdError, MachineError, describe

log = getLogger(__name__)

RETRY_SECONDS = 60.0


class Surviving(Output):
    """An output whose failure, such as a full disk, stops neither the counting nor the other outputs.

    The failure is reported at once, and again as the run's error at its end. Writing is tried again now and then.
    """

    def __init__(self, output: Output, title: str) -> None:
        self._output, self._title = output, title
        self._paused_until = 0.0
        self._has_failed = False

    def write(self, result: Result) -> None:
        if time.monotonic() < self._paused_until:
            return
        try:
            self._output.write(result)
        except (AsdError, OSError) as error:
            problem = f"{self._title} has stopped. {describe(error)}"
            if not self.problem:
                log.warning("%s The rest goes on, and it is tried again every minute.", problem)
            self.problem, self._has_failed = problem, True
            self._paused_until = time.monotonic() + RETRY_SECONDS
        else:
            if self.problem:
                log.info("%s has started again.", self._title)
            self.problem = None

    def close(self) -> None:
        self._output.close()
        if self._has_failed:
            raise MachineError(f"{self._title} is not complete", "See why above.")
