"""A training run's checkpoint: one safetensors file, with its description in the metadata."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open

from asd_runtime.bundle.columns import Kind
from asd_runtime.bundle.resizing import Resize
from asd_runtime.common.errors import AsdError

FORMAT_VERSION = 1
NMS_IOU = 0.5
CHECKPOINT = "checkpoint.safetensors"
MODEL_PREFIX = "model."


@dataclass(frozen=True)
class Architecture:
    backbone: str
    width: int  # of the input, in pixels
    height: int
    channels: int  # in the pyramid and the subnets
    depth: int  # convolutions per subnet
    features: int  # n of equation 1
    finest_stride: int
    anchor_scale: float  # an anchor's side, in strides
    adaptive: bool = True  # g(W) = tanh(W·M·D), and not W

    def __post_init__(self) -> None:
        if any(side % 32 or not 64 <= side <= 2048 for side in (self.width, self.height)):
            raise AsdError(
                f"The size {self.width}x{self.height} does not suit the pyramid",
                "Use multiples of 32, from 64 to 2048.",
            )

    @property
    def resize(self) -> Resize:
        return Resize(self.width, self.height, "stretch", "linear")


SCALES = {
    "paper": Architecture(
        "timm/resnet50.a1_in1k", 640, 640, 256, depth=4, features=128, finest_stride=8, anchor_scale=4
    ),
    "small": Architecture(
        "timm/resnet18.a1_in1k", 256, 256, 128, depth=2, features=64, finest_stride=16, anchor_scale=2.5
    ),
}


@dataclass(frozen=True)
class DetectorSpec:
    """What the weights are. Seen classes come first."""

    architecture: Architecture
    names: tuple[str, ...]
    kinds: tuple[Kind, ...]


@dataclass(frozen=True)
class RunState:
    recipe: str  # A fingerprint of the data and settings. Only the same recipe may resume.
    step: int
    steps: int
    detector: DetectorSpec | None = None  # None where the run trains an OWL checkpoint's heads.

    def metadata(self) -> dict[str, str]:
        return {"asd_edge_run": str(FORMAT_VERSION), "state": msgspec.json.encode(self).decode()}


def read_state(path: Path) -> RunState:
    try:
        metadata = safe_open(path, "np").metadata() or {}
        if int(metadata["asd_edge_run"]) > FORMAT_VERSION:
            raise AsdError(f"{path} has the newer format {metadata['asd_edge_run']}", "Upgrade asd-edge.")
        return msgspec.json.decode(metadata["state"], type=RunState)
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise AsdError(f"{path} is not a checkpoint of asd-train, or is damaged", "Give a run's folder.") from error


def find_checkpoint(path: Path) -> Path | None:
    """The checkpoint of a RetinaNet run, given that file or the run's folder."""
    file = path / CHECKPOINT if path.is_dir() else path
    return file if file.name == CHECKPOINT and file.is_file() and read_state(file).detector else None
