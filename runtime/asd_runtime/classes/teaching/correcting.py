"""A class's box correction: ridge regression from a region's features to how the user's box differs from its own."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.contract import sigmoid
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.evidence import Evidence
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.pictures.geometry import iou, moved_by, offsets_to, paired_iou

_LEAST_PICTURES = 3
_NEAR_IOU = 0.35  # Every region this near to a box may be the one that fires on such an object.
_MOST_PER_OBJECT, _MOST_ROWS = 8, 800
_FEATURE_FREEDOMS = (0.0, 3.0)  # the inverse of the L2 penalty on the features' weights. At 0, all boxes move alike.
_LEAST_GAIN = 0.005  # in the share of held-out boxes that fit, for each step to a freer correction


class Correction(NamedTuple):
    weights: Floats  # [D + P + 1, 4]
    held_out: Mapping[int, Floats]  # the same without each fold


class _Pairs(NamedTuple):
    """Regions, each with the box that it should become."""

    features: Floats
    boxes: Floats
    targets: Floats
    weights: Floats
    folds: Array


def fit_correction(evidence: Sequence[Evidence], folds: Mapping[int, int], bank: Bank) -> Correction | None:
    """The simplest correction that makes held-out boxes fit clearly better. None if there is no such."""
    if len(folds) < _LEAST_PICTURES:
        return None
    each = [pairs for view in evidence if view.picture in folds for pairs in _pairs_of(view, folds[view.picture])]
    every = 1 + sum(len(pairs.boxes) for pairs in each) // _MOST_ROWS
    pairs = _Pairs(*(np.concatenate(field) for field in zip(*each[::every], strict=True)))
    x, offsets = bank.whitened(pairs.features), offsets_to(pairs.boxes, pairs.targets).astype(np.float32)
    gram = x[:, :-1] @ x[:, :-1].T

    best, best_fit = None, _share_that_fits(pairs, pairs.boxes)
    for freedom in _FEATURE_FREEDOMS:
        inverse = np.linalg.inv(1 + freedom * gram + np.diag(1 / pairs.weights).astype(np.float32))
        duals = inverse @ offsets
        held_out_duals = {fold: _without(pairs.folds == fold, duals, inverse) for fold in set(folds.values())}
        predicted = np.zeros_like(offsets)
        for fold, own in held_out_duals.items():
            predicted[pairs.folds == fold] = (1 + freedom * gram[pairs.folds == fold]) @ own
        if (share := _share_that_fits(pairs, moved_by(pairs.boxes, predicted))) > best_fit + _LEAST_GAIN:
            basis = (x * np.append(np.full(x.shape[1] - 1, freedom), 1).astype(np.float32)).T
            held_out = {fold: bank.unwhitened(basis @ own) for fold, own in held_out_duals.items()}
            best, best_fit = Correction(bank.unwhitened(basis @ duals), held_out), share
    return best


def _pairs_of(view: Evidence, fold: int) -> list[_Pairs]:
    """For each object. All count the same, however many regions are near each."""
    overlaps = iou(view.boxes, view.regions.boxes)
    nearest = overlaps.argmax(axis=0)
    result = []
    for box in np.flatnonzero(view.matched >= 0):
        is_near = (overlaps[box] >= min(_NEAR_IOU, 0.8 * overlaps[box].max())) & (nearest == box)
        is_near[view.matched[box]] = True
        rows = np.flatnonzero(is_near)[:_MOST_PER_OBJECT]
        weight = view.weight * view.objects / len(view.positive_rows) / len(rows)
        constants = (np.full(len(rows), value) for value in (weight, fold))
        targets = np.tile(view.boxes[box], (len(rows), 1))
        result.append(_Pairs(view.regions.features[rows], view.regions.boxes[rows], targets, *constants))
    return result


def _without(left_out: Array, duals: Floats, inverse: Floats) -> Floats:
    """Kernel ridge regression's exact solution without some rows, from the inverse for all of them."""
    return duals - inverse[:, left_out] @ np.linalg.solve(inverse[np.ix_(left_out, left_out)], duals[left_out])


def _share_that_fits(pairs: _Pairs, boxes: Floats) -> float:
    """About what share of the boxes would count as finding their objects."""
    return float(np.average(sigmoid(12 * (paired_iou(boxes, pairs.targets) - 0.55)), weights=pairs.weights))
