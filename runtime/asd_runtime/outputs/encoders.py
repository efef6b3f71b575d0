"""Video encoders, in order of how well browsers play what they write and how fast they are."""

import shutil
import subprocess
from collections.abc import Callable
from functools import cache
from logging import getLogger
from pathlib import Path
from typing import NamedTuple

import cv2

from asd_runtime.common.arrays import Bgr
from asd_runtime.common.errors import AsdError

log = getLogger(__name__)

_CODECS = {".webm": ("VP80",), ".avi": ("MJPG",)}
_MP4_CODECS = ("avc1", "vp09", "mp4v")


class Encoder(NamedTuple):
    write: Callable[[Bgr], object]
    close: Callable[[], object]


def open_encoder(path: Path, rate: float, size: tuple[int, int]) -> Encoder:
    if path.suffix.lower() not in _CODECS and _has_x264():
        return _ffmpeg(path, rate, size)
    for codec in _CODECS.get(path.suffix.lower(), _MP4_CODECS):
        writer = cv2.VideoWriter(str(path.absolute()), cv2.VideoWriter.fourcc(*codec), rate, size)
        if writer.isOpened():
            if codec in _MP4_CODECS[1:]:
                log.info("Saving as %s. Install ffmpeg for H.264, which is quick and plays everywhere.", codec)
            return Encoder(writer.write, writer.release)
    raise AsdError(f"No encoder here can write {path}", "Install ffmpeg, or save as .avi.")


@cache
def _has_x264() -> bool:
    if not shutil.which("ffmpeg"):
        return False
    return b"libx264 " in subprocess.run(["ffmpeg", "-encoders"], capture_output=True, check=False).stdout


def _ffmpeg(path: Path, rate: float, size: tuple[int, int]) -> Encoder:
    source = f"-v error -y -f rawvideo -pix_fmt bgr24 -s {size[0]}x{size[1]} -r {rate} -i -"
    # Fragments keep a recording playable up to its last seconds after a power cut.
    target = "-c:v libx264 -preset ultrafast -pix_fmt yuv420p -g 60 -movflags frag_keyframe+empty_moov"
    # In a session of its own it does not get the terminal's Ctrl-C, so it ends only when it has every frame.
    process = subprocess.Popen(
        ["ffmpeg", *source.split(), *target.split(), f"file:{path}"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )

    def write(image: Bgr) -> None:
        try:
            process.stdin.write(image.data)  # type: ignore[union-attr]
        except BrokenPipeError:
            close()

    def close() -> None:
        if process.returncode is None:
            complaint = process.communicate()[1].decode(errors="replace")
            if process.returncode:
                raise AsdError(f"Cannot write {path}: {complaint[-200:]}", "Check the free disk space.")

    return Encoder(write, close)
