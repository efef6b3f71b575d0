"""An OWL model's class and box heads in PyTorch, with their matching and losses."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn.functional import elu, gelu, normalize
from torchvision.ops import generalized_box_iou, generalized_box_iou_loss

from asd_edge.datasets import Sample
from asd_edge.training.loss import ClassLoss
from asd_edge.training.owl_backbone import Embeddings
from asd_edge.training.task import Item, Losses, Task, class_targets
from asd_export.owl.family import OwlFamily
from asd_runtime.bundle.contract import Regions
from asd_runtime.common.arrays import Floats

_L1_WEIGHT = 2.5  # beside the GIoU loss, as in DETR
_LAYERS = {"class_head": ("dense0", "logit_shift", "logit_scale"), "box_head": ("dense0", "dense1", "dense2")}


class Heads(nn.ModuleDict):
    """Its parameters have the checkpoint's names."""

    text: Tensor
    box_bias: Tensor
    to_xyxy: Tensor

    def __init__(self, family: OwlFamily, text_columns: Floats) -> None:
        super().__init__()
        for head, names in _LAYERS.items():
            self[head] = layers = nn.ModuleDict()
            for name in names:
                saved = family.checkpoint.linear(f"{head}.{name}")
                layers[name] = layer = nn.Linear(*saved.weight.shape)
                layer.load_state_dict({"weight": torch.tensor(saved.weight.T), "bias": torch.tensor(saved.bias)})
        constants = {"text": text_columns, "box_bias": family.grid.box_bias(), "to_xyxy": family.grid.to_input_xyxy()}
        for name, value in constants.items():
            self.register_buffer(name, torch.tensor(value), persistent=False)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Features and boxes, as `asd_export.owl.vision` computes them."""
        embed, shift, scale = self["class_head"].children()
        features = torch.cat([normalize(embed(x).float(), dim=-1), shift(x)], -1) * (elu(scale(x).float()) + 1)
        first, second, last = self["box_head"].children()
        cxcywh = (last(gelu(second(gelu(first(x))))).float() + self.box_bias).sigmoid()
        with torch.autocast(x.device.type, enabled=False):
            return features, cxcywh @ self.to_xyxy


class HeadsTask(Task):
    model: Heads

    def __init__(self, heads: Heads, embeddings: Embeddings, loss: ClassLoss) -> None:
        super().__init__()
        self.model, self._embeddings, self._loss = heads, embeddings, loss

    def learning_rates(self) -> Iterator[tuple[nn.Parameter, float]]:
        return ((parameter, 1.0) for parameter in self.model.parameters())

    def item(self, sample: Sample) -> Item:
        x, span = self._embeddings.of(sample)
        boxes = torch.from_numpy(sample.boxes / span)
        return Item(torch.from_numpy(x), boxes, torch.from_numpy(sample.labels), torch.from_numpy(sample.ignored))

    def forward(self, items: list[Item]) -> Losses:
        all_features, all_boxes = self.model(torch.stack([item.input for item in items]))
        novel = torch.ones(self.model.text.shape[1], dtype=torch.bool, device=self.device)
        parts = []
        with torch.autocast(self.device.type, enabled=False):
            for item, logits, boxes in zip(items, all_features @ self.model.text, all_boxes, strict=True):
                truth, labels = item.boxes[~item.ignored], item.labels[~item.ignored]
                matched = _assign(logits, boxes, truth, labels)
                targets, counted = class_targets(item, boxes.detach(), matched, len(novel))
                found, wanted = boxes[matched >= 0], truth[matched[matched >= 0]]
                box_loss = generalized_box_iou_loss(found, wanted, "sum") + _L1_WEIGHT * (found - wanted).abs().sum()
                parts.append((self._loss(logits[counted], targets[counted], novel), box_loss, (matched >= 0).sum()))
        return Losses(*(torch.stack(part).sum() for part in zip(*parts, strict=True)))

    def regions(self, sample: Sample) -> Regions:
        x, span = self._embeddings.of(sample)
        features, boxes = (output.cpu().numpy() for output in self.model(torch.from_numpy(x).to(self.device)))
        return Regions(features, boxes * span / np.tile((sample.width, sample.height), 2))

    def columns(self) -> tuple[Floats, Floats]:
        return self.model.text.cpu().numpy(), np.zeros(self.model.text.shape[1], np.float32)


@torch.no_grad()
def _assign(logits: Tensor, boxes: Tensor, truth: Tensor, labels: Tensor) -> Tensor:
    """One region for each box, as OWL-ViT was trained. Returns each region's box, or -1."""
    cost = _L1_WEIGHT * torch.cdist(boxes, truth, p=1) - generalized_box_iou(boxes, truth) - logits[:, labels].sigmoid()
    rows, columns = linear_sum_assignment(cost.nan_to_num().cpu())
    matched = torch.full((len(boxes),), -1)
    matched[rows] = torch.from_numpy(columns)
    return matched.to(boxes.device)
