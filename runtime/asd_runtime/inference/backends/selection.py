"""Choosing the fastest back end and precision that give right answers on this machine."""

import statistics
import timeit
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from logging import getLogger
from typing import TypeVar

from asd_runtime.bundle.contract import GraphName, precision_of
from asd_runtime.bundle.folder import Bundle
from asd_runtime.bundle.tokens import SUFFIX
from asd_runtime.common.errors import AsdError
from asd_runtime.common.home import Fact
from asd_runtime.common.machine import has_nvidia_gpu
from asd_runtime.inference.backends.base import Backend, GraphFailedError, LoadedGraph, TokenBackend, UnavailableError
from asd_runtime.inference.backends.parity import Reference
from asd_runtime.inference.backends.table import AUTO, BACKENDS, FASTEST, PRECISION_CHOICES, BackendRow, backend_choices

log = getLogger(__name__)

Loaded = TypeVar("Loaded", bound=LoadedGraph)

_BITS = {"int8": 8, "fp16": 16, "fp32": 32}
_WINNING_MARGIN = 0.05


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
                return self._open_on(row, bundle, _open_checked)
            except (UnavailableError, GraphFailedError) as error:
                _report_unused(row, error)
        return self._open_on(last, bundle, _open_checked)

    def open_tokens(self, bundle: Bundle) -> TokenBackend | None:
        """The token graph, on the first back end that this machine has. None means that frames are computed whole."""
        if bundle.manifest.tokens is None:
            return None
        for row in self._rows():
            try:
                if row.builds_engines and not any(_passed(row, bundle, graph).known() for graph in row.graphs):
                    # Otherwise the first lesson would stop every camera for as long as a build takes.
                    self._open_on(row, bundle, _open_checked).close()
                return self._open_on(row, bundle, _open_checked_tokens)
            except UnavailableError as error:
                _report_unused(row, error)
            except GraphFailedError as error:
                # Whole frames on a GPU are faster than tokens on the CPU, so the next back end is not tried.
                log.warning("Every frame will be computed whole, which is slower: %s", error)
                break
        return None

    def _rows(self) -> list[BackendRow]:
        return [row for row in BACKENDS if self.name in (AUTO, row.name)]

    def _open_on(
        self, row: BackendRow, bundle: Bundle, open_checked: Callable[[BackendRow, Bundle, GraphName], Loaded]
    ) -> Loaded:
        *risky, safest = self._graphs(row, bundle)
        for graph in risky:
            try:
                return open_checked(row, bundle, graph)
            except GraphFailedError as error:
                log.warning("%s. Trying a safer graph.", error.cause)
        return open_checked(row, bundle, safest)

    def _graphs(self, row: BackendRow, bundle: Bundle) -> list[GraphName]:
        """The graphs to try, in order."""
        graphs = [graph for graph in row.graphs if graph in bundle.manifest.graphs]
        precision = None if self.precision == FASTEST else self.precision or bundle.manifest.precision
        if precision:
            return _as_exact_as(precision, graphs)
        usual = _as_exact_as(row.default_precision, graphs)
        challenger = graphs[0]
        if challenger in usual:
            return usual
        won = Fact("won the race", row.name, row.module().device_key(), bundle.graph_key(challenger))
        if self.precision == FASTEST:
            won.forget()
            if _is_faster(row, bundle, challenger, usual[0]):
                won.remember()
        return graphs if won.known() else usual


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


def _as_exact_as(precision: str, graphs: list[GraphName]) -> list[GraphName]:
    return [graph for graph in graphs if _BITS[precision_of(graph)] >= _BITS[precision]]


def _report_unused(row: BackendRow, error: AsdError) -> None:
    report = log.warning if has_nvidia_gpu() else log.debug
    report("Not using the %s back end: %s", row.name, error)


def _open_checked(row: BackendRow, bundle: Bundle, graph: GraphName) -> Backend:
    backend = row.module().open_graph(bundle, graph)
    _check(row, bundle, graph, backend, lambda reference: reference.drift(backend))
    return backend


def _open_checked_tokens(row: BackendRow, bundle: Bundle, graph: GraphName) -> TokenBackend:
    backend = row.module().open_token_graph(bundle, graph)
    _check(row, bundle, graph + SUFFIX, backend, lambda reference: reference.token_drift(backend, bundle.token_shape()))
    return backend


def _check(
    row: BackendRow, bundle: Bundle, graph: str, backend: LoadedGraph, drift_from: Callable[[Reference], str | None]
) -> None:
    """Compare what a graph gives with the bundle's reference outputs. One that fails is closed."""
    with ExitStack() as on_failure:
        on_failure.callback(backend.close)
        passed = _passed(row, bundle, graph)
        if not (row.remembers_checks and passed.known()) and (drift := drift_from(Reference.load(bundle))):
            raise GraphFailedError(
                f"{backend.title} gets the {graph} graph wrong: {drift}", "Try another --backend, and asd-edge doctor."
            )
        on_failure.pop_all()
    passed.remember()


def _passed(row: BackendRow, bundle: Bundle, graph: str) -> Fact:
    return Fact("passed", row.name, row.module().device_key(), bundle.graph_key(graph))


def _is_faster(row: BackendRow, bundle: Bundle, challenger: GraphName, holder: GraphName) -> bool:
    seconds = {challenger: float("inf"), holder: float("inf")}
    for graph in seconds:
        try:
            with closing(_open_checked(row, bundle, graph)) as backend:
                seconds[graph] = _seconds_per_run(backend)
                log.info("%s takes %.1f ms at %s.", backend.title, 1000 * seconds[graph], precision_of(graph))
        except GraphFailedError as error:
            log.warning("%s.", error.cause)
    return seconds[challenger] < (1 - _WINNING_MARGIN) * seconds[holder]


def _seconds_per_run(backend: Backend) -> float:
    times = timeit.repeat(backend.run, repeat=60, number=1)
    return statistics.median(times[20:])  # The first runs raise the GPU's clock.
