"""A transformer's layers in floating point."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from asd_export.graph import ORT_DOMAIN, Graph, Operand, Value, ints
from asd_export.owl.cache import CacheTensors
from asd_export.owl.checkpoint import Activation, TowerConfig
from asd_export.owl.weights import Block, Linear, Norm
from asd_runtime.common.arrays import Floats

LARGE_TENSOR = 1 << 16  # numbers. Halving the storage of a smaller one would save nothing that matters.


class Layers:
    """Networks are written once, against this class. It uses standard operators, and subclasses respell some."""

    def __init__(self, graph: Graph, dtype: DTypeLike = np.float32) -> None:
        self.graph = graph
        self.dtype = np.dtype(dtype)

    def number(self, value: float | Floats) -> Operand:
        return np.asarray(value, self.dtype)

    def to_fp32(self, x: Value) -> Value:
        return x if self.dtype == np.float32 else self.graph.cast(x, np.float32)

    def pixels(self, x: Value) -> Value:
        """uint8 pixels, in the form that `embed` takes."""
        # Centring here, and not in the weights, keeps them clear of FP16's subnormal range.
        scaled = self.graph.op("Mul", self.graph.cast(x, self.dtype), self.number(1 / 128))
        return self.graph.op("Sub", scaled, self.number(1))

    def embed(self, patches: Value, embedding: Linear) -> Value:
        """Embed rows of `pixels`, one per patch. `embedding` expects `(pixel - 128) / 128`."""
        return self.linear(patches, embedding)

    def linear(self, x: Value, layer: Linear) -> Value:
        return self.graph.op("Add", self.graph.op("MatMul", x, self.number(layer.weight)), self.number(layer.bias))

    def norm(self, x: Value, norm: Norm) -> Value:
        gain, bias = self.number(norm.gain), self.number(norm.bias)
        return self.graph.op("LayerNormalization", x, gain, bias, axis=-1, epsilon=norm.epsilon)

    def activate(self, x: Value, kind: Activation) -> Value:
        op = self.graph.op
        if kind == "quick_gelu":
            return op("Mul", x, op("Sigmoid", op("Mul", x, self.number(1.702))))
        gate = op("Add", op("Erf", op("Div", x, self.number(2**0.5))), self.number(1))
        return op("Mul", op("Mul", x, gate), self.number(0.5))

    def attend(self, q: Value, k: Value, v: Value, width: int, heads: int, mask: Value | None) -> Value:
        """Attention among tokens. `q`, `k` and `v` are `[B, T, width]`."""
        keys = self._by_head(k, width, heads, order=[0, 2, 3, 1])
        return self._attention(q, keys, self._by_head(v, width, heads), width, heads, mask)

    def attend_to_cache(self, q: Value, keys: Value, values: Value, width: int, heads: int) -> Value:
        """Attention of some tokens to all. `keys` and `values` are `[B, heads, all tokens, head size]`."""
        return self._attention(q, self.graph.op("Transpose", keys, perm=[0, 1, 3, 2]), values, width, heads, None)

    def _by_head(self, x: Value, width: int, heads: int, order: Sequence[int] = (0, 2, 1, 3)) -> Value:
        return self.graph.op("Transpose", self.graph.reshape(x, 0, 0, heads, width // heads), perm=order)

    def _attention(self, q: Value, keys: Value, values: Value, width: int, heads: int, mask: Value | None) -> Value:
        graph = self.graph
        logits = graph.op("MatMul", self._by_head(q, width, heads), keys)  # [B, heads, T, all tokens]
        weights = graph.op("Softmax", graph.op("Add", logits, mask) if mask else logits, axis=3)
        mixed = graph.op("Transpose", graph.op("MatMul", weights, values), perm=[0, 2, 1, 3])
        return graph.reshape(mixed, 0, 0, width)

    def block(
        self, x: Value, block: Block, tower: TowerConfig, mask: Value | None = None, cache: CacheTensors | None = None
    ) -> Value:
        qkv = self.linear(self.norm(x, block.norm1), block.qkv)
        width, heads = len(block.out.bias), tower.num_attention_heads
        q, k, v = self.graph.ops(3, "Split", qkv, ints(width, width, width), axis=2)
        if cache:
            mixed = self.attend_to_cache(q, cache.updated_with(k), cache.updated_with(v), width, heads)
        else:
            mixed = self.attend(q, k, v, width, heads, mask)
        x = self.graph.op("Add", x, self.linear(mixed, block.out))
        hidden = self.activate(self.linear(self.norm(x, block.norm2), block.up), tower.hidden_act)
        if block.hidden_gain is not None:
            hidden = self.graph.op("Mul", hidden, self.number(block.hidden_gain))
        return self.graph.op("Add", x, self.linear(hidden, block.down))


class HalfStoredLayers(Layers):
    """It computes in FP32, from the FP16 graph's own copy of the weights. A runtime converts them as it loads."""

    def number(self, value: float | Floats) -> Operand:
        if np.size(value) < LARGE_TENSOR:
            return super().number(value)
        return self.graph.cast(self.graph.constant(np.asarray(value, np.float16)), np.float32)


class FusedLayers(Layers):
    """For ONNX Runtime alone, which unlike TensorRT does not find the attention in standard operators."""

    def attend(self, q: Value, k: Value, v: Value, width: int, heads: int, mask: Value | None) -> Value:
        """The fused kernel works in tiles, so it never holds all the attention weights. It is given no mask."""
        return self.graph.op("MultiHeadAttention", q, k, v, num_heads=heads, scale=1.0, domain=ORT_DOMAIN)

    def attend_to_cache(self, q: Value, keys: Value, values: Value, width: int, heads: int) -> Value:
        """The same kernel takes keys and values that are already split by head."""
        return self.attend(q, keys, values, width, heads, None)
