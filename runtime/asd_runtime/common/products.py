"""Matrix products between two passes of the network.

They run on one thread. BLAS's others would spin for 0.1 s afterwards, on the cores that the network needs next.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from asd_runtime.common.arrays import Floats

_controller = cache(ThreadpoolController)


class _SharedLimit:
    """The limit is the whole process's, so the first to come sets it and the last to go restores it."""

    def __init__(self) -> None:
        self._lock, self._holders, self._restoring = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._restoring.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._restoring.close()


one_thread = _SharedLimit().held


def product(first: Floats, second: Floats) -> Floats:
    with one_thread():
        return first @ second
