"""What a frozen OWL backbone gives for each picture, computed once and kept on disk."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from asd_edge.datasets import Sample
from asd_edge.training.processes import Processes
from asd_export.owl.backbone import EMBEDDINGS, running_backbone
from asd_export.owl.family import OwlFamily
from asd_runtime.common.arrays import Floats
from asd_runtime.common.files import fingerprint, replacing
from asd_runtime.common.progress import progress
from asd_runtime.pictures.reading import to_bgr


class Embeddings:
    def __init__(self, family: OwlFamily, folder: Path) -> None:
        self._family, self.folder = family, folder

    def prepare(self, samples: Sequence[Sample], processes: Processes) -> None:
        if missing := [s for s in samples[processes.rank :: processes.count] if not self._path(s).exists()]:
            self._compute(missing)
        processes.wait()

    def of(self, sample: Sample) -> tuple[Floats, Floats]:
        """The embeddings `[N, width]`, and the size in pixels that the input spans, twice over."""
        with np.load(self._path(sample)) as saved:
            return saved["x"].astype(np.float32), saved["span"]

    def _path(self, sample: Sample) -> Path:
        stat = sample.path.stat()
        key = fingerprint(self._family.weights_id, str(sample.path), stat.st_size, stat.st_mtime_ns)
        return self.folder / f"{key}.npz"

    def _compute(self, samples: Sequence[Sample]) -> None:
        family = self._family
        image = family.resize.blank()
        layers = partial(family.layers, name="int8-cpu" if "int8-cpu" in family.graphs else "fp32")
        with running_backbone(family.checkpoint, family.grid, layers, tuned=True) as backbone:
            for sample in progress(samples, "Running the backbone"):
                span = np.tile(family.resize.into(image, to_bgr(sample.path)), 2).astype(np.float32)
                with replacing(self._path(sample)) as draft, draft.open("wb") as file:
                    np.savez(file, x=backbone(image)[EMBEDDINGS][0].astype(np.float16), span=span)
