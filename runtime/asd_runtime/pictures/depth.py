"""Pictures with more than 8 bits, as a person would want to see them. One rule serves files, arrays and videos."""

from typing import NamedTuple

import numpy as np

from asd_runtime.common.arrays import Array

_WHITES = (255, 1023, 4095, 16383, 65535)
_STRAY_SHARE = 0.001  # of the pixels at each end, which may be dead or hot
_NARROW_BAND = 0.2  # of the way from 0 to white
_MOST_SAMPLED = 200_000


class Levels(NamedTuple):
    """The values that are shown as black and as white."""

    black: float
    white: float

    @classmethod
    def of(cls, pixels: Array) -> "Levels":
        """Industrial cameras put 10, 12 or 14 bits at the low end of 16, so white is the first such top that fits.

        A thermal camera's values lie in a narrow band far from 0, and that band is stretched instead.
        """
        step = 1 + int((pixels.size / _MOST_SAMPLED) ** 0.5)
        sample = pixels[::step, ::step]
        low, high = np.quantile(sample[np.isfinite(sample)], [_STRAY_SHARE, 1 - _STRAY_SHARE]).tolist()
        white = next((white for white in _WHITES if high <= white), high)
        is_plain = white == 255 and pixels.dtype.kind != "f"
        is_band = low < 0 or (high - low < _NARROW_BAND * white and not is_plain)
        return cls(low, high) if is_band and high > low else cls(0, white)

    def is_near(self, other: "Levels") -> bool:
        return max(abs(self.black - other.black), abs(self.white - other.white)) < 0.15 * (self.white - self.black)

    def applied_to(self, pixels: Array) -> Array:
        scaled = np.nan_to_num(pixels.astype(np.float32), copy=False)
        scaled -= self.black
        scaled *= 255 / (self.white - self.black)
        return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)
