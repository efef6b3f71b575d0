"""The one path from a picture to boxes: its views, the network, merging, and one box for each object."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.bundle.contract import Regions
from asd_runtime.bundle.folder import Manifest
from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.inference.detections import Detections, Observations, Private
from asd_runtime.inference.incremental.following import Followed, Follower
from asd_runtime.inference.layout import WHOLE_PICTURE, Layout
from asd_runtime.inference.looking import Fetched, Looker, Search
from asd_runtime.inference.merging import Findings, Look, is_trusted, merge, with_runners_up
from asd_runtime.inference.planning import TilePlan
from asd_runtime.inference.pooling import pooled
from asd_runtime.inference.runner import Runner
from asd_runtime.inference.scoring import weak_floors
from asd_runtime.inference.tidying import SURE_OF_A_CLOSE_UP, demoted, fills, gives_way
from asd_runtime.inference.tiling import Pyramid
from asd_runtime.inference.watch import Shot, Watch
from asd_runtime.pictures.geometry import Crop

_MOST_TILES = 32  # that `auto` gives one picture: two thirds of a grid at its second level
_PRIVATE_SHARE = 0.5  # of the model's threshold


class StageSeconds(NamedTuple):
    resize: float
    network: float
    nms: float


class Pipeline:
    """Detection, teaching and evaluation all get their boxes here. Any thread may call it.

    A picture's views take their turns on the back end one by one, so a large picture does not hold up the cameras.
    """

    def __init__(self, manifest: Manifest, runner: Runner) -> None:
        self.manifest = manifest
        self.last_stages = StageSeconds(0, 0, 0)  # of the last `detect`, if no other thread was at work
        self.shares_passes = False  # whether cameras do; `load` finds out
        self._runner, self._looker = runner, Looker(manifest, runner)

    def load(self, watches: Sequence[Watch] = ()) -> str:
        """Open the back end now, for pictures or for these cameras. Returns its name and precision."""
        incremental = [watch for watch in watches if watch.max_stale_seconds]

        def prepare() -> None:
            if self._follower:
                self._follower.prepare(incremental)
                self.shares_passes = self._follower.shares_passes

        if incremental:
            self._runner.call(prepare)
        return self._runner.title(tokens=bool(incremental))

    def load_classes(self, classes: ClassMatrix, threshold: float) -> None:
        """Hand these classes to the back end now. `detect` does so by itself when they change."""
        self._runner.call(self._looker.backend_with, classes, threshold)

    def detect(
        self, picture: Bgr, classes: ClassMatrix, threshold: float, layout: Layout = WHOLE_PICTURE
    ) -> Detections:
        """The classes in a picture. `threshold` is for those that have none of their own."""
        return self.search(picture, Search(classes, threshold), layout)

    def search(self, picture: Bgr, search: Search, layout: Layout) -> Detections:
        """Like `detect`, with the further choices that evaluation needs."""
        before = time.perf_counter(), self._looker.resize_seconds, self._looker.network_seconds
        looks, thresholds = self._looks(picture, search, layout), search.thresholds
        found = merge(looks, thresholds, self.manifest)
        if search.competing:
            redundant = gives_way(found, search.classes, thresholds, looks[0].view.part, is_tiled=len(looks) > 1)
            found = demoted(found, redundant, thresholds)
        found = with_runners_up(found, looks, thresholds, self.manifest)
        after = time.perf_counter(), self._looker.resize_seconds, self._looker.network_seconds
        total, resize, network = np.subtract(after, before).tolist()
        self.last_stages = StageSeconds(resize, network, total - resize - network)
        return _named(found, search.classes)

    def private_in(self, picture: Bgr, private: ClassMatrix, layout: Layout, fetched: Fetched) -> Private:
        """What is to be blurred in a single picture."""
        found = self.search(picture, Search(private, self.private_floor, competing=False, fetched=fetched), layout)
        return Private(found.xyxy, found.confidence)

    @property
    def private_floor(self) -> float:
        """The score from which a box is blurred. To leave a face bare is far worse than to cover a bush."""
        return _PRIVATE_SHARE * self.manifest.threshold

    def follow(self, shots: Sequence[Shot]) -> list[Observations]:
        """What is in one frame each of some cameras. Where the model allows, only what has changed is computed."""
        return self._runner.call(self._follow, shots)

    def regions(self, picture: Bgr, tiles: Sequence[Crop] = ()) -> Regions:
        """A picture's regions, whatever the classes, with pooled patch features and boxes in its pixels.

        With `tiles`, they are those of the tiles instead, but for any that a seam cuts or a closer tile sees better.
        """
        area, kept = WHOLE_PICTURE.area(picture), []
        for part in tiles or [area]:
            view, regions = self._runner.call(self._looker.regions, picture, part)
            pixels = view.to_pixels(regions.boxes)
            rows = is_trusted(pixels, part, [area, *tiles], self.manifest) if tiles else slice(None)
            kept.append((pooled(regions, self.manifest, rows), pixels[rows]))
        return Regions(*map(np.concatenate, zip(*kept, strict=True))) if tiles else Regions(*kept[0])

    def tiles_for_boxes(self, picture: Bgr, boxes: Floats, most: int) -> list[Crop]:
        """The tiles in which `auto` would come to see objects that have these boxes."""
        plan = TilePlan(Pyramid(WHOLE_PICTURE.area(picture), self.manifest), most)
        while plan.add_for_hints(picture, boxes, np.ones(len(boxes), np.float32)):
            pass
        return plan.tiles

    def tiles_for_classes(self, picture: Bgr, classes: ClassMatrix, most: int) -> list[Crop]:
        """The first of the tiles in which `auto` would look for these classes."""
        if not Pyramid(WHOLE_PICTURE.area(picture), self.manifest).tiles:
            return []
        looks = self._looks(picture, Search(classes, self.manifest.threshold), Layout(tiles="auto"), most)
        return [look.view.part for look in looks[1:]]

    def close(self) -> None:
        self._runner.close()

    def _looks(self, picture: Bgr, search: Search, layout: Layout, most_tiles: int = _MOST_TILES) -> list[Look]:
        """A single picture's views, from coarse to fine."""
        area = layout.area(picture)
        plan = self._new_plan(layout, area, most_tiles)
        look_at = self._looker.weak_too if plan else self._looker.passing
        parts = [area, *layout.fixed_tiles(area)]
        looks = [self._runner.call(look_at, picture, part, search) for part in parts]
        while plan and (tile := plan.add_at_once(picture, looks, len(search.classes))):
            looks.append(self._runner.call(look_at, picture, tile, search))
        return looks

    def _new_plan(self, layout: Layout, area: Crop, most_tiles: int, *, for_video: bool = False) -> TilePlan | None:
        pyramid = Pyramid(area, self.manifest, for_video=for_video) if layout.tiles == "auto" else None
        return TilePlan(pyramid, most_tiles) if pyramid and pyramid.tiles else None

    @cached_property
    def _follower(self) -> Follower | None:
        backend, shape = self._runner.token_backend(), self.manifest.tokens
        return Follower(backend, self.manifest, shape) if backend and shape else None

    def _follow(self, shots: Sequence[Shot]) -> list[Observations]:
        started = time.perf_counter()
        results = self._bring_up_to_date([(shot, self._views_of(shot)) for shot in shots])
        cost = (time.perf_counter() - started) / len(shots)
        for shot, views in zip(shots, results, strict=True):
            if shot.watch.plan:
                self._plan_tiles(shot, shot.watch.plan, views, cost)
        return [self._observations(shot, views) for shot, views in zip(shots, results, strict=True)]

    def _views_of(self, shot: Shot) -> list[Crop | None]:
        """None for the whole area, and then the tiles. What is remembered of any others is let go."""
        watch, area = shot.watch, shot.layout.area(shot.picture)
        if area != watch.area:
            watch.area, watch.plan = area, self._new_plan(shot.layout, area, watch.most_tiles, for_video=True)
            if watch.plan and watch.saved_plan:
                watch.plan.restore(watch.saved_plan)
            watch.saved_plan = None
        views = [None, *(watch.plan.tiles if watch.plan else shot.layout.fixed_tiles(area))]
        watch.memories = {view: memory for view, memory in watch.memories.items() if view in views}
        return views

    def _bring_up_to_date(self, wanted: Sequence[tuple[Shot, Sequence[Crop | None]]]) -> list[list[Followed]]:
        incremental = [(shot, views) for shot, views in wanted if shot.watch.max_stale_seconds]
        followed = {}
        if incremental and self._follower:
            followed = dict(zip((shot for shot, _ in incremental), self._follower.follow(incremental), strict=True))

        def whole(shot: Shot, tile: Crop | None) -> Followed:
            part = tile or shot.layout.area(shot.picture)
            fetched = Fetched() if shot.private else None
            look = partial(self._looker.weak_too, shot.picture, part)
            private = look(Search(shot.private, shot.threshold, fetched=fetched)) if shot.private else None
            return Followed(look(Search(shot.classes, shot.threshold, fetched=fetched)), private=private)

        return [followed.get(shot) or [whole(shot, tile) for tile in views] for shot, views in wanted]

    def _plan_tiles(self, shot: Shot, plan: TilePlan, views: list[Followed], cost: float) -> None:
        """Adds to `views` any tiles that a file's first frame is to have at once."""
        looks, is_file = list(map(_hinting_look, views)), shot.spare_seconds is None
        while is_file and (tile := plan.add_at_once(shot.picture, looks, len(shot.classes))):
            views += self._bring_up_to_date([(shot, [tile])])[0]
            looks.append(_hinting_look(views[-1]))
        plan.review(shot.picture, looks, len(shot.classes), shot.seconds, cost, shot.spare_seconds)

    def _observations(self, shot: Shot, views: list[Followed]) -> Observations:
        looks, thresholds = [view.look for view in views], shot.classes.inputs(shot.threshold).thresholds
        area, *tiles = (look.view.part for look in looks)
        found = merge(looks, weak_floors(thresholds), self.manifest, with_features=True)
        found = found.rows(~gives_way(found, shot.classes, thresholds, area, is_tiled=bool(tiles)))
        # A camera's empty scene often gets a weak box around it. An object that came that close would score well.
        box_thresholds = thresholds[found.labels]
        around_frame = fills(found.boxes, area)
        box_thresholds[around_frame] = np.maximum(box_thresholds[around_frame], SURE_OF_A_CLOSE_UP)
        return Observations(
            _named(found, shot.classes),
            box_thresholds,
            area,
            found.features,
            computed_share=fmean(view.computed_share for view in views),
            stale_seconds=max(view.stale_seconds for view in views),
            tiles=tuple(tiles),
            private=self._private([view.private for view in views if view.private], shot) if shot.private else None,
        )

    def _private(self, looks: Sequence[Look], shot: Shot) -> Private:
        # Each view counts by itself, so that what a seam cuts is covered too.
        floors = np.full(len(shot.private), self.private_floor, np.float32)
        found = [merge([look], floors, self.manifest)[:2] for look in looks]
        return Private(*map(np.concatenate, zip(*found, strict=True)))


def _hinting_look(view: Followed) -> Look:
    """Small things that are to be blurred call for tiles too."""
    look, private = view.look, view.private
    if not private or look.features is None:
        return look
    scores = np.maximum(look.candidates.scores, private.candidates.scores)
    return replace(look, candidates=look.candidates._replace(scores=scores))


def _named(found: Findings, classes: ClassMatrix) -> Detections:
    names = [classes.names[label] for label in found.labels.tolist()]
    kinds = [classes.kinds[label] for label in found.labels.tolist()]
    return Detections(found.boxes, found.scores, found.labels, names, kinds)
