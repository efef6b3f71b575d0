"""A bundle: the folder that an export writes once and a device only reads."""

import hashlib
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec
from safetensors.numpy import load_file

from asd_runtime.bundle.columns import ActiveClass, Column, Kind
from asd_runtime.bundle.contract import Dimensions, GraphName, Precision
from asd_runtime.bundle.resizing import Resize
from asd_runtime.bundle.tokens import SUFFIX, TokenShape
from asd_runtime.common import limits
from asd_runtime.common.arrays import Array
from asd_runtime.common.errors import AsdError, MachineError
from asd_runtime.common.files import checksum, fingerprint, read_text
from asd_runtime.common.home import Fact

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
BANK = "bank.safetensors"
REFERENCE = "reference.safetensors"
BUILT_IN = "seen.safetensors"

_FINEST_SPACING = 16  # The RetinaNet has regions closer than this, but its smallest anchors are 32 pixels.
_MOST_FETCHED_FEATURES = 1 << 21
_CURE = "Copy it again, or make it again with asd-export."


@dataclass(frozen=True)
class Manifest:
    asd_edge_bundle: int  # the format's version
    checkpoint: str
    model_id: str  # Covers weights, input size and resizing: all that a class's column depends on.
    resize: Resize
    dimensions: Dimensions
    threshold: float
    nms_iou: float
    naming: Literal["text", "words"]  # which name encoder it carries
    classes: tuple[tuple[str, Kind], ...]  # built in
    graphs: tuple[GraphName, ...]
    precision: Precision | None  # The preferred one; None leaves it to the back end.
    checksums: dict[str, str]
    regions_per_object: int = 1  # about how many fire on one object, before NMS
    tokens: TokenShape | None = None  # None if there are no token graphs, as in format 1
    weights: dict[str, str] = field(default_factory=dict)  # the file of each graph that shares one with others
    base_model_id: str | None = None  # of the same model without patch features, whose columns hold here too

    @property
    def smallest_clear_side(self) -> float:
        """In the input's pixels, the side of the smallest object that the network sees well: two regions across."""
        spacing = math.sqrt(self.resize.width * self.resize.height / self.dimensions.regions)
        return 2 * max(spacing, _FINEST_SPACING)

    @property
    def has_few_features(self) -> bool:
        """Whether all of a view's can be fetched for every frame, as a transformer's can."""
        return bool(self.tokens) or self.dimensions.regions * self.dimensions.width <= _MOST_FETCHED_FEATURES


@dataclass(frozen=True)
class _Header:
    asd_edge_bundle: int


def is_bundle(folder: Path) -> bool:
    """Whether an export of any version made this folder."""
    try:
        msgspec.json.decode(read_text(folder / MANIFEST, limits.SETTINGS_BYTES), type=_Header)
    except (AsdError, msgspec.DecodeError, RecursionError):
        return False
    return True


class Bundle:
    """Hands out a bundle's files, each checked when first asked for."""

    def __init__(self, folder: Path, manifest: Manifest | None = None, *, cure: str = _CURE) -> None:
        """An export passes the `manifest` that it has yet to write."""
        self.folder = folder
        self._cure = cure
        self._checked: set[str] = set()
        self.manifest = manifest or self._read_manifest()

    def _read_manifest(self) -> Manifest:
        folder = self.folder
        if not (folder / MANIFEST).is_file():
            raise AsdError(f"{folder} is not a bundle: it has no {MANIFEST}", "Give a folder made by asd-export.")
        text = read_text(folder / MANIFEST, limits.SETTINGS_BYTES)
        try:
            version = msgspec.json.decode(text, type=_Header).asd_edge_bundle
            if version > FORMAT_VERSION:
                raise AsdError(f"The bundle {folder} has the newer format {version}", "Upgrade asd-edge.")
            return msgspec.json.decode(text, type=Manifest)
        except (msgspec.DecodeError, RecursionError) as error:
            raise self._damaged(f"{MANIFEST}: {error}") from error

    def file(self, name: str) -> Path:
        path = self.folder / name
        if name not in self._checked:
            if name not in self.manifest.checksums or not path.is_file():
                raise self._damaged(f"{name} is missing")
            if path.is_symlink():
                raise self._damaged(f"{name} is a link to another file")
            if checksum(path) != self.manifest.checksums[name]:
                raise self._damaged(f"{name} does not match its checksum")
            self._checked.add(name)
        return path

    def graph(self, name: str) -> Path:
        """The path of an ONNX file whose weights lie beside it."""
        graph, weights = self._graph_files(name)
        self.file(weights)
        path = self.file(graph)
        # Loaders follow whatever paths a graph names, and only some of them keep to its folder.
        # Importing onnx to look takes longer than the rest of a start, so it is done once per graph.
        contained = Fact("contained", weights, hashlib.sha256(path.read_bytes()).hexdigest())
        if not contained.known():
            if _weight_locations(path) - {weights}:
                raise self._damaged(f"{graph} refers to files other than {weights}")
            contained.remember()
        return path

    def token_shape(self) -> TokenShape:
        if self.manifest.tokens is None:
            raise AsdError(f"The bundle {self.folder} has no token graphs", "Export it again.")
        return self.manifest.tokens

    def graph_key(self, name: str) -> str:
        """Names a graph's content, without reading it."""
        return fingerprint(*map(self.manifest.checksums.get, self._graph_files(name)))

    def built_in_classes(self) -> list[ActiveClass]:
        """The classes that the model was trained on."""
        if not self.manifest.classes:
            return []
        matrix = self.tensors(BUILT_IN)
        columns = map(Column, matrix["weights"], matrix["bias"].tolist())
        return [ActiveClass(*named, column) for named, column in zip(self.manifest.classes, columns, strict=True)]

    def tensors(self, name: str) -> dict[str, Array]:
        return load_file(self.file(name))

    def _graph_files(self, name: str) -> tuple[str, str]:
        """The graph's file, and that of its weights."""
        return f"{name}.onnx", self.manifest.weights.get(name.removesuffix(SUFFIX), f"{name}.weights")

    def _damaged(self, how: str) -> "DamagedBundleError":
        return DamagedBundleError(f"The bundle {self.folder} is damaged: {how}", self._cure)


class DamagedBundleError(MachineError):
    """No other back end or precision should be tried: the user must hear of this."""


def _weight_locations(graph: Path) -> set[str]:
    """Every file that a tensor names, wherever in the model it is: among the weights, or in a node or subgraph."""
    import onnx

    locations: set[str] = set()
    unvisited: list[Any] = [onnx.load(graph, load_external_data=False)]
    while unvisited:
        message = unvisited.pop()
        if isinstance(message, onnx.TensorProto):
            locations.update(entry.value for entry in message.external_data if entry.key == "location")
            continue
        for descriptor, value in message.ListFields():
            if descriptor.message_type:
                unvisited += [value] if hasattr(value, "ListFields") else value
    return locations
