"""Removing false alarms from a class, and nothing else.

Each rejection sets bounds on logits: what was rejected must fall below the threshold, and what the class finds
elsewhere in that picture must not fall at all. The column takes the smallest step that keeps to every bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.contract import Candidates, Regions, logit
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.evidence import GOOD_IOU, is_background
from asd_runtime.classes.teaching.examples import Marks, box_array
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.inference.nms import suppress
from asd_runtime.pictures.geometry import intersections, iou

# In logits.
_CLICKED_MARGIN = 1.0  # below the threshold, so that a rejected box stays away in the next frames too
_COUNTER_EXAMPLE_MARGIN = 0.5
_DRIFT = 0.25  # how far a kept detection may rise, and a weak one or a taught object fall
_TOLERANCE = 0.05  # by which a bound may be missed
_WITHIN_REACH = 4.0  # A region this far below its upper bound cannot rise to it, so it is left out.

# The more alike a rejected region and a true one are, the longer the step that parts them, and the more it upsets
# other scores. On street scenes, a duplicate took a step of 2 to 13, and a taught object itself over 20.
_LONGEST_STEP = 16.0  # in the bank's whitened space, for one rejection
_BOUND_WEIGHT = 1e4
_ANCHORS, _ANCHOR_WEIGHT = 64, 2.0
_BIAS_L2 = 10.0
_ROUNDS = 30


@dataclass(frozen=True, eq=False)
class Rejection:
    """A picture with `not_this` boxes, or a counter-example. Boxes run from 0 to 1."""

    regions: Regions
    marks: Marks
    threshold: float


class _Bounds(NamedTuple):
    features: Floats  # [rows, D]
    lowest: Floats  # [rows], logits
    highest: Floats

    @classmethod
    def joined(cls, parts: Sequence["_Bounds"]) -> "_Bounds":
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def apply_rejections(
    column: Column, rejections: Sequence[Rejection], positives: Floats, bank: Bank, nms_iou: float
) -> tuple[Column, list[int]]:
    """The corrected column, and the indices of the rejections that had to be left out of it.

    One is left out if it cannot be met without losing what the user did not reject. Earlier ones take precedence.
    """
    taught = _bounds_of_positives(positives, column, max(rejection.threshold for rejection in rejections))
    bounds = {index: _bounds_of(rejection, column, nms_iou) for index, rejection in enumerate(rejections)}

    def corrected(indices: Sequence[int]) -> Column | None:
        # Unrelated steps add up as the square root of their number.
        longest_step = _LONGEST_STEP * len(indices) ** 0.5
        return _corrected(column, _Bounds.joined([taught, *(bounds[i] for i in indices)]), bank, longest_step)

    # Each click is tried alone first, so that an impossible one cannot pass among many easy ones.
    possible = [index for index in bounds if rejections[index].marks.is_counter_example or corrected([index])]
    best = corrected(possible) if possible else column
    if best is None:
        best, candidates, possible = column, possible, []
        for index in candidates:
            if with_this := corrected([*possible, index]):
                best, possible = with_this, [*possible, index]
    return best, [index for index in bounds if index not in possible]


def _bounds_of(rejection: Rejection, column: Column, nms_iou: float) -> _Bounds:
    regions, marks = rejection.regions, rejection.marks
    logits, at_threshold = column.logits(regions.features), logit(rejection.threshold)
    lowest = np.full(len(logits), -np.inf)
    # No region may become a new box, or come near to that.
    highest = np.maximum(logits + _TOLERANCE, at_threshold - _CLICKED_MARGIN)

    if marks.is_counter_example:
        rejected = is_background(regions, box_array(()), box_array(marks.ignore))
        highest[rejected] = at_threshold - _COUNTER_EXAMPLE_MARGIN
    else:
        ceiling, not_this = at_threshold - _CLICKED_MARGIN, box_array(marks.not_this)
        rejected, others = _sort_detections(regions.boxes, logits, ceiling, not_this, nms_iou)
        highest[rejected] = ceiling
        # A weak detection of something else is often a sure one in the next frame.
        elsewhere = others[intersections(regions.boxes[others], not_this).max(axis=1) == 0]
        lowest[elsewhere] = logits[elsewhere] - _DRIFT
        kept = others[logits[others] >= at_threshold]
        lowest[kept] = np.maximum(logits[kept], at_threshold + _TOLERANCE)
        highest[kept] = logits[kept] + _DRIFT

    matters = np.isfinite(lowest) | (logits > highest - _WITHIN_REACH)
    return _Bounds(regions.features[matters], lowest[matters], highest[matters])


def _sort_detections(
    boxes: Floats, logits: Floats, ceiling: float, not_this: Floats, nms_iou: float
) -> tuple[Array, Array]:
    """A mask of the regions to push down, and the indices of the detections that the user did not reject.

    Detections are counted from `ceiling` up, since the box that the user saw may score a little less when its
    picture is read again.
    """
    detections = _after_nms(boxes, logits, ceiling, nms_iou)
    # A click is on one box. Another that overlaps it, such as the true one around a duplicate, was not meant.
    clicked = set()
    for overlaps in iou(not_this, boxes[detections]):
        if overlaps.max(initial=0) >= GOOD_IOU:
            clicked.add(detections[overlaps.argmax()])
    others = np.array([index for index in detections if index not in clicked], int)

    # The regions that a rejected box was hiding would take its place, unless another detection hides them too.
    on_rejected = iou(boxes, np.vstack([not_this, boxes[list(clicked)]])).max(axis=1) >= GOOD_IOU
    hidden_by_others = (iou(boxes, boxes[others]) > nms_iou) & (logits[:, None] <= logits[others])
    return on_rejected & ~hidden_by_others.any(axis=1), others


def _after_nms(boxes: Floats, logits: Floats, least_logit: float, nms_iou: float) -> Array:
    """The indices of the regions that NMS keeps."""
    return suppress(Candidates(boxes, logits, np.zeros(len(logits), np.int32)), least_logit, nms_iou).rows


def _bounds_of_positives(positives: Floats, column: Column, threshold: float) -> _Bounds:
    """The taught objects that the class finds must still be found, about as surely."""
    logits, at_threshold = column.logits(positives), logit(threshold)
    found = logits >= at_threshold
    lowest = np.maximum(logits[found] - _DRIFT, at_threshold + _TOLERANCE)
    return _Bounds(positives[found], lowest, np.full(len(lowest), np.inf))


def _corrected(column: Column, bounds: _Bounds, bank: Bank, longest_step: float) -> Column | None:
    """The nearest column that keeps to the bounds. None if there is none, or none near enough to be the same class."""
    logits = column.logits(bounds.features)
    x, anchors = bank.whitened(bounds.features), bank.whitened(_anchors(column, bank))
    bias = np.eye(1, x.shape[1], x.shape[1] - 1)
    # The step lies among these rows, which are usually far fewer than the features.
    basis = np.linalg.qr(np.vstack([x, anchors, bias]).T)[0]
    anchors, bias = anchors @ basis, bias @ basis
    penalty = np.eye(basis.shape[1]) + _ANCHOR_WEIGHT * anchors.T @ anchors + _BIAS_L2 * bias.T @ bias

    step = basis @ _smallest_step(x @ basis, bounds.lowest - logits, bounds.highest - logits, penalty)
    moved = logits + x @ step
    keeps_to_bounds = (moved >= bounds.lowest - _TOLERANCE).all() and (moved <= bounds.highest + _TOLERANCE).all()
    return bank.moved(column, step) if keeps_to_bounds and np.linalg.norm(step) <= longest_step else None


def _smallest_step(x: Floats, lowest: Floats, highest: Floats, penalty: Floats) -> Floats:
    """The `step` that minimises `step·penalty·step`, plus a steep cost for each `x·step` outside its bounds.

    It is Newton's method: each round is a least-squares fit that puts the rows now outside their bounds onto them.
    """

    def excess(step: Floats) -> Floats:
        change = x @ step
        return change - change.clip(lowest, highest)

    def cost(step: Floats) -> float:
        return float(step @ penalty @ step + _BOUND_WEIGHT * (excess(step) ** 2).sum())

    step = np.zeros(x.shape[1])
    for _ in range(_ROUNDS):
        outside = x[excess(step) != 0]
        gradient = penalty @ step + _BOUND_WEIGHT * excess(step) @ x
        direction = np.linalg.solve(penalty + _BOUND_WEIGHT * outside.T @ outside, gradient)
        best = min((step - direction * 0.7**power for power in range(20)), key=cost)
        if cost(best) >= (1 - 1e-4) * cost(step):
            break
        step = best
    return step


def _anchors(column: Column, bank: Bank) -> Floats:
    """Stand-ins for the class's objects in other pictures, whose scores should not move.

    They are the bank's regions that are nearest to the class, each shifted toward it until it scores 0.5.
    """
    nearest = bank.features[np.argsort(-column.logits(bank.features))[:_ANCHORS]]
    toward_class = bank.covariance @ column.weights
    per_logit = toward_class / max(float(column.weights @ toward_class), 1e-12)
    return (nearest - np.outer(column.logits(nearest), per_logit)).astype(np.float32)
