"""Making a block easy to quantise without changing what it computes.

A few input channels of each linear layer are far larger than the rest, and one INT8 scale for all would erase the
small ones. So each channel is centred and scaled by the layer before, and the weights undo that.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from asd_export.owl.weights import Block, InputRange, Linear, Norm
from asd_runtime.common.arrays import Floats

# How much of the channels' unevenness moves from the activations to the weights.
STRENGTH = 0.6


def smooth(block: Block, ranges: Mapping[str, InputRange]) -> Block:
    qkv, qkv_shift, qkv_scale = _expecting_even_input(block.qkv, ranges, centre=True)
    out, out_shift, out_scale = _expecting_even_input(block.out, ranges, centre=True)
    up, up_shift, up_scale = _expecting_even_input(block.up, ranges, centre=True)
    down, _, down_scale = _expecting_even_input(block.down, ranges, centre=False)
    # Attention averages the values, so a shift and a scale pass straight through it.
    queries_and_keys = (2 * len(out_shift), 0)
    shift, scale = np.pad(out_shift, queries_and_keys), np.pad(out_scale, queries_and_keys, constant_values=1)
    return Block(
        norm1=_evened(block.norm1, qkv_shift, qkv_scale),
        qkv=replace(qkv, weight=qkv.weight / scale, bias=(qkv.bias - shift) / scale),
        out=out,
        norm2=_evened(block.norm2, up_shift, up_scale),
        up=up,
        down=down,
        hidden_gain=1 / down_scale,
    )


def _expecting_even_input(
    layer: Linear, ranges: Mapping[str, InputRange], *, centre: bool
) -> tuple[Linear, Floats, Floats]:
    """The layer that gives the same output from `(x - shift) / scale`, and that shift and scale."""
    observed = ranges[layer.name]
    shift = (observed.low + observed.high) / 2 if centre else np.zeros_like(observed.low)
    reach = np.maximum(observed.high - shift, shift - observed.low)
    # The floors keep a channel that was silent on the calibration photos from being amplified without bound.
    reach = np.maximum(reach, max(0.25 * float(np.median(reach)), 1e-6))
    weight_reach = np.abs(layer.weight).max(axis=1)
    weight_reach = np.maximum(weight_reach, max(0.05 * float(np.median(weight_reach)), 1e-6))
    scale = reach**STRENGTH / weight_reach ** (1 - STRENGTH)
    scale /= np.median(scale)
    evened = InputRange(*((values - shift) / scale for values in (observed.low, observed.high, observed.mean)))
    return Linear(layer.name, layer.weight * scale[:, None], layer.bias + shift @ layer.weight, evened), shift, scale


def _evened(norm: Norm, shift: Floats, scale: Floats) -> Norm:
    return Norm(norm.gain / scale, (norm.bias - shift) / scale, norm.epsilon)
