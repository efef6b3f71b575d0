"""What the pipeline remembers of a camera, and what it is given of each frame."""

from dataclasses import dataclass

from asd_runtime.bundle.columns import NO_CLASSES, ClassMatrix
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.states import State
from asd_runtime.inference.incremental.memory import ViewMemory
from asd_runtime.inference.layout import Layout
from asd_runtime.inference.planning import TilePlan
from asd_runtime.pictures.geometry import Crop

DEFAULT_MAX_STALE_SECONDS = 2.0
MOST_TILES = 24  # that `auto` gives one camera. Each has a cache.


class Watch:
    """A camera holds it, and only the pipeline's thread looks inside."""

    def __init__(self, max_stale_seconds: float = DEFAULT_MAX_STALE_SECONDS, most_tiles: int = MOST_TILES) -> None:
        self.max_stale_seconds = max_stale_seconds  # 0: every frame is computed whole
        self.most_tiles = most_tiles
        self.memories: dict[Crop | None, ViewMemory] = {}  # by tile, and under None that of the whole area
        self.plan: TilePlan | None = None
        # When a shot differs in one of these, what is remembered no longer holds.
        self.area: Crop | None = None
        self.scene: object = None
        self.saved_plan: State | None = None  # for the first plan to start from

    def start_afresh(self) -> State | None:
        """Forget all but the tiles, and return those. Two runs that do so at one frame agree from there on."""
        self.memories = {}
        return self.plan.state() if self.plan else self.saved_plan


@dataclass(frozen=True, eq=False)
class Shot:
    """One frame of a camera, and what to look for in it."""

    watch: Watch
    picture: Bgr
    seconds: float  # by a clock that never runs backwards
    classes: ClassMatrix
    threshold: float
    layout: Layout
    connection: int = 0
    spare_seconds: float | None = None  # how long it may take without the camera falling behind; None for a file
    private: ClassMatrix = NO_CLASSES  # to be blurred. They compete with no class.
