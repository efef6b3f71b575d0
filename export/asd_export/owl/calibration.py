"""Measuring what each block's linear layers receive, on real photos."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from asd_export.graph import Graph, Value, writing_graph
from asd_export.owl.checkpoint import OwlCheckpoint
from asd_export.owl.layers import Layers
from asd_export.owl.vision import Grid, embed_regions
from asd_export.owl.weights import InputRange, Linear
from asd_runtime.arrays import Array, Bgr
from asd_runtime.bundle import graph_files
from asd_runtime.contract import IMAGE
from asd_runtime.resizing import Resize
from asd_runtime.sessions import cpu_session


class _ObservedLayers(Layers):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.observed: list[str] = []

    def linear(self, x: Value, layer: Linear) -> Value:
        if ".layers." in layer.name:
            rows = [self.graph.op(f"Reduce{kind}", x, axes=[1], keepdims=0) for kind in ("Min", "Max", "Mean")]
            self.graph.output(layer.name, self.graph.op("Concat", *rows, axis=0), np.float32, [3, len(layer.weight)])
            self.observed.append(layer.name)
        return super().linear(x, layer)


def measure(checkpoint: OwlCheckpoint, grid: Grid, resize: Resize, photos: Iterable[Bgr]) -> dict[str, Array]:
    """For each layer, the lowest, highest and mean value of each input channel: `[3, channels]`."""
    image = np.empty((1, resize.height, resize.width, 3), np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        with writing_graph(Path(folder), "observed") as graph:
            layers = _ObservedLayers(graph)
            embed_regions(layers, graph.input(IMAGE, np.uint8, image.shape), checkpoint, grid)
        session = cpu_session(Path(folder, graph_files("observed")[0]), tuned=False)
        runs = []
        for photo in photos:
            resize.into(image[0], photo)
            runs.append(session.run(layers.observed, {IMAGE: image}))
    by_layer = zip(layers.observed, map(np.stack, zip(*runs, strict=True)), strict=True)
    rows = {name: [seen[:, 0].min(0), seen[:, 1].max(0), seen[:, 2].mean(0)] for name, seen in by_layer}
    return {name: np.array(values, np.float16) for name, values in rows.items()}


def input_ranges(statistics: Mapping[str, Array]) -> dict[str, InputRange]:
    return {name: InputRange(*rows.astype(np.float32)) for name, rows in statistics.items()}
