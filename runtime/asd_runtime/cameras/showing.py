"""A decoded frame as a player would show it: cropped, at its true aspect, upright, and in ordinary colours."""

import struct
from functools import cache

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from asd_runtime.common.arrays import Array, Bgr, Floats
from asd_runtime.pictures.depth import Levels
from asd_runtime.pictures.reading import at_size

_PQ, _HLG = 16, 18  # FFmpeg's numbers for the two HDR transfer functions
_WHITE_NITS = 203  # what HDR shows white paper as
_BT2020_TO_BT709 = np.array([[1.119, -0.101, -0.018], [-0.008, 1.133, -0.125], [-0.073, -0.588, 1.661]])  # BGR


class Shower:
    """For one stream. Every frame comes out at `size`, or else at that of the first."""

    def __init__(self, stream: VideoStream, size: tuple[int, int] | None = None) -> None:
        self._converter = VideoReformatter()
        self._aspect = float(stream.sample_aspect_ratio or 1)
        # PyAV tells of a container's cropping from release 19 on.
        cropping = getattr(stream.codec_context, "coded_side_data", {}).get("frame_cropping", bytes(16))
        self._top, self._bottom, self._left, self._right = struct.unpack("<4I", cropping)
        self._size = size
        self._levels: Levels | None = None

    def __call__(self, frame: VideoFrame) -> Bgr:
        image = self._coloured(frame)[self._top : frame.height - self._bottom, self._left : frame.width - self._right]
        if self._aspect != 1:
            image = cv2.resize(image, (max(1, round(image.shape[1] * self._aspect)), image.shape[0]))
        if matrix := frame.side_data.get("DISPLAYMATRIX"):
            image = _turned(image, np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].T.astype(float))
        self._size = self._size or (image.shape[1], image.shape[0])
        return np.ascontiguousarray(at_size(image, self._size))

    def _coloured(self, frame: VideoFrame) -> Bgr:
        if frame.format.name in ("gray16le", "gray16be"):  # a thermal or industrial camera's
            grey = frame.to_ndarray()
            levels = Levels.of(grey)
            # Levels that followed every frame would make the whole picture flicker.
            self._levels = self._levels if self._levels and self._levels.is_near(levels) else levels
            return cv2.cvtColor(self._levels.applied_to(grey), cv2.COLOR_GRAY2BGR)
        image = self._converter.reformat(frame, format="bgr24").to_ndarray()
        if frame.color_trc in (_PQ, _HLG):
            # The colours are still gamma-encoded, in which half of the correction for linear light comes close.
            return cv2.LUT(cv2.transform(image, (_BT2020_TO_BT709 + np.eye(3)) / 2), _tone_curve(frame.color_trc))
        return image


def _turned(image: Bgr, matrix: Floats) -> Bgr:
    """Rotated and mirrored by the matrix that takes a stored pixel's x and y to its shown ones."""
    if not np.linalg.det(matrix):
        return image
    matrix = matrix / np.linalg.norm(matrix, axis=0)
    if np.abs(matrix - matrix.round()).max() > 0.01:  # not a quarter turn
        middle = (np.array(image.shape[1::-1]) - 1) / 2
        return cv2.warpAffine(image, np.column_stack([matrix, middle - matrix @ middle]), image.shape[1::-1])
    if abs(matrix[0, 1]) > 0.5:
        image, matrix = cv2.transpose(image), matrix[:, ::-1]
    flip = {(True, False): 1, (False, True): 0, (True, True): -1}.get((matrix[0, 0] < 0, matrix[1, 1] < 0))
    return image if flip is None else cv2.flip(image, flip)


@cache
def _tone_curve(transfer: int) -> Array:
    """From each HDR code to an ordinary one. The formulas are those of ITU-R BT.2100."""
    codes = np.linspace(0, 1, 256)
    if transfer == _PQ:
        rooted = codes ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(rooted - 0.8359375, 0) / (18.8515625 - 18.6875 * rooted)) ** (1 / 0.1593017578)
    else:
        scene = np.where(codes <= 0.5, codes**2 / 3, (np.exp((codes - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    light = nits / _WHITE_NITS
    rolled_off = np.where(light < 0.5, light, 0.5 + 0.5 * np.tanh(2 * light - 1))  # Highlights fade into white.
    return np.rint(255 * rolled_off ** (1 / 2.4)).astype(np.uint8)
