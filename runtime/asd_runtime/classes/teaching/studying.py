"""From a class's examples to the evidence that they give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.contract import Regions
from asd_runtime.classes.teaching.augmenting import Labelled, augmentations, best_part, is_close_up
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
from asd_runtime.classes.teaching.examples import LOWEST_THRESHOLD, StoredExample, box_array
from asd_runtime.classes.teaching.rejecting import Rejection
from asd_runtime.classes.teaching.seeing import Sight
from asd_runtime.classes.teaching.staging import staged
from asd_runtime.common.arrays import Array, Bgr, Floats
from asd_runtime.common.progress import progress
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.pictures.geometry import iou

# With this few pictures, the first is also seen in augmented copies. Each further one then costs just its own pass.
_FEW_PICTURES, _COPIES = 4, 5
_CLEAR_IOU = 0.7  # The whole view sees an object clearly if some region overlaps it this well.
_LARGEST_CROP = 0.6  # of the input's width
_BACKGROUND_ROWS = 24_000  # of all pictures together


@dataclass
class Study:
    evidence: list[Evidence] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)  # a line for each box that no region matches
    rejections: list[tuple[StoredExample, Rejection]] = field(default_factory=list)

    def positives(self) -> list[Floats]:
        """The features of each object, as detection would see it."""
        return [row for view in self.evidence if view.is_main_view for row in view.positives]


class Student:
    """It studies the examples of one class, which starts from the column `start`."""

    def __init__(self, pipeline: Pipeline, generic: Column, start: Column, scene: Bgr) -> None:
        """`scene` is a photo to set plain photos and crops into."""
        self._pipeline, self._generic, self._start, self._scene = pipeline, generic, start, scene

    def study(self, name: str, examples: Sequence[StoredExample], threshold: float) -> Study:
        with_objects = [example for example in examples if example.marks.objects]
        most_background = max(16, _BACKGROUND_ROWS // len(examples))
        study = Study()
        for picture, example in enumerate(progress(examples, f"Learning {name}")):
            marks, sight = example.marks, Sight(example, self._pipeline, self._generic, self._start)
            scales = sight.scales()
            for regions in scales if marks.rejects else ():
                study.rejections.append((example, Rejection(regions, marks, _usable(marks.threshold or threshold))))

            found = []
            if marks.is_counter_example:
                found = [self._evidence(each, box_array(()), box_array(marks.ignore), MATCH_IOU) for each in scales]
                found = [replace(each, is_complete=True, is_main_view=False) for each in found]
            elif marks.objects:
                is_first_of_few = len(with_objects) <= _FEW_PICTURES and example is with_objects[0]
                found = list(self._views(example, sight, scales, _COPIES if is_first_of_few else 0, study.unmatched))
            for each in found:
                study.evidence.append(replace(_trimmed(each, most_background), picture=picture, weight=1 / len(found)))
        return study

    def _views(
        self, example: StoredExample, sight: Sight, scales: list[Regions], copies: int, unmatched: list[str]
    ) -> Iterator[Evidence]:
        """The evidence in a picture with objects, and in `copies` augmented copies of it. Adds to `unmatched`."""
        marks, ignore = example.marks, box_array(example.marks.ignore)
        boxes = self._object_of(sight, scales[0]) if marks.whole else box_array(marks.boxes)
        views = [self._evidence(regions, boxes, ignore, 0 if marks.whole else MATCH_IOU) for regions in scales]
        is_matched = np.any([view.matched != UNMATCHED for view in views], axis=0)
        for left, top, right, bottom in boxes[~is_matched]:
            place = f"{(left + right) / 2:.0%} across and {(top + bottom) / 2:.0%} down"
            unmatched.append(f"No region matches the box {place} in {example.title}: it is kept, but teaches nothing.")

        objects = int(is_matched.sum())
        about = partial(replace, objects=objects, is_complete=marks.complete)
        fits = [iou(view.regions.boxes, boxes).max(axis=0).mean() for view in views]
        main = views[int(np.argmax(fits))]
        for view in views:
            if not objects or len(view.positive_rows):
                others = self._others(view, example)
                share = len(boxes) / (len(boxes) + len(ignore))
                yield about(view, others=others, boxed_share=share, is_main_view=view is main)
        if not objects:
            return

        @cache
        def original() -> Labelled:
            picture = Labelled(sight.image, boxes[is_matched], np.vstack([ignore, boxes[~is_matched]]))
            # Objects that the whole view hardly sees would vanish from a copy of it, so their tile is copied instead.
            is_unclear = np.median(iou(scales[0].boxes, picture.boxes).max(axis=0)) < _CLEAR_IOU
            return best_part(picture, sight.tiles) if len(scales) > 1 and is_unclear else picture

        def copy(number: int) -> tuple[Bgr, Floats, Floats]:
            changes = augmentations(original())
            if marks.whole:
                changes.insert(0, partial(staged, scene=self._scene, number=int(example.digest[:4], 16)))
            changed = changes[number % len(changes)](original())
            return changed.image, changed.boxes, changed.ignore

        # A close-up always needs a copy, since no camera will show the object filling the frame.
        for number in range(max(copies, int(marks.whole or is_close_up(boxes[is_matched])))):
            seen = sight.of_copy((boxes.round(4).tolist(), number), partial(copy, number))
            if len((view := self._evidence(*seen, GOOD_IOU)).positive_rows):
                yield about(view, is_main_view=False)

    def _object_of(self, sight: Sight, regions: Regions) -> Floats:
        """The box in a picture that has none. A small picture has been cut out along its object's box."""
        if max(sight.image.shape[:2]) <= _LARGEST_CROP * self._pipeline.manifest.resize.width:
            return box_array([(0, 0, 1, 1)])
        return main_object(regions, self._objectness(regions))

    def _evidence(self, regions: Regions, boxes: Floats, ignore: Floats, least_iou: float) -> Evidence:
        matched = match_regions(regions, boxes, self._objectness(regions), least_iou)
        background = is_background(regions, boxes, ignore)
        background[matched[matched != UNMATCHED]] = False
        return Evidence(regions, boxes, matched, background)

    def _others(self, view: Evidence, example: StoredExample) -> dict[str, Array]:
        """The rows that match other classes' boxes, unless they are on an object of this class too."""
        if not example.marks.others:
            return {}
        names, boxes = zip(*example.marks.others, strict=True)
        rows = match_regions(view.regions, box_array(boxes), self._generic.logits(view.regions.features), GOOD_IOU)
        usable = (rows != UNMATCHED) & view.background[rows]
        return {name: rows[usable & np.equal(names, name)] for name in dict.fromkeys(np.array(names)[usable].tolist())}

    def _objectness(self, regions: Regions) -> Floats:
        """How much each region looks like any object, and like the name."""
        return self._generic.logits(regions.features) + self._start.logits(regions.features)


def _trimmed(view: Evidence, most_background: int) -> Evidence:
    """Without its least object-like regions, so that thousands of pictures fit in memory."""
    if len(view.background) <= most_background:
        return view
    kept = (np.arange(len(view.background)) < most_background) | on_boxes(view.regions, view.boxes)
    for rows in (view.positive_rows, *view.others.values()):
        kept[rows] = True
    new_rows = np.cumsum(kept) - 1
    return replace(
        view,
        regions=Regions(*(part[kept] for part in view.regions)),
        matched=np.where(view.matched == UNMATCHED, UNMATCHED, new_rows[view.matched]),
        background=view.background[kept],
        others={name: new_rows[rows] for name, rows in view.others.items()},
    )


def _usable(threshold: float) -> float:
    """The nearest threshold that has a logit."""
    return min(max(threshold, LOWEST_THRESHOLD), 1 - LOWEST_THRESHOLD)
