"""One view of a picture through the graph for whole pictures."""

import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from asd_runtime.bundle.columns import NO_CLASSES, ClassMatrix
from asd_runtime.bundle.contract import Candidates, Regions
from asd_runtime.bundle.folder import Manifest
from asd_runtime.common.arrays import Bgr
from asd_runtime.inference.backends.base import Backend
from asd_runtime.inference.layout import View
from asd_runtime.inference.merging import Look
from asd_runtime.inference.runner import Runner
from asd_runtime.inference.scoring import WEAK_SCORE, best_classes
from asd_runtime.pictures.geometry import Crop

Outputs = TypeVar("Outputs")

_MOST_FETCHED_FEATURES = 1 << 21  # numbers a view. A transformer has fewer, and the RetinaNet many more.


class Looker:
    """It is used on the back end's thread."""

    def __init__(self, manifest: Manifest, runner: Runner) -> None:
        self._manifest, self._runner = manifest, runner
        self._loaded: tuple[ClassMatrix, float] | None = None  # the classes that the back end holds
        self._capacity = 0
        # Running totals, for benchmarks:
        self.resize_seconds = 0.0
        self.network_seconds = 0.0

    def passing(self, picture: Bgr, part: Crop, classes: ClassMatrix, threshold: float) -> Look:
        """The regions that pass their class's threshold, scored by the graph."""
        backend = self.backend_with(classes, threshold)
        view, candidates = self._timed(picture, part, backend, backend.run)
        return Look(view, Candidates(*map(np.copy, candidates)))  # The back end's next run overwrites its arrays.

    def weak_too(self, picture: Bgr, part: Crop, classes: ClassMatrix, threshold: float) -> Look:
        """With the regions below their thresholds as well, as far as the model allows."""
        size, inputs = self._manifest.dimensions, classes.inputs(threshold)
        if size.regions * size.features <= _MOST_FETCHED_FEATURES:
            view, (features, boxes) = self.regions(picture, part)
            return Look(view, Candidates(boxes, *best_classes(features, inputs)), features)
        # In the graph, a weak score of one class could hide a passing score of another with a lower threshold.
        is_lowest = np.float32(threshold) <= inputs.thresholds.min()
        return self.passing(picture, part, classes, min(threshold, WEAK_SCORE) if is_lowest else threshold)

    def regions(self, picture: Bgr, part: Crop) -> tuple[View, Regions]:
        """Every region, whatever the classes."""
        backend = self._runner.backend() if self._loaded else self.backend_with(NO_CLASSES, 0)
        view, (_, regions) = self._timed(picture, part, backend, backend.run_with_regions)
        return view, Regions(*map(np.copy, regions))

    def backend_with(self, classes: ClassMatrix, threshold: float) -> Backend:
        """The back end, with these classes handed over if it does not hold them yet."""
        backend = self._runner.backend()
        if (classes, threshold) == self._loaded:
            return backend
        inputs = classes.inputs(threshold)
        if not classes:
            inputs = inputs._replace(weights=np.zeros((self._manifest.dimensions.features, 0), np.float32))
        # It never narrows. Cameras with different classes take turns, and each new width costs a GPU a new capture.
        inputs = inputs.padded(at_least=self._capacity)
        backend.set_classes(inputs)
        self._loaded, self._capacity = (classes, threshold), len(inputs.bias)
        return backend

    def _timed(self, picture: Bgr, part: Crop, backend: Backend, run: Callable[[], Outputs]) -> tuple[View, Outputs]:
        start = time.perf_counter()
        view = View.fit(picture, part, self._manifest.resize, backend.image)
        resized = time.perf_counter()
        outputs = run()
        self.resize_seconds += resized - start
        self.network_seconds += time.perf_counter() - resized
        return view, outputs
