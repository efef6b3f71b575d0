"""The back end, and the one thread that may use it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from logging import getLogger
from typing import TypeVar

from asd_runtime.bundle.contract import precision_of
from asd_runtime.common.errors import AsdError
from asd_runtime.inference.backends.base import Backend

log = getLogger(__name__)

Answer = TypeVar("Answer")


class Runner:
    """Any thread may call it. Calls take turns on a thread of its own, because a CUDA context belongs to one.

    The back end is opened at the first call, so managing classes by name never loads it.
    """

    def __init__(self, open_backend: Callable[[], Backend], *, announce: bool = True) -> None:
        self._open_backend = open_backend
        self._announce = announce
        self._backend: Backend | None = None
        self._closed = False
        self._thread = ThreadPoolExecutor(1, "asd-network")

    def call(self, work: Callable[[Backend], Answer]) -> Answer:
        """Run `work` on the back end's thread, and wait for its answer."""
        if self._closed:
            raise AsdError("The detector is closed", "Use it inside its `with` block.")
        return self._thread.submit(lambda: work(self._opened())).result()

    def title(self) -> str:
        """The back end's name and precision."""
        return self.call(_title)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._thread.submit(self._close_backend)
        # One that is still being opened may be minutes into an engine's build.
        self._thread.shutdown(wait=self._backend is not None)

    def _opened(self) -> Backend:
        if self._backend is None:
            self._backend = self._open_backend()
            report = log.info if self._announce else log.debug
            report("Running on %s.", _title(self._backend))
        return self._backend

    def _close_backend(self) -> None:
        if self._backend:
            self._backend.close()


def _title(backend: Backend) -> str:
    return f"{backend.title}, {precision_of(backend.graph).upper()}"
