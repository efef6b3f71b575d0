"""Recognising what a user names as a source, and reading video files and live sources."""

import itertools
import re
import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from logging import getLogger
from pathlib import Path
from urllib.parse import unquote

import cv2

from asd_runtime.cameras import captures
from asd_runtime.cameras.captures import Capture
from asd_runtime.cameras.frames import VIDEO_SUFFIXES, Frame, Source
from asd_runtime.cameras.stills import Pictures
from asd_runtime.cameras.streams import Stream
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.errors import AsdError
from asd_runtime.common.redaction import safe_name, without_secrets
from asd_runtime.pictures.reading import SUFFIXES

log = getLogger(__name__)

_BAD_FRAMES_IN_A_ROW = 250


def open_source(given: str) -> Source:
    """Recognise what `--source` or `--camera` names. No device is touched yet."""
    text, path = given.strip(), Path(given).expanduser() if given.startswith("~/") else Path(given)
    if text.startswith("file://"):
        path = Path(unquote(text.removeprefix("file://")))
    if text.isdecimal() and not path.exists():
        return camera(int(text))
    if match := re.fullmatch(r"csi://(\d+)", text):
        return Live(text, captures.for_csi(int(match[1])), "Check the ribbon cable, and run asd-edge doctor.")
    if text.startswith(("/dev/video", "/dev/v4l/")):
        return Live(text, [Capture(text, cv2.CAP_V4L2)], _CAMERA_CURE)
    if url := re.match(r"(?i)(?!file:)([a-z][a-z0-9+]*)(://.*)", text):
        return _from_url(url[1].lower() + url[2])
    if re.search(r"\s!\s", text) and (len(text) > 255 or not path.exists()):
        return _from_pipeline(text)
    if not text or not path.exists():
        raise AsdError(
            f"There is no file or folder {without_secrets(given)!r}", "Give a video, a picture, a folder or a URL."
        )
    if path.is_dir() or path.suffix.lower() in SUFFIXES:
        return Pictures(path)
    # An absolute path, or FFmpeg would take a name such as `10:30.mp4` for a protocol.
    return Video(str(path), Capture(str(path.absolute()), cv2.CAP_ANY), path)


_CAMERA_CURE = "Plug it in, close other programs that use it, and see `asd-edge doctor` for the cameras found."


def camera(number: int) -> Source:
    return Live(f"camera {number}", captures.for_camera(number), _CAMERA_CURE)


def _from_url(url: str) -> Source:
    source: Source
    if url.startswith("http") and url.partition("?")[0].lower().endswith(VIDEO_SUFFIXES):
        source = Video(safe_name(url), Capture(url, cv2.CAP_FFMPEG))
    else:
        source = Live(safe_name(url), [*captures.for_url(url), Stream(url)], "Check the address and the network.")
    source.address = url
    return source


def _from_pipeline(pipeline: str) -> Source:
    live = not re.search(r"filesrc|num-buffers", pipeline)
    name, ways = safe_name(pipeline), captures.for_pipeline(pipeline, live=live)
    source = Live(name, ways, "Try it in gst-launch-1.0.") if live else Video(name, ways[0])
    source.address = pipeline
    return source


class Video(Source):
    def __init__(self, name: str, capture: Capture, path: Path | None = None) -> None:
        self.name, self._capture, self.path = name, capture, path

    def frames(self, stop: threading.Event) -> Iterator[Frame]:
        with _opened(self._capture) as capture:
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
            stated_rate, stated_count = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
            decoded = _decoded(capture)
            if not (first := list(itertools.islice(decoded, 4))):
                raise AsdError(
                    f"Cannot read {self.name} as a video", "Check that it is whole and plays, or re-encode it."
                )
            self.frame_rate = _frame_rate(stated_rate, [seconds for _, seconds in first])
            self.frame_count = int(stated_count) if 0 < stated_count < 1e9 and self.frame_rate == stated_rate else None
            index, seconds = 0, -1 / self.frame_rate
            for index, (image, stamp) in enumerate(itertools.chain(first, decoded)):
                seconds = stamp if stamp > seconds else seconds + 1 / self.frame_rate
                yield Frame(self, image, index, max(seconds, 0.0))
            if self.frame_count and max(index, seconds * self.frame_rate) + 3 < 0.98 * self.frame_count:
                log.warning(
                    "%s is cut off or damaged: %d of its %d frames were read.", self.name, index + 1, self.frame_count
                )


class Live(Source):
    live = True

    def __init__(self, name: str, ways: Sequence[Capture | Stream], cure: str) -> None:
        """`ways` to open it are tried in order, beginning with the one that last worked."""
        self.name, self._ways, self._cure = name, list(ways), cure
        self._indices, self._connections = itertools.count(), itertools.count()

    def frames(self, stop: threading.Event) -> Iterator[Frame]:
        for way in self._ways:
            with closing(way.pictures()) as pictures:
                if (first := next(pictures, None)) is None:
                    continue
                self._ways = [way, *(other for other in self._ways if other != way)]
                connection = next(self._connections)
                for pixels in itertools.chain([first], pictures):
                    if stop.is_set():
                        break
                    yield Frame(self, pixels, next(self._indices), time.time(), connection=connection)
                return
        raise AsdError(f"Cannot open {self.name}", self._cure)


@contextmanager
def _opened(way: Capture) -> Iterator[cv2.VideoCapture]:
    capture = way.open()
    try:
        yield capture
    finally:
        capture.release()


def _decoded(capture: cv2.VideoCapture) -> Iterator[tuple[Bgr, float]]:
    """Frames with their times. OpenCV reports a damaged frame just as it does the end, so it is asked again."""
    failures, patience = 0, _BAD_FRAMES_IN_A_ROW if capture.isOpened() and capture.getBackendName() == "FFMPEG" else 1
    while failures < patience:
        working, image = capture.read()
        failures = 0 if working else failures + 1
        if working:
            yield image, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000


def _frame_rate(stated: float, first_times: list[float]) -> float:
    """The container's figure, unless it is absurd or the frames' own times are far from it."""
    gaps = [later - earlier for earlier, later in itertools.pairwise(first_times) if later - earlier > 1 / 500]
    measured = 1 / statistics.median(gaps) if gaps else None
    if 0 < stated <= 500 and (measured is None or 0.5 < measured / stated < 2):
        return stated
    return measured or 30.0
