"""Training the RetinaNet: augmentation, anchor matching and the two losses."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torchvision import tv_tensors
from torchvision.models.detection._utils import Matcher
from torchvision.ops import box_iou, generalized_box_iou_loss
from torchvision.transforms import v2

from asd_edge.datasets import Sample
from asd_edge.training.loss import ClassLoss
from asd_edge.training.task import Item, Losses, Task, class_targets
from asd_export.retinanet.network import AnyShotRetinaNet
from asd_export.retinanet.run import DetectorSpec
from asd_runtime.bundle.contract import Regions
from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.pictures.reading import to_bgr

Learners: TypeAlias = Literal["semantics", "heads", "all"]

_BACKBONE_RATE = 0.3
_VOCABULARY_RATE = 0.02  # Each entry of M·D sums thousands of entries of M.
_FROZEN_STAGES = ("backbone.conv1", "backbone.bn1", "backbone.stem", "backbone.layer1")


class RetinaNetTask(Task):
    model: AnyShotRetinaNet
    novel: Tensor
    size: Tensor

    def __init__(self, network: AnyShotRetinaNet, detector: DetectorSpec, loss: ClassLoss, learners: Learners) -> None:
        super().__init__()
        self.model = network.to(memory_format=torch.channels_last)
        self._loss = loss
        self._resize = detector.architecture.resize
        # Unseen classes, which come last, are left out of the loss. With no positives, it could only silence them.
        self.register_buffer("novel", torch.tensor([kind != "seen" for kind in detector.kinds if kind != "zero-shot"]))
        self.register_buffer("size", torch.tensor([self._resize.width, self._resize.height] * 2))
        self._matcher = Matcher(0.5, 0.4, allow_low_quality_matches=True)
        self._augment = v2.Compose(
            [
                v2.RandomZoomOut(fill=114, side_range=(1.0, 1.6), p=0.3),
                v2.RandomApply([v2.RandomIoUCrop(min_scale=0.55, sampler_options=[0.1, 0.3, 0.5, 1.0], trials=8)], 0.7),
                v2.RandomHorizontalFlip(),
            ]
        )
        for name, parameter in network.named_parameters():
            if learners == "semantics":
                parameter.requires_grad_(name in ("U", "g.M"))
            else:
                parameter.requires_grad_(not name.startswith(_FROZEN_STAGES if learners == "all" else "backbone."))

    def learning_rates(self) -> Iterator[tuple[nn.Parameter, float]]:
        for name, parameter in self.model.named_parameters():
            if parameter.requires_grad:
                yield parameter, {"backbone": _BACKBONE_RATE, "g": _VOCABULARY_RATE}.get(name.partition(".")[0], 1.0)

    def item(self, sample: Sample) -> Item:
        image = tv_tensors.Image(torch.from_numpy(to_bgr(sample.path)).permute(2, 0, 1))
        boxes = tv_tensors.BoundingBoxes(torch.tensor(sample.boxes), format="XYXY", canvas_size=image.shape[1:])
        if len(boxes):
            image, boxes = self._augment(image, boxes)
        xyxy = boxes.as_subclass(Tensor) / torch.tensor([image.shape[2], image.shape[1]] * 2)
        kept = (xyxy[:, 2:] - xyxy[:, :2] > 1e-3).all(1)  # Cropping empties the boxes that it cuts off.
        pixels = self._fitted(np.ascontiguousarray(image.permute(1, 2, 0).numpy()))
        return Item(pixels, xyxy[kept], torch.from_numpy(sample.labels)[kept], torch.from_numpy(sample.ignored)[kept])

    def forward(self, items: list[Item]) -> Losses:
        features, boxes = self.model(torch.stack([item.input for item in items]))
        with torch.autocast(self.device.type, enabled=False):
            logits = self.model.logits(features.float())[..., : len(self.novel)]
            anchors = self.model.anchors / self.size
            targets, counted, positive, wanted = [], [], [], []
            for item in items:
                truth = item.boxes[~item.ignored]
                matched = torch.full((len(anchors),), Matcher.BELOW_LOW_THRESHOLD, device=self.device)
                if len(truth):
                    matched = self._matcher(box_iou(truth, anchors))
                one_hot, counts = class_targets(item, anchors, matched, len(self.novel))
                targets.append(one_hot)
                counted.append(counts & (matched != Matcher.BETWEEN_THRESHOLDS))
                positive.append(matched >= 0)
                wanted.append(truth[matched[matched >= 0]] * self.size)
            counts, objects = torch.stack(counted), torch.stack(positive)
            return Losses(
                self._loss(logits[counts], torch.stack(targets)[counts], self.novel),
                generalized_box_iou_loss(boxes[objects], torch.cat(wanted), reduction="sum"),
                objects.sum(),
            )

    def regions(self, sample: Sample) -> Regions:
        features, boxes = self.model(self._fitted(to_bgr(sample.path))[None].to(self.device))
        return Regions(features[0].cpu().numpy(), (boxes[0] / self.size).cpu().numpy())

    def columns(self) -> tuple[Floats, Floats]:
        return self.model.columns().cpu().numpy(), self.model.biases().cpu().numpy()

    def _fitted(self, frame: Bgr) -> Tensor:
        return torch.from_numpy(self._resize.of(frame))
