"""From frames to candidates, computing only the patches that have changed."""

from collections.abc import Sequence
from typing import NamedTuple

from asd_runtime.bundle.contract import Candidates
from asd_runtime.bundle.folder import Manifest
from asd_runtime.bundle.tokens import TokenShape
from asd_runtime.common.arrays import Floats
from asd_runtime.inference.backends.base import TokenBackend
from asd_runtime.inference.incremental.choosing import Chooser
from asd_runtime.inference.incremental.memory import ViewMemory
from asd_runtime.inference.incremental.passes import Passes, Work
from asd_runtime.inference.layout import View
from asd_runtime.inference.watch import Shot, Watch

_SMALLEST_BUDGET = 0.25  # of a view's patches. With fewer, busy scenes lose accuracy fast.


class Followed(NamedTuple):
    """One view after a frame."""

    view: View
    candidates: Candidates
    features: Floats | None = None
    computed_share: float = 1.0
    stale_seconds: float = 0.0


class Follower:
    """It is used on the back end's thread."""

    def __init__(self, backend: TokenBackend, manifest: Manifest, shape: TokenShape) -> None:
        self._manifest, self._shape = manifest, shape
        self._passes = Passes(backend, shape)
        self.shares_passes = backend.on_gpu

    def prepare(self, watches: Sequence[Watch]) -> None:
        """Make room for cameras. On a GPU, those that are prepared together share their passes."""
        for watch in watches:
            watch.memory = watch.memory or ViewMemory(self._manifest, Chooser(self._shape, watch.max_stale_seconds))
        self._passes.make_room([watch.memory for watch in watches if watch.memory])

    def follow(self, shots: Sequence[Shot]) -> list[Followed]:
        self.prepare([shot.watch for shot in shots])
        views, works = zip(*map(self._choose, shots), strict=True)
        self._passes.run(works)
        return [
            Followed(
                view,
                work.memory.candidates(),
                work.memory.regions.features,
                float(work.chosen.mean()),
                work.memory.chooser.stale_seconds(),
            )
            for view, work in zip(views, works, strict=True)
        ]

    def _choose(self, shot: Shot) -> tuple[View, Work]:
        watch, memory = shot.watch, shot.watch.memory
        assert memory
        scene = shot.connection, shot.picture.shape
        if scene != watch.scene:
            watch.scene, memory.chooser = scene, Chooser(self._shape, watch.max_stale_seconds)
        image = self._manifest.resize.blank()
        view = watch.layout.fit(shot.picture, self._manifest.resize, image)
        memory.use_classes(shot.classes, shot.threshold)
        steady, chosen = memory.chooser.choose(
            image, shot.seconds, memory.scores >= 0, memory.regions.boxes, self._budget(shot)
        )
        return view, Work(memory, steady, chosen)

    def _budget(self, shot: Shot) -> int | None:
        """How many patches there is time for."""
        if shot.spare_seconds is None or not self._passes.seconds_per_token:
            return None
        affordable = shot.spare_seconds / self._passes.seconds_per_token
        return int(max(affordable, _SMALLEST_BUDGET * self._shape.patches))
