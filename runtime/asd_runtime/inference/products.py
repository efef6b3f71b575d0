"""Matrix products between two passes of the network."""

import threading
from functools import cache

from threadpoolctl import ThreadpoolController

from asd_runtime.common.arrays import Floats

_controller = cache(ThreadpoolController)
_lock = threading.Lock()  # The limit is the whole process's, so two threads must not set and restore it at once.


def product(first: Floats, second: Floats) -> Floats:
    """`first @ second`, on one thread.

    BLAS's other threads would spin for a tenth of a second afterwards, on the cores that the network needs next.
    """
    with _lock, _controller().limit(limits=1, user_api="blas"):
        return first @ second
