"""OWL-ViT and OWLv2 as a model family."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from asd_export import tail
from asd_export.family import Columns, Family
from asd_export.graph import Graph, Value
from asd_export.owl import calibration, vision
from asd_export.owl.cache import CacheTensors
from asd_export.owl.checkpoint import OwlCheckpoint
from asd_export.owl.int8 import CpuInt8Layers, GpuInt8Layers
from asd_export.owl.layers import FusedLayers, HalfStoredLayers, Layers
from asd_export.owl.text import write_text_encoder
from asd_export.samples import ASTRONAUT, DATA, SHOWN, spread
from asd_runtime.bundle.columns import ActiveClass
from asd_runtime.bundle.contract import GraphName
from asd_runtime.bundle.resizing import Resize
from asd_runtime.bundle.tokens import TOKEN_TYPES, TokenShape
from asd_runtime.classes.naming import text
from asd_runtime.common.errors import AsdError
from asd_runtime.common.progress import progress
from asd_runtime.pictures.reading import readable_pictures

CALIBRATION_PHOTOS = 32
_MAX_PATCHES = 8192


def shipped_statistics(checkpoint: OwlCheckpoint) -> Path:
    """Statistics belong to the backbone, so they still serve when only the heads were fine-tuned."""
    return DATA / f"statistics-{checkpoint.backbone_id}.safetensors"


def shipped_bank(checkpoint: OwlCheckpoint) -> Path:
    return DATA / f"bank-{checkpoint.weights_id}.safetensors"


class OwlFamily(Family):
    naming = "text"
    without_int8 = "Give --calibration a folder of 8 or more typical photos to get INT8, which is faster."
    threshold = 0.1
    nms_iou = 0.6
    tokens: TokenShape

    def __init__(
        self, checkpoint: OwlCheckpoint, size: tuple[int, int] | None, photos: list[Path], *, exact: bool = False
    ) -> None:
        """`exact` keeps the FP32 graph's weights in FP32, which nearly doubles a bundle's size."""
        self.checkpoint, self._exact, patch = checkpoint, exact, checkpoint.patch
        width, height = size or (checkpoint.grid * patch,) * 2
        if width % patch or height % patch or width * height > _MAX_PATCHES * patch**2:
            raise AsdError(
                f"The size {width}x{height} does not suit this model",
                f"Use multiples of {patch}, with at most {_MAX_PATCHES * patch**2:,} pixels in all.",
            )
        self.grid = vision.Grid(height // patch, width // patch, checkpoint.grid)
        padded = checkpoint.config.model_type == "owlv2"
        self.resize = Resize(width, height, "pad", "linear") if padded else Resize(width, height, "stretch", "cubic")
        self.weights_id = checkpoint.weights_id
        features = len(checkpoint.tensor("class_head.dense0.bias")) + 1
        dimensions = tail.dimensions(self.grid.rows * self.grid.columns, features, len(checkpoint.seen))
        self.dimensions = replace(dimensions, patch_features=vision.patch_feature_count(checkpoint))
        tower = checkpoint.config.vision_config
        head_size = checkpoint.width // tower.num_attention_heads
        self.tokens = TokenShape(
            patch, self.grid.rows, self.grid.columns, tower.num_hidden_layers, tower.num_attention_heads, head_size
        )
        self.shipped_bank = path if (path := shipped_bank(checkpoint)).is_file() else None

        self.statistics = {}
        if photos:
            chosen = progress(spread(photos, CALIBRATION_PHOTOS), "Calibrating")
            pictures = (picture for _, picture in readable_pictures(chosen))
            self.statistics = calibration.measure(checkpoint, self.grid, self.resize, pictures)
        elif shipped_statistics(checkpoint).is_file():
            self.statistics = load_file(shipped_statistics(checkpoint))
        self.graphs = ("fp32", "fp16", "fp16-cuda")
        if self.statistics:
            self.graphs += ("int8-cpu", "int8-gpu")

    def layers(self, graph: Graph, name: GraphName) -> Layers:
        if name == "fp32":
            return Layers(graph) if self._exact else HalfStoredLayers(graph)
        if name == "fp16":
            return Layers(graph, np.float16)
        if name == "fp16-cuda":
            return FusedLayers(graph, np.float16)
        ranges = calibration.input_ranges(self.statistics)
        return CpuInt8Layers(graph, ranges) if name == "int8-cpu" else GpuInt8Layers(graph, ranges)

    def add_trunk(self, graph: Graph, image: Value, name: GraphName) -> tuple[Value, Value]:
        layers = self.layers(graph, name)
        x = vision.embed_regions(layers, image, self.checkpoint, self.grid)
        features = vision.region_features(layers, x, self.checkpoint)
        return features, vision.boxes_xyxy(layers, x.last, self.checkpoint, self.grid)

    def add_token_trunk(self, graph: Graph, name: GraphName) -> tuple[Value, Value]:
        layers = self.layers(graph, name)
        shapes = self.tokens.input_shapes("views", "count")
        pixels, tokens, cache_rows = map(graph.input, shapes.keys(), TOKEN_TYPES, shapes.values())
        cache = CacheTensors(graph, self.tokens, layers.dtype, cache_rows)
        x = vision.embed_tokens(layers, pixels, tokens, cache, self.checkpoint, self.grid)
        features = vision.region_features(layers, x, self.checkpoint)
        return features, vision.boxes_xyxy(layers, x.last, self.checkpoint, self.grid, tokens)

    def write_naming(self, folder: Path) -> Columns:
        encoder = self.text_encoder(folder)
        seen = [ActiveClass(name, "seen", encoder.column(name)) for name in self.checkpoint.seen]
        return Columns(seen, [encoder.column(name) for name in SHOWN[ASTRONAUT]], encoder.column("object"))

    def text_encoder(self, folder: Path) -> text.TextEncoder:
        write_text_encoder(folder, self.checkpoint, exact=self._exact)
        return text.TextEncoder(folder / f"{text.GRAPH}.onnx", folder / text.TOKENIZER)
