"""Timing two ways to run a bundle against each other, once for each machine."""

import math
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from logging import getLogger
from timeit import timeit

import numpy as np

from asd_runtime.bundle.contract import GraphName, precision_of
from asd_runtime.bundle.folder import Bundle
from asd_runtime.bundle.tokens import SUFFIX
from asd_runtime.common.home import Fact
from asd_runtime.inference.backends.base import GraphFailedError
from asd_runtime.inference.backends.checking import open_checked, open_checked_tokens
from asd_runtime.inference.backends.parity import Reference
from asd_runtime.inference.backends.table import BackendRow

log = getLogger(__name__)

_WINNING_MARGIN = 0.05
_LEAST_ROUNDS, _MOST_ROUNDS, _ENOUGH_SECONDS = 6, 60, 1.5
_TOO_QUICK_TO_MATTER_SECONDS = 0.005  # On a CPU, a second runtime would cost more to load than it could ever save.
_USUAL_TOKEN_SHARE = 0.08  # of a fixed camera's patches, in one pass

Run = Callable[[], object]


@dataclass(frozen=True)
class Entrant:
    row: BackendRow
    graph: GraphName


@dataclass(frozen=True)
class Race:
    bundle: Bundle
    challenger: Entrant
    holder: Entrant
    tokens: bool = False  # whether it is between their token graphs

    def challenger_wins(self) -> bool:
        """The race is held if it has not been yet."""
        if not self._fact("won").known() and not self._fact("lost").known():
            self.hold()
        return self.was_won()

    def was_won(self) -> bool:
        return self._fact("won").known()

    def hold(self) -> None:
        challenger_seconds, holder_seconds = self._seconds()
        has_won = challenger_seconds < (1 - _WINNING_MARGIN) * holder_seconds
        self._fact("lost" if has_won else "won").forget()
        self._fact("won" if has_won else "lost").remember()

    def _fact(self, outcome: str) -> Fact:
        graph, row = self.challenger.graph + SUFFIX * self.tokens, self.challenger.row
        return Fact(f"{outcome} the race", row.name, row.module().device_key(), self.bundle.graph_key(graph))

    def _seconds(self) -> tuple[float, float]:
        """The challenger's and the holder's. One that does not work takes for ever."""
        with ExitStack() as opened:
            if not (holder := self._prepared(self.holder, opened)):
                return 0, math.inf
            is_quick = min(timeit(holder, number=1) for _ in range(3)) < _TOO_QUICK_TO_MATTER_SECONDS
            if is_quick and self.challenger.row != self.holder.row:
                return math.inf, 0
            if not (challenger := self._prepared(self.challenger, opened)):
                return math.inf, 0
            seconds = _in_turns(challenger, holder)
        for entrant, each in zip((self.challenger, self.holder), seconds, strict=True):
            work = "a video's frame" if self.tokens else "a picture"
            log.info("%s takes %.1f ms for %s at %s.", entrant.row.name, 1000 * each, work, precision_of(entrant.graph))
        return seconds

    def _prepared(self, entrant: Entrant, opened: ExitStack) -> Run | None:
        try:
            if self.tokens:
                return self._token_run(entrant, opened)
            backend = opened.enter_context(closing(open_checked(entrant.row, self.bundle, entrant.graph)))
        except GraphFailedError as error:
            log.warning("%s.", error.cause)
            return None
        reference = Reference.load(self.bundle)
        backend.image[...] = reference.image
        backend.set_classes(reference.classes.padded())
        return backend.run

    def _token_run(self, entrant: Entrant, opened: ExitStack) -> Run:
        backend = opened.enter_context(closing(open_checked_tokens(entrant.row, self.bundle, entrant.graph)))
        shape, image = self.bundle.token_shape(), Reference.load(self.bundle).image
        run = partial(backend.run, backend.new_cache(1))
        usual, generator = math.ceil(_USUAL_TOKEN_SHARE * shape.patches), np.random.default_rng(0)
        # A camera's passes differ in size from frame to frame, and a runtime may pay for each new one.
        return lambda: run(shape.inputs([image], np.arange(generator.integers(1, 2 * usual + 1))[None]))


def _in_turns(challenger: Run, holder: Run) -> tuple[float, float]:
    """The median seconds of each. They take turns, so that a busy spell of the machine hits both alike."""
    rounds: list[tuple[float, float]] = []
    deadline = time.monotonic() + _ENOUGH_SECONDS
    while len(rounds) < _LEAST_ROUNDS or (len(rounds) < _MOST_ROUNDS and time.monotonic() < deadline):
        rounds.append((timeit(challenger, number=1), timeit(holder, number=1)))
    first, second = zip(*rounds[len(rounds) // 3 :], strict=True)  # The first runs raise the clock.
    return statistics.median(first), statistics.median(second)
