"""The tiles that `auto` has chosen.

A camera's are learnt from what is seen there over time, and kept steady so that caches and tracks hold.
"""

import math
from collections.abc import Sequence

import numpy as np

from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.common.states import State, state_of
from asd_runtime.inference.merging import Look
from asd_runtime.inference.tiling import WORTH_A_PASS, Pyramid
from asd_runtime.pictures.geometry import Crop

_REVIEW_SECONDS = 0.25
_RECENT_SECONDS = 1.0  # A tile is added for what it would have been worth over this long,
_LASTING_SECONDS = 600.0  # and given up for what it has been worth over this long.
_WORTH_KEEPING = WORTH_A_PASS / 4
_WORTH_A_SWAP = 3  # times the worth of the tile that has to make room

# A live camera's tiles must fit into the time between its frames.
_LIVE_CHANGE_SECONDS = 1.0  # from one change of tiles to the next, which is long enough to see what it costs
_BUSY_SHARE = 0.8  # of that time. A tile is added only if the camera would stay under this.
_RETRY_SECONDS = 60.0  # after a tile was given up for lack of time

_REMEMBERED = "_in_use", "_recent", "_lasting", "_reviewed_at", "_next_addition_at", "_decided_at"


class TilePlan:
    def __init__(self, pyramid: Pyramid, most_tiles: int) -> None:
        self._pyramid, self._most_tiles = pyramid, most_tiles
        self._in_use = np.zeros(len(pyramid.tiles), bool)
        self._recent = np.zeros(len(pyramid.tiles))
        self._lasting = np.zeros(len(pyramid.tiles))
        self._reviewed_at: float | None = None
        self._next_addition_at = -math.inf
        self._decided_at = -math.inf  # when it last considered a change of tiles
        self._frame_costs: list[float] = []  # in seconds, of each frame since then

    @property
    def tiles(self) -> list[Crop]:
        return [self._pyramid.tiles[index] for index in np.flatnonzero(self._in_use)]

    def state(self) -> State:
        return state_of(self, *_REMEMBERED)

    def restore(self, state: State) -> None:
        vars(self).update(state)

    def add_at_once(self, picture: Bgr, looks: Sequence[Look], class_count: int) -> Crop | None:
        """The next tile that a single picture like this would get. A file's first frame takes them all."""
        if self._reviewed_at is not None:
            return None
        return self.add_for_hints(picture, *self._pyramid.hints(looks, class_count))

    def add_for_hints(self, picture: Bgr, boxes: Floats, weights: Floats) -> Crop | None:
        """Take the tile that would add most, if any is worth a pass."""
        if self._in_use.sum() >= min(self._most_tiles, len(self._in_use)):
            return None
        worths = self._pyramid.worths(boxes, weights, self._in_use)
        index = self._pyramid.best_with_detail(picture, worths * ~self._in_use)
        if index is None:
            return None
        self._in_use[index], self._lasting[index] = True, WORTH_A_PASS
        return self._pyramid.tiles[index]

    def review(
        self, picture: Bgr, looks: Sequence[Look], class_count: int, seconds: float, cost: float, spare: float | None
    ) -> None:
        """Learn from a frame, which took `cost` seconds of the `spare` ones. At most one tile is added or given up."""
        self._frame_costs.append(cost)
        if self._reviewed_at is None:
            self._reviewed_at = self._decided_at = seconds
        if (elapsed := seconds - self._reviewed_at) < _REVIEW_SECONDS:
            return
        self._reviewed_at = seconds
        worths = self._pyramid.worths(*self._pyramid.hints(looks, class_count), self._in_use)
        # Sure detections call for no new tile, but they are a reason to keep the tile that found them.
        earned = self._pyramid.worths(*self._pyramid.hints(looks, class_count, sure_too=True), self._in_use)
        worths = np.where(self._in_use, earned, worths)
        self._recent += (1 - math.exp(-elapsed / _RECENT_SECONDS)) * (worths - self._recent)
        self._lasting += (1 - math.exp(-elapsed / _LASTING_SECONDS)) * (worths - self._lasting)
        if spare is not None and seconds - self._decided_at < _LIVE_CHANGE_SECONDS:
            return

        # The first frame after a change computes a new tile whole, once, which says nothing of its lasting cost.
        cost = float(np.mean(self._frame_costs[1:] or self._frame_costs))
        self._frame_costs, self._decided_at = [], seconds
        count = int(self._in_use.sum())
        weakest = int(np.where(self._in_use, self._lasting, np.inf).argmin())
        if count and spare is not None and cost > spare:
            self._in_use[weakest], self._next_addition_at = False, seconds + _RETRY_SECONDS
        elif count and self._lasting[weakest] < _WORTH_KEEPING:
            self._in_use[weakest] = False
        elif seconds >= self._next_addition_at:
            views = count + 1  # The whole area is one too.
            cost_with_one_more = cost * (views + 1) / views
            has_time = spare is None or cost_with_one_more < _BUSY_SHARE * spare
            has_room = has_time and count < self._most_tiles
            self._add_best(picture, np.minimum(self._recent, worths), None if has_room else weakest)

    def _add_best(self, picture: Bgr, worths: Floats, in_place_of: int | None) -> None:
        if in_place_of is not None and not self._in_use[in_place_of]:
            return
        needed = WORTH_A_PASS
        if in_place_of is not None:
            needed = max(needed, _WORTH_A_SWAP * max(self._lasting[in_place_of], self._recent[in_place_of]))
        index = self._pyramid.best_with_detail(picture, np.where(self._in_use | (worths < needed), 0, worths))
        if index is not None:
            self._in_use[index], self._lasting[index] = True, worths[index]
            if in_place_of is not None:
                self._in_use[in_place_of] = False
