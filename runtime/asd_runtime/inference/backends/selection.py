"""Choosing the fastest back end and precision that give right answers on this machine."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from logging import getLogger
from typing import TypeVar

from asd_runtime.bundle.contract import GraphName, precision_of
from asd_runtime.bundle.folder import Bundle
from asd_runtime.common.errors import AsdError
from asd_runtime.common.machine import has_nvidia_gpu
from asd_runtime.inference.backends.base import Backend, GraphFailedError, LoadedGraph, TokenBackend, UnavailableError
from asd_runtime.inference.backends.checking import open_checked, open_checked_tokens, passed_check
from asd_runtime.inference.backends.racing import Entrant, Race
from asd_runtime.inference.backends.table import AUTO, BACKENDS, FASTEST, PRECISION_CHOICES, BackendRow, backend_choices

log = getLogger(__name__)

Loaded = TypeVar("Loaded", bound=LoadedGraph)

_BITS = {"int8": 8, "fp16": 16, "fp32": 32}


@dataclass(frozen=True)
class BackendChoice:
    """What the user asked for. A back end that is asked for by name is the only one tried."""

    name: str = AUTO
    precision: str | None = None  # None takes the bundle's, or else the back end's.

    def __post_init__(self) -> None:
        for value, known in ((self.name, backend_choices()), (self.precision or FASTEST, PRECISION_CHOICES)):
            if value not in known:
                raise AsdError(f"{value!r} is not a known back end or precision", f"Use one of: {', '.join(known)}.")

    def open(self, bundle: Bundle) -> Backend:
        """The first back end that opens and passes its check."""
        *optional, last = self._rows()
        for row in optional:
            try:
                if self._is_worth_trying(row, bundle, tokens=False):
                    return self._open_on(row, bundle, open_checked)
            except (UnavailableError, GraphFailedError) as error:
                _report_unused(row, error)
        return self._open_on(last, bundle, open_checked)

    def open_tokens(self, bundle: Bundle) -> TokenBackend | None:
        """The token graph, on the first back end that this machine has. None means that frames are computed whole."""
        if bundle.manifest.tokens is None:
            return None
        for row in self._rows():
            try:
                if not self._is_worth_trying(row, bundle, tokens=True):
                    continue
                if row.builds_engines and not any(passed_check(row, bundle, graph).known() for graph in row.graphs):
                    # Otherwise the first lesson would stop every camera for as long as a build takes.
                    self._open_on(row, bundle, open_checked).close()
                return self._open_on(row, bundle, open_checked_tokens)
            except UnavailableError as error:
                _report_unused(row, error)
            except GraphFailedError as error:
                # Whole frames on a GPU are faster than tokens on the CPU, so the next back end is not tried.
                log.warning("Every frame will be computed whole, which is slower: %s", error)
                break
        return None

    def _rows(self) -> list[BackendRow]:
        return [row for row in BACKENDS if self.name in (AUTO, row.name)]

    def _is_worth_trying(self, row: BackendRow, bundle: Bundle, *, tokens: bool) -> bool:
        if not row.must_win_race or self.name != AUTO:
            return True
        return bool(self._graphs(row, bundle)) and _race_against_last(row, bundle, tokens=tokens).challenger_wins()

    def _open_on(
        self, row: BackendRow, bundle: Bundle, open_graph: Callable[[BackendRow, Bundle, GraphName], Loaded]
    ) -> Loaded:
        if not (graphs := self._graphs(row, bundle)):
            raise UnavailableError(
                f"The {row.name} back end runs only {row.default_precision.upper()}",
                "Leave out --precision, and use a bundle that was exported with --calibration.",
            )
        *risky, safest = graphs
        for graph in risky:
            try:
                return open_graph(row, bundle, graph)
            except GraphFailedError as error:
                log.warning("%s. Trying a safer graph.", error.cause)
        return open_graph(row, bundle, safest)

    def _graphs(self, row: BackendRow, bundle: Bundle) -> list[GraphName]:
        """The graphs to try, in order."""
        graphs = [graph for graph in row.graphs if graph in bundle.manifest.graphs]
        precision = None if self.precision == FASTEST else self.precision or bundle.manifest.precision
        if precision:
            return _as_exact_as(precision, graphs)
        usual = _as_exact_as(row.default_precision, graphs)
        if graphs == usual:
            return usual
        race = Race(bundle, Entrant(row, graphs[0]), Entrant(row, usual[0]))
        if self.precision == FASTEST:
            race.hold()
        return graphs if race.was_won() else usual


def hold_races(bundle: Bundle) -> None:
    """Find out now which back end is fastest on this CPU, so that the first run need not."""
    for row in BACKENDS:
        if row.must_win_race and row.graphs[0] in bundle.manifest.graphs and not has_nvidia_gpu():
            with suppress(UnavailableError):
                for tokens in (False, True):
                    _race_against_last(row, bundle, tokens=tokens).challenger_wins()


def build_engines(bundle: Bundle) -> None:
    """Open each back end that builds engines, where it is present, so that the first run starts at once."""
    for row in BACKENDS:
        if not row.builds_engines:
            continue
        try:
            choice = BackendChoice(row.name)
            choice.open(bundle).close()
            if tokens := choice.open_tokens(bundle):
                tokens.close()
        except UnavailableError as error:
            report = log.info if has_nvidia_gpu() else log.debug
            report("No %s engine was built: %s", row.name, error)
        except GraphFailedError as error:
            log.warning("The bundle is sound, but has no %s engine: %s", row.name, error)


def _race_against_last(row: BackendRow, bundle: Bundle, *, tokens: bool) -> Race:
    return Race(bundle, Entrant(row, row.graphs[0]), Entrant(BACKENDS[-1], BACKENDS[-1].graphs[0]), tokens)


def _as_exact_as(precision: str, graphs: list[GraphName]) -> list[GraphName]:
    return [graph for graph in graphs if _BITS[precision_of(graph)] >= _BITS[precision]]


def _report_unused(row: BackendRow, error: AsdError) -> None:
    report = log.warning if has_nvidia_gpu() and not row.must_win_race else log.debug
    report("Not using the %s back end: %s", row.name, error)
