"""From one frame to its result: detection, then tracking and counting."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable

from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.cameras.frames import Frame, Result, Source
from asd_runtime.cameras.motion import MAX_STALE_SECONDS, MotionGate
from asd_runtime.common.arrays import Bgr
from asd_runtime.inference.detections import Detections
from asd_runtime.inference.pipeline import Network
from asd_runtime.pictures.geometry import Crop
from asd_runtime.tracking.counting import Counting
from asd_runtime.tracking.tracker import Tracker


class Analyser:
    def __init__(
        self,
        network: Network,
        classes: Callable[[], ClassMatrix],
        threshold: float,
        counting: Counting,
        crop: Crop | None = None,
        max_stale_seconds: float = MAX_STALE_SECONDS,
    ) -> None:
        self._network, self._classes, self._counting = network, classes, counting
        self.threshold, self.crop = threshold, crop
        ids = itertools.count(1)
        self._trackers: dict[Source, Tracker] = defaultdict(lambda: Tracker(ids))
        self._gates: dict[Source, MotionGate] = defaultdict(lambda: MotionGate(max_stale_seconds))
        self._last: dict[Source, Detections] = {}

    def __call__(self, frame: Frame) -> Result:
        source, classes = frame.source, self._classes()
        start = frame.taken_at if source.live else time.monotonic()
        clock = frame.taken_at if source.live else frame.time  # A board's wall clock jumps when it finds the network.
        watched = self.crop.of(frame.image) if self.crop else frame.image
        inferred = not source.live or self._gates[source].needs_inference(watched, clock, classes)
        if inferred:
            self._last[source] = self._detect(frame.image, classes)
        detections, events = self._last[source], []
        if not source.still:
            detections, changes = self._trackers[source].update(detections, clock)
            events = self._counting.events(source.name, frame.time, changes)
        return Result(frame, detections, tuple(events), time.monotonic() - start, inferred)

    def _detect(self, image: Bgr, classes: ClassMatrix) -> Detections:
        return self._network.detect(image, classes, self.threshold, self.crop) if classes else Detections.none()
