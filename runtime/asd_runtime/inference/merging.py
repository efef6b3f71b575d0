"""From the regions of several views of a picture to one set of boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.contract import Candidates
from asd_runtime.bundle.folder import Manifest
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.inference.layout import View
from asd_runtime.inference.nms import suppress
from asd_runtime.pictures.geometry import Crop, areas

_SEAM = 0.01  # of a tile's side. A box that comes this close to a seam has been cut by it.
_SUPERSEDED_BELOW = 0.75  # of the smallest clear side: a smaller box gives way to any closer view of its place
_IOU_ACROSS_VIEWS = 0.5  # Two views agree less about a box than two regions of one view do.


@dataclass(frozen=True, eq=False)
class Look:
    """What the network made of one view. Boxes run from 0 to 1 across its input."""

    view: View
    candidates: Candidates
    features: Floats | None = None  # a row for each candidate, where they were fetched
    runners_up: Candidates | None = None  # the classes that lost a region, if those were asked for


class Findings(NamedTuple):
    """Boxes in the picture's pixels, best first."""

    boxes: Floats
    scores: Floats
    labels: Array
    features: Floats | None

    def rows(self, which: Array) -> "Findings":
        features = None if self.features is None else self.features[which]
        return Findings(self.boxes[which], self.scores[which], self.labels[which], features)


def merge(looks: Sequence[Look], floors: Floats, manifest: Manifest, *, with_features: bool = False) -> Findings:
    """The boxes that reach their class's entry in `floors`, after NMS. The first look is of the whole area."""
    parts = [look.view.part for look in looks]
    kept_rows, kept = [], []
    for look in looks:
        boxes, scores, labels = look.candidates
        # A graph pads its classes, and a candidate that has no score may carry any of those labels.
        rows = np.flatnonzero(scores >= floors.take(labels, mode="clip"))
        pixels = look.view.to_pixels(boxes[rows])
        if len(looks) > 1:
            trusted = is_trusted(pixels, look.view.part, parts, manifest)
            rows, pixels = rows[trusted], pixels[trusted]
        kept_rows.append(rows)
        kept.append((pixels, scores[rows], labels[rows]))

    iou = manifest.nms_iou if len(looks) == 1 else min(manifest.nms_iou, _IOU_ACROSS_VIEWS)
    boxes, scores, labels, rows = suppress(Candidates(*map(np.concatenate, zip(*kept, strict=True))), 0, iou)
    features = [
        look.features[each]
        for look, each in zip(looks, kept_rows, strict=True)
        if with_features and look.features is not None
    ]
    return Findings(boxes, scores, labels, np.concatenate(features)[rows] if features else None)


def with_runners_up(found: Findings, looks: Sequence[Look], floors: Floats, manifest: Manifest) -> Findings:
    """Add the classes that lost a region, unless they have a better box on the same object."""
    losers = [Look(look.view, look.runners_up) for look in looks if look.runners_up]
    if not losers:
        return found
    both = zip(found[:3], merge(losers, floors, manifest)[:3], strict=True)
    boxes, scores, labels, _ = suppress(Candidates(*map(np.concatenate, both)), 0, manifest.nms_iou)
    return Findings(boxes, scores, labels, None)


def is_trusted(xyxy: Floats, part: Crop, parts: Sequence[Crop], manifest: Manifest) -> Array:
    """Which of one view's boxes count: those that no seam cuts, and that no closer view sees much better."""
    area = parts[0]
    trusted = seen_whole(xyxy, [part], area)[0]
    closer = [other for other in parts if other.width * other.height < 0.8 * part.width * part.height]
    if closer:
        is_small = np.sqrt(areas(xyxy)) * zoom_of(part, manifest) < _SUPERSEDED_BELOW * manifest.smallest_clear_side
        trusted &= ~(is_small & seen_whole(xyxy, closer, area).any(axis=0))
    return trusted


def seen_whole(xyxy: Floats, parts: Sequence[Crop], area: Crop) -> Array:
    """Whether each box lies in each part, clear of its seams: `[parts, boxes]`. The area's own edges are no seams."""
    edges = np.array([part.xyxy for part in parts], np.float32)
    inwards = _SEAM * np.tile(edges[:, 2:] - edges[:, :2], 2) * (1, 1, -1, -1)
    limits = np.where(edges == area.xyxy, (-np.inf, -np.inf, np.inf, np.inf), edges + inwards)
    left, top, right, bottom = limits.astype(np.float32).T[..., None]
    return (xyxy[:, 0] >= left) & (xyxy[:, 1] >= top) & (xyxy[:, 2] <= right) & (xyxy[:, 3] <= bottom)


def zoom_of(part: Crop, manifest: Manifest) -> float:
    """How many of the input's pixels one of the picture's becomes, in a view of this part."""
    across, down = manifest.resize.width / part.width, manifest.resize.height / part.height
    return min(across, down) if manifest.resize.fit == "pad" else math.sqrt(across * down)
