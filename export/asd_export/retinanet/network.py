"""RetinaNet with word vectors in both subnets (section 3.2 and figure 4 of the paper)."""

import math
from pathlib import Path
from typing import NamedTuple

import timm
import timm.data
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelP6P7

from asd_export.hub import limit_timeouts
from asd_export.retinanet.run import MODEL_PREFIX, Architecture, DetectorSpec, read_state
from asd_runtime.common.errors import AsdError

_ANCHORS = 9  # per position: three sizes by three aspects
_BOX_FEATURES = 16
_PRIOR = 0.01  # Every score starts here, so that the background does not swamp the first steps.
# A novel class's column is a blend of seen ones, so on its own objects it scores below the best of them, and a box has
# one label. Calibrated stacking (Chao et al., 2016) makes up for that with this many logits.
NOVEL_LIFT = 1.0


class Prediction(NamedTuple):
    features: Tensor  # f(X): [B, anchors, n]
    boxes: Tensor  # [B, anchors, 4], xyxy in the input's pixels


class Semantics(nn.Module):
    """g(W) = tanh(W·M·D) over a vocabulary D, or g(W) = W without one."""

    D: Tensor

    def __init__(self, vocabulary: Tensor) -> None:
        super().__init__()
        self.register_buffer("D", vocabulary)  # [v, d]
        # M·D starts as the identity, so training sets out from the word vectors' own geometry.
        self.M = nn.Parameter(torch.linalg.pinv(vocabulary).contiguous()) if len(vocabulary) else None  # [d, v]

    def forward(self, words: Tensor) -> Tensor:
        return words if self.M is None else torch.tanh(words @ self.M @ self.D)


class Subnet(nn.Sequential):
    """A feature vector for every anchor of every pyramid level."""

    def __init__(self, architecture: Architecture, features: int) -> None:
        super().__init__()
        channels = architecture.channels
        for _ in range(architecture.depth):
            self.extend([nn.Conv2d(channels, channels, 3, padding=1, bias=False), nn.GroupNorm(8, channels), nn.ReLU()])
        self.append(nn.Conv2d(channels, _ANCHORS * features, 1))
        self.features = features

    def over(self, levels: list[Tensor]) -> Tensor:
        return torch.cat(
            [self(level).permute(0, 2, 3, 1).reshape(level.shape[0], -1, self.features) for level in levels], 1
        )


class AnyShotRetinaNet(nn.Module):
    W: Tensor
    anchors: Tensor
    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, detector: DetectorSpec, words: Tensor, vocabulary: Tensor, *, pretrained: bool = False) -> None:
        super().__init__()
        architecture, d = detector.architecture, words.shape[1]
        self.seen = detector.kinds.count("seen")
        self.backbone, widths = _backbone(architecture, pretrained)
        channels = architecture.channels
        self.pyramid = FeaturePyramidNetwork(widths, channels, LastLevelP6P7(channels, channels))
        self.class_subnet = Subnet(architecture, architecture.features)
        self.box_subnet = Subnet(architecture, _BOX_FEATURES)

        self.register_buffer("W", words)  # [C, d]
        self.g = Semantics(vocabulary if architecture.adaptive else vocabulary[:0])
        # U starts small: whatever training leaves untouched in it is noise in a novel class's column.
        self.U = nn.Parameter(0.01 * torch.randn(architecture.features, d))
        self.bias = nn.Parameter(torch.tensor([math.log(_PRIOR / (1 - _PRIOR))]))
        self.box_U = nn.Parameter(0.1 * torch.randn(_BOX_FEATURES, d))
        self.box_offsets = nn.Linear(_BOX_FEATURES + self.seen, 4)
        nn.init.normal_(self.box_offsets.weight, std=0.01)
        nn.init.zeros_(self.box_offsets.bias)

        self.register_buffer("anchors", _anchors(architecture), persistent=False)
        normalisation = timm.data.resolve_model_data_config(self.backbone)
        for name in ("mean", "std"):
            rgb = 255 * torch.tensor(normalisation[name]).view(3, 1, 1)
            self.register_buffer(f"pixel_{name}", rgb, persistent=False)

    def train(self, mode: bool = True) -> "AnyShotRetinaNet":
        """Batch statistics stay frozen, so a step does not depend on how the batch is shared among processes."""
        super().train(mode)
        self.backbone.eval()
        return self

    def columns(self) -> Tensor:
        """U·g(W): `[n, C]`."""
        return self.U @ self.g(self.W).T

    def novel_bias(self) -> Tensor:
        return self.bias + NOVEL_LIFT

    def biases(self) -> Tensor:
        """`[C]`."""
        return torch.cat([self.bias.expand(self.seen), self.novel_bias().expand(len(self.W) - self.seen)])

    def box_columns(self) -> Tensor:
        """Only the seen classes steer the boxes, so adding a class never moves one."""
        return self.box_U @ self.g(self.W[: self.seen]).T

    def logits(self, features: Tensor) -> Tensor:
        """Equation 1, before its sigmoid."""
        return features @ self.columns() + self.biases()

    def forward(self, bgr: Tensor, box_columns: Tensor | None = None) -> Prediction:
        """`bgr` is `[B, H, W, 3]`, from 0 to 255. An export passes `box_columns` frozen."""
        rgb = bgr.to(self.pixel_mean.dtype)[..., [2, 1, 0]].permute(0, 3, 1, 2)
        stages = self.backbone((rgb - self.pixel_mean) / self.pixel_std)
        levels = list(self.pyramid(dict(enumerate(stages))).values())
        r = self.box_subnet.over(levels)
        alignment = torch.tanh(r @ (self.box_columns() if box_columns is None else box_columns))  # [B, anchors, S]
        return Prediction(self.class_subnet.over(levels), self._decode(self.box_offsets(torch.cat([r, alignment], 2))))

    def _decode(self, offsets: Tensor) -> Tensor:
        coder = BoxCoder((1.0, 1.0, 1.0, 1.0))
        return torch.stack([coder.decode_single(picture, self.anchors) for picture in offsets.float()])


def load_network(checkpoint: Path) -> tuple[AnyShotRetinaNet, DetectorSpec]:
    detector = read_state(checkpoint).detector
    if detector is None:
        raise AsdError(f"{checkpoint} is not a RetinaNet's checkpoint", "Give a run of asd-train base.")
    tensors = load_file(checkpoint)
    weights = {
        name.removeprefix(MODEL_PREFIX): value for name, value in tensors.items() if name.startswith(MODEL_PREFIX)
    }
    network = AnyShotRetinaNet(detector, weights["W"], weights["g.D"])
    network.load_state_dict(weights)
    return network.eval(), detector


def _backbone(architecture: Architecture, pretrained: bool) -> tuple[nn.Module, list[int]]:
    name = architecture.backbone.removeprefix("timm/")
    # timm would also take a hub id or a path here, which a checkpoint from elsewhere must not be able to choose.
    if not timm.is_model(name):
        raise AsdError(f"timm has no backbone {architecture.backbone!r}", "Try timm/resnet18.a1_in1k.")
    stages = 3 if architecture.finest_stride == 8 else 2
    if pretrained:
        limit_timeouts()
    backbone = timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=range(-stages, 0))
    if backbone.feature_info.reduction() != [8, 16, 32][-stages:]:
        raise AsdError(f"The backbone {name} has no stages at strides 8, 16 and 32", "Use a ResNet or the like.")
    return backbone, backbone.feature_info.channels()


def _anchors(architecture: Architecture) -> Tensor:
    strides = [stride for stride in (8, 16, 32, 64, 128) if stride >= architecture.finest_stride]
    sizes = [tuple(architecture.anchor_scale * stride * 2 ** (i / 3) for i in range(3)) for stride in strides]
    height, width = architecture.height, architecture.width
    grids = [torch.empty(1, 1, math.ceil(height / stride), math.ceil(width / stride)) for stride in strides]
    generator = AnchorGenerator(sizes, [(0.5, 1.0, 2.0)] * len(strides))
    return generator(ImageList(torch.empty(1, 1, height, width), [(height, width)]), grids)[0]
