"""One view of a picture through the graph for whole pictures."""

import time
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from asd_runtime.bundle.columns import NO_CLASSES, ClassMatrix
from asd_runtime.bundle.contract import NO_SCORE, Candidates, Regions
from asd_runtime.bundle.folder import Manifest
from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.inference.backends.base import Backend
from asd_runtime.inference.layout import View
from asd_runtime.inference.merging import Look
from asd_runtime.inference.pooling import pooled
from asd_runtime.inference.runner import Runner
from asd_runtime.inference.scoring import WEAK_SCORE, every_pair, general_labels, runners_up, winners
from asd_runtime.pictures.geometry import Crop

Fetched: TypeAlias = dict[Crop, tuple[View, Regions]]  # what the network gave for parts of one picture


@dataclass(frozen=True, eq=False)
class Search:
    """What to look for in a picture."""

    classes: ClassMatrix
    threshold: float  # for the classes that have none of their own
    competing: bool = True  # False: each class is looked for as if it were alone
    fetched: Fetched | None = None  # Searches of one picture that share this run each view through the network once.

    @property
    def thresholds(self) -> Floats:
        return self.classes.inputs(self.threshold).thresholds

    @property
    def wants_runners_up(self) -> bool:
        return len(self.classes) > 1 and bool(self.thresholds.min() < WEAK_SCORE)

    @property
    def suits_the_graph(self) -> bool:
        """Whether a graph's tail can do the scoring."""
        is_plain = self.competing and not self.classes.reads_patches and not self.wants_runners_up
        return is_plain and self.fetched is None


class Looker:
    """It is used on the back end's thread."""

    def __init__(self, manifest: Manifest, runner: Runner) -> None:
        self._manifest, self._runner = manifest, runner
        self._loaded: tuple[ClassMatrix, float] | None = None  # the classes that the back end holds
        self._capacity = 0
        # Running totals, for benchmarks:
        self.resize_seconds = 0.0
        self.network_seconds = 0.0

    def passing(self, picture: Bgr, part: Crop, search: Search) -> Look:
        """The regions that pass their class's threshold."""
        if not search.suits_the_graph:
            return self._scored(*self.regions(picture, part, search.fetched), search)
        backend = self.backend_with(search.classes, search.threshold)
        view, candidates = self._run(picture, part, backend)
        if general_labels(search.classes, candidates.labels[candidates.scores != NO_SCORE]):
            return self._scored(view, _copy_of(backend.regions()), search)  # A more specific class may fit too.
        return Look(view, Candidates(*map(np.copy, candidates)))  # The back end's next run overwrites its arrays.

    def weak_too(self, picture: Bgr, part: Crop, search: Search) -> Look:
        """With the regions below their thresholds as well, as far as the model allows."""
        if self._manifest.has_few_features or not search.suits_the_graph:
            return self._scored(*self.regions(picture, part, search.fetched), search)
        # In the graph, a weak score of one class could hide a passing score of another with a lower threshold.
        is_lowest = np.float32(search.threshold) <= search.thresholds.min()
        threshold = min(search.threshold, WEAK_SCORE) if is_lowest else search.threshold
        return self.passing(picture, part, Search(search.classes, threshold))

    def regions(self, picture: Bgr, part: Crop, fetched: Fetched | None = None) -> tuple[View, Regions]:
        """Every region as the graph gives it, whatever the classes."""
        fetched = {} if fetched is None else fetched
        if part not in fetched:
            backend = self._runner.backend() if self._loaded else self.backend_with(NO_CLASSES, 0)
            view, _ = self._run(picture, part, backend)
            fetched[part] = view, _copy_of(backend.regions())
        return fetched[part]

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

    def _scored(self, view: View, regions: Regions, search: Search) -> Look:
        classes, thresholds, size = search.classes, search.thresholds, self._manifest.dimensions
        if classes.reads_patches:
            regions = regions._replace(features=pooled(regions, self._manifest))
        logits = classes.logits(regions.features)
        found, losers = winners(regions, logits, classes, thresholds), None
        if not search.competing:
            losers = every_pair(regions, logits, classes, thresholds)
        elif search.wants_runners_up:
            losers = runners_up(regions, logits, classes, thresholds, found.labels)
        if self._manifest.has_few_features:
            return Look(view, found, regions.features[:, : size.features], losers)
        best = np.argsort(-found.scores)[: size.candidates]
        return Look(view, Candidates(*(field[best] for field in found)), None, losers)

    def _run(self, picture: Bgr, part: Crop, backend: Backend) -> tuple[View, Candidates]:
        start = time.perf_counter()
        view = View.fit(picture, part, self._manifest.resize, backend.image)
        resized = time.perf_counter()
        candidates = backend.run()
        self.resize_seconds += resized - start
        self.network_seconds += time.perf_counter() - resized
        return view, candidates


def _copy_of(regions: Regions) -> Regions:
    return Regions(*map(np.copy, regions))
