"""Average precision and recall per class, from the reference COCO evaluator and by VOC's own rule."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from asd_edge.datasets import Dataset
from asd_runtime.bundle.contract import Candidates
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.pictures.geometry import areas, iou

LOWEST_SCORE = 0.001  # Detections are collected down to this score.
_PER_PICTURE = 100


@dataclass(frozen=True, eq=False)
class Curve:
    """Precision and recall at IoU 0.5, at each detection's score from the best down."""

    scores: Floats
    precision: Floats
    recall: Floats

    @classmethod
    def of(cls, scores: Floats, hits: Array, targets: int) -> "Curve":
        order = np.argsort(-scores, kind="stable")
        found = np.cumsum(hits[order])
        return cls(scores[order], found / np.arange(1, len(found) + 1), found / targets)

    @property
    def f1(self) -> Floats:
        return 2 * self.precision * self.recall / np.maximum(self.precision + self.recall, 1e-12)

    def f1_at(self, threshold: float) -> float:
        passing = int((self.scores >= threshold).sum())
        return float(self.f1[passing - 1]) if passing else 0.0

    def best(self) -> tuple[float | None, float]:
        """The threshold with the best F1, halfway to the next detection, and that F1."""
        if not self.f1.any():
            return None, 0.0
        index = int(self.f1.argmax())
        return float(self.scores[index : index + 2].mean()), float(self.f1[index])

    def eleven_point_ap(self) -> float:
        return float(np.mean([self.precision[self.recall >= r / 10].max(initial=0) for r in range(11)]))


@dataclass(frozen=True, eq=False)
class ClassScore:
    """Figures are percentages."""

    name: str
    boxes: int
    ap: float
    ap50: float
    recall100: float  # At IoU 0.5, from each picture's 100 best detections of any class.
    voc_ap: float | None
    curve: Curve


def score(dataset: Dataset, detections: Sequence[Candidates], labels: Sequence[int] | None = None) -> list[ClassScore]:
    """Score each class that has a box. `detections` has one entry per sample, in pixels, best first."""
    evaluator = _evaluated(dataset, detections, range(len(dataset.names)) if labels is None else labels)
    cutoffs = [found.scores[_PER_PICTURE - 1] if len(found.scores) > _PER_PICTURE else -1 for found in detections]
    scores = []
    for index, label in enumerate(evaluator.params.catIds):
        matches = [m for m in evaluator.evalImgs[index * len(detections) : (index + 1) * len(detections)] if m]
        targets = sum(int(np.sum(np.equal(match["gtIgnore"], 0))) for match in matches)
        if not targets:
            continue
        counted = ~np.concatenate([match["dtIgnore"][0] for match in matches]).astype(bool)
        confidence = np.concatenate([match["dtScores"] for match in matches])[counted]
        hits = np.concatenate([match["dtMatches"][0] for match in matches])[counted] > 0
        cutoff = np.concatenate([[cutoffs[m["image_id"]]] * len(m["dtScores"]) for m in matches])[counted]
        precision = 100 * evaluator.eval["precision"][:, :, index, 0, 0]  # [IoU, recall]
        scores.append(
            ClassScore(
                name=dataset.names[label],
                boxes=targets,
                ap=float(precision.mean()),
                ap50=float(precision[0].mean()),
                recall100=100 * int((hits & (confidence >= cutoff)).sum()) / targets,
                voc_ap=100 * _voc_ap(dataset, detections, label, targets) if dataset.format == "voc" else None,
                curve=Curve.of(confidence, hits, targets),
            )
        )
    return scores


def _evaluated(dataset: Dataset, detections: Sequence[Candidates], labels: Sequence[int]) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        truth = _as_coco(dataset, [(s.boxes, s.labels, s.ignored.astype(int)) for s in dataset.samples], "iscrowd")
        found = _as_coco(dataset, [(d.boxes, d.labels, d.scores) for d in detections], "score")
        evaluator = COCOeval(truth, found, "bbox")
        settings = evaluator.params
        settings.catIds, settings.maxDets = list(labels), [_PER_PICTURE]
        settings.areaRng, settings.areaRngLbl = [[0, np.inf]], ["all"]
        evaluator.evaluate()
        evaluator.accumulate()
    return evaluator


def _as_coco(dataset: Dataset, pictures: list[tuple[Floats, Array, Array]], extra: str) -> Any:
    annotations: list[dict[str, object]] = []
    for image, (xyxy, labels, extras) in enumerate(pictures):
        xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])
        for row in zip(xywh.tolist(), areas(xyxy).tolist(), labels.tolist(), extras.tolist(), strict=True):
            fields = dict(zip(("bbox", "area", "category_id", extra), row, strict=True))
            annotations.append({"id": len(annotations) + 1, "image_id": image, **fields})  # 0 means unmatched.
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(len(pictures))],
        "categories": [{"id": index} for index in range(len(dataset.names))],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco


def _voc_ap(dataset: Dataset, detections: Sequence[Candidates], label: int, targets: int) -> float:
    """VOC 2007's rule: a detection goes to the box it overlaps most, taken or not, and AP has 11 points."""
    scores, hits = [], []
    for sample, found in zip(dataset.samples, detections, strict=True):
        truth, mine = sample.keeping(sample.labels == label), found.labels == label
        taken = set()
        for confidence, overlaps in zip(found.scores[mine], iou(found.boxes[mine], truth.boxes), strict=True):
            box = int(overlaps.argmax()) if overlaps.max(initial=0) >= 0.5 else None
            if box is None or not truth.ignored[box]:
                scores.append(confidence)
                hits.append(box is not None and box not in taken)
                taken.add(box)
    return Curve.of(np.array(scores), np.array(hits, bool), targets).eleven_point_ap()


def harmonic_mean(values: Sequence[float]) -> float:
    return len(values) / sum(1 / value for value in values) if min(values) > 0 else 0.0
