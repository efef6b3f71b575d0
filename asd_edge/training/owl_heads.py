"""Fine-tuning the class and box heads of an OWL-ViT or OWLv2. The backbone stays as it is, so it runs only once."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn.functional import elu, gelu, l1_loss, normalize
from torchvision.ops import generalized_box_iou, generalized_box_iou_loss

from asd_edge.datasets import Dataset, Sample
from asd_edge.training.loop import Job, Schedule, train
from asd_edge.training.loss import ClassLoss
from asd_edge.training.owl_backbone import Embeddings
from asd_edge.training.splits import ClassSplit, few_shot_samples, relabelled, without
from asd_edge.training.stages import FineTuning
from asd_edge.training.task import Item, Losses, Task, class_targets
from asd_export.hub import fetch
from asd_export.owl.checkpoint import CONFIG, SEEN, OwlCheckpoint
from asd_export.owl.family import OwlFamily
from asd_runtime.arrays import Floats
from asd_runtime.contract import Regions
from asd_runtime.errors import AsdError
from asd_runtime.files import replacing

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
                box_loss = generalized_box_iou_loss(found, wanted, "sum") + _L1_WEIGHT * l1_loss(
                    found, wanted, reduction="sum"
                )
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


def fine_tune_heads(
    source: str,
    data: Dataset,
    validation: Dataset | None,
    split: ClassSplit | None,
    tuning: FineTuning,
    schedule: Schedule,
    job: Job,
) -> None:
    if tuning.shots == 0 or tuning.all_seen_data or tuning.learners not in (None, "heads"):
        raise AsdError("That option is for RetinaNet runs", "Leave out --shots 0, baseline-1 and --learn.")
    if split:
        data = relabelled(without(data, split.unseen), (*split.seen_in(data), *split.few_shot))
    labels = [label for label in range(len(data.names)) if any(len(sample.targets(label)) for sample in data.samples)]
    if not labels:
        raise AsdError("The dataset has no boxes", "Give labelled pictures.")
    samples = few_shot_samples(data, labels, tuning.shots, schedule.seed) if tuning.shots else data.samples
    family = OwlFamily(OwlCheckpoint(fetch(source)), None, [])
    if family.checkpoint.folder.samefile(job.output):
        raise AsdError("The output would overwrite the checkpoint", "Choose another --output.")
    with tempfile.TemporaryDirectory() as folder:
        encoder = family.text_encoder(Path(folder))
        heads = Heads(family, np.stack([encoder.column(name).weights for name in data.names], axis=1))
    validation = validation and relabelled(validation, data.names)
    embeddings = Embeddings(family, job.output / "embeddings")
    embeddings.prepare([*samples, *(validation.samples if validation else ())], job.processes)
    train(
        HeadsTask(heads, embeddings, tuning.loss),
        samples,
        validation,
        schedule,
        job,
        settings=(tuning, family.weights_id, data.names),
    )
    job.processes.wait()
    if job.processes.leads:
        _save(family.checkpoint, heads, [data.names[label] for label in labels], job.output)
        shutil.rmtree(embeddings.folder)


def _save(checkpoint: OwlCheckpoint, heads: Heads, names: Sequence[str], folder: Path) -> None:
    """A checkpoint that `transformers` reads too. The config comes last, so half of one never looks whole."""
    tensors = {name: checkpoint.tensor(name) for name in checkpoint.homes if not name.endswith("position_ids")}
    tensors |= {name: value.cpu().numpy() for name, value in heads.state_dict().items()}
    with replacing(folder / "model.safetensors") as draft:
        draft.write_bytes(save(tensors, {"format": "pt"}))
    for path in (*checkpoint.folder.glob("*.json"), *checkpoint.folder.glob("merges.txt")):
        if path.name not in (CONFIG, "model.safetensors.index.json"):
            shutil.copyfile(path, folder / path.name)
    (folder / SEEN).write_text(json.dumps({"format": 1, "names": names}))
    with replacing(folder / CONFIG) as draft:
        shutil.copyfile(checkpoint.folder / CONFIG, draft)
