"""The keys and values that a token graph is given, and hands back."""

import numpy as np
from numpy.typing import DTypeLike

from asd_export.graph import Graph, Value
from asd_runtime.bundle.tokens import TokenShape


class CacheTensors:
    """Declares the graph's cache inputs and outputs, in the order in which the layers use them."""

    def __init__(self, graph: Graph, shape: TokenShape, dtype: DTypeLike, cache_rows: Value) -> None:
        self._graph, self._shape, self._dtype = graph, shape, dtype
        self._rows = graph.cast(cache_rows, np.int64)
        self._names = iter(shape.cache_names)

    def updated_with(self, chosen: Value) -> Value:
        """The next cache tensor `[V, heads, all tokens, head size]`, with the `chosen [V, T, width]` written in."""
        graph, shape = self._graph, self._shape
        input_name, output_name = next(self._names)
        cached = graph.input(input_name, self._dtype, ["views", *shape.cache])
        by_head = graph.reshape(chosen, 0, 0, shape.heads, shape.head_size)
        updated = graph.op("ScatterND", cached, self._rows, by_head)
        return graph.output_in_place(output_name, updated, self._dtype, ["views", *shape.cache])
