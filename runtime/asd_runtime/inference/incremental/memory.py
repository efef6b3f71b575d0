"""What is remembered of one view of a camera from frame to frame."""

from collections.abc import Sequence

import numpy as np

from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.bundle.contract import Candidates, Regions
from asd_runtime.bundle.folder import Manifest
from asd_runtime.common.arrays import Array, Bgr
from asd_runtime.inference.incremental.choosing import Chooser, LastRegions
from asd_runtime.inference.layout import View
from asd_runtime.inference.merging import Look
from asd_runtime.inference.pooling import pooled
from asd_runtime.inference.scoring import weak_floors, winners

_LIKELY = 0.6  # A region that scores this much of its class's threshold is a likely detection.


class ViewMemory:
    """Every region as it was last computed, with its best class. Its keys and values are with the back end."""

    def __init__(self, manifest: Manifest, chooser: Chooser) -> None:
        size, self._manifest = manifest.dimensions, manifest
        # As the graph gave them:
        self.regions = Regions(
            np.zeros((size.regions, size.width), np.float32), np.zeros((size.regions, 4), np.float32)
        )
        self.chooser = chooser
        # Of the last frame that was compared in full:
        self.view: View | None = None
        self.glance: Bgr | None = None  # the view's part of it, much shrunk
        self._threshold: float | None = None
        self._scored: dict[ClassMatrix, Candidates] = {}  # for each set of classes that is looked for

    def use_classes(self, sets: Sequence[ClassMatrix], threshold: float) -> None:
        """If they have changed, score every region again from its remembered features."""
        if (set(sets), threshold) != (set(self._scored), self._threshold):
            self._threshold = threshold
            self._thresholds = {classes: classes.inputs(threshold).thresholds for classes in sets}
            self._scored = {classes: self._score(classes, slice(None)) for classes in sets}

    def last_regions(self) -> LastRegions:
        is_watched, is_likely = np.zeros((2, len(self.regions.boxes)), bool)
        for classes, found in self._scored.items():
            thresholds = self._thresholds[classes]
            is_watched |= found.scores >= weak_floors(thresholds)[found.labels]
            is_likely |= found.scores >= _LIKELY * thresholds[found.labels]
        return LastRegions(self.regions.boxes, is_watched, is_likely & is_watched)

    def store(self, rows: Array, computed: Regions) -> None:
        self.regions.features[rows], self.regions.boxes[rows] = computed
        for classes, found in self._scored.items():
            for kept, new in zip(found, self._score(classes, rows), strict=True):
                kept[rows] = new

    def look(self, classes: ClassMatrix) -> Look:
        """A candidate for each region, with its box where the camera's sway has now put it."""
        assert self.view
        resize, found = self._manifest.resize, self._scored[classes]
        shift = np.tile(np.divide(self.chooser.shift, (resize.width, resize.height)), 2).astype(np.float32)
        features = self.regions.features[:, : self._manifest.dimensions.features]
        return Look(self.view, found._replace(boxes=found.boxes + shift), features)

    def _score(self, classes: ClassMatrix, rows: Array | slice) -> Candidates:
        features = pooled(self.regions, self._manifest, rows) if classes.reads_patches else self.regions.features[rows]
        regions = Regions(features, self.regions.boxes[rows])
        return winners(regions, classes.logits(features), classes, self._thresholds[classes])
