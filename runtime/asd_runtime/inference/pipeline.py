"""A bundle's image network, loaded on a back end: from a frame to boxes."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from logging import getLogger
from typing import NamedTuple, TypeVar

import numpy as np

from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.bundle.contract import Candidates, ClassInputs, Regions, precision_of
from asd_runtime.bundle.folder import Bundle
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.errors import AsdError
from asd_runtime.inference.backends.base import Backend
from asd_runtime.inference.detections import Detections
from asd_runtime.inference.nms import suppress
from asd_runtime.pictures.geometry import Crop

log = getLogger(__name__)

Result = TypeVar("Result")


class StageSeconds(NamedTuple):
    resize: float
    network: float
    nms: float


class Network:
    """Any thread may call it. Calls take turns, in order, on one thread of its own, as the GPU libraries require.

    The back end is opened at the first call, so managing classes by name never loads it.
    """

    def __init__(self, bundle: Bundle, open_backend: Callable[[Bundle], Backend], *, announce: bool = True) -> None:
        self.bundle = bundle
        self.last_stages = StageSeconds(0, 0, 0)
        self._open_backend = open_backend
        self._announce = announce
        self._opened: Backend | None = None
        self._closed = False
        self._classes: tuple[ClassMatrix, float] | None = None  # what the back end holds
        self._thread = ThreadPoolExecutor(1, "asd-network")

    def load(self) -> str:
        """Open the back end now. Returns its name and precision."""
        return self._in_turn(lambda: _title(self._backend()))

    def use(self, classes: ClassMatrix, threshold: float) -> None:
        """Hand these classes to the back end now. `detect` does so by itself when they change."""
        self._in_turn(lambda: self._backend(classes, threshold))

    def detect(self, frame: Bgr, classes: ClassMatrix, threshold: float, crop: Crop | None = None) -> Detections:
        part, offset = (crop.of(frame), (crop.x, crop.y)) if crop else (frame, (0, 0))

        def work() -> Candidates:
            backend, start = self._backend(classes, threshold), time.perf_counter()
            span = self.bundle.manifest.resize.into(backend.image, part)
            resized = time.perf_counter()
            candidates = backend.run()
            inferred = time.perf_counter()
            kept = self._suppressed(candidates, span, part, offset)
            self.last_stages = StageSeconds(resized - start, inferred - resized, time.perf_counter() - inferred)
            return kept

        boxes, scores, labels = self._in_turn(work)
        names, kinds = ([values[label] for label in labels.tolist()] for values in (classes.names, classes.kinds))
        return Detections(boxes, scores, labels, names, kinds)

    def inspect(
        self, frame: Bgr, classes: ClassMatrix | None = None, threshold: float = 0
    ) -> tuple[Candidates, Regions]:
        """The kept candidates and all regions, both in the frame's pixels."""

        def work() -> tuple[Candidates, Regions]:
            backend = self._backend(classes, threshold)
            span = self.bundle.manifest.resize.into(backend.image, frame)
            candidates, (features, boxes) = backend.run_with_regions()
            pixels = (boxes * np.tile(span, 2)).clip(0, np.tile(frame.shape[1::-1], 2)).astype(np.float32)
            return self._suppressed(candidates, span, frame, (0, 0)), Regions(features.copy(), pixels)

        return self._in_turn(work)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._thread.submit(lambda: self._opened and self._opened.close())
            self._thread.shutdown(wait=self._opened is not None)

    def _in_turn(self, work: Callable[[], Result]) -> Result:
        if self._closed:
            raise AsdError("The detector is closed", "Use it inside its `with` block.")
        return self._thread.submit(work).result()

    def _backend(self, classes: ClassMatrix | None = None, threshold: float = 0) -> Backend:
        if self._opened is None:
            backend = self._open_backend(self.bundle)
            nothing = np.zeros((self.bundle.manifest.dimensions.features, 0), np.float32)
            backend.set_classes(ClassInputs(nothing, nothing[0], nothing[0]).padded())
            self._opened = backend
            (log.info if self._announce else log.debug)("Running on %s.", _title(backend))
        if classes and (classes, threshold) != self._classes:
            self._opened.set_classes(classes.inputs(threshold).padded())
            self._classes = classes, threshold
        return self._opened

    def _suppressed(
        self, found: Candidates, span: tuple[float, float], part: Bgr, offset: tuple[int, int]
    ) -> Candidates:
        # The graph has applied each class's threshold, and given what failed a negative score.
        return suppress(found, 0, self.bundle.manifest.nms_iou, span, (part.shape[1], part.shape[0]), offset)


def _title(backend: Backend) -> str:
    return f"{backend.title}, {precision_of(backend.graph).upper()}"
