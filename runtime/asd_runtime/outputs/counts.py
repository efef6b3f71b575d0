"""Saving totals as they change, and printing them at the end."""

from logging import getLogger

from asd_runtime.cameras.frames import Output, Result
from asd_runtime.tracking.counting import Counting

log = getLogger(__name__)


class Totals(Output):
    def __init__(self, counting: Counting) -> None:
        self._counting = counting

    def write(self, result: Result) -> None:
        if result.events:
            self._counting.save()

    def close(self) -> None:
        self._counting.save()
        for row in self._counting.totals():
            log.info("%(source)s, %(counter)s: %(total)d %(name)s %(direction)s", row)
