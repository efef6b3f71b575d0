"""What the pipeline remembers of a camera, and what it is given of each frame."""

from dataclasses import dataclass

from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.common.arrays import Bgr
from asd_runtime.inference.incremental.memory import ViewMemory
from asd_runtime.inference.layout import Layout

DEFAULT_MAX_STALE_SECONDS = 2.0


class Watch:
    """A camera holds it, and only the pipeline's thread looks inside."""

    def __init__(self, layout: Layout, max_stale_seconds: float = DEFAULT_MAX_STALE_SECONDS) -> None:
        self.layout = layout
        self.max_stale_seconds = max_stale_seconds  # 0: every frame is computed whole
        self.memory: ViewMemory | None = None
        self.scene: object = None  # When a shot's differs, nothing that is remembered holds any more.


@dataclass(frozen=True, eq=False)
class Shot:
    """One frame of a camera, and what to look for in it."""

    watch: Watch
    picture: Bgr
    seconds: float  # by a clock that never runs backwards
    classes: ClassMatrix
    threshold: float
    connection: int = 0
    spare_seconds: float | None = None  # how long it may take without the camera falling behind; None for a file
