"""The inputs and outputs that every exported graph has. The batch axis, always 1, is left out here."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, cast

import numpy as np

from asd_runtime.common.arrays import Array, Floats

Precision: TypeAlias = Literal["fp32", "fp16", "int8"]
GraphName: TypeAlias = Literal["fp32", "fp16", "fp16-cuda", "int8-cpu", "int8-gpu"]

IMAGE = "image"
CLASS_INPUTS = ("class_weights", "class_bias", "class_thresholds")
CANDIDATE_OUTPUTS = ("boxes", "scores", "labels")
REGION_OUTPUTS = ("features", "region_boxes")

SMALLEST_CAPACITY = 16
NO_SCORE = -1.0  # The score of a candidate for which no class passes its threshold.


class Candidates(NamedTuple):
    """The best-scoring regions, before suppression. Boxes are xyxy, 0 to 1 across the network's input."""

    boxes: Floats  # [K, 4]
    scores: Floats  # [K]
    labels: Array  # [K], int32


class Regions(NamedTuple):
    """Every region of a picture, whatever the classes."""

    features: Floats  # [N, D]
    boxes: Floats  # [N, 4]


class ClassInputs(NamedTuple):
    weights: Floats  # [D, C]
    bias: Floats  # [C]
    thresholds: Floats  # [C]

    def padded(self, at_least: int = 0) -> "ClassInputs":
        """Widen to the capacity with columns that never fire."""
        spare = (0, max(capacity(len(self.bias)), at_least) - len(self.bias))
        return ClassInputs(
            np.ascontiguousarray(np.pad(self.weights, ((0, 0), spare)), np.float32),
            np.pad(self.bias, spare, constant_values=-1e4).astype(np.float32),
            np.pad(self.thresholds, spare, constant_values=2).astype(np.float32),
        )


@dataclass(frozen=True)
class Dimensions:
    features: int  # D
    regions: int  # N
    candidates: int  # K
    max_classes: int  # the largest C


def capacity(classes: int) -> int:
    """The next power of two. Few changes of class then alter a shape, which a captured CUDA graph has frozen."""
    return max(SMALLEST_CAPACITY, 1 << (classes - 1).bit_length())


def precision_of(graph: GraphName) -> Precision:
    return cast(Precision, graph.partition("-")[0])


def sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def logit(score: float) -> float:
    """The inverse of `sigmoid`."""
    return math.log(score / (1 - score))


def score_regions(regions: Regions, classes: ClassInputs, count: int) -> Candidates:
    """What a graph's tail computes, for regions that are already on the host."""
    scores = sigmoid(regions.features @ classes.weights + classes.bias).astype(np.float32)
    scores[scores < classes.thresholds] = NO_SCORE
    best = scores.max(axis=1)
    order = np.argsort(-best, kind="stable")[:count]
    return Candidates(regions.boxes[order], best[order], scores[order].argmax(axis=1).astype(np.int32))
