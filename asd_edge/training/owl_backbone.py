"""What a frozen OWL backbone gives for each picture, computed once and kept on disk."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from asd_edge.datasets import Sample
from asd_edge.training.processes import Processes
from asd_export.graph import writing_graph
from asd_export.owl.family import OwlFamily
from asd_export.owl.vision import embed_regions
from asd_runtime.arrays import Floats
from asd_runtime.bundle import graph_files
from asd_runtime.contract import IMAGE
from asd_runtime.files import fingerprint, replacing
from asd_runtime.pictures import to_bgr
from asd_runtime.progress import progress
from asd_runtime.sessions import cpu_session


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
        return (
            self.folder
            / f"{fingerprint(self._family.weights_id, str(sample.path), stat.st_size, stat.st_mtime_ns)}.npz"
        )

    def _compute(self, samples: Sequence[Sample]) -> None:
        family = self._family
        image = np.empty((1, family.resize.height, family.resize.width, 3), np.uint8)
        with tempfile.TemporaryDirectory() as folder:
            with writing_graph(Path(folder), "backbone") as graph:
                layers = family.layers(graph, "int8-cpu" if "int8-cpu" in family.graphs else "fp32")
                x = embed_regions(layers, graph.input(IMAGE, np.uint8, image.shape), family.checkpoint, family.grid)
                graph.output("x", x, np.float32, [1, "regions", "width"])
            session = cpu_session(Path(folder, graph_files("backbone")[0]), tuned=True)
            for sample in progress(samples, "Running the backbone"):
                span = np.tile(family.resize.into(image[0], to_bgr(sample.path)), 2).astype(np.float32)
                with replacing(self._path(sample)) as draft, draft.open("wb") as file:
                    np.savez(file, x=session.run(None, {IMAGE: image})[0][0].astype(np.float16), span=span)
