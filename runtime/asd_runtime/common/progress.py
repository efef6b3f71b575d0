"""Progress bars, on standard error and only where a person is watching."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], doing: str, unit: str = "picture") -> Iterable[Item]:
    return tqdm(items, desc=doing, unit=unit, disable=None, leave=False, delay=0.5)


@contextmanager
def ticking(doing: str) -> "Iterator[tqdm[Any]]":
    """A bar whose clock runs even while a long call reports nothing."""
    done = threading.Event()
    with tqdm(desc=doing, unit="step", disable=None, leave=False) as bar:

        def tick() -> None:
            while not done.wait(1):
                bar.refresh()

        threading.Thread(target=tick, daemon=True).start()
        try:
            yield bar
        finally:
            done.set()
