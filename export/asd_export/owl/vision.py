"""The image network: from a uint8 picture to region features and boxes."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from asd_export.graph import Value
from asd_export.owl.cache import CacheTensors
from asd_export.owl.checkpoint import OwlCheckpoint
from asd_export.owl.layers import Layers
from asd_export.owl.weights import Linear, Norm
from asd_runtime.bundle.tokens import CLASS_TOKEN
from asd_runtime.common.arrays import Floats

_CXCYWH_TO_XYXY = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]], np.float32)
_MOST_PATCH_FEATURES = 256


class Embedded(NamedTuple):
    """Each token after the last block, which both heads read, and after the middle one."""

    last: Value
    middle: Value


@dataclass(frozen=True)
class Grid:
    """The patches of the input, and where they sit in the square that the model was trained on.

    A shorter side takes the first rows or columns of that square, which is more accurate than squeezing the whole
    position table into it. A longer side has to stretch the table.
    """

    rows: int
    columns: int
    trained: int

    @property
    def canvas(self) -> tuple[int, int]:
        """Columns and rows of the area that the model believes it sees."""
        return max(self.columns, self.trained), max(self.rows, self.trained)

    def positions(self, table: Floats) -> Floats:
        """Fit a position table, whose first row is the class token's, to this grid."""
        square = table[1:].reshape(self.trained, self.trained, -1)
        if self.canvas != (self.trained, self.trained):
            planes = np.ascontiguousarray(square.transpose(2, 0, 1))
            square = np.dstack([cv2.resize(plane, self.canvas, interpolation=cv2.INTER_CUBIC) for plane in planes])
        return np.vstack([table[:1], square[: self.rows, : self.columns].reshape(self.rows * self.columns, -1)])

    def box_bias(self) -> Floats:
        """Logits of each patch's own box, as cxcywh on the canvas."""
        x, y = np.meshgrid(np.arange(1, self.columns + 1), np.arange(1, self.rows + 1))
        cells = np.stack([x, y, np.ones_like(x), np.ones_like(y)], axis=-1).reshape(-1, 4) / np.tile(self.canvas, 2)
        return (np.log(cells + 1e-4) - np.log1p(1e-4 - cells)).astype(np.float32)

    def to_input_xyxy(self) -> Floats:
        """The matrix from cxcywh on the canvas to xyxy on the input."""
        return (_CXCYWH_TO_XYXY * np.tile(np.divide(self.canvas, (self.columns, self.rows)), 2)).astype(np.float32)


def embed_regions(layers: Layers, image: Value, checkpoint: OwlCheckpoint, grid: Grid) -> Embedded:
    """The backbone on a whole picture: `[1, N, width]`."""
    graph, side, count = layers.graph, checkpoint.patch, grid.rows * grid.columns
    strips = graph.reshape(layers.pixels(image), grid.rows, side, grid.columns, side * 3)
    patches = graph.reshape(graph.op("Transpose", strips, perm=[0, 2, 1, 3]), 1, count, side * side * 3)
    x = layers.embed(patches, _patch_embedding(checkpoint))
    class_token, positions = _class_token_and_positions(checkpoint, grid)
    x = graph.op("Concat", layers.number(class_token[None, None]), x, axis=1)
    x = graph.op("Add", x, layers.number(positions[None]))
    return Embedded(*(graph.slice(tokens, 1, 1, count + 1) for tokens in _transformer(layers, x, checkpoint)))


def embed_tokens(
    layers: Layers, pixels: Value, tokens: Value, cache: CacheTensors, checkpoint: OwlCheckpoint, grid: Grid
) -> Embedded:
    """The backbone on chosen tokens: `[V, T, width]`. The rows of class tokens mean nothing."""
    graph = layers.graph
    class_token, positions = _class_token_and_positions(checkpoint, grid)
    is_patch = np.ones((len(positions), 1), np.float32)
    # The class token has no pixels, so its embedding comes with its position.
    is_patch[CLASS_TOKEN] = 0
    positions[CLASS_TOKEN] += class_token
    x = layers.embed(layers.pixels(pixels), _patch_embedding(checkpoint))
    x = graph.op("Mul", x, graph.op("Gather", layers.number(is_patch), tokens))
    x = graph.op("Add", x, graph.op("Gather", layers.number(positions), tokens))
    return _transformer(layers, x, checkpoint, cache)


def _class_token_and_positions(checkpoint: OwlCheckpoint, grid: Grid) -> tuple[Floats, Floats]:
    embeddings = f"{checkpoint.vision}.embeddings"
    positions = grid.positions(checkpoint.tensor(f"{embeddings}.position_embedding.weight"))
    return checkpoint.tensor(f"{embeddings}.class_embedding"), positions


def _transformer(layers: Layers, x: Value, checkpoint: OwlCheckpoint, cache: CacheTensors | None = None) -> Embedded:
    """All the blocks. Each token is then multiplied by the class token, which comes first."""
    graph, tower, vision = layers.graph, checkpoint.config.vision_config, checkpoint.vision
    x = layers.norm(x, checkpoint.norm(f"{vision}.pre_layernorm", tower))
    after_each = []
    for block in checkpoint.blocks(vision, tower):
        x = layers.block(x, block, tower, cache=cache)
        after_each.append(x)
    x = layers.norm(x, checkpoint.norm(f"{vision}.post_layernorm", tower))
    x = graph.op("Mul", x, graph.slice(x, 1, 0, 1))
    return Embedded(layers.norm(x, checkpoint.norm("layer_norm", tower)), after_each[(len(after_each) - 1) // 2])


def patch_feature_count(checkpoint: OwlCheckpoint) -> int:
    return min(checkpoint.width, _MOST_PATCH_FEATURES)


def region_features(layers: Layers, x: Embedded, checkpoint: OwlCheckpoint) -> Value:
    """The class head's features, and then the patch's own from the middle of the network.

    The last block keeps what names tell apart. Shape and texture, which part look-alikes, are still there halfway.
    The first channels serve as well as the same number of principal components.
    """
    plain = Norm(np.ones(checkpoint.width, np.float32), np.zeros(checkpoint.width, np.float32), 1e-5)
    patch = layers.graph.slice(layers.norm(x.middle, plain), 2, 0, patch_feature_count(checkpoint))
    return layers.graph.op("Concat", _class_features(layers, x.last, checkpoint), layers.to_fp32(patch), axis=2)


def _class_features(layers: Layers, x: Value, checkpoint: OwlCheckpoint) -> Value:
    """The class head's logit is `(e · text + shift) * scale`, so the features are `[e, shift] * scale`."""
    op = layers.graph.op
    e, shift, scale = (
        layers.to_fp32(layers.linear(x, checkpoint.linear(f"class_head.{name}")))
        for name in ("dense0", "logit_shift", "logit_scale")
    )
    length = op("Sqrt", op("ReduceSum", op("Mul", e, e), np.array([2], np.int64)))
    unit = op("Div", e, op("Add", length, np.float32(1e-6)))
    return op("Mul", op("Concat", unit, shift, axis=2), op("Add", op("Elu", scale), np.float32(1)))


def boxes_xyxy(layers: Layers, x: Value, checkpoint: OwlCheckpoint, grid: Grid, tokens: Value | None = None) -> Value:
    """The box head. `tokens` says which ones `x` holds, if it is not every region."""
    op = layers.graph.op
    for name in ("dense0", "dense1"):
        x = layers.activate(layers.linear(x, checkpoint.linear(f"box_head.{name}")), "gelu")
    x = layers.to_fp32(layers.linear(x, checkpoint.linear("box_head.dense2")))
    if tokens:
        with_class_token = np.pad(grid.box_bias(), ((1, 0), (0, 0)))
        x = op("Add", x, op("Gather", with_class_token, tokens))
    else:
        x = op("Add", x, grid.box_bias()[None])
    return op("MatMul", op("Sigmoid", x), grid.to_input_xyxy())


def _patch_embedding(checkpoint: OwlCheckpoint) -> Linear:
    """The patch convolution as a matrix over BGR pixels, with the checkpoint's normalisation folded in."""
    mean, std = np.array(checkpoint.normalisation.image_mean), np.array(checkpoint.normalisation.image_std)
    rgb = checkpoint.tensor(f"{checkpoint.vision}.embeddings.patch_embedding.weight").transpose(2, 3, 0, 1)
    bias = (rgb * ((128 / 255 - mean) / std)).sum(axis=(0, 1, 3))
    bgr = (rgb * (128 / 255 / std))[..., ::-1].transpose(0, 1, 3, 2)  # [side, side, 3, width]
    return Linear("patches", bgr.reshape(-1, len(bias)).astype(np.float32), bias.astype(np.float32))
