"""Letting a benchmark run the network once per picture, however many seeds and methods look at it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import xxhash
from safetensors.numpy import load_file, save_file

from asd_edge.datasets import Dataset, Sample
from asd_edge.default_model import open_bundle
from asd_edge.evaluation.metrics import LOWEST_SCORE, ClassScore, score
from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.bundle.contract import Candidates, ClassInputs, Regions
from asd_runtime.bundle.folder import Bundle
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.common.names import synonym_key
from asd_runtime.inference.backends.base import Backend
from asd_runtime.inference.backends.selection import BackendChoice
from asd_runtime.inference.detections import Detections
from asd_runtime.inference.layout import WHOLE_PICTURE
from asd_runtime.inference.looking import Fetched, Search
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.inference.runner import Runner
from asd_runtime.pictures.reading import to_bgr


class RememberingBackend(Backend):
    """It gives regions only, from a folder if it has seen the input before."""

    def __init__(self, backend: Backend, folder: Path) -> None:
        self._backend, self._folder = backend, folder
        self.title, self.graph, self.image = backend.title, backend.graph, backend.image
        folder.mkdir(parents=True, exist_ok=True)

    def set_classes(self, classes: ClassInputs) -> None:
        self._backend.set_classes(classes)

    def run(self) -> None:
        path = self._folder / xxhash.xxh3_64_hexdigest(self.image.data)
        if not path.exists():
            features, boxes = self._backend.run_with_regions()[1]
            save_file({"features": features.astype(np.float16), "boxes": boxes.copy()}, path)
        self._saved = load_file(path)

    def regions(self) -> Regions:
        return Regions(self._saved["features"].astype(np.float32), self._saved["boxes"])

    def close(self) -> None:
        self._backend.close()


class Bench:
    """A model, on which pictures are searched in one view each."""

    def __init__(self, bundle: Bundle, pipeline: Pipeline) -> None:
        self.bundle, self.pipeline = bundle, pipeline
        self._fetched: dict[Path, Fetched] = {}

    def library(self) -> "closing[ClassLibrary]":
        """A new, empty one."""
        return closing(ClassLibrary(self.bundle, self.pipeline, None))

    def detect(self, sample: Sample, classes: ClassMatrix, threshold: float, *, competing: bool = True) -> Detections:
        fetched = self._fetched.setdefault(sample.path, {})
        # Once its regions are there, only a picture's size is read.
        picture = np.broadcast_to(np.uint8(0), (sample.height, sample.width, 3)) if fetched else to_bgr(sample.path)
        return self.pipeline.search(picture, Search(classes, threshold, competing, fetched), WHOLE_PICTURE)

    def found_in(
        self, data: Dataset, classes: ClassMatrix, threshold: float, *, competing: bool = True
    ) -> list[Candidates]:
        """With the dataset's labels. Boxes of a class that it lacks are left out."""
        own = {synonym_key(name): label for label, name in enumerate(data.names)}
        labels, results = np.array([own.get(synonym_key(name), -1) for name in classes.names]), []
        for sample in data.samples:
            found = self.detect(sample, classes, threshold, competing=competing)
            found = found[labels[found.class_id] >= 0]
            results.append(Candidates(found.xyxy, found.confidence, labels[found.class_id]))
        return results

    def scores(
        self, data: Dataset, classes: ClassMatrix, names: Sequence[str], *, competing: bool = True
    ) -> Sequence[ClassScore]:
        """Of those classes that are among the names. The others, such as a model's own, only compete."""
        keys = set(map(synonym_key, classes.names)) & set(map(synonym_key, names))
        labels = [label for label, name in enumerate(data.names) if synonym_key(name) in keys]
        return score(data, self.found_in(data, classes, LOWEST_SCORE, competing=competing), labels)


@contextmanager
def opened_bench(model: Path | None, cache: Path, backend: str = "auto") -> Iterator[Bench]:
    bundle = open_bundle(model)
    runner = Runner(lambda: RememberingBackend(BackendChoice(backend).open(bundle), cache / bundle.manifest.model_id))
    with closing(Pipeline(bundle.manifest, runner)) as pipeline:
        yield Bench(bundle, pipeline)
