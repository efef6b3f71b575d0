"""From example pictures to a column."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from asd_runtime.bundle.columns import ActiveClass, ClassMatrix, Column
from asd_runtime.bundle.contract import Regions
from asd_runtime.classes.teaching.augmenting import Labelled, augmentations, best_part, is_close_up
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.evidence import (
    GOOD_IOU,
    MATCH_IOU,
    UNMATCHED,
    Evidence,
    is_background,
    main_object,
    match_regions,
    on_boxes,
)
from asd_runtime.classes.teaching.examples import LOWEST_THRESHOLD, Marks, StoredExample, box_array
from asd_runtime.classes.teaching.fitting import fit
from asd_runtime.classes.teaching.rejecting import Rejection, apply_rejections
from asd_runtime.common.arrays import Array, Bgr, Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import fingerprint
from asd_runtime.common.progress import progress
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.inference.products import product
from asd_runtime.pictures.geometry import Crop, iou
from asd_runtime.pictures.reading import to_bgr

_PASSES = 9  # With fewer pictures than this, the spare passes of the network go to augmented copies.
_MOST_TILES = 16  # of one picture
_CLEAR_IOU = 0.7  # The whole view sees an object clearly if some region overlaps it this well.
_KEPT_REGIONS = 256  # of a picture; the rest are too unlike any object to matter
_KEPT_AROUND_REJECTIONS = 1024  # There, every region that the class may fire on matters.
_BACKGROUND_ROWS = 24_000  # of all pictures together


@dataclass(frozen=True)
class Lesson:
    """What teaching came to."""

    column: Column
    unmatched: tuple[str, ...] = ()  # a line for each box that no region matches
    unmet: tuple[StoredExample, ...] = ()  # the rejections that were left out, since they would cost true detections


@dataclass
class _Gathered:
    evidence: list[Evidence] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    rejections: list[tuple[StoredExample, Rejection]] = field(default_factory=list)


class Teacher:
    def __init__(self, pipeline: Pipeline, bank: Bank) -> None:
        self._pipeline, self._manifest, self._bank = pipeline, pipeline.manifest, bank

    def teach(
        self, name: str, start: Column | None, examples: Sequence[StoredExample], threshold: float | None = None
    ) -> Lesson:
        """Fit a column to the examples' objects, and then remove the false alarms that they reject.

        `start` is the name's column, if it has one, and `threshold` the class's own.
        """
        has_objects = any(example.marks.objects for example in examples)
        if start is None and not has_objects:
            raise AsdError(f"{name!r} has no example of what it is, and the model does not know the name", "Add one.")
        column = start or self._bank.generic
        gathered = self._gather(name, column, examples, threshold or self._manifest.threshold)

        positives = np.vstack([self._bank.features[:0], *(each.positives for each in gathered.evidence)])
        if has_objects and not len(positives):
            raise AsdError(
                f"The model has no region that matches an example of {name!r}, so nothing was stored",
                "Draw each box closely around one whole object, or give pictures in which it is larger.",
            )
        if has_objects:
            manifest = self._manifest
            column = fit(gathered.evidence, column, self._bank, manifest.threshold, manifest.regions_per_object)

        unmet: list[StoredExample] = []
        if gathered.rejections:
            rejecting, rejections = zip(*gathered.rejections, strict=True)
            column, left_out = apply_rejections(column, rejections, positives, self._bank, self._manifest.nms_iou)
            unmet = [rejecting[index] for index in left_out]
        bias = float(np.float32(column.bias))  # as exports and the graph hold it
        return Lesson(Column(column.weights, bias), tuple(gathered.unmatched), tuple(unmet))

    def _gather(self, name: str, start: Column, examples: Sequence[StoredExample], threshold: float) -> _Gathered:
        with_objects = max(1, sum(bool(example.marks.objects) for example in examples))
        copies_each = max(0, _PASSES // with_objects - 1)
        background_rows = max(16, _BACKGROUND_ROWS // with_objects)
        gathered = _Gathered()
        for example in progress(examples, f"Learning {name}"):
            marks, scales = example.marks, self._cached_regions(example, start)
            for regions in scales if marks.rejects else ():
                rejection = Rejection(regions, marks, _usable(marks.threshold or threshold))
                gathered.rejections.append((example, rejection))
                if marks.is_counter_example:
                    rejected = is_background(regions, box_array(()), box_array(marks.ignore))
                    nothing = regions.features[:0]
                    gathered.evidence.append(Evidence(nothing, nothing, regions.features[rejected]))
            if marks.objects:
                found = list(self._study(example, scales, start, copies_each, gathered.unmatched))
                for each in found:
                    background = each.background[:background_rows].copy()
                    gathered.evidence.append(replace(each, background=background, weight=1 / len(found)))
        return gathered

    def _study(
        self, example: StoredExample, scales: list[Regions], start: Column, copies: int, unmatched: list[str]
    ) -> Iterator[Evidence]:
        """The evidence in a picture with objects, and in `copies` augmented copies of it. Adds to `unmatched`."""
        marks, ignore = example.marks, box_array(example.marks.ignore)
        boxes = main_object(scales[0], self._objectness(scales[0], start)) if marks.whole else box_array(marks.boxes)
        matches = [match_regions(regions, boxes, self._objectness(regions, start), MATCH_IOU) for regions in scales]
        is_matched = (np.array(matches) != UNMATCHED).any(axis=0)
        for left, top, right, bottom in boxes[~is_matched]:
            place = f"{(left + right) / 2:.0%} across and {(top + bottom) / 2:.0%} down"
            unmatched.append(f"No region matches the box {place} in {example.title}: it is kept, but teaches nothing.")
        objects = int(is_matched.sum())
        for regions, matched_regions in zip(scales, matches, strict=True):
            if not objects or (matched_regions != UNMATCHED).any():
                yield _evidence(regions, matched_regions, boxes, ignore, objects)

        if not objects or not (copies or marks.whole):
            return
        original = Labelled(to_bgr(example.jpeg), boxes[is_matched], np.vstack([ignore, boxes[~is_matched]]))
        # Objects that the whole view hardly sees would vanish from a copy of it, so their tile is copied instead.
        if len(scales) > 1 and np.median(iou(scales[0].boxes, original.boxes).max(axis=0)) < _CLEAR_IOU:
            original = best_part(original, self._tiles(original.image, marks, start))
        # A close-up always needs one copy, since no camera will show the object filling the frame.
        count = max(copies, 1) if is_close_up(original) else copies
        for augment in augmentations(original)[:count]:
            copy = augment(original)
            regions = self._regions(copy.image, copy.boxes, start, _KEPT_REGIONS)
            matched_regions = match_regions(regions, copy.boxes, self._objectness(regions, start), GOOD_IOU)
            if (matched_regions != UNMATCHED).any():
                yield _evidence(regions, matched_regions, copy.boxes, copy.ignore, objects)

    def _objectness(self, regions: Regions, start: Column) -> Floats:
        """How much each region looks like any object, and like the name."""
        return product(regions.features, self._bank.generic.weights + start.weights)

    def _cached_regions(self, example: StoredExample, start: Column) -> list[Regions]:
        """Those of the whole view and, if the picture needs tiles, those of the tiles.

        The library keeps them with the picture, so one more example costs only its own passes.
        """
        marks = example.marks
        # The key covers all that decides which regions are kept. Classes may share a picture.
        key = fingerprint(self._manifest.model_id, marks.boxes, marks.not_this, start.weights.tobytes(), _MOST_TILES)
        if key not in example.regions:
            count = _KEPT_AROUND_REJECTIONS if marks.not_this else _KEPT_REGIONS
            image, marked = to_bgr(example.jpeg), box_array(marks.boxes + marks.not_this)
            scales = [self._regions(image, marked, start, count)]
            if tiles := self._tiles(image, marks, start):
                scales.append(self._regions(image, marked, start, count * min(len(tiles), 3), tiles))
            buffer = io.BytesIO()
            np.savez(buffer, *(part for features, boxes in scales for part in (features.astype(np.float16), boxes)))
            example.regions[key] = buffer.getvalue()
        with np.load(io.BytesIO(example.regions[key])) as saved:
            arrays = [saved[name].astype(np.float32) for name in saved.files]
        return [regions for regions in map(Regions, arrays[::2], arrays[1::2]) if len(regions.boxes)]

    def _tiles(self, image: Bgr, marks: Marks, start: Column) -> list[Crop]:
        """Those in which detection will see what is marked or, in a counter-example, is likely to look."""
        if marks.is_counter_example:
            classes = ClassMatrix([ActiveClass("", "few-shot", start)])
            return self._pipeline.tiles_for_classes(image, classes, _MOST_TILES)
        pixels = box_array(marks.boxes + marks.not_this) * np.tile(image.shape[1::-1], 2)
        return self._pipeline.tiles_for_boxes(image, pixels, _MOST_TILES)

    def _regions(self, image: Bgr, marked: Floats, start: Column, count: int, tiles: Sequence[Crop] = ()) -> Regions:
        """The `count` most object-like regions in that order, and any more on `marked`. Boxes run from 0 to 1."""
        features, pixels = self._pipeline.regions(image, tiles)
        regions = Regions(features, (pixels / np.tile(image.shape[1::-1], 2)).astype(np.float32))
        order = np.argsort(-self._objectness(regions, start))
        among_best = np.arange(len(order)) < count
        order = order[among_best | on_boxes(regions, marked)[order]]
        return Regions(regions.features[order], regions.boxes[order])


def _evidence(regions: Regions, matched_regions: Array, boxes: Floats, ignore: Floats, objects: int) -> Evidence:
    positives = regions.features[matched_regions[matched_regions != UNMATCHED]]
    background = regions.features[is_background(regions, boxes, ignore)]
    return Evidence(positives, background, regions.features[:0], objects)


def _usable(threshold: float) -> float:
    """The nearest threshold that has a logit."""
    return min(max(threshold, LOWEST_THRESHOLD), 1 - LOWEST_THRESHOLD)
