"""The back end, and the one thread that may use it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from logging import getLogger
from typing import ParamSpec, TypeVar

from asd_runtime.bundle.contract import precision_of
from asd_runtime.common.errors import AsdError
from asd_runtime.inference.backends.base import Backend, LoadedGraph, TokenBackend

log = getLogger(__name__)

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Loaded = TypeVar("Loaded", bound=LoadedGraph | None)


class Runner:
    """Any thread may call it. Calls take turns on a thread of its own, because a CUDA context belongs to one.

    Each graph is opened when first needed. Managing classes by name loads neither, and a camera only the token graph.
    """

    def __init__(
        self,
        open_backend: Callable[[], Backend],
        open_tokens: Callable[[], TokenBackend | None] = lambda: None,
        *,
        announce: bool = True,
    ) -> None:
        self._announce = announce
        self._opened: list[LoadedGraph] = []
        # These two are for work that is passed to `call`.
        self.backend = cache(lambda: self._keep(open_backend()))
        self.token_backend = cache(lambda: self._keep(open_tokens()))
        self._closed = False
        self._thread = ThreadPoolExecutor(1, "asd-network")

    def call(self, work: Callable[Arguments, Answer], *arguments: Arguments.args, **named: Arguments.kwargs) -> Answer:
        """Run `work` on the back end's thread, and wait for its answer."""
        if self._closed:
            raise AsdError("The detector is closed", "Use it inside its `with` block.")
        return self._thread.submit(work, *arguments, **named).result()

    def title(self, *, tokens: bool) -> str:
        """The back end's name and precision: the token graph's if that is asked for and there is one."""
        return self.call(lambda: _title((tokens and self.token_backend()) or self.backend()))

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        with suppress(RuntimeError):  # At exit, as from `atexit`, Python has ended the thread already.
            self._thread.submit(self._close_all)
        # One that is still being opened may be minutes into an engine's build.
        self._thread.shutdown(wait=bool(self._opened))

    def _keep(self, backend: Loaded) -> Loaded:
        if isinstance(backend, LoadedGraph):
            report = log.info if self._announce and not self._opened else log.debug
            report("Running on %s.", _title(backend))
            self._opened.append(backend)
        return backend

    def _close_all(self) -> None:
        for backend in reversed(self._opened):
            backend.close()


def _title(backend: LoadedGraph) -> str:
    return f"{backend.title}, {precision_of(backend.graph).upper()}"
