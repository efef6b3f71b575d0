"""Giving each view a place for its keys and values, and running the tokens that were chosen."""

import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from asd_runtime.bundle.contract import Regions
from asd_runtime.bundle.tokens import CLASS_TOKEN, TokenShape
from asd_runtime.common.arrays import Array, Bgr
from asd_runtime.inference.backends.base import TokenBackend
from asd_runtime.inference.incremental.memory import ViewMemory

_SMALLEST_GPU_PASS = 32  # tokens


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
        size = self._shape.most_views if self._backend.on_gpu else 1
        for start in range(0, len(waiting), size):
            together = waiting[start : start + size]
            self._groups.append(_Group(self._backend.new_cache(len(together)), list(map(weakref.ref, together))))

    def run(self, works: Sequence[Work]) -> None:
        """Compute the chosen patches, and store their regions. A GPU adds patches to fill its pass."""
        by_view: dict[ViewMemory | None, Work] = {work.memory: work for work in works if work.image is not None}
        for group in self._groups:
            in_order = [by_view.get(view) for view in group.views()]
            if any(work and work.chosen.any() for work in in_order):
                self._run_group(group.cache, in_order)

    def _run_group(self, cache: Any, works: list[Work | None]) -> None:
        count = self._pass_size(1 + max(int(work.chosen.sum()) for work in works if work))
        # A view with no frame in this pass repeats its class token, which changes none of its regions.
        tokens = np.full((len(works), count), CLASS_TOKEN)
        for row, work in zip(tokens, works, strict=True):
            if work:
                work.chosen = work.memory.chooser.topped_up(work.chosen, count - 1)
                row[1:] = np.flatnonzero(work.chosen) + 1

        started = time.perf_counter()
        features, boxes = self._backend.run(
            cache, self._shape.inputs([work.image if work else None for work in works], tokens)
        )
        self._note_time(time.perf_counter() - started, tokens.size)
        for index, work in enumerate(works):
            if work:
                patches = tokens[index, 1:] - 1
                work.memory.store(patches, Regions(features[index, 1:], boxes[index, 1:]))
                work.memory.chooser.computed(patches)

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
