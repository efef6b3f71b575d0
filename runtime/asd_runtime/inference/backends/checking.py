"""Opening a graph, and holding it to the bundle's reference outputs."""

from collections.abc import Callable
from contextlib import ExitStack

from asd_runtime.bundle.contract import GraphName
from asd_runtime.bundle.folder import Bundle
from asd_runtime.bundle.tokens import SUFFIX
from asd_runtime.common.home import Fact
from asd_runtime.inference.backends.base import Backend, GraphFailedError, LoadedGraph, TokenBackend
from asd_runtime.inference.backends.parity import Reference
from asd_runtime.inference.backends.table import BackendRow


def open_checked(row: BackendRow, bundle: Bundle, graph: GraphName) -> Backend:
    backend = row.module().open_graph(bundle, graph)
    _check(row, bundle, graph, backend, lambda reference: reference.drift(backend))
    return backend


def open_checked_tokens(row: BackendRow, bundle: Bundle, graph: GraphName) -> TokenBackend:
    backend = row.module().open_token_graph(bundle, graph)
    _check(row, bundle, graph + SUFFIX, backend, lambda reference: reference.token_drift(backend, bundle.token_shape()))
    return backend


def passed_check(row: BackendRow, bundle: Bundle, graph: str) -> Fact:
    return Fact("passed", row.name, row.module().device_key(), bundle.graph_key(graph))


def _check(
    row: BackendRow, bundle: Bundle, graph: str, backend: LoadedGraph, drift_from: Callable[[Reference], str | None]
) -> None:
    """Compare what a graph gives with the bundle's reference outputs. One that fails is closed."""
    with ExitStack() as on_failure:
        on_failure.callback(backend.close)
        passed = passed_check(row, bundle, graph)
        if not (row.remembers_checks and passed.known()) and (drift := drift_from(Reference.load(bundle))):
            raise GraphFailedError(
                f"{backend.title} gets the {graph} graph wrong: {drift}", "Try another --backend, and asd-edge doctor."
            )
        on_failure.pop_all()
    passed.remember()
