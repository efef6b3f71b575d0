"""Running the image network without its heads and outside a bundle, to calibrate or to train the heads."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from asd_export.graph import Graph, writing_graphs
from asd_export.owl.checkpoint import OwlCheckpoint
from asd_export.owl.layers import Layers
from asd_export.owl.vision import Grid, embed_regions
from asd_runtime.bundle.contract import IMAGE
from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.inference.sessions import cpu_session

EMBEDDINGS = "embeddings"


@contextmanager
def running_backbone(
    checkpoint: OwlCheckpoint, grid: Grid, layers: Callable[[Graph], Layers], *, tuned: bool
) -> Iterator[Callable[[Bgr], dict[str, Floats]]]:
    """Yields a function from a resized picture to `EMBEDDINGS [1, N, width]` and any output that `layers` declare."""
    shape = 1, grid.rows * checkpoint.patch, grid.columns * checkpoint.patch, 3
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # Windows keeps a mapped file.
        with writing_graphs(Path(folder), "backbone") as (graph,):
            x = embed_regions(layers(graph), graph.input(IMAGE, np.uint8, shape), checkpoint, grid).last
            graph.output(EMBEDDINGS, x, np.float32, [1, "regions", "width"])
        session = cpu_session(Path(folder, "backbone.onnx"), tuned=tuned)
        names = [output.name for output in session.get_outputs()]
        yield lambda image: dict(zip(names, session.run(names, {IMAGE: image[None]}), strict=True))
