"""The blocks' linear layers in INT8, spelt for ONNX Runtime's CPU kernels and for TensorRT and OpenVINO."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike

from asd_export.graph import ORT_DOMAIN, Graph, Value
from asd_export.owl.cache import CacheTensors
from asd_export.owl.checkpoint import TowerConfig
from asd_export.owl.layers import FusedLayers, Layers
from asd_export.owl.smoothing import smooth
from asd_export.owl.weights import Block, InputRange, Linear
from asd_runtime.common.arrays import Array, Floats


class _SmoothedLayers(Layers):
    def __init__(self, graph: Graph, dtype: DTypeLike, ranges: Mapping[str, InputRange]) -> None:
        super().__init__(graph, dtype)
        self._ranges = ranges

    def block(
        self, x: Value, block: Block, tower: TowerConfig, mask: Value | None = None, cache: CacheTensors | None = None
    ) -> Value:
        return super().block(x, smooth(block, self._ranges), tower, mask, cache)


class CpuInt8Layers(_SmoothedLayers, FusedLayers):
    """Activations get their scale from each frame, so pictures unlike the calibration photos are never clipped."""

    def __init__(self, graph: Graph, ranges: Mapping[str, InputRange]) -> None:
        super().__init__(graph, np.float32, ranges)

    def pixels(self, x: Value) -> Value:
        """They are 8 bits already."""
        return x

    def embed(self, patches: Value, embedding: Linear) -> Value:
        steps = unsaturating_steps(embedding.weight)
        weight, bias = _rounded(embedding, steps, np.zeros(len(embedding.weight), np.float32))
        operands = patches, weight, np.float32(1 / 128), steps, np.uint8(128), "", bias
        return self.graph.op("MatMulIntegerToFloat", *operands, domain=ORT_DOMAIN)

    def linear(self, x: Value, layer: Linear) -> Value:
        if layer.input_range is None:
            return super().linear(x, layer)
        steps = unsaturating_steps(layer.weight)
        weight, bias = _rounded(layer, steps, layer.input_range.mean)
        return self.graph.op("DynamicQuantizeMatMul", x, weight, steps, "", bias, domain=ORT_DOMAIN)


class GpuInt8Layers(_SmoothedLayers):
    """Explicit, symmetric Q/DQ pairs with fixed scales, and FP16 between them."""

    def __init__(self, graph: Graph, ranges: Mapping[str, InputRange]) -> None:
        super().__init__(graph, np.float16, ranges)

    def linear(self, x: Value, layer: Linear) -> Value:
        if layer.input_range is None:
            return super().linear(x, layer)
        # The CPU's own rounded weights, so that a bundle stores them once.
        steps = unsaturating_steps(layer.weight)
        rounded, bias = _rounded(layer, steps, layer.input_range.mean)
        low, high = layer.input_range.low.min(), layer.input_range.high.max()
        input_step = _positive(np.asarray((high - low) / 254))
        x = self.to_fp32(x)  # At this opset Q/DQ is FP32 only.
        # An activation is almost all positive. Moving it down by whole steps puts the unused half of INT8 to work.
        if shift := np.float32(np.rint((high + low) / 2 / input_step) * input_step):
            x, bias = self.graph.op("Sub", x, shift), (bias + shift * rounded.sum(axis=0) * steps).astype(np.float32)
        grid = self._grid(input_step)
        x = self.graph.op("DequantizeLinear", self.graph.op("QuantizeLinear", x, *grid), *grid)
        weight = self.graph.op("DequantizeLinear", rounded, *self._grid(steps), axis=1)
        return self.graph.cast(self.graph.op("Add", self.graph.op("MatMul", x, weight), bias), self.dtype)

    def _grid(self, step: Floats) -> tuple[Value, Value]:
        """A scale, and a zero point of 0."""
        return self.graph.constant(step), self.graph.constant(np.zeros(step.shape, np.int8))


def unsaturating_steps(weight: Floats) -> Floats:
    """The finest INT8 step per output that is exact on every CPU.

    Without VNNI, x86 adds the products of each pair of neighbouring inputs in 16 bits. Inputs reach 255, so the two
    weights may sum to 128 at most: 127 before rounding. That keeps nearly a bit more than 7-bit weights would.
    """
    pairs = np.abs(weight[: len(weight) - 1 : 2] + weight[1::2]).max(axis=0, initial=0)
    return _positive(np.maximum(pairs, np.abs(weight).max(axis=0)) / 127)


def _positive(steps: Floats) -> Floats:
    return np.asarray(np.maximum(steps, 1e-12), np.float32)


def _rounded(layer: Linear, steps: Floats, mean_input: Floats) -> tuple[Array, Floats]:
    """INT8 weights, and a bias that cancels the mean effect of rounding them."""
    weight = np.rint(layer.weight / steps)
    return weight.astype(np.int8), (layer.bias + mean_input @ (layer.weight - weight * steps)).astype(np.float32)
