"""Annotated pictures and video. Nothing that exists is ever replaced."""

import itertools
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from logging import getLogger
from pathlib import Path

import cv2

from asd_runtime.bundle.resizing import Resize
from asd_runtime.cameras.frames import VIDEO_SUFFIXES, Frame, Output, Result, Source
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.errors import AsdError, MachineError
from asd_runtime.common.files import printable
from asd_runtime.outputs.encoders import VideoEncoder
from asd_runtime.pictures.reading import encode

log = getLogger(__name__)

_PICTURE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".webp")
_LIVE_RATE = 30.0
_LONGEST_GAP_SECONDS = 5.0


@dataclass
class _Recording:
    path: Path
    encoder: VideoEncoder
    resize: Resize
    origin: float  # on the camera's clock, of the video's time 0
    last: Frame | None = None  # without its pixels


class Saver(Output):
    """`target` is a picture's name, a video's name, or a folder for one file per picture or source."""

    def __init__(self, target: Path, sources: Sequence[Source]) -> None:
        self._target = target
        self._recordings: dict[Source, _Recording] = {}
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
        frame, image = result.frame, result.drawn
        if frame.file:
            self._save_picture(image, self._claim(self._picture_path(frame, frame.file)))
            return
        if frame.source not in self._recordings:
            self._recordings[frame.source] = self._start(frame)
        try:
            _record(self._recordings[frame.source], frame, image)
        except AsdError:
            with suppress(AsdError):
                self._finish(frame.source, complete=False)
            raise

    def close(self) -> None:
        with ExitStack() as finishing:  # One that fails does not keep the others from finishing.
            finishing.callback(self._report)
            for source in reversed(list(self._recordings)):
                finishing.callback(self._finish, source, complete=True)

    def _report(self) -> None:
        if len(self.saved) > 3:
            log.info("Saved %d files in %s.", len(self.saved), self._target)
        elif self.saved:
            log.info("Saved %s.", ", ".join(map(str, self.saved)))

    def _save_picture(self, image: Bgr, path: Path) -> None:
        try:
            path.write_bytes(encode(image, path.suffix.lower()))
        except OSError as error:
            path.unlink()
            raise MachineError(f"Cannot write {path}: {error.strerror}", "Check the free disk space.") from error
        self.saved.append(path)

    def _picture_path(self, frame: Frame, file: Path) -> Path:
        if not self._into_folder:
            return self._target
        given = frame.source.path
        path = self._target / (file.relative_to(given) if given and given != file else file.name)
        if frame.page:
            path = path.with_stem(f"{path.stem}-page-{frame.page}")
        return path if path.suffix.lower() in _PICTURE_SUFFIXES else path.with_suffix(".jpg")

    def _start(self, frame: Frame) -> _Recording:
        source, (height, width) = frame.source, frame.image.shape[:2]
        is_unnamed_file = source.path and source.name == printable(source.path)
        stem = Path(source.path or "").stem if is_unnamed_file else re.sub(r"\W+", "-", source.name)[:80].strip("-")
        path = self._claim(self._target / f"{stem or 'camera'}.mp4" if self._into_folder else self._target)
        size = width + width % 2, height + height % 2  # Codecs store colour per 2×2 pixels.
        encoder = VideoEncoder(path, _LIVE_RATE if source.live else source.frame_rate, size)
        return _Recording(path, encoder, Resize(*size, "pad", "linear"), frame.clock)

    def _finish(self, source: Source, *, complete: bool) -> None:
        """What a failed recording holds is kept, since it may play up to there. An empty one is not."""
        recording = self._recordings.pop(source)
        try:
            recording.encoder.close()
        finally:
            if recording.path.exists() and not recording.path.stat().st_size:
                recording.path.unlink()
        if complete:
            self.saved.append(recording.path)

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
                return path


def _record(recording: _Recording, frame: Frame, image: Bgr) -> None:
    """Each frame keeps its time. Only an outage, or the gap between two recordings, is cut short."""
    last = recording.last or frame
    if frame.source.live or frame.connection != last.connection:
        recording.origin += max(frame.clock - last.clock - _LONGEST_GAP_SECONDS, 0)
    recording.last = replace(frame, pixels=image[:0].copy())
    duration = frame.instant.duration or 1 / _LIVE_RATE
    recording.encoder.write(_fitted(image, recording.resize), frame.clock - recording.origin, duration)


def _fitted(image: Bgr, resize: Resize) -> Bgr:
    """A video has one size, and a stream may change its own."""
    spare = resize.height - image.shape[0], resize.width - image.shape[1]
    if spare == (0, 0):
        return image
    if set(spare) <= {0, 1}:
        return cv2.copyMakeBorder(image, 0, spare[0], 0, spare[1], cv2.BORDER_REPLICATE)
    return resize.of(image)
