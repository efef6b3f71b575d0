"""From example pictures to a column."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.contract import Regions
from asd_runtime.bundle.folder import BANK
from asd_runtime.classes.teaching import evidence, views
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.evidence import Evidence
from asd_runtime.classes.teaching.examples import Box, StoredExample
from asd_runtime.classes.teaching.fitting import fit
from asd_runtime.classes.teaching.views import View
from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import fingerprint
from asd_runtime.common.progress import progress
from asd_runtime.inference.pipeline import Network
from asd_runtime.pictures.geometry import iou
from asd_runtime.pictures.reading import to_bgr

_PASSES = 9  # With fewer pictures than this, the spare passes of the network go to other views of them.
_KEPT_REGIONS = 256  # of a picture; the rest are too unlike any object to matter
_BACKGROUND_ROWS = 24_000  # of all pictures together
_EXTRA_VIEW_IOU = 0.5


class Teacher:
    def __init__(self, network: Network) -> None:
        self._network, self._manifest = network, network.bundle.manifest
        self._bank = Bank.from_tensors(network.bundle.tensors(BANK))

    def teach(
        self, name: str, start: Column | None, examples: Sequence[StoredExample]
    ) -> tuple[Column, tuple[str, ...]]:
        """The column, and a line for each box that no region matches. `start` is the name's column, if it has one."""
        with_objects = sum(bool(example.marks.objects) for example in examples)
        if start is None and not with_objects:
            raise AsdError(f"{name!r} has no example of what it is, and the model does not know the name", "Add one.")
        start = start or self._bank.generic
        extra_views, rows = max(0, _PASSES // max(1, with_objects) - 1), max(16, _BACKGROUND_ROWS // len(examples))
        gathered: list[Evidence] = []
        unmatched: list[str] = []
        for example in progress(examples, f"Learning {name}"):
            found = list(self._study(example, start, extra_views, unmatched))
            gathered += [
                replace(each, background=each.background[:rows].copy(), weight=1 / len(found)) for each in found
            ]
        if with_objects and not any(each.objects for each in gathered):
            raise AsdError(
                f"The model has no region that matches an example of {name!r}, so nothing was stored",
                "The objects may be too small for it: crop the pictures closer, and detect with --crop.",
            )
        column = fit(gathered, start, self._bank, self._manifest.threshold, self._manifest.regions_per_object)
        return column, tuple(unmatched)

    def _study(
        self, example: StoredExample, start: Column, extra_views: int, unmatched: list[str]
    ) -> Iterator[Evidence]:
        marks, regions = example.marks, self._cached_regions(example, start)
        boxes, ignore, wrong = map(_array, (marks.boxes, marks.ignore, marks.not_this))
        nothing = regions.features[:0]
        if not marks.objects:
            refuted = (
                evidence.on_boxes(regions, wrong) if len(wrong) else evidence.is_background(regions, boxes, ignore)
            )
            yield Evidence(nothing, nothing, regions.features[refuted])
            return
        if marks.whole:
            boxes = evidence.main_object(regions, self._appeal(regions, start))
        owners = evidence.owners(regions, boxes, self._appeal(regions, start), evidence.MATCH_IOU)
        for box in boxes[owners < 0]:
            place = f"{(box[0] + box[2]) / 2:.0%} across and {(box[1] + box[3]) / 2:.0%} down"
            unmatched.append(f"No region matches the box {place} in {example.title}: it is kept, but teaches nothing.")
        objects, background = int((owners >= 0).sum()), evidence.is_background(regions, boxes, ignore)
        refuted = evidence.on_boxes(regions, wrong) & (iou(regions.boxes, boxes) < 0.7).all(axis=1)
        yield Evidence(
            regions.features[owners[owners >= 0]], regions.features[background], regions.features[refuted], objects
        )

        if objects and (extra_views or marks.whole):
            plain = View(to_bgr(example.jpeg), boxes[owners >= 0], np.vstack([ignore, boxes[owners < 0]]))
            # A crop always needs one: no camera will show the object filling the frame.
            for change in views.other_views(plain)[: extra_views or views.is_close_up(plain)]:
                view = change(plain)
                regions = self._regions(view.image, view.boxes, start)
                owners = evidence.owners(regions, view.boxes, self._appeal(regions, start), _EXTRA_VIEW_IOU)
                if (owners >= 0).any():
                    background = evidence.is_background(regions, view.boxes, view.ignore)
                    yield Evidence(
                        regions.features[owners[owners >= 0]], regions.features[background], nothing, objects
                    )

    def _appeal(self, regions: Regions, start: Column) -> Floats:
        return regions.features @ (self._bank.generic.weights + start.weights)

    def _cached_regions(self, example: StoredExample, start: Column) -> Regions:
        """The library keeps these with the picture, so one more example costs one more pass."""
        marks = example.marks
        key = fingerprint(self._manifest.model_id, marks.boxes, marks.not_this)
        if key not in example.regions:
            features, boxes = self._regions(to_bgr(example.jpeg), _array(marks.boxes + marks.not_this), start)
            buffer = io.BytesIO()
            np.savez(buffer, features=features.astype(np.float16), boxes=boxes)
            example.regions[key] = buffer.getvalue()
        with np.load(io.BytesIO(example.regions[key])) as saved:
            return Regions(saved["features"].astype(np.float32), saved["boxes"])

    def _regions(self, image: Bgr, marked: Floats, start: Column) -> Regions:
        """The regions that matter, the most object-like first, with boxes from 0 to 1."""
        features, pixels = self._network.inspect(image)[1]
        regions = Regions(features, (pixels / np.tile(image.shape[1::-1], 2)).astype(np.float32))
        order = np.argsort(-self._appeal(regions, start))
        order = order[(np.arange(len(order)) < _KEPT_REGIONS) | evidence.on_boxes(regions, marked)[order]]
        return Regions(regions.features[order], regions.boxes[order])


def _array(boxes: Sequence[Box]) -> Floats:
    return np.array(boxes, np.float32).reshape(-1, 4)
