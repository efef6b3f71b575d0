"""From a class's examples to the evidence that they give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from asd_runtime.bundle.columns import Column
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
from asd_runtime.classes.teaching.examples import LOWEST_THRESHOLD, StoredExample, box_array
from asd_runtime.classes.teaching.rejecting import Rejection
from asd_runtime.classes.teaching.seeing import Sight
from asd_runtime.classes.teaching.staging import STAGINGS, cut_out, staged
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.common.progress import progress
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.pictures.geometry import iou

# With this few pictures, the first is also seen in augmented copies. Each further one then costs just its own pass.
_FEW_PICTURES, _COPIES = 4, 5
_CLEAR_IOU = 0.7  # The whole view sees an object clearly if some region overlaps it this well.
_APART_IOU = 0.3  # On a stage, a region is background only if it overlaps every copy less than this.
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

    def __init__(self, pipeline: Pipeline, bank: Bank, start: Column) -> None:
        self._pipeline, self._bank, self._generic, self._start = pipeline, bank, bank.generic, start

    def study(self, name: str, examples: Sequence[StoredExample], threshold: float) -> Study:
        with_objects = [example for example in examples if example.marks.objects]
        most_background = max(16, _BACKGROUND_ROWS // len(examples))
        study = Study()
        for picture, example in enumerate(progress(examples, f"Learning {name}")):
            marks, sight = example.marks, Sight(example, self._pipeline, self._generic, self._start)
            for regions in sight.scales if marks.rejects else ():
                study.rejections.append((example, Rejection(regions, marks, _usable(marks.threshold or threshold))))

            found = []
            is_first_of_few = 0 < len(with_objects) <= _FEW_PICTURES and example is with_objects[0]
            copies = _COPIES if is_first_of_few else 0
            if marks.is_counter_example:
                nothing, ignore = box_array(()), box_array(marks.ignore)
                found = [self._evidence(regions, nothing, ignore, MATCH_IOU) for regions in sight.scales]
                found = [replace(each, is_complete=True, is_main_view=False) for each in found]
            elif marks.whole:
                found = self._views_of_photo(example, sight, copies, study.unmatched)
            elif marks.boxes:
                found = list(self._views(example, sight, copies, study.unmatched))
            for each in found:
                study.evidence.append(replace(_trimmed(each, most_background), picture=picture, weight=1 / len(found)))
        return study

    def _views_of_photo(
        self, example: StoredExample, sight: Sight, copies: int, unmatched: list[str]
    ) -> list[Evidence]:
        """The evidence in a picture of one object that has no box. Adds to `unmatched`."""
        # The photo's own view is left out. It shows the object as no camera will, and would only mislead.
        box = self._object_of(sight)[0]
        first = int(example.digest[:4], 16)  # Photos get different layouts, and each always gets the same.
        views = [self._staging(sight, box, first + index) for index in range(STAGINGS if copies else 1)]
        views = [view for view in views if len(view.positive_rows)]
        if not views:
            unmatched.append(f"No region matches what {example.title} shows: it is kept, but teaches nothing.")
        return [replace(view, objects=1, is_main_view=view is views[0]) for view in views]

    def _staging(self, sight: Sight, box: Floats, number: int) -> Evidence:
        """What is in the box, on a stage, with the features that it would have in a scene."""
        recipe = "staged", box.round(4).tolist(), number % STAGINGS
        regions, boxes, ignore = sight.of_copy(recipe, lambda: staged(cut_out(sight.image, box), number))
        view = self._evidence(regions, boxes, ignore, MATCH_IOU)
        # The bank's map is for whole objects. It makes their parts look whole too, so those are no negatives.
        is_apart = iou(regions.boxes, boxes).max(axis=1) < _APART_IOU
        unstaged = Regions(self._bank.unstaged(regions.features), regions.boxes)
        return replace(view, regions=unstaged, background=view.background & is_apart, is_staged=True)

    def _views(self, example: StoredExample, sight: Sight, copies: int, unmatched: list[str]) -> Iterator[Evidence]:
        """The evidence in a picture with objects, and in `copies` augmented copies of it. Adds to `unmatched`."""
        marks, scales = example.marks, sight.scales
        boxes, ignore = box_array(marks.boxes), box_array(marks.ignore)
        views = [self._evidence(regions, boxes, ignore, MATCH_IOU) for regions in scales]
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

        def copy(number: int) -> Labelled:
            changes = augmentations(original())
            return changes[number % len(changes)](original())

        # A close-up always needs a copy, since no camera will show the object filling the frame.
        for number in range(max(copies, int(is_close_up(boxes[is_matched])))):
            seen = sight.of_copy((boxes.round(4).tolist(), number), partial(copy, number))
            if len((view := self._evidence(*seen, GOOD_IOU)).positive_rows):
                yield about(view, is_main_view=False)

    def _object_of(self, sight: Sight) -> Floats:
        """The box in a picture that has none. A small picture has been cut out along its object's box."""
        if max(sight.image.shape[:2]) <= _LARGEST_CROP * self._pipeline.manifest.resize.width:
            return box_array([(0, 0, 1, 1)])
        return main_object(sight.scales[0], self._objectness(sight.scales[0]))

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
