"""Annotated pictures and video. Nothing that exists is ever replaced."""

import itertools
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from logging import getLogger
from pathlib import Path

import cv2

from asd_runtime.bundle.resizing import Resize
from asd_runtime.cameras.frames import Frame, Output, Result, Source
from asd_runtime.cameras.sources import VIDEO_SUFFIXES
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.errors import AsdError
from asd_runtime.outputs.drawing import Painter
from asd_runtime.outputs.encoders import Encoder, open_encoder
from asd_runtime.pictures.reading import encode

log = getLogger(__name__)

_PICTURE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".webp")
_LIVE_RATE = 15.0
_LONGEST_GAP_SECONDS = 5.0


@dataclass
class _Recording:
    encoder: Encoder
    resize: Resize
    due: float  # when a live recording's next frame is


class Saver(Output):
    """`target` is a picture's name, a video's name, or a folder for one file per picture or source."""

    def __init__(self, target: Path, sources: Sequence[Source], painter: Painter) -> None:
        self._target, self._painter = target, painter
        self._recordings: dict[Source, _Recording] = {}
        self._open = ExitStack()
        self.saved: list[Path] = []
        suffix = "" if target.is_dir() else target.suffix.lower()
        self._into_folder = suffix not in _PICTURE_SUFFIXES + VIDEO_SUFFIXES
        if self._into_folder and (target.is_file() or re.fullmatch(r"\.[a-z][a-z0-9]{1,3}", suffix)):
            raise AsdError(f"Cannot save as {target}", "Give a folder, or a name that ends in .mp4, .jpg or .png.")
        if suffix in _PICTURE_SUFFIXES and not all(source.still and source.frame_count == 1 for source in sources):
            raise AsdError(f"{target} can hold one picture, and there are more", "Give a folder, or a .mp4 for video.")
        if suffix in VIDEO_SUFFIXES and any(source.still for source in sources):
            raise AsdError(f"Pictures cannot be saved as the video {target}", "Give --save a folder.")
        folders = [source.path.resolve() for source in sources if source.path and source.path.is_dir()]
        if any(map(target.resolve().is_relative_to, folders)):
            raise AsdError(f"{target} is inside the source folder, where it would become input", "Save somewhere else.")

    def write(self, result: Result) -> None:
        frame, image = result.frame, self._painter(result)
        if frame.file:
            path = self._claim(self._picture_path(frame.file, frame.source))
            path.write_bytes(encode(image, path.suffix.lower()))
            return
        if frame.source not in self._recordings:
            self._recordings[frame.source] = self._start(frame)
        recording = self._recordings[frame.source]
        image = _fitted(image, recording.resize)
        if not frame.source.live:
            recording.encoder.write(image)
            return
        # Results come at the detector's pace, so each is repeated or dropped to play at the true speed.
        recording.due = max(recording.due, frame.taken_at - _LONGEST_GAP_SECONDS)
        while recording.due <= frame.taken_at:
            recording.encoder.write(image)
            recording.due += 1 / _LIVE_RATE

    def close(self) -> None:
        self._open.close()
        if len(self.saved) > 3:
            log.info("Saved %d files in %s.", len(self.saved), self._target)
        elif self.saved:
            log.info("Saved %s.", ", ".join(map(str, self.saved)))

    def _picture_path(self, file: Path, source: Source) -> Path:
        if not self._into_folder:
            return self._target
        path = self._target / (file.relative_to(source.path) if source.path and source.path != file else file.name)
        return path if path.suffix.lower() in _PICTURE_SUFFIXES else path.with_suffix(".jpg")

    def _start(self, frame: Frame) -> _Recording:
        source, (height, width) = frame.source, frame.image.shape[:2]
        stem = source.path.stem if source.path else re.sub(r"\W+", "-", source.name)[:80]
        path = self._claim(self._target / f"{stem}.mp4" if self._into_folder else self._target)
        size = width + width % 2, height + height % 2  # Codecs store colour per 2×2 pixels.
        encoder = open_encoder(path, _LIVE_RATE if source.live else source.frame_rate, size)
        self._open.callback(encoder.close)
        return _Recording(encoder, Resize(*size, "pad", "linear"), frame.taken_at)

    def _claim(self, wanted: Path) -> Path:
        """Create the file or, if it exists, the first of NAME-2, NAME-3, … that does not."""
        wanted.parent.mkdir(parents=True, exist_ok=True)
        numbers, path = itertools.count(2), wanted
        while True:
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                path = wanted.with_stem(f"{wanted.stem}-{next(numbers)}")
            else:
                self.saved.append(path)
                return path


def _fitted(image: Bgr, resize: Resize) -> Bgr:
    """A video has one size, and a stream may change its own."""
    spare = resize.height - image.shape[0], resize.width - image.shape[1]
    if spare == (0, 0):
        return image
    if set(spare) <= {0, 1}:
        return cv2.copyMakeBorder(image, 0, spare[0], 0, spare[1], cv2.BORDER_REPLICATE)
    return resize.of(image)
