"""The inputs and outputs of a token graph, which computes only some patches of a picture.

A transformer has one token per patch, and one class token for the whole picture. The graph is given the pixels of the
chosen patches, and every token's keys and values from earlier passes. The chosen tokens overwrite their own keys and
values, and attend to all. With every token chosen, that is the whole network.

Shapes are written with V for the views in a pass, and T for the tokens of each. Token 0 is the class token, and the
patches follow row by row, so region `n` is token `n + 1`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from asd_runtime.bundle.contract import GraphName
from asd_runtime.common.arrays import Array

TOKEN_INPUTS = ("pixels", "tokens", "cache_rows")
TOKEN_TYPES = (np.uint8, np.int32, np.int32)
CLASS_TOKEN = 0
SUFFIX = "-tokens"  # of the graph's file name
_MOST_VIEWS, _MOST_TOKENS = 8, 5000  # in one pass. An engine reserves memory for its largest.

Size = TypeVar("Size", int, str)  # a number, or the name of a graph's dynamic axis


class TokenInputs(NamedTuple):
    pixels: Array  # uint8 [V, T, patch · patch · 3]; the class token's are ignored
    tokens: Array  # int32 [V, T]; each view's first is the class token
    cache_rows: Array  # int32 [V, T, heads, 3]: the view, head and token under which each key and value is kept


@dataclass(frozen=True)
class TokenShape:
    """The sizes of a model's tokens, and of the cache of their keys and values."""

    patch: int  # a patch's side, in the input's pixels
    rows: int
    columns: int
    layers: int
    heads: int
    head_size: int

    @property
    def patches(self) -> int:
        return self.rows * self.columns

    @property
    def most_views(self) -> int:
        """How many may share a pass."""
        return max(1, min(_MOST_VIEWS, _MOST_TOKENS // (self.patches + 1)))

    @property
    def cache(self) -> tuple[int, int, int]:
        """One view's part of one cache tensor."""
        return self.heads, self.patches + 1, self.head_size

    @property
    def cache_names(self) -> list[tuple[str, str]]:
        """The name of each cache tensor as an input, and as an output."""
        inputs = [f"{part}_{layer}" for layer in range(self.layers) for part in ("keys", "values")]
        return [(name, f"new_{name}") for name in inputs]

    def input_shapes(self, views: Size, tokens: Size) -> dict[str, tuple[Size | int, ...]]:
        shapes = (views, tokens, self.patch**2 * 3), (views, tokens), (views, tokens, self.heads, 3)
        return dict(zip(TOKEN_INPUTS, shapes, strict=True))

    def inputs(self, images: Sequence[Array | None], tokens: Array) -> TokenInputs:
        """The inputs that compute `tokens [V, T]` of each resized picture. The class token alone needs no picture."""
        views, count = tokens.shape
        pixels = np.zeros((views, count, self.patch, self.patch * 3), np.uint8)
        for view, image in enumerate(images):
            if image is None:
                continue
            grid = image.reshape(self.rows, self.patch, self.columns, self.patch * 3)
            rows, columns = np.divmod(np.maximum(tokens[view] - 1, 0), self.columns)
            pixels[view] = grid[rows, :, columns]

        cache_rows = np.empty((views, count, self.heads, 3), np.int32)
        cache_rows[..., 0] = np.arange(views)[:, None, None]
        cache_rows[..., 1] = np.arange(self.heads)
        cache_rows[..., 2] = tokens[..., None]
        return TokenInputs(pixels.reshape(views, count, -1), tokens.astype(np.int32), cache_rows)


def cache_type(graph: GraphName) -> type[np.floating]:
    """Keys and values have the type that the graph computes its attention in."""
    return np.float32 if graph in ("fp32", "int8-cpu") else np.float16
