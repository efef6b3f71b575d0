"""What a model family brings to an export. Everything else about a bundle is the same for all."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal, NamedTuple

from asd_export.graph import Graph, Value
from asd_runtime.bundle.columns import ActiveClass, Column
from asd_runtime.bundle.contract import Dimensions, GraphName
from asd_runtime.bundle.resizing import Resize
from asd_runtime.bundle.tokens import TokenShape


class Columns(NamedTuple):
    built_in: list[ActiveClass]
    probes: list[Column]  # to check the graphs with
    generic: Column  # for any object at all


class Family(ABC):
    weights_id: str
    resize: Resize
    dimensions: Dimensions
    graphs: tuple[GraphName, ...]
    naming: Literal["text", "words"]
    without_int8: str  # what to tell a user whose export has no INT8 graph
    threshold: float
    nms_iou: float
    regions_per_object: int = 1
    shipped_bank: Path | None = None
    tokens: TokenShape | None = None  # for a transformer, which can compute some of its patches alone

    @abstractmethod
    def add_trunk(self, graph: Graph, image: Value, name: GraphName) -> tuple[Value, Value]:
        """Add the network. Returns FP32 features `[1, N, D + P]` and boxes `[1, N, 4]`, xyxy from 0 to 1."""

    def add_token_trunk(self, graph: Graph, name: GraphName) -> tuple[Value, Value]:
        """Add a token graph's inputs, cache and network. Returns features `[V, T, D + P]` and boxes `[V, T, 4]`."""
        raise NotImplementedError("A family that has `tokens` brings this.")

    @abstractmethod
    def write_naming(self, folder: Path) -> Columns:
        """Write the name encoder."""
