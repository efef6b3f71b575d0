"""Photos to calibrate with: the user's, or the two that ship with the package. NOTICE has their credits."""

import math
from collections.abc import Iterator
from pathlib import Path

from asd_runtime.common.arrays import Bgr
from asd_runtime.pictures.reading import to_bgr

DATA = Path(__file__).parent / "data"
ASTRONAUT = DATA / "astronaut.jpg"
COFFEE = DATA / "coffee.jpg"
SHOWN = {
    ASTRONAUT: ("human face", "rocket", "flag", "helmet", "nasa badge"),
    COFFEE: ("coffee cup", "spoon", "saucer"),
}
BANK_PHOTOS = 256  # the most that a background bank is drawn from
BACKGROUNDS = "backgrounds"  # the folder in which a training run keeps that many of its pictures


def spread(photos: list[Path], most: int) -> list[Path]:
    """At most this many, from all over the list."""
    return photos[:: max(1, math.ceil(len(photos) / most))]


def sample_views() -> Iterator[Bgr]:
    """The photos and their corners, for a background bank when no better pictures are given."""
    for path in SHOWN:
        photo = to_bgr(path)
        height, width = (side * 2 // 3 for side in photo.shape[:2])
        yield from (photo, photo[:height, :width], photo[-height:, -width:])
