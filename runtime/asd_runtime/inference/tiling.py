"""Where a closer look at a picture is likely to find more.

The network hints at objects that are too small for it, with small boxes of low score. Tiles come in levels, each about
two and a half times as close as the last. A tile is worth what it would add to the hints in it, and may be one level
closer than those have been seen. The constants were chosen on 30 drone pictures and 60 photos of large things.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from asd_runtime.bundle.contract import NO_SCORE
from asd_runtime.bundle.folder import Manifest
from asd_runtime.common.arrays import Array, Bgr, Floats
from asd_runtime.common.products import product
from asd_runtime.inference.layout import OVERLAP, grid, tile_side
from asd_runtime.inference.merging import Look, merge, seen_whole, zoom_of
from asd_runtime.inference.scoring import WEAK_SCORE
from asd_runtime.pictures.geometry import Crop, areas, intersections

WORTH_A_PASS = 0.07
_LEVELS = (3, 8, 20)  # tiles along the longer side
_LEAST_SHRINKING = 1.3  # A picture that the whole view shrinks by less than this has no tiles.
_MOST_ENLARGING = 4
_HOPELESS_SIDE = 1 / 8  # of the smallest clear side
_MOST_HINTS = 2000
_SURE_SCORE = 0.3
# A video pays for a tile in every frame. Beyond the first level, it asks this many times the worth, of no faint hints.
_VIDEO_PRICE = 5

# Where many of a view's regions are small, whatever their class, even the faintest hints are followed.
_FINE_GRAINED_SHARE, _FINE_GRAINED_SIDE, _FAINTEST_HINT = 0.3, 0.75, 0.002
_LEAST_DETAIL = 0.3  # the finest octave's strength against the next one's. Sharp pictures have about twice this.


class Pyramid:
    """Every tile that `auto` may choose in an area."""

    def __init__(self, area: Crop, manifest: Manifest, *, for_video: bool = False) -> None:
        self.area, self._manifest, self._for_video = area, manifest, for_video
        grids = _grids(area, max(manifest.resize.width, manifest.resize.height))
        self.tiles = [tile for tiles in grids for tile in tiles]
        self._levels = np.repeat(np.arange(1, len(grids) + 1), [len(tiles) for tiles in grids])
        # By level. Level 0 is the whole area.
        self._zooms = np.array([zoom_of(part, manifest) for part in (area, *(tiles[0] for tiles in grids))])

    def hints(self, looks: Sequence[Look], class_count: int, *, sure_too: bool = False) -> tuple[Floats, Floats]:
        """Boxes that may be objects, and a weight for each."""
        looks = [look if self._is_fine_grained(look) else _without_faint(look) for look in looks]
        found = merge(looks, np.full(class_count, _FAINTEST_HINT, np.float32), self._manifest)
        boxes, scores = found.boxes[:_MOST_HINTS], found.scores[:_MOST_HINTS]
        # A closer look adds nothing to an object that is found for sure, or to its parts.
        is_sure = (scores >= _SURE_SCORE) & (not sure_too)
        is_known = (intersections(boxes, boxes[is_sure]) > 0.5 * areas(boxes)[:, None]).any(axis=1)
        return boxes[~is_known], np.sqrt(scores[~is_known])

    def worths(self, boxes: Floats, weights: Floats, in_use: Array) -> Floats:
        """What each tile would add or, for those that the mask `in_use` has, what it does add."""
        inside = seen_whole(boxes, self.tiles, self.area)  # [tiles, boxes]
        levels = self._levels[:, None]
        seen_at = (inside[in_use] * levels[in_use]).max(axis=0, initial=0)  # each box's closest level so far
        clarity = self._clarity(np.sqrt(areas(boxes)) * self._zooms[:, None])  # [levels, boxes]
        gains = np.diff(clarity, axis=0)[self._levels - 1]  # over the level before
        counts = inside & np.where(in_use[:, None], seen_at >= levels, seen_at == levels - 1)
        worths = product(counts * gains, weights)
        if self._for_video:
            close_worths = product(counts * gains, np.where(weights**2 >= WEAK_SCORE, weights, 0)) / _VIDEO_PRICE
            return np.where(self._levels > 1, close_worths, worths)
        return worths

    def best_with_detail(self, picture: Bgr, worths: Floats) -> int | None:
        """The position of the tile that is worth most, among those that are worth a pass."""
        worthy = np.flatnonzero(worths >= WORTH_A_PASS)
        best_first = worthy[np.argsort(-worths[worthy])].tolist()
        return next((index for index in best_first if self._has_detail(picture, index)), None)

    def _has_detail(self, picture: Bgr, index: int) -> bool:
        """Whether a tile shows anything that a view from further off would not. An enlarged picture's do not."""
        tile, resize = self.tiles[index], self._manifest.resize
        if zoom_of(tile, self._manifest) > 1:  # It is taken for the size that it gives things, and not for detail.
            return True
        grey: Array = cv2.cvtColor(resize.of(tile.of(picture)), cv2.COLOR_BGR2GRAY).astype(np.float32)
        strengths = []
        for _ in range(2):
            half = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            strengths.append(
                cv2.norm(grey, cv2.resize(half, grey.shape[::-1], interpolation=cv2.INTER_CUBIC)) / math.sqrt(grey.size)
            )
            grey = half
        return strengths[0] > _LEAST_DETAIL * strengths[1]

    def _clarity(self, sides: Floats) -> Floats:
        """From 0 for an object that is far too small in the input, to 1 for one that is seen well."""
        hopeless = _HOPELESS_SIDE * self._manifest.smallest_clear_side
        return (np.log(np.maximum(sides, hopeless) / hopeless) / -math.log(_HOPELESS_SIDE)).clip(0, 1)

    def _is_fine_grained(self, look: Look) -> bool:
        if look.features is None:  # Only the best-scoring regions are here.
            return False
        sides = np.sqrt(areas(look.view.to_pixels(look.candidates.boxes))) * zoom_of(look.view.part, self._manifest)
        return bool(np.mean(sides < _FINE_GRAINED_SIDE * self._manifest.smallest_clear_side) >= _FINE_GRAINED_SHARE)


def _without_faint(look: Look) -> Look:
    scores = look.candidates.scores
    return Look(look.view, look.candidates._replace(scores=np.where(scores >= WEAK_SCORE, scores, NO_SCORE)))


def _grids(area: Crop, input_side: int) -> list[list[Crop]]:
    """Each level's tiles, about square, down to those that the network would enlarge too far."""
    longer, shorter = max(area.width, area.height), min(area.width, area.height)
    grids: list[list[Crop]] = []
    for count in _LEVELS if longer >= _LEAST_SHRINKING * input_side else ():
        side = tile_side(longer, count)
        if side * _MOST_ENLARGING < input_side:
            break
        other = max(1, round((shorter / side - OVERLAP) / (1 - OVERLAP)))
        grids.append(grid(area, count, other) if area.width >= area.height else grid(area, other, count))
    return grids
