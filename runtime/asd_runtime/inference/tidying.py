"""One box for each object: what NMS within each class leaves over.

The constants were chosen on VOC 2007's validation pictures and 30 drone pictures.
"""

import numpy as np

from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.bundle.contract import logits_of
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.inference.merging import Findings
from asd_runtime.inference.scoring import WEAK_SCORE, demoted_scores, general_labels
from asd_runtime.pictures.geometry import Crop, areas, overlapping_pairs

_MOST_COMPARED = 400  # boxes, best first

# Two boxes are on one object above this IoU: for similar classes, and for those like a rider and a bicycle.
_SIMILAR_IOU, _UNLIKE_IOU = 0.8, 0.9
_SIMILAR_COSINE = 0.7  # of two classes' columns. A car's and a van's have 0.79, and a person's and a bicycle's 0.61.

_MEMBER_INSIDE = 0.7  # the least share of a member that lies in its group's box
_MEMBER_AREA = 0.6  # the most of that box that one member fills
_GROUP_FILLED = 0.35  # the least of it that all fill together
_ROW_SCORE_RATIO = 0.7  # Three members with this much of their group's score outweigh it. Two must each beat it.

_PART_INSIDE, _PART_SCORE_RATIO = 0.8, 0.75
_SMALLEST_PART = 1 / 16  # of the whole. Anything less is rather another object, further off.
_NESTED_SCORE_RATIO = 0.5  # for a taught class. It was chosen on halves of five training sets.

_FRAME_FILLED = 0.9
SURE_OF_A_CLOSE_UP = 0.2


def gives_way(
    found: Findings, classes: ClassMatrix, thresholds: Floats, area: Crop, *, is_tiled: bool = False
) -> Array:
    """Which boxes are duplicates or parts, lie around a group, or lie weakly around the frame.

    `thresholds` has each class's. A box below its own never displaces one that passes.
    """
    compared = min(int(np.count_nonzero(found.scores >= WEAK_SCORE)), _MOST_COMPARED)
    xyxy, scores, labels = found.boxes[:compared], found.scores[:compared], found.labels[:compared]
    sizes, passes = areas(xyxy), scores >= thresholds[labels]
    box, other, shared = overlapping_pairs(xyxy)  # `box` is the one that may give way to `other`.
    result = np.zeros(len(found.scores), bool)

    iou = shared / (sizes[box] + sizes[other] - shared)
    outranks = _outranks(other, box, scores, labels, classes)
    is_better = np.where(passes[box] == passes[other], outranks, passes[other])
    rivals = np.flatnonzero(is_better & (iou > _SIMILAR_IOU))
    is_similar = classes.likeness(labels[box[rivals]], labels[other[rivals]]) >= _SIMILAR_COSINE
    result[box[rivals[is_similar | (iou[rivals] > _UNLIKE_IOU)]]] = True

    is_member = (shared >= _MEMBER_INSIDE * sizes[other]) & (sizes[other] <= _MEMBER_AREA * sizes[box])
    is_member &= (labels[other] == labels[box]) & (passes[other] | ~passes[box])
    for least_count, score_ratio in ((2, 1), (3, _ROW_SCORE_RATIO)):
        members = is_member & (scores[other] >= score_ratio * scores[box])
        count, filled = (np.bincount(box[members], weights, compared) for weights in (None, shared[members]))
        result[:compared] |= (count >= least_count) & (filled >= _GROUP_FILLED * sizes)

    # A tile that holds only a part of an object takes that part for one.
    if is_tiled:
        is_part = (shared >= _PART_INSIDE * sizes[box]) & (scores[box] < _PART_SCORE_RATIO * scores[other])
        is_part &= (labels[other] == labels[box]) & (sizes[box] >= _SMALLEST_PART * sizes[other]) & ~result[other]
        result[box[is_part]] = True

    # A few examples say little about where an object ends, so its parts and its surroundings score too.
    smaller, larger = np.minimum(sizes[box], sizes[other]), np.maximum(sizes[box], sizes[other])
    is_nested = (shared >= _PART_INSIDE * smaller) & (smaller >= _SMALLEST_PART * larger)
    is_nested &= (labels[other] == labels[box]) & classes.is_taught[labels[box]] & ~result[other]
    result[box[is_nested & (scores[box] < _NESTED_SCORE_RATIO * scores[other])]] = True

    # With nothing better of its class inside it, such a box may well be a close-up.
    holds_better = np.bincount(box[is_member & (other < box)], minlength=compared) > 0
    result[:compared] |= fills(xyxy, area) & (scores < SURE_OF_A_CLOSE_UP) & holds_better
    return result


def _outranks(first: Array, second: Array, scores: Floats, labels: Array, classes: ClassMatrix) -> Array:
    """For pairs of positions among boxes that are best first. A more specific class has its head start."""
    outranks = first < second
    for label in general_labels(classes, labels):
        merits = logits_of(scores) + classes.head_starts(label)[labels]
        involved = (labels[first] == label) | (labels[second] == label)
        decided = involved & (labels[first] != labels[second]) & (merits[first] != merits[second])
        outranks[decided] = (merits[first] > merits[second])[decided]
    return outranks


def fills(xyxy: Floats, area: Crop) -> Array:
    """Which boxes lie around all that is looked at."""
    return areas(xyxy) >= _FRAME_FILLED * area.width * area.height


def demoted(found: Findings, which: Array, thresholds: Floats) -> Findings:
    """With lower scores for some boxes, and without those that then fall below their class's threshold."""
    if not which.any():
        return found
    scores = np.where(which, demoted_scores(found.scores), found.scores)
    best_first = np.argsort(-scores, kind="stable")
    passes = scores >= thresholds[found.labels]
    return found._replace(scores=scores).rows(best_first[passes[best_first]])
