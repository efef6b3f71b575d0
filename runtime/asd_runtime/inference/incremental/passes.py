"""Giving each view a place for its keys and values, and running the tokens that were chosen."""

import math
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from asd_runtime.bundle.contract import Regions
from asd_runtime.bundle.tokens import CLASS_TOKEN, TokenInputs, TokenShape
from asd_runtime.common.arrays import Array, Bgr
from asd_runtime.inference.backends.base import TokenBackend
from asd_runtime.inference.incremental.memory import ViewMemory

_SMALLEST_GPU_PASS = 32  # tokens
_FEWEST_TO_SPLIT = 4  # views


@dataclass(eq=False)
class Work:
    """The patches to compute in one view's frame."""

    memory: ViewMemory
    image: Bgr | None  # None for a frame that was passed over
    chosen: Array  # a mask over patches


@dataclass
class _Group:
    """Views that share a cache, and so their passes. A place is free again once nobody holds its view."""

    cache: Any
    places: list["weakref.ref[ViewMemory]"]

    def views(self) -> list[ViewMemory | None]:
        return [place() for place in self.places]


class Passes:
    def __init__(self, backend: TokenBackend, shape: TokenShape) -> None:
        self._backend, self._shape = backend, shape
        self._groups: list[_Group] = []
        self.seconds_per_token = 0.0  # in the larger passes of late

    def make_room(self, views: Sequence[ViewMemory]) -> None:
        """Find a place for each view that has none. On a GPU, those that come together will share their passes."""
        placed = {view for group in self._groups for view in group.views()}
        waiting = [view for view in views if view not in placed]
        for group in self._groups:
            for index, view in enumerate(group.views()):
                if waiting and view is None:
                    group.places[index] = weakref.ref(waiting.pop(0))
        if not self._backend.on_gpu:
            self._groups = [group for group in self._groups if any(group.views())]
        size = self._group_size(len(waiting))
        for start in range(0, len(waiting), size):
            together = waiting[start : start + size]
            self._groups.append(_Group(self._backend.new_cache(len(together)), list(map(weakref.ref, together))))

    def run(self, choices: Mapping[ViewMemory, Callable[[], Work]]) -> dict[ViewMemory, Work]:
        """Choose each view's patches, compute them, and store their regions. A GPU adds patches to fill its pass.

        A group's patches are chosen only when its turn comes, so on a GPU that overlaps the pass before.
        """
        works: dict[ViewMemory, Work] = {}
        under_way: deque[tuple[list[Work | None], Array, float]] = deque()

        def passes() -> Iterator[tuple[Any, TokenInputs]]:
            for group in self._groups:
                views = group.views()
                works.update({view: choices[view]() for view in views if view and view in choices})
                in_order = [works[view] if view in works and works[view].image is not None else None for view in views]
                if any(work and work.chosen.any() for work in in_order):
                    tokens = self._tokens_of(in_order)
                    under_way.append((in_order, tokens, time.perf_counter()))
                    yield group.cache, self._shape.inputs([work.image if work else None for work in in_order], tokens)

        for regions in self._backend.run_each(passes()):
            in_order, tokens, started = under_way.popleft()
            self._note_time(time.perf_counter() - started, tokens.size)
            _store(in_order, tokens, regions)
        return works

    def _group_size(self, views: int) -> int:
        """Many views make at least two groups, so that a GPU has one's pass to run while the other's is made."""
        if not self._backend.on_gpu or not views:
            return 1
        return min(self._shape.most_views, math.ceil(views / 2) if views >= _FEWEST_TO_SPLIT else views)

    def _tokens_of(self, works: Sequence[Work | None]) -> Array:
        count = self._pass_size(1 + max(int(work.chosen.sum()) for work in works if work))
        # A view with no frame in this pass repeats its class token, which changes none of its regions.
        tokens = np.full((len(works), count), CLASS_TOKEN)
        for row, work in zip(tokens, works, strict=True):
            if work:
                work.chosen = work.memory.chooser.topped_up(work.chosen, count - 1)
                row[1:] = np.flatnonzero(work.chosen) + 1
        return tokens

    def _pass_size(self, tokens: int) -> int:
        """A GPU's passes are of 32, 48, 64, 96, 128… tokens, since each new size costs it a capture."""
        if not self._backend.on_gpu:
            return tokens
        power = max(_SMALLEST_GPU_PASS, 1 << (tokens - 1).bit_length())
        size = power * 3 // 4 if _SMALLEST_GPU_PASS < tokens <= power * 3 // 4 else power
        return min(size, self._shape.patches + 1)

    def _note_time(self, seconds: float, tokens: int) -> None:
        if tokens >= self._shape.patches // 8:  # A small pass is mostly fixed costs.
            each = seconds / tokens
            self.seconds_per_token = 0.8 * self.seconds_per_token + 0.2 * each if self.seconds_per_token else each


def _store(works: Sequence[Work | None], tokens: Array, regions: Regions) -> None:
    for work, row, features, boxes in zip(works, tokens, *regions, strict=True):
        if work:
            patches = row[1:] - 1
            work.memory.store(patches, Regions(features[1:], boxes[1:]))
            work.memory.chooser.computed(patches)
