"""Threshold, scale and suppress candidates in one call into C. `kernel.h` has the exact rules."""

import math
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.contract import Candidates
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.inference.nms import _native
from asd_runtime.inference.nms._native import instructions

__all__ = ["Kept", "instructions", "suppress"]

_DETECTION = np.dtype([("box", np.float32, 4), ("score", np.float32), ("label", np.int32), ("row", np.int32)])


class Kept(NamedTuple):
    """The candidates that survive, best first."""

    boxes: Floats  # [K, 4]
    scores: Floats  # [K]
    labels: Array  # [K]
    rows: Array  # [K]: their positions among the candidates

    def candidates(self) -> Candidates:
        return Candidates(self.boxes, self.scores, self.labels)


def suppress(
    candidates: Candidates,
    score_threshold: float,
    iou_threshold: float,
    scale: tuple[float, float] = (1, 1),
    limit: tuple[float, float] = (math.inf, math.inf),
    offset: tuple[float, float] = (0, 0),
    *,
    vectorised: bool = True,
) -> Kept:
    """The kept candidates, with boxes as `clip(box * scale, 0, limit) + offset`."""
    out = np.empty(len(candidates.scores), _DETECTION)
    count = _native.suppress(
        np.ascontiguousarray(candidates.boxes, np.float32),
        np.ascontiguousarray(candidates.scores, np.float32),
        np.ascontiguousarray(candidates.labels, np.int32),
        out,
        score_threshold,
        iou_threshold,
        scale,
        offset,
        limit,
        vectorised,
    )
    kept = out[:count]
    return Kept(kept["box"].copy(), kept["score"].copy(), kept["label"].copy(), kept["row"].copy())
