"""Measuring what each block's linear layers receive, on real photos."""

from collections.abc import Iterable, Mapping

import numpy as np

from asd_export.graph import Value
from asd_export.owl.backbone import EMBEDDINGS, running_backbone
from asd_export.owl.checkpoint import OwlCheckpoint
from asd_export.owl.layers import Layers
from asd_export.owl.vision import Grid
from asd_export.owl.weights import InputRange, Linear
from asd_runtime.bundle.resizing import Resize
from asd_runtime.common.arrays import Array, Bgr


class _ObservedLayers(Layers):
    def linear(self, x: Value, layer: Linear) -> Value:
        if ".layers." in layer.name:
            rows = [self.graph.op(f"Reduce{kind}", x, axes=[1], keepdims=0) for kind in ("Min", "Max", "Mean")]
            self.graph.output(layer.name, self.graph.op("Concat", *rows, axis=0), np.float32, [3, len(layer.weight)])
        return super().linear(x, layer)


def measure(checkpoint: OwlCheckpoint, grid: Grid, resize: Resize, photos: Iterable[Bgr]) -> dict[str, Array]:
    """For each layer, the lowest, highest and mean value of each input channel: `[3, channels]`."""
    with running_backbone(checkpoint, grid, _ObservedLayers, tuned=False) as backbone:
        runs = []
        for photo in photos:
            runs.append(backbone(resize.of(photo)))
            del runs[-1][EMBEDDINGS]
    by_layer = {name: np.stack([run[name] for run in runs]) for name in runs[0]}
    rows = {
        name: [rows_by_photo[:, 0].min(0), rows_by_photo[:, 1].max(0), rows_by_photo[:, 2].mean(0)]
        for name, rows_by_photo in by_layer.items()
    }
    return {name: np.array(values, np.float16) for name, values in rows.items()}


def input_ranges(statistics: Mapping[str, Array]) -> dict[str, InputRange]:
    return {name: InputRange(*rows.astype(np.float32)) for name, rows in statistics.items()}
