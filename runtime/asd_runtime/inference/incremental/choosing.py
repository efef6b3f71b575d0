"""Choosing which patches of a frame to compute.

The constants were chosen on TUD-Campus and the first 400 frames of PETS09.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from asd_runtime.bundle.tokens import TokenShape
from asd_runtime.common.arrays import Array, Bgr, Floats
from asd_runtime.inference.incremental.changes import CHANGE_LEVEL, ChangeDetector, Shift

_NEW_SCENE = 0.7  # With this share of its patches changed, a frame is computed whole.

# A patch that was just computed needs a larger change: this much after one frame, half of it after two, and so on.
_LEVEL_AFTER_ONE_FRAME = 60
_JUST_COMPUTED_SECONDS = 0.5

# Less than `CHANGE_LEVEL` may be a low-contrast object, or only the codec. A few such patches are computed per frame.
_FAINT_LEVEL = 4
_FAINT_SHARE = 0.005  # of all patches
_FAINT_REST_FRAMES = 4  # so that a flickering patch does not take every turn

_AFFECTED_SHARE = 0.05  # When this much of a detection's box has changed, its region is computed too.

# Every patch is refreshed in turn: soon if it has changed faintly or is near a change, and otherwise rarely.
_SOON_FRAMES, _RARELY_FRAMES = 30, 200
# A region's score depends on what is beside it. A cone scores as a person while one stands next to it, and must not
# go on doing so. So a likely detection beside a change is refreshed sooner still.
_VERY_SOON_FRAMES = 4
# Even the smallest pass reads all the weights. A view in which nothing has changed saves its work up for this long.
_IDLE_FRAMES = 8


class LastRegions(NamedTuple):
    """What the network last made of each region."""

    boxes: Floats  # from 0 to 1
    is_watched: Array  # It is at least a weak box.
    is_likely: Array  # It passes its threshold, or is close to that.


class Chooser:
    """For each frame, call `choose`, and then `computed` if any patches were."""

    def __init__(self, shape: TokenShape, max_stale_seconds: float) -> None:
        self._shape, self._count = shape, shape.patches
        self._max_stale_seconds = max_stale_seconds
        self._detector = ChangeDetector(shape)
        self._seconds = 0.0  # the current frame's time
        self._computed_at = np.zeros(self._count)  # each patch's last time
        self._ages = np.zeros(self._count, np.int64)  # frames since then
        self._frames_left = np.zeros(self._count, np.int64)  # until each must be refreshed
        self._due_since = np.full(self._count, np.inf)  # when each was first found to have changed

    @property
    def shift(self) -> Shift:
        """How far the camera has swayed from where the cached boxes have the scene, in the input's pixels."""
        return self._detector.shift

    def choose(self, image: Bgr, seconds: float, last: LastRegions, budget: int | None) -> tuple[Bgr, Array]:
        """The picture to cut patches from, and a mask of the patches to compute.

        `budget` is how many patches a live camera has time for.
        """
        self.pass_over(seconds)
        steady, changes = self._detector.compare(image)
        if changes is None or np.mean(changes.patches > CHANGE_LEVEL) >= _NEW_SCENE:
            self._detector.start_again(image)
            return image, np.ones(self._count, bool)

        changed = changes.patches > self._levels()
        near_a_change = self._beside(changed)
        self._refresh_within(_SOON_FRAMES, (changes.patches > _FAINT_LEVEL) | near_a_change)
        self._refresh_within(_VERY_SOON_FRAMES, last.is_likely & near_a_change)
        frames_since_pass = int(self._ages.min())
        is_idle = not changed.any() and np.isinf(self._due_since).all()
        if is_idle and frames_since_pass < _IDLE_FRAMES:
            return steady, changed

        faint = self._faint(changes.patches, frames_since_pass)
        changed_cells = (changes.cells > CHANGE_LEVEL) & self._detector.cells_of_patches(changed)
        changed_cells |= (changes.cells > _FAINT_LEVEL) & self._detector.cells_of_patches(faint)
        # The region that detects an object may itself lie on a part of it that has not changed.
        changed_share = _share_covered(last.boxes, changed_cells)
        affected = last.is_watched & (changed_share >= _AFFECTED_SHARE)
        self._refresh_within(_SOON_FRAMES, last.is_watched & (changed_share > 0))
        newly_due = (changed | faint | affected) & np.isinf(self._due_since)
        self._due_since[newly_due] = seconds

        chosen = np.isfinite(self._due_since)
        if budget is not None and chosen.sum() > budget:
            chosen = self._most_useful(changes.patches, affected, budget)
        refreshes = self._refreshes_needed(chosen, _IDLE_FRAMES if is_idle else 1)
        return steady, self.topped_up(chosen, int(chosen.sum()) + refreshes)

    def may_pass_over(self) -> bool:
        """Whether the next frame would take no pass if it showed no change."""
        is_waiting = np.isfinite(self._due_since).any()
        return not is_waiting and int(self._ages.min()) + 1 < _IDLE_FRAMES

    def pass_over(self, seconds: float) -> None:
        """Call this, in place of `choose`, for a frame that is known to show no change."""
        self._seconds = seconds
        self._ages += 1
        self._frames_left -= 1

    def topped_up(self, chosen: Array, count: int) -> Array:
        """The mask, grown to `count` patches with those that are to be refreshed next."""
        # Among equals the order is the picture's, so neighbours are refreshed together.
        order = np.lexsort((self._frames_left, self._due_since, ~chosen))
        return _mask(order[:count], self._count)

    def computed(self, patches: Array) -> None:
        self._detector.accept(patches)
        self._computed_at[patches] = self._seconds
        self._ages[patches] = 0
        self._frames_left[patches] = _RARELY_FRAMES
        self._due_since[patches] = np.inf

    def stale_seconds(self) -> float:
        """How long the change that has waited longest has done so. It is 0 unless a budget left some out."""
        return max(0.0, self._seconds - float(self._due_since.min()))

    def _levels(self) -> Floats:
        """How much each patch must have changed to be computed now."""
        just_computed = self._seconds - self._computed_at < min(_JUST_COMPUTED_SECONDS, self._max_stale_seconds / 2)
        return np.maximum(CHANGE_LEVEL, just_computed * _LEVEL_AFTER_ONE_FRAME / self._ages)

    def _beside(self, patches: Array) -> Array:
        grid = patches.view(np.uint8).reshape(self._shape.rows, self._shape.columns)
        return cv2.dilate(grid, np.ones((3, 3), np.uint8)).ravel() > 0

    def _refresh_within(self, frames: int, patches: Array) -> None:
        self._frames_left[patches] = np.minimum(self._frames_left[patches], frames)

    def _faint(self, changes: Floats, frames: int) -> Array:
        """The few patches with the largest changes among those too small to count by themselves."""
        is_faint = (changes > _FAINT_LEVEL) & (changes <= CHANGE_LEVEL) & (self._ages >= _FAINT_REST_FRAMES)
        largest = np.argsort(-changes * is_faint)[: math.ceil(_FAINT_SHARE * self._count * frames)]
        return _mask(largest, self._count) & is_faint

    def _most_useful(self, changes: Floats, affected: Array, budget: int) -> Array:
        """Of the patches that are due: all that are overdue, then detections, then the largest and oldest changes."""
        due = np.isfinite(self._due_since)
        waited = np.where(due, self._seconds - self._due_since, 0)
        overdue = due & (waited >= self._max_stale_seconds)
        urgency = (changes + CHANGE_LEVEL) * (1 + self._ages)
        order = np.lexsort((-urgency, ~affected, ~overdue, ~due))
        return _mask(order[: max(budget, int(overdue.sum()))], self._count)

    def _refreshes_needed(self, chosen: Array, frames_between_passes: int) -> int:
        """The smallest steady number of patches a pass at which none of the others is refreshed late."""
        passes_left = np.sort(np.maximum(self._frames_left[~chosen], 0)) // frames_between_passes + 1
        rates = np.arange(1, len(passes_left) + 1) / passes_left
        return math.ceil(rates.max(initial=0))


def _mask(indices: Array, count: int) -> Array:
    mask = np.zeros(count, bool)
    mask[indices] = True
    return mask


def _share_covered(xyxy: Floats, cells: Array) -> Floats:
    """For each box, from 0 to 1 across the picture, the share of the cells under it that are in a mask."""
    sums = cv2.integral(cells.view(np.uint8))  # of all cells above and to the left of each corner
    scaled = np.nan_to_num(xyxy).clip(0, 1) * np.tile(cells.shape[::-1], 2)
    left, top = np.floor(scaled[:, :2]).astype(int).T
    right, bottom = np.ceil(scaled[:, 2:]).astype(int).T
    covered = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return covered / np.maximum((right - left) * (bottom - top), 1)
