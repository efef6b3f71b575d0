"""Choosing the fastest back end and precision that give right answers on this machine."""

import statistics
import timeit
from contextlib import ExitStack, closing
from dataclasses import dataclass
from logging import getLogger

from asd_runtime.bundle.contract import GraphName, precision_of
from asd_runtime.bundle.folder import Bundle
from asd_runtime.common.errors import AsdError
from asd_runtime.common.home import Fact
from asd_runtime.common.machine import has_nvidia_gpu
from asd_runtime.inference.backends.base import Backend, GraphFailedError, UnavailableError
from asd_runtime.inference.backends.parity import Reference
from asd_runtime.inference.backends.table import AUTO, BACKENDS, FASTEST, PRECISION_CHOICES, BackendRow, backend_choices

log = getLogger(__name__)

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
        *optional, last = (row for row in BACKENDS if self.name in (AUTO, row.name))
        for row in optional:
            try:
                return self._open_on(row, bundle)
            except (UnavailableError, GraphFailedError) as error:
                report = log.warning if has_nvidia_gpu() else log.debug
                report("Not using the %s back end: %s", row.name, error)
        return self._open_on(last, bundle)

    def _open_on(self, row: BackendRow, bundle: Bundle) -> Backend:
        *risky, safest = self._graphs(row, bundle)
        for graph in risky:
            try:
                return _open_checked(row, bundle, graph)
            except GraphFailedError as error:
                log.warning("%s. Trying a safer graph.", error.cause)
        return _open_checked(row, bundle, safest)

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
            BackendChoice(row.name).open(bundle).close()
        except UnavailableError as error:
            report = log.info if has_nvidia_gpu() else log.debug
            report("No %s engine was built: %s", row.name, error)
        except GraphFailedError as error:
            log.warning("The bundle is sound, but has no %s engine: %s", row.name, error)


def _as_exact_as(precision: str, graphs: list[GraphName]) -> list[GraphName]:
    return [graph for graph in graphs if _BITS[precision_of(graph)] >= _BITS[precision]]


def _open_checked(row: BackendRow, bundle: Bundle, graph: GraphName) -> Backend:
    """Open a graph, and compare what it gives with the bundle's reference outputs."""
    module = row.module()
    backend = module.open_graph(bundle, graph)
    with ExitStack() as on_failure:
        on_failure.callback(backend.close)
        passed = Fact("passed", row.name, module.device_key(), bundle.graph_key(graph))
        if not passed.known() and (drift := Reference.load(bundle).drift(backend)):
            raise GraphFailedError(
                f"{backend.title} gets the {graph} graph wrong: {drift}", "Try another --backend, and asd-edge doctor."
            )
        on_failure.pop_all()
    if row.remembers_checks:
        passed.remember()
    return backend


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
