"""Reading a checkpoint in the layout of `transformers`, without that library."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import ml_dtypes  # noqa: F401  (teaches numpy the bfloat16 type that some checkpoints are saved in)
import msgspec
import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open

from asd_export.owl.weights import Block, Linear, Norm
from asd_runtime.common import limits
from asd_runtime.common.arrays import Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import checksum, fingerprint, read_text

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
SEEN = "asd_edge_classes.json"  # written by asd-train: the classes that the heads were fine-tuned on
_CURE = "Use an OWL-ViT or OWLv2 detector saved as safetensors, or a run of asd-train."

Settings = TypeVar("Settings")
Positive = Annotated[int, msgspec.Meta(gt=0)]
Activation = Literal["quick_gelu", "gelu"]


# A saved config leaves out what equals the defaults of `transformers`, so these are those defaults.
@dataclass(frozen=True)
class TowerConfig:
    num_hidden_layers: Positive = 12
    num_attention_heads: Positive = 8
    hidden_act: Activation = "quick_gelu"
    layer_norm_eps: float = 1e-5


@dataclass(frozen=True)
class VisionConfig(TowerConfig):
    num_attention_heads: Positive = 12


@dataclass(frozen=True)
class Config:
    model_type: str
    text_config: TowerConfig = field(default_factory=TowerConfig)
    vision_config: VisionConfig = field(default_factory=VisionConfig)


@dataclass(frozen=True)
class Normalisation:
    image_mean: tuple[float, float, float] = (0.48145466, 0.4578275, 0.40821073)
    image_std: tuple[float, float, float] = (0.26862954, 0.26130258, 0.27577711)


@dataclass(frozen=True)
class _Kind:
    model_type: str = "unknown"


@dataclass(frozen=True)
class _Seen:
    format: Literal[1]
    names: tuple[str, ...]


class OwlCheckpoint:
    """Tensors are read one at a time, when asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = read_config(folder, str(folder))
        has_own = (folder / PREPROCESSOR).is_file()
        self.normalisation = _settings(folder / PREPROCESSOR, Normalisation) if has_own else Normalisation()
        self.seen = _settings(folder / SEEN, _Seen).names if (folder / SEEN).is_file() else ()
        kind = self.config.model_type
        self.vision, self.text = f"{kind}.vision_model", f"{kind}.text_model"
        self._files = sorted(folder.glob("model*.safetensors"))
        if not self._files:
            raise AsdError(f"The checkpoint {folder} has no model.safetensors", _CURE)
        try:
            self.homes = {name: path for path in self._files for name in safe_open(path, "np").keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise AsdError(f"The weights in {folder} are damaged: {error}", "Download or copy them again.") from error

    @cached_property
    def weights_id(self) -> str:
        return fingerprint(checksum(*self._files), *astuple(self.normalisation))

    @cached_property
    def backbone_id(self) -> str:
        names = sorted(
            name for name in self.homes if name.startswith(f"{self.vision}.") and name.endswith(("weight", "bias"))
        )
        return fingerprint(*(xxhash.xxh3_64_hexdigest(self.tensor(name).data) for name in names))

    @cached_property
    def patch(self) -> int:
        """A patch's side in pixels."""
        return self.tensor(f"{self.vision}.embeddings.patch_embedding.weight").shape[-1]

    @cached_property
    def width(self) -> int:
        """Of a token in the image network."""
        return len(self.tensor("layer_norm.bias"))

    @cached_property
    def grid(self) -> int:
        """Patches along each side of the square that the model was trained on."""
        return round((len(self.tensor(f"{self.vision}.embeddings.position_embedding.weight")) - 1) ** 0.5)

    def tensor(self, name: str) -> Floats:
        if name not in self.homes:
            raise AsdError(f"The checkpoint {self.folder} lacks the tensor {name}", _CURE)
        # Opened anew each time: pages read through a long-lived mapping would stay resident.
        return safe_open(self.homes[name], "np").get_tensor(name).astype(np.float32, copy=False)

    def linear(self, name: str) -> Linear:
        return Linear(name, self.tensor(f"{name}.weight").T, self.tensor(f"{name}.bias"))

    def norm(self, name: str, tower: TowerConfig) -> Norm:
        return Norm(self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"), tower.layer_norm_eps)

    def blocks(self, prefix: str, tower: TowerConfig) -> Iterator[Block]:
        for index in range(tower.num_hidden_layers):
            name = f"{prefix}.encoder.layers.{index}"
            q, k, v = (self.linear(f"{name}.self_attn.{part}_proj") for part in "qkv")
            scale = np.float32((len(q.bias) / tower.num_attention_heads) ** -0.5)
            yield Block(
                norm1=self.norm(f"{name}.layer_norm1", tower),
                qkv=Linear(
                    f"{name}.self_attn.qkv",
                    np.hstack([q.weight * scale, k.weight, v.weight]),
                    np.hstack([q.bias * scale, k.bias, v.bias]),
                ),
                out=self.linear(f"{name}.self_attn.out_proj"),
                norm2=self.norm(f"{name}.layer_norm2", tower),
                up=self.linear(f"{name}.mlp.fc1"),
                down=self.linear(f"{name}.mlp.fc2"),
            )


def read_config(folder: Path, title: str) -> Config:
    if not (folder / CONFIG).is_file():
        raise AsdError(f"The checkpoint {title} has no {CONFIG}", _CURE)
    kind = _settings(folder / CONFIG, _Kind).model_type
    if kind not in ("owlvit", "owlv2"):
        raise AsdError(f"The checkpoint {title} holds a {kind!r} model, which is not supported", _CURE)
    return _settings(folder / CONFIG, Config)


def _settings(path: Path, kind: type[Settings]) -> Settings:
    try:
        return msgspec.json.decode(read_text(path, limits.SETTINGS_BYTES), type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise AsdError(f"{path} is not supported: {error}", _CURE) from error
