"""From frames to regions, computing only the patches that have changed."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from asd_runtime.bundle.folder import Manifest
from asd_runtime.bundle.tokens import TokenShape
from asd_runtime.common.arrays import Bgr
from asd_runtime.inference.backends.base import TokenBackend
from asd_runtime.inference.incremental.changes import CHANGE_LEVEL
from asd_runtime.inference.incremental.choosing import Chooser
from asd_runtime.inference.incremental.memory import ViewMemory
from asd_runtime.inference.incremental.passes import Passes, Work
from asd_runtime.inference.layout import View
from asd_runtime.inference.merging import Look
from asd_runtime.inference.watch import Shot, Watch
from asd_runtime.pictures.geometry import Crop

_SMALLEST_BUDGET = 0.25  # of a view's patches. With fewer, busy scenes lose accuracy fast.
_GLANCE_HALVINGS = 2


class Followed(NamedTuple):
    """One view after a frame."""

    look: Look
    computed_share: float = 1.0
    stale_seconds: float = 0.0
    private: Look | None = None  # for the classes that are to be blurred


class Follower:
    """It is used on the back end's thread."""

    def __init__(self, backend: TokenBackend, manifest: Manifest, shape: TokenShape) -> None:
        self._manifest, self._shape = manifest, shape
        self._passes = Passes(backend, shape)
        self.shares_passes = backend.on_gpu

    def prepare(self, watches: Sequence[Watch]) -> None:
        """Make room for cameras' whole views. On a GPU, those that are prepared together share their passes."""
        self._passes.make_room([self._memory(watch, None) for watch in watches])

    def follow(self, wanted: Sequence[tuple[Shot, Sequence[Crop | None]]]) -> list[list[Followed]]:
        """Bring some views of each shot up to date: tiles, and None for the whole area."""
        choices = {memory: choose for shot, tiles in wanted for memory, choose in self._choices(shot, tiles)}
        self._passes.make_room(list(choices))
        works = self._passes.run(choices)
        return [[_followed(works[shot.watch.memories[tile]], shot) for tile in tiles] for shot, tiles in wanted]

    def _memory(self, watch: Watch, tile: Crop | None) -> ViewMemory:
        if tile not in watch.memories:
            watch.memories[tile] = ViewMemory(self._manifest, Chooser(self._shape, watch.max_stale_seconds))
        return watch.memories[tile]

    def _choices(self, shot: Shot, tiles: Sequence[Crop | None]) -> Iterator[tuple[ViewMemory, Callable[[], Work]]]:
        """Each view, with the function that chooses its patches."""
        watch, area = shot.watch, shot.layout.area(shot.picture)
        scene = shot.connection, shot.picture.shape, area
        if scene != watch.scene:
            watch.scene = scene
            for memory in watch.memories.values():
                memory.chooser, memory.glance = Chooser(self._shape, watch.max_stale_seconds), None
        # One glance at the frame shows most tiles to be still, far sooner than resizing each would.
        glance = _glance_at(shot.picture) if len(tiles) > 1 else None
        budget = self._budget(shot, len(tiles))
        for tile in tiles:
            memory = self._memory(watch, tile)
            yield memory, partial(self._choose, shot, memory, tile or area, glance, budget)

    def _choose(self, shot: Shot, memory: ViewMemory, part: Crop, glance: Bgr | None, budget: int | None) -> Work:
        memory.use_classes([shot.classes, shot.private] if shot.private else [shot.classes], shot.threshold)
        if glance is not None:
            left, top, right, bottom = (edge >> _GLANCE_HALVINGS for edge in part.xyxy)
            glance = glance[top : bottom + 1, left : right + 1]
            is_still = memory.glance is not None and cv2.norm(glance, memory.glance, cv2.NORM_INF) <= CHANGE_LEVEL
            if is_still and memory.chooser.may_pass_over():
                memory.chooser.pass_over(shot.seconds)
                return Work(memory, None, np.zeros(self._shape.patches, bool))

        image = self._manifest.resize.blank()
        memory.view = View.fit(shot.picture, part, self._manifest.resize, image)
        memory.glance = None if glance is None else glance.copy()
        steady, chosen = memory.chooser.choose(image, shot.seconds, memory.last_regions(), budget)
        return Work(memory, steady, chosen)

    def _budget(self, shot: Shot, views: int) -> int | None:
        """How many patches of each view there is time for."""
        if shot.spare_seconds is None or not self._passes.seconds_per_token:
            return None
        affordable = shot.spare_seconds / views / self._passes.seconds_per_token
        return int(max(affordable, _SMALLEST_BUDGET * self._shape.patches))


def _glance_at(picture: Bgr) -> Bgr:
    for _ in range(_GLANCE_HALVINGS):
        size = (picture.shape[1] + 1) // 2, (picture.shape[0] + 1) // 2
        picture = cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR)
    return picture


def _followed(work: Work, shot: Shot) -> Followed:
    memory = work.memory
    private = memory.look(shot.private) if shot.private else None
    return Followed(memory.look(shot.classes), float(work.chosen.mean()), memory.chooser.stale_seconds(), private)
