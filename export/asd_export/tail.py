"""The end of every graph: from any family's regions to scored candidates. It is always FP32."""

import numpy as np

from asd_export.graph import Graph, Value, ints
from asd_runtime.bundle.contract import CANDIDATE_OUTPUTS, CLASS_INPUTS, NO_SCORE, REGION_OUTPUTS, Dimensions, capacity

_MAX_CLASSES = 4096
_MAX_SCORES = 1 << 24  # The `[N, C]` scores must fit a small board's memory a few times over.
_MAX_CANDIDATES = 1000  # TensorRT's TopK stops at 3,840.


def dimensions(regions: int, features: int, built_in_classes: int = 0) -> Dimensions:
    affordable = min(_MAX_CLASSES, 1 << (_MAX_SCORES // regions).bit_length() - 1)
    return Dimensions(features, regions, min(regions, _MAX_CANDIDATES), max(affordable, capacity(built_in_classes + 1)))


def add_tail(graph: Graph, features: Value, region_boxes: Value, size: Dimensions) -> None:
    """Score the first D of `features [1, N, D + P]` against the class inputs and declare the outputs."""
    n, d, k = size.regions, size.features, size.candidates
    weights, bias, thresholds = (
        graph.input(name, np.float32, shape)
        for name, shape in zip(CLASS_INPUTS, ((d, "classes"), ("classes",), ("classes",)), strict=True)
    )
    scored = graph.slice(features, 2, 0, d) if size.patch_features else features
    scores = graph.op("Sigmoid", graph.op("Add", graph.op("MatMul", scored, weights), bias))  # [1, N, C]
    # Masking comes first, so that a class below its own threshold hides no other.
    scores = graph.op("Where", graph.op("Less", scores, thresholds), np.float32(NO_SCORE), scores)
    # TopK and not ArgMax, which ONNX Runtime's CUDA provider lacked at this opset before 1.21.
    scores, labels = (graph.reshape(value, 1, n) for value in graph.ops(2, "TopK", scores, ints(1), axis=2))
    boxes, labels = region_boxes, graph.cast(labels, np.int32)
    if k < n:
        scores, best = graph.ops(2, "TopK", scores, ints(k), axis=1)
        best = graph.reshape(best, k)
        boxes, labels = graph.op("Gather", boxes, best, axis=1), graph.op("Gather", labels, best, axis=1)

    values = boxes, scores, labels, features, region_boxes
    shapes = [1, k, 4], [1, k], [1, k], [1, n, size.width], [1, n, 4]
    for name, value, shape in zip(CANDIDATE_OUTPUTS + REGION_OUTPUTS, values, shapes, strict=True):
        graph.output(name, value, np.int32 if value == labels else np.float32, shape)
