"""An example's regions. The library keeps them with its picture, so each picture goes through the network once."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from safetensors.numpy import load, save

from asd_runtime.bundle.columns import ActiveClass, ClassMatrix, Column
from asd_runtime.bundle.contract import Regions
from asd_runtime.classes.teaching.augmenting import Labelled
from asd_runtime.classes.teaching.evidence import on_boxes
from asd_runtime.classes.teaching.examples import StoredExample, box_array
from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.common.files import fingerprint
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.pictures.geometry import Crop
from asd_runtime.pictures.reading import to_bgr

_MOST_TILES = 16  # of one picture
_KEPT_NUMBERS = 200_000  # of a view's features: 260 of the default model's regions. The rest are unlike any object.
_MORE_FOR_REJECTIONS = 4  # There, every region that the class may fire on matters.
_MOST_MORE_FOR_TILES = 3


class Sight:
    """What the network sees in one example. Regions come most object-like first, with boxes from 0 to 1."""

    def __init__(self, example: StoredExample, pipeline: Pipeline, generic: Column, start: Column) -> None:
        self._example, self._pipeline, self._generic, self._start = example, pipeline, generic, start
        self._marked = example.marks.every_box
        self._count = _KEPT_NUMBERS // pipeline.manifest.dimensions.width
        self._count *= _MORE_FOR_REJECTIONS if example.marks.rejects else 1

    @cached_property
    def image(self) -> Bgr:
        return to_bgr(self._example.jpeg)

    @cached_property
    def scales(self) -> list[Regions]:
        """The regions of the whole view and, if the picture needs tiles, those of the tiles."""
        marks, marked = self._example.marks, box_array(self._marked)
        whole = self._cached("whole", lambda: self._regions(self.image, marked))
        reason = self._start.weights.tobytes() if marks.is_counter_example else (marks.boxes, marks.not_this)
        tiled = self._cached(reason, lambda: self._regions(self.image, marked, self.tiles) if self.tiles else None)
        return [regions for regions in (whole, tiled) if regions and len(regions.boxes)]

    def of_copy(self, recipe: object, make: Callable[[], Labelled]) -> tuple[Regions, Floats, Floats]:
        """The regions, boxes and ignored areas of a changed copy. `recipe` says all that it depends on."""
        key = self._key(recipe)
        if key not in self._example.regions:
            copy = make()
            regions = self._regions(copy.image, copy.boxes)
            self._example.regions[key] = _packed(regions, marked=copy.boxes, ignore=copy.ignore)
        arrays = load(self._example.regions[key])
        return _unpacked(arrays), arrays["marked"], arrays["ignore"]

    @cached_property
    def tiles(self) -> list[Crop]:
        """Those in which detection will see what is marked or, in a counter-example, is likely to look."""
        marks = self._example.marks
        if marks.is_counter_example:
            classes = ClassMatrix([ActiveClass("", "few-shot", self._start)])
            return self._pipeline.tiles_for_classes(self.image, classes, _MOST_TILES)
        pixels = box_array(marks.boxes + marks.not_this) * np.tile(self.image.shape[1::-1], 2)
        return self._pipeline.tiles_for_boxes(self.image, pixels, _MOST_TILES)

    def _key(self, recipe: object) -> str:
        return fingerprint(self._pipeline.manifest.model_id, self._marked, self._count, recipe)

    def _cached(self, recipe: object, compute: Callable[[], Regions | None]) -> Regions | None:
        key, cache = self._key(recipe), self._example.regions
        if key not in cache:
            regions = compute()
            cache[key] = _packed(regions) if regions else b""
        return _unpacked(load(cache[key])) if cache[key] else None

    def _regions(self, image: Bgr, marked: Floats, tiles: Sequence[Crop] = ()) -> Regions:
        """The most object-like regions, and any more on `marked`."""
        features, pixels = self._pipeline.regions(image, tiles)
        regions = Regions(features, (pixels / np.tile(image.shape[1::-1], 2)).astype(np.float32))
        order = np.argsort(-self._generic.logits(features))
        is_among_best = np.arange(len(order)) < self._count * np.clip(len(tiles), 1, _MOST_MORE_FOR_TILES)
        order = order[is_among_best | on_boxes(regions, marked)[order]] if len(order) else order
        return Regions(regions.features[order], regions.boxes[order])


def _packed(regions: Regions, **boxes: Floats) -> bytes:
    arrays = {name: np.ascontiguousarray(each, np.float32) for name, each in boxes.items()}
    return save({"features": regions.features.astype(np.float16), "boxes": regions.boxes, **arrays})


def _unpacked(arrays: dict[str, Floats]) -> Regions:
    return Regions(arrays["features"].astype(np.float32), arrays["boxes"])
