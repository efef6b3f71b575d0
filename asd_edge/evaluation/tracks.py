"""Scoring a clip's JSON lines against its truth: identities, crossings and entries."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import lap
import numpy as np

from asd_edge.datasets.mot import Truth
from asd_edge.evaluation.metrics import Curve
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.pictures.geometry import centres, iou, sides
from asd_runtime.tracking.counters import Counter

Lines = Sequence[dict[str, Any]]  # one for each frame, as `--jsonl` writes them

_MATCH_IOU = 0.5
_CLEARLY_PAST = 0.25  # of a box's extent across the line
_ON_TIME_SECONDS = 1.0  # A counted crossing is a true one if it is this near it in time, and goes the same way.


class _Frame(NamedTuple):
    true_ids: Array
    ids: Array
    scores: Floats
    overlaps: Floats  # [true boxes, boxes]


def track_scores(truth: Truth, lines: Lines) -> dict[str, float]:
    """HOTA, IDF1 and MOTA in percent, with the counts of switches and ids, from the reference evaluator."""
    metrics = trackeval_metrics()
    frames = list(_frames(truth, lines))
    data: dict[str, Any] = {"num_timesteps": len(frames), "similarity_scores": [frame.overlaps for frame in frames]}
    for side, ids in (("gt", [frame.true_ids for frame in frames]), ("tracker", [frame.ids for frame in frames])):
        distinct = np.unique(np.concatenate(ids))
        data[f"{side}_ids"] = [np.searchsorted(distinct, each) for each in ids]
        data[f"num_{side}_ids"], data[f"num_{side}_dets"] = len(distinct), sum(map(len, ids))
    quiet = {"THRESHOLD": _MATCH_IOU, "PRINT_CONFIG": False}
    clear = metrics.CLEAR(quiet).eval_sequence(data)
    return {
        "hota": 100 * float(metrics.HOTA().eval_sequence(data)["HOTA"].mean()),
        "idf1": 100 * float(metrics.Identity(quiet).eval_sequence(data)["IDF1"]),
        "mota": 100 * float(clear["MOTA"]),
        "switches": int(clear["IDSW"]),
        "ids": data["num_tracker_ids"],
        "true_ids": data["num_gt_ids"],
    }


def trackeval_metrics() -> Any:
    try:
        from trackeval import metrics
    except ImportError as error:
        # Its own list of dependencies would put a second OpenCV over the one in use.
        raise AsdError(
            "Scoring tracks needs TrackEval", "Run: pip install scipy && pip install --no-deps trackeval"
        ) from error
    return metrics


def clip_ap50(truth: Truth, lines: Lines) -> float:
    """Of the boxes alone, from 0 to 1."""
    scores, hits, targets = [], [], 0
    for frame in _frames(truth, lines):
        is_free, targets = np.ones(len(frame.true_ids), bool), targets + len(frame.true_ids)
        for score, overlaps in zip(frame.scores, frame.overlaps.T, strict=True):  # best first
            hits.append(bool((overlaps * is_free).max(initial=0) >= _MATCH_IOU))
            scores.append(score)
            if hits[-1]:
                is_free[(overlaps * is_free).argmax()] = False
    curve = Curve.of(np.array(scores), np.array(hits, bool), targets)
    best_from_here = np.maximum.accumulate(curve.precision[::-1])[::-1]
    return float(np.diff(curve.recall, prepend=0) @ best_from_here)


def counter_scores(truth: Truth, lines: Lines, counter: Counter) -> dict[str, float]:
    """How many true crossings of a line, or entries to a zone, there are; how many were counted; and how many match."""
    true = [(lines[frame]["time"], way) for frame, way in true_crossings(truth[truth.frames < len(lines)], counter)]
    events = [event for line in lines for event in line.get("events", ()) if event.get("counter") == counter.name]
    counted = [(event["time"], event["direction"]) for event in events if event["direction"] != "out"]
    matched = 0
    if true and counted:
        fits = np.array([[a == b and abs(t - u) <= _ON_TIME_SECONDS for u, b in counted] for t, a in true])
        matched = round(-lap.lapjv(-fits.astype(float), extend_cost=True)[0])
    f1 = 200 * matched / (len(true) + len(counted)) if true or counted else 100.0
    return {"true": len(true), "counted": len(counted), "matched": matched, "f1": f1}


def true_crossings(truth: Truth, counter: Counter) -> Iterator[tuple[int, str]]:
    """The frame and direction each time that a true box's centre gets clearly past a line, or into a zone."""
    for identity in np.unique(truth.ids[truth.counts]):
        own = truth[(truth.ids == identity) & truth.counts]
        own = own[np.argsort(own.frames)]
        points = centres(own.boxes)
        depths, normals = counter.depths(points)
        is_clear = np.abs(depths) > _CLEARLY_PAST * np.abs(normals * sides(own.boxes)).sum(axis=1)
        is_clear[0] |= counter.kind == "zone"  # What starts inside has entered.
        before = None
        for row in np.flatnonzero(is_clear):
            has_changed_side = before is not None and depths[row] * depths[before] < 0
            if counter.kind == "zone" and depths[row] > 0 and (before is None or has_changed_side):
                yield int(own.frames[row]), "in"
            elif (
                counter.kind == "line" and has_changed_side and (way := counter.direction(points[before], points[row]))
            ):
                yield int(own.frames[row]), way
            before = row


def _frames(truth: Truth, lines: Lines) -> Iterator[_Frame]:
    """Without the true boxes that do not count, and without what was found on those alone."""
    for true, line in zip(truth.by_frame(len(lines)), lines, strict=True):
        found = line["detections"]
        overlaps = iou(true.boxes, np.array([each["box"] for each in found]).reshape(-1, 4))
        is_on = overlaps >= _MATCH_IOU
        kept = is_on[true.counts].any(axis=0) | ~is_on[~true.counts].any(axis=0)
        ids, scores = (np.array([each[key] for each in found])[kept] for key in ("track", "score"))
        yield _Frame(true.ids[true.counts], ids, scores, overlaps[true.counts][:, kept])
