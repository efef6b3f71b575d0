"""The one path from a picture to boxes: its view, the network, the way back to pixels, and NMS."""

import time
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.columns import NO_CLASSES, ClassMatrix
from asd_runtime.bundle.contract import Candidates, Regions, score_regions
from asd_runtime.bundle.folder import Manifest
from asd_runtime.common.arrays import Array, Bgr
from asd_runtime.inference.backends.base import Backend
from asd_runtime.inference.detections import Detections, Observations
from asd_runtime.inference.incremental.following import Followed, Follower
from asd_runtime.inference.layout import WHOLE_PICTURE, Layout, View
from asd_runtime.inference.nms import suppress
from asd_runtime.inference.runner import Runner
from asd_runtime.inference.scoring import WEAK_SCORE, best_classes
from asd_runtime.inference.watch import Shot, Watch

_MOST_FETCHED_FEATURES = 1 << 21  # numbers a frame. A transformer has fewer, and the RetinaNet many more.


class StageSeconds(NamedTuple):
    resize: float
    network: float
    nms: float


class Pipeline:
    """Detection, teaching and evaluation all get their boxes here. Any thread may call it."""

    def __init__(self, manifest: Manifest, runner: Runner) -> None:
        self.manifest = manifest
        self.last_stages = StageSeconds(0, 0, 0)
        self.shares_passes = False  # whether cameras do; `load` finds out
        self._runner = runner
        self._loaded: tuple[ClassMatrix, float] | None = None  # the classes that the back end holds
        self._capacity = 0

    def load(self, watches: Sequence[Watch] = ()) -> str:
        """Open the back end now, for pictures or for these cameras. Returns its name and precision."""
        incremental = [watch for watch in watches if watch.max_stale_seconds]

        def prepare() -> None:
            if self._follower:
                self._follower.prepare(incremental)
                self.shares_passes = self._follower.shares_passes

        if incremental:
            self._runner.call(prepare)
        return self._runner.title(tokens=bool(incremental))

    def load_classes(self, classes: ClassMatrix, threshold: float) -> None:
        """Hand these classes to the back end now. `detect` does so by itself when they change."""
        self._runner.call(lambda: self._backend_with(classes, threshold))

    def detect(
        self, picture: Bgr, classes: ClassMatrix, threshold: float, layout: Layout = WHOLE_PICTURE
    ) -> Detections:
        """The classes in a picture. `threshold` is for those that have none of their own."""

        def work() -> Detections:
            backend = self._backend_with(classes, threshold)
            start = time.perf_counter()
            view = layout.fit(picture, self.manifest.resize, backend.image)
            resized = time.perf_counter()
            candidates = backend.run()
            inferred = time.perf_counter()
            detections, _ = self._suppressed(candidates, classes, view)
            self.last_stages = StageSeconds(resized - start, inferred - resized, time.perf_counter() - inferred)
            return detections

        return self._runner.call(work)

    def follow(self, shots: Sequence[Shot]) -> list[Observations]:
        """What is in one frame each of some cameras. Where the model allows, only what has changed is computed."""

        def work() -> list[Observations]:
            followed = {}
            incremental = [shot for shot in shots if shot.watch.max_stale_seconds]
            if incremental and self._follower:
                followed = dict(zip(incremental, self._follower.follow(incremental), strict=True))
            return [self._observations(shot, followed.get(shot) or self._whole(shot)) for shot in shots]

        return self._runner.call(work)

    def regions(self, picture: Bgr, layout: Layout = WHOLE_PICTURE) -> Regions:
        """Every region of a picture, whatever the classes, with its box in the picture's pixels."""

        def work() -> Regions:
            view, (features, boxes) = self._regions(picture, layout)
            return Regions(features.copy(), view.to_pixels(boxes))  # The back end's next run overwrites its arrays.

        return self._runner.call(work)

    def detect_in(self, regions: Regions, classes: ClassMatrix, threshold: float) -> Detections:
        """What `detect` would give for the picture that these regions came from."""
        candidates = score_regions(regions, classes.inputs(threshold), self.manifest.dimensions.candidates)
        return self._suppressed(candidates, classes)[0]

    def close(self) -> None:
        self._runner.close()

    @cached_property
    def _follower(self) -> Follower | None:
        backend, shape = self._runner.token_backend(), self.manifest.tokens
        return Follower(backend, self.manifest, shape) if backend and shape else None

    def _regions(self, picture: Bgr, layout: Layout) -> tuple[View, Regions]:
        backend = self._runner.backend() if self._loaded else self._backend_with(NO_CLASSES, 0)
        view = layout.fit(picture, self.manifest.resize, backend.image)
        return view, backend.run_with_regions()[1]

    def _whole(self, shot: Shot) -> Followed:
        """A frame through the graph for whole pictures."""
        size = self.manifest.dimensions
        if size.regions * size.features <= _MOST_FETCHED_FEATURES:
            view, (features, boxes) = self._regions(shot.picture, shot.watch.layout)
            scores, labels = best_classes(features, shot.classes.inputs(shot.threshold))
            return Followed(view, Candidates(boxes, scores, labels), features)
        # A weak score of one class must not hide a passing score of another, whose own threshold may be lower.
        is_lowest = shot.threshold <= shot.classes.inputs(shot.threshold).thresholds.min()
        backend = self._backend_with(shot.classes, min(shot.threshold, WEAK_SCORE) if is_lowest else shot.threshold)
        view = shot.watch.layout.fit(shot.picture, self.manifest.resize, backend.image)
        return Followed(view, backend.run())

    def _observations(self, shot: Shot, followed: Followed) -> Observations:
        boxes, rows = self._suppressed(followed.candidates, shot.classes, followed.view)
        thresholds = shot.classes.inputs(shot.threshold).thresholds[boxes.class_id]
        features = None if followed.features is None else followed.features[rows]
        return Observations(boxes, thresholds, features, followed.computed_share, followed.stale_seconds)

    def _backend_with(self, classes: ClassMatrix, threshold: float) -> Backend:
        backend = self._runner.backend()
        if (classes, threshold) == self._loaded:
            return backend
        inputs = classes.inputs(threshold)
        if not classes:
            inputs = inputs._replace(weights=np.zeros((self.manifest.dimensions.features, 0), np.float32))
        # It never narrows. Cameras with different classes take turns, and each new width costs a GPU a new capture.
        inputs = inputs.padded(at_least=self._capacity)
        backend.set_classes(inputs)
        self._loaded, self._capacity = (classes, threshold), len(inputs.bias)
        return backend

    def _suppressed(
        self, candidates: Candidates, classes: ClassMatrix, view: View | None = None
    ) -> tuple[Detections, Array]:
        """NMS: what is kept, and its rows. With a `view`, it also takes the boxes to the picture's pixels."""
        placement = (view.span, view.size, view.corner) if view else ()
        # Each class's threshold has been applied already: a candidate that failed has a negative score.
        boxes, scores, labels, rows = suppress(candidates, 0, self.manifest.nms_iou, *placement)
        names = [classes.names[label] for label in labels.tolist()]
        kinds = [classes.kinds[label] for label in labels.tolist()]
        return Detections(boxes, scores, labels, names, kinds), rows
