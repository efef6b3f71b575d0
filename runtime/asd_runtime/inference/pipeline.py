"""The one path from a picture to boxes: its view, the network, the way back to pixels, and NMS."""

import time
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.columns import NO_CLASSES, ClassMatrix
from asd_runtime.bundle.contract import Candidates, Regions, score_regions
from asd_runtime.bundle.folder import Manifest
from asd_runtime.common.arrays import Bgr
from asd_runtime.inference.backends.base import Backend
from asd_runtime.inference.detections import Detections
from asd_runtime.inference.layout import WHOLE_PICTURE, Layout, View
from asd_runtime.inference.nms import suppress
from asd_runtime.inference.runner import Runner


class StageSeconds(NamedTuple):
    resize: float
    network: float
    nms: float


class Pipeline:
    """Detection, teaching and evaluation all get their boxes here. Any thread may call it."""

    def __init__(self, manifest: Manifest, runner: Runner) -> None:
        self.manifest = manifest
        self.last_stages = StageSeconds(0, 0, 0)
        self._runner = runner
        self._loaded: tuple[ClassMatrix, float] | None = None  # the classes that the back end holds
        self._capacity = 0

    def load(self) -> str:
        """Open the back end now. Returns its name and precision."""
        return self._runner.title()

    def load_classes(self, classes: ClassMatrix, threshold: float) -> None:
        """Hand these classes to the back end now. `detect` does so by itself when they change."""
        self._runner.call(lambda backend: self._hand_over(backend, classes, threshold))

    def detect(
        self, picture: Bgr, classes: ClassMatrix, threshold: float, layout: Layout = WHOLE_PICTURE
    ) -> Detections:
        """The classes in a picture. `threshold` is for those that have none of their own."""

        def work(backend: Backend) -> Detections:
            self._hand_over(backend, classes, threshold)
            start = time.perf_counter()
            view = layout.fit(picture, self.manifest.resize, backend.image)
            resized = time.perf_counter()
            candidates = backend.run()
            inferred = time.perf_counter()
            detections = self._suppressed(candidates, classes, view)
            self.last_stages = StageSeconds(resized - start, inferred - resized, time.perf_counter() - inferred)
            return detections

        return self._runner.call(work)

    def regions(self, picture: Bgr, layout: Layout = WHOLE_PICTURE) -> Regions:
        """Every region of a picture, whatever the classes, with its box in the picture's pixels."""

        def work(backend: Backend) -> Regions:
            if self._loaded is None:
                self._hand_over(backend, NO_CLASSES, 0)
            view = layout.fit(picture, self.manifest.resize, backend.image)
            _, (features, boxes) = backend.run_with_regions()
            return Regions(features.copy(), view.to_pixels(boxes))  # The back end's next run overwrites its arrays.

        return self._runner.call(work)

    def detect_in(self, regions: Regions, classes: ClassMatrix, threshold: float) -> Detections:
        """What `detect` would give for the picture that these regions came from."""
        candidates = score_regions(regions, classes.inputs(threshold), self.manifest.dimensions.candidates)
        return self._suppressed(candidates, classes)

    def close(self) -> None:
        self._runner.close()

    def _hand_over(self, backend: Backend, classes: ClassMatrix, threshold: float) -> None:
        if (classes, threshold) == self._loaded:
            return
        inputs = classes.inputs(threshold)
        if not classes:
            inputs = inputs._replace(weights=np.zeros((self.manifest.dimensions.features, 0), np.float32))
        # It never narrows. Cameras with different classes take turns, and each new width costs a GPU a new capture.
        inputs = inputs.padded(at_least=self._capacity)
        backend.set_classes(inputs)
        self._loaded, self._capacity = (classes, threshold), len(inputs.bias)

    def _suppressed(self, candidates: Candidates, classes: ClassMatrix, view: View | None = None) -> Detections:
        """NMS. With a `view`, it also takes the boxes from that view to the picture's pixels."""
        placement = (view.span, view.size, view.corner) if view else ()
        # Each class's threshold has been applied already: a candidate that failed has a negative score.
        boxes, scores, labels = suppress(candidates, 0, self.manifest.nms_iou, *placement)
        names = [classes.names[label] for label in labels.tolist()]
        kinds = [classes.kinds[label] for label in labels.tolist()]
        return Detections(boxes, scores, labels, names, kinds)
