"""From the features of each patch to those of each region: the mean of the patches under the region's box."""

import numpy as np

from asd_runtime.bundle.contract import Regions
from asd_runtime.bundle.folder import Manifest
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.common.products import product


def pooled(regions: Regions, manifest: Manifest, rows: Array | slice = slice(None)) -> Floats:
    """The features that taught columns read, for some `rows` of all that a graph gave for one view."""
    size, grid = manifest.dimensions, manifest.tokens
    if not size.patch_features or not grid:
        return regions.features[rows]
    left, top, right, bottom = np.nan_to_num(regions.boxes[rows]).T
    down, across = _shares(top, bottom, grid.rows), _shares(left, right, grid.columns)
    weights = (down[:, :, None] * across[:, None, :]).reshape(len(left), grid.patches)
    means = product(weights, regions.features[:, size.features :])
    return np.hstack([regions.features[rows, : size.features], means])


def _shares(starts: Floats, ends: Floats, cells: int) -> Floats:
    """For spans from 0 to 1, the share of each that lies in each of so many cells: `[spans, cells]`."""
    first = (starts * cells).clip(0, cells - 0.01)
    last = (ends * cells).clip(first + 0.01, cells)
    edges = np.arange(cells + 1, dtype=np.float32).clip(first[:, None], last[:, None])
    return np.diff(edges, axis=1) / (last - first)[:, None]
