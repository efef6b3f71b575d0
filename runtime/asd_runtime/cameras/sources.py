"""Recognising what a user names as a source."""

import glob
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from logging import getLogger
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import cv2

from asd_runtime.cameras import captures
from asd_runtime.cameras.captures import Capture
from asd_runtime.cameras.frames import RECORDING_SUFFIXES, Source
from asd_runtime.cameras.live import FinitePipeline, Live
from asd_runtime.cameras.recordings import Recordings
from asd_runtime.cameras.stills import Pictures
from asd_runtime.cameras.streams import Stream
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import printable
from asd_runtime.common.redaction import safe_name, without_secrets
from asd_runtime.pictures.folders import files_under, in_natural_order
from asd_runtime.pictures.reading import SUFFIXES

log = getLogger(__name__)


def open_source(given: str) -> Source:
    """Recognise what `--source` or `--camera` names. No device or server is touched yet."""
    text, path = given.strip(), Path(given).expanduser() if given.startswith("~/") else Path(given)
    if text.startswith("file://"):
        path = Path(url2pathname(urlsplit(text).path))
    if text.isdecimal() and not path.exists():
        return camera(int(text))
    if match := re.fullmatch(r"csi://(\d+)", text):
        return Live(text, [captures.for_csi(int(match[1]))], "Check the ribbon cable, and run asd-edge doctor.")
    if text.startswith(("/dev/video", "/dev/v4l/")):
        return Live(text, [Capture(text, cv2.CAP_V4L2)], captures.camera_cure())
    if url := re.match(r"(?i)(?!file:)([a-z][a-z0-9+]+)(://.*)", text):
        return _from_url(url[1].lower() + url[2])
    if re.search(r"\s!\s", text) and (len(text) > 255 or not path.exists()):
        return _from_pipeline(text)
    if text and path.exists():
        return _from_path(path)
    matches = [Path(match) for match in glob.glob(str(path), recursive=True)] if text else []  # noqa: PTH207
    if videos := [match for match in matches if match.suffix.lower() in RECORDING_SUFFIXES]:
        return Recordings(printable(path), in_natural_order(videos))
    raise AsdError(
        f"There is no file or folder {without_secrets(given)!r}",
        "Give a video, a picture, a folder, a pattern of videos or a URL.",
    )


def camera(number: int) -> Source:
    return Live(f"camera {number}", captures.for_camera(number), captures.camera_cure())


def settled(sources: Sequence[Source], start_time: float | None = None) -> list[Source]:
    """The sources, once each has been asked what it is. They are asked together, since a dead one takes seconds."""
    with ThreadPoolExecutor(max(len(sources), 1)) as threads:
        return list(threads.map(lambda source: source.settled(start_time), sources))


def _from_path(path: Path) -> Source:
    if not path.is_dir():
        return Pictures(path) if path.suffix.lower() in SUFFIXES else Recordings(printable(path), [path], path)
    videos, pictures = files_under(path, RECORDING_SUFFIXES), files_under(path)
    # Recorders keep a thumbnail beside each video. A folder with more pictures than that is one of photos.
    thumbnails = {video.with_suffix("") for video in videos}
    if not videos or any(picture.with_suffix("") not in thumbnails for picture in pictures):
        return Pictures(path)
    return Recordings(printable(path), videos, path)


def _from_url(url: str) -> Source:
    source = Live(safe_name(url), [Stream(url)], "Check the address and the network.")
    source.address = url
    return source


def _from_pipeline(pipeline: str) -> Source:
    source: Source
    if re.search(r"filesrc|num-buffers", pipeline):
        source = FinitePipeline(safe_name(pipeline), pipeline)
    else:
        source = Live(safe_name(pipeline), [captures.for_pipeline(pipeline, live=True)], "Try it in gst-launch-1.0.")
    source.address = pipeline
    return source
