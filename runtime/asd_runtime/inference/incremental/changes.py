"""Measuring how far each part of a picture is from what the network last saw there.

Pictures are compared by cells, whose means carry little of a sensor's noise or a codec's. A camera's sway and a slow
change of light are taken out first.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from asd_runtime.bundle.tokens import TokenShape
from asd_runtime.common.arrays import Array, Bgr, Floats

CELLS_PER_PATCH = 4  # along each side
CHANGE_LEVEL = 10  # of 255, in any colour of a cell

_MOST_SWAY = 8  # pixels of the network's input, each way. Beyond this, the camera has moved.
# A shift is looked for when more cells have changed than usually do: half as many again, and at least this share.
_SWAY_SUSPECTED = 0.01
_MOST_USUAL_SHARE = 0.04
_CLEARLY_BETTER = 0.9  # A new shift must leave at most this much of the difference.
_MOST_GAIN = 1.25  # A patch whose light has changed by this factor looks different to the network too.
_NEIGHBOURS = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y]

Shift = tuple[int, int]  # how far the scene lies to the right of, and below, where it was


class Changes(NamedTuple):
    """How much a picture has changed, from 0 to 255."""

    cells: Floats  # [rows, columns]
    patches: Floats  # [N]: the most of each one's cells


class ChangeDetector:
    """For each frame, call `compare`, and then `accept` with the patches that were computed."""

    def __init__(self, shape: TokenShape) -> None:
        self._shape = shape
        self._grid = shape.columns * CELLS_PER_PATCH, shape.rows * CELLS_PER_PATCH
        self._cells: Floats = np.zeros((*self._grid[::-1], 3), np.float32)  # of the current frame
        self._reference: Floats | None = None  # each cell as it was when its patch was last computed
        self._gains = np.ones(shape.patches, np.float32)  # how much brighter the scene is than it was then
        self._pan: Shift | None = None  # the last frame's step, while the camera moves
        self._usual_share = 0.0  # of cells that have changed, in frames that had not shifted
        self.shift: Shift = (0, 0)

    def compare(self, image: Bgr) -> tuple[Bgr, Changes | None]:
        """The resized frame with its sway taken out, and how much it has changed.

        There are no changes to give for the first frame, or while the camera moves: all of the frame is new.
        """
        steady = _shifted_back(image, self.shift)
        self._cells = self._cells_of(steady)
        if self._reference is None:
            return steady, None
        changes = self._changes(self._reference)
        share = float(np.mean(changes > CHANGE_LEVEL))
        if self._pan or share > max(_SWAY_SUSPECTED, 1.5 * self._usual_share):
            shift = self._best_shift(image, self._reference)
            self._pan = shift if self._is_pan(shift) else None
            shift = (0, 0) if self._pan else shift
            if shift != self.shift:
                self.shift, steady = shift, _shifted_back(image, shift)
                self._cells = self._cells_of(steady)
                changes = self._changes(self._reference)
                share = 0  # A camera that sways is soon checked in every frame.
        self._usual_share += 0.2 * (min(share, _MOST_USUAL_SHARE) - self._usual_share)
        if self._pan:
            return steady, None
        return steady, Changes(changes, self._by_patch(changes).max(axis=1).max(axis=2).ravel())

    def start_again(self, image: Bgr) -> None:
        """Take this frame, as it is, for the scene. All of it is about to be computed."""
        if self.shift != (0, 0):
            self.shift, self._cells = (0, 0), self._cells_of(image)
        self._reference = self._cells
        self._gains[:] = 1

    def accept(self, patches: Array) -> None:
        """Note that the network has now seen these patches of the current frame."""
        assert self._reference is not None
        rows, columns = np.divmod(patches, self._shape.columns)
        self._by_patch(self._reference)[rows, :, columns] = self._by_patch(self._cells)[rows, :, columns]
        self._gains[patches] = 1

    def cells_of_patches(self, patches: Array) -> Array:
        """A mask over patches, as a mask over cells."""
        by_row = patches.reshape(self._shape.rows, self._shape.columns)
        return by_row.repeat(CELLS_PER_PATCH, axis=0).repeat(CELLS_PER_PATCH, axis=1)

    def _by_patch(self, cells: Array) -> Array:
        """A view as `[patch rows, cell rows, patch columns, cell columns, …]`."""
        return cells.reshape(self._shape.rows, CELLS_PER_PATCH, self._shape.columns, CELLS_PER_PATCH, *cells.shape[2:])

    def _cells_of(self, image: Bgr) -> Floats:
        # OpenCV halves a picture several times as fast as it shrinks one by any other factor.
        while image.shape[1] % (2 * self._grid[0]) == 0 and image.shape[0] % (2 * self._grid[1]) == 0:
            image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return cv2.resize(image, self._grid, interpolation=cv2.INTER_AREA).astype(np.float32)

    def _changes(self, reference: Floats) -> Floats:
        # Most of a scene is unchanged, so the median ratio is the change of light. The reference follows it.
        now, then = self._cells[::4, ::4].sum(axis=2), reference[::4, ::4].sum(axis=2)
        gain = float(np.median((now + 1) / (then + 1)))
        reference *= gain
        self._gains *= gain

        blue, green, red = cv2.split(cv2.absdiff(self._cells, np.minimum(reference, 255)))
        changes = np.maximum(np.maximum(blue, green), red)
        if (relit := np.abs(np.log(self._gains)) > np.log(_MOST_GAIN)).any():
            changes[self.cells_of_patches(relit)] = 255
        return changes

    def _best_shift(self, image: Bgr, reference: Floats) -> Shift:
        """The shift at which the frame is most like the reference, found by walking downhill from the last one."""
        side, margin = self._shape.patch / CELLS_PER_PATCH, _MOST_SWAY + 1
        green = cv2.copyMakeBorder(cv2.extractChannel(image, 1), margin, margin, margin, margin, cv2.BORDER_REPLICATE)
        means = cv2.blur(green, (round(side),) * 2, anchor=(0, 0))  # of the cell that starts at each pixel
        # Every other cell is plenty.
        lefts, tops = (margin + (np.arange(0, count, 2) * side).astype(int) for count in self._grid)
        wanted = reference[::2, ::2, 1]

        @cache
        def difference(shift: Shift) -> float:
            cells = means[tops + shift[1]][:, lefts + shift[0]]
            # Clipped, so that moving objects count for little.
            return float(np.minimum(np.abs(cells - wanted), CHANGE_LEVEL).sum())

        best = self.shift
        while max(map(abs, best)) <= _MOST_SWAY:
            nearby = min(((best[0] + x, best[1] + y) for x, y in _NEIGHBOURS), key=difference)
            if difference(nearby) >= difference(best):
                break
            best = nearby
        return best if difference(best) < _CLEARLY_BETTER * difference(self.shift) else self.shift

    def _is_pan(self, shift: Shift) -> bool:
        """A pan starts where sway ends, and lasts until the scene stops or turns back."""
        goes_on = self._pan is not None and np.dot(shift, self._pan) > 0
        return bool(goes_on or max(map(abs, shift)) > _MOST_SWAY)


def _shifted_back(image: Bgr, shift: Shift) -> Bgr:
    """The edge that comes into view repeats the last row or column."""
    if shift == (0, 0):
        return image
    (x, y), (height, width) = shift, image.shape[:2]
    kept = image[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]
    return cv2.copyMakeBorder(kept, max(-y, 0), max(y, 0), max(-x, 0), max(x, 0), cv2.BORDER_REPLICATE)
