"""What is remembered of one view of a camera from frame to frame."""

import numpy as np

from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.bundle.contract import NO_SCORE, Candidates, Regions
from asd_runtime.bundle.folder import Manifest
from asd_runtime.common.arrays import Array, Bgr, Floats
from asd_runtime.inference.incremental.choosing import Chooser
from asd_runtime.inference.layout import View
from asd_runtime.inference.scoring import best_classes, weak_floors


class ViewMemory:
    """Every region as it was last computed, with its best class. Its keys and values are with the back end."""

    def __init__(self, manifest: Manifest, chooser: Chooser) -> None:
        count = manifest.dimensions.regions
        self.regions = Regions(
            np.zeros((count, manifest.dimensions.features), np.float32), np.zeros((count, 4), np.float32)
        )
        self.scores: Floats = np.full(count, NO_SCORE, np.float32)
        self.labels: Array = np.zeros(count, np.int32)
        self.chooser = chooser
        # Of the last frame that was compared in full:
        self.view: View | None = None
        self.glance: Bgr | None = None  # the view's part of it, much shrunk
        self._input_size = manifest.resize.width, manifest.resize.height
        self._classes: tuple[ClassMatrix, float] | None = None

    def use_classes(self, classes: ClassMatrix, threshold: float) -> None:
        """If they have changed, score every region again from its remembered features."""
        if (classes, threshold) != self._classes:
            self._classes, self._inputs = (classes, threshold), classes.inputs(threshold)
            self.scores, self.labels = best_classes(self.regions.features, self._inputs)

    def watched(self) -> Array:
        """Which regions are, or nearly are, detections."""
        return self.scores >= weak_floors(self._inputs.thresholds)[self.labels]

    def store(self, rows: Array, computed: Regions) -> None:
        self.regions.features[rows], self.regions.boxes[rows] = computed
        self.scores[rows], self.labels[rows] = best_classes(computed.features, self._inputs)

    def candidates(self) -> Candidates:
        """One for each region, with its box where the camera's sway has now put it."""
        shift = np.divide(self.chooser.shift, self._input_size)
        return Candidates(self.regions.boxes + np.tile(shift, 2).astype(np.float32), self.scores, self.labels)
