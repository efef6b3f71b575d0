"""The inputs and outputs that every exported graph has. The batch axis, always 1, is left out here."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, cast

import numpy as np

from asd_runtime.common.arrays import Array, Floats
from asd_runtime.common.products import product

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

    features: Floats  # [N, D + P]
    boxes: Floats  # [N, 4]


class ClassInputs(NamedTuple):
    weights: Floats  # [D, C]
    bias: Floats  # [C]
    thresholds: Floats  # [C]

    def logits(self, features: Floats) -> Floats:
        return product(features[:, : len(self.weights)], self.weights) + self.bias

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
    patch_features: int = 0  # P: what a middle layer holds for the region's own patch. Only taught classes read it.

    @property
    def width(self) -> int:
        """Of a row of the `features` output."""
        return self.features + self.patch_features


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


def logits_of(scores: Floats) -> Floats:
    """Like `logit`, and infinite from 0 down and from 1 up."""
    inside = scores.clip(0, 1)
    with np.errstate(divide="ignore"):
        return np.log(inside / (1 - inside))


def score_regions(regions: Regions, classes: ClassInputs, count: int) -> Candidates:
    """What a graph's tail computes, for regions that are already on the host."""
    logits = classes.logits(regions.features)
    logits[logits < logits_of(classes.thresholds)] = -np.inf
    labels = logits.argmax(axis=1)
    best = logits[np.arange(len(labels)), labels]
    scores = np.where(best > -np.inf, sigmoid(best), NO_SCORE).astype(np.float32)
    order = np.argsort(-scores, kind="stable")[:count]
    return Candidates(regions.boxes[order], scores[order], labels[order].astype(np.int32))
