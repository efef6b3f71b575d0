"""What the training loop asks of a model and its data."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.ops import box_area

from asd_edge.datasets import Sample
from asd_runtime.bundle.contract import Regions
from asd_runtime.common.arrays import Floats


class Item(NamedTuple):
    """One picture, ready for the model."""

    input: Tensor
    boxes: Tensor  # [N, 4], xyxy from 0 to 1
    labels: Tensor  # [N]
    ignored: Tensor  # [N], bool


class Losses(NamedTuple):
    """Sums over the batch. The loop divides them by the matches of all processes together."""

    classes: Tensor
    boxes: Tensor
    matches: Tensor


class Task(nn.Module, ABC):
    """Calling it gives a batch's losses. Only `model` is saved."""

    model: nn.Module

    @abstractmethod
    def forward(self, items: list[Item]) -> Losses: ...

    @abstractmethod
    def learning_rates(self) -> Iterator[tuple[nn.Parameter, float]]:
        """Each trained parameter, with its multiple of the base rate."""

    @abstractmethod
    def item(self, sample: Sample) -> Item:
        """Load and augment a picture, with PyTorch's seeded generator as the only chance."""

    @abstractmethod
    def regions(self, sample: Sample) -> Regions:
        """A picture's regions, with boxes from 0 to 1 across it."""

    @abstractmethod
    def columns(self) -> tuple[Floats, Floats]:
        """The class weights `[D, C]` and biases `[C]`."""

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device


def class_targets(item: Item, xyxy: Tensor, matched: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """One-hot targets `[regions, C]`, and which regions count. `matched` has each region's box, or a negative.

    An unmatched region that lies mostly inside an ignored box is neither an object nor background.
    """
    positive = matched >= 0
    targets = torch.zeros(len(xyxy), classes, dtype=torch.bool, device=xyxy.device)
    targets[positive, item.labels[~item.ignored][matched[positive]]] = True
    ignored = item.boxes[item.ignored]
    sides = torch.minimum(xyxy[:, None, 2:], ignored[:, 2:]) - torch.maximum(xyxy[:, None, :2], ignored[:, :2])
    inside = (sides.clamp(min=0).prod(2) > 0.5 * box_area(xyxy)[:, None]).any(1)
    return targets, positive | ~inside
