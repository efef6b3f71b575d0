"""Judging a fit on held-out pictures: how much of it to take, where its threshold lies, and how good it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.contract import logit, sigmoid
from asd_runtime.bundle.folder import Manifest
from asd_runtime.classes.teaching.correcting import Correction
from asd_runtime.classes.teaching.evidence import GOOD_IOU, Evidence
from asd_runtime.classes.teaching.fitting import Fit
from asd_runtime.common.arrays import Floats
from asd_runtime.pictures.geometry import iou

_SHARES = (1.0, 0.5, 0.0)  # of the fit's change: all, a stronger pull to the name, and the name alone
_LEAST_GAIN = 0.03  # in held-out average precision, for a share other than the first
_DECENT = 0.5  # A name with a lower one is not fallen back on: a few pictures then say little of either.
_SHIFTS = np.linspace(-1, 1, 9)  # of the usual bias, in logits
_SHIFT_COST = 0.02  # in F1, of a whole logit
_SOFTNESS = 0.5  # in logits. A score this near to another, or to the threshold, could as well be on its other side.
_MOST_VIEWS = 100
_MOST_FALSE_ALARMS = 300  # The rest score too little to matter.


@dataclass(frozen=True)
class Verdict:
    share: float  # of the fit's change to take
    bias_change: float  # after which the model's default threshold suits the class
    precision: float | None = None
    recall: float | None = None


class _Trial(NamedTuple):
    """Logits in the held-out pictures."""

    objects: Floats  # of the best region on each; -inf for one that has none
    false_alarms: Floats
    weights: Floats  # of those

    def counts(self, bars: Floats, softness: float) -> tuple[Floats, Floats]:
        """How many objects and false alarms score over each bar."""
        found = sigmoid((self.objects - bars[:, None]) / softness).sum(axis=1)
        return found, sigmoid((self.false_alarms - bars[:, None]) / softness) @ self.weights

    def average_precision(self) -> float:
        found, false = self.counts(self.objects[np.isfinite(self.objects)], _SOFTNESS)
        found += 0.5  # Each object is half over its own score.
        return float((found / (found + false)).sum() / len(self.objects))


def assess(
    evidence: Sequence[Evidence], start: Column, fit: Fit, correction: Correction | None, manifest: Manifest
) -> Verdict:
    staged_share = sum(view.is_staged and view.is_main_view for view in evidence) / len(fit.folds)
    if sum(_is_scene(view, fit) for view in evidence) < 2:
        return Verdict(1, _usual_bias_change(fit, staged_share))
    trials = _trials(evidence, start, fit, correction, manifest)
    merits = [trial.average_precision() for trial in trials]
    chosen = 0
    for index in range(1, len(_SHARES)):
        if merits[index] > max(merits[chosen] + _LEAST_GAIN, _DECENT):
            chosen = index

    trial, usual = trials[chosen], _SHARES[chosen] * _usual_bias_change(fit, staged_share)
    found, false = trial.counts(logit(manifest.threshold) - usual - _SHIFTS, _SOFTNESS)
    f1 = 2 * found / (found + false + len(trial.objects))
    bias_change = usual + float(_SHIFTS[(f1 - _SHIFT_COST * np.abs(_SHIFTS)).argmax()])
    (hits,), (misses,) = trial.counts(np.array([logit(manifest.threshold) - bias_change]), _SOFTNESS)
    precision = float(hits / max(hits + misses, 1e-9))
    return Verdict(_SHARES[chosen], bias_change, round(precision, 2), round(float(hits) / len(trial.objects), 2))


def _is_scene(view: Evidence, fit: Fit) -> bool:
    """Whether it shows objects as detection would see them. A picture has at most one such view."""
    return view.picture in fit.folds and view.is_main_view and not view.is_staged


def _usual_bias_change(fit: Fit, staged_share: float) -> float:
    """With more examples the best threshold nears 0.5. Lower the bias so that the default still suits."""
    growth = math.log(min(max(fit.objects, 1), 40))
    # Crops have no clutter around them to hold the scores down, so theirs come out higher still.
    for_crops = staged_share * (1 + 0.3 * growth)
    return -(0.5 * growth + 0.6 * fit.name_recall + for_crops)


def _trials(
    evidence: Sequence[Evidence], start: Column, fit: Fit, correction: Correction | None, manifest: Manifest
) -> list[_Trial]:
    """One for each of `_SHARES`."""
    views = [pair for pair in zip(evidence, fit.negatives, strict=True) if _is_scene(pair[0], fit)]
    objects, false_alarms, weights = [], [], []
    for view, negatives in views[:_MOST_VIEWS]:
        (features, boxes), fold = view.regions, fit.folds[view.picture]
        logits = start.logits(features) + np.outer(_SHARES, fit.held_out_changes(features, fold))  # [shares, regions]
        if correction:
            boxes = replace(start, correction=correction.held_out[fold]).corrected(features, boxes)
        is_on = iou(view.boxes, boxes) >= GOOD_IOU  # [objects, regions]
        objects.append(np.where(is_on, logits[:, None], -np.inf).max(axis=2))
        false_alarms.append(logits[:, negatives & ~is_on.any(axis=0)])
        # Where only some of a picture's objects count, so do only some of its false alarms.
        weights.append(np.full(false_alarms[-1].shape[1], view.boxed_share / manifest.regions_per_object))

    trials, most = [], _MOST_FALSE_ALARMS * manifest.regions_per_object + sum(each.shape[1] for each in objects)
    for own_objects, own_alarms in zip(np.hstack(objects), np.hstack(false_alarms), strict=True):
        worst = np.argsort(-own_alarms)[:most]
        trials.append(_Trial(own_objects, own_alarms[worst], np.concatenate(weights)[worst]))
    return trials
