"""Threshold, scale and suppress candidates in one call into C. `kernel.h` has the exact rules."""

import math

import numpy as np

from asd_runtime.bundle.contract import Candidates
from asd_runtime.inference.nms import _native
from asd_runtime.inference.nms._native import instructions

__all__ = ["instructions", "suppress"]

_DETECTION = np.dtype([("box", np.float32, 4), ("score", np.float32), ("label", np.int32)])


def suppress(
    candidates: Candidates,
    score_threshold: float,
    iou_threshold: float,
    scale: tuple[float, float] = (1, 1),
    limit: tuple[float, float] = (math.inf, math.inf),
    offset: tuple[float, float] = (0, 0),
    *,
    vectorised: bool = True,
) -> Candidates:
    """The kept candidates, best first, with boxes as `clip(box * scale, 0, limit) + offset`."""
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
    return Candidates(kept["box"].copy(), kept["score"].copy(), kept["label"].copy())
