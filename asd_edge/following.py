"""Video from Python: the command's own loop as an iterator, and a camera whose frames the caller reads."""

import itertools
import math
import os
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from asd_runtime.bundle.columns import checked_threshold
from asd_runtime.cameras import sources
from asd_runtime.cameras.camera import CameraSettings
from asd_runtime.cameras.feeds import Feeds
from asd_runtime.cameras.frames import Frame, Result, Source
from asd_runtime.cameras.group import CameraGroup
from asd_runtime.cameras.loop import results_of
from asd_runtime.cameras.setup import make_cameras
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name
from asd_runtime.inference.layout import parse_tiles
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.inference.watch import DEFAULT_MAX_STALE_SECONDS
from asd_runtime.pictures.geometry import Crop
from asd_runtime.pictures.reading import Picture, to_bgr
from asd_runtime.tracking.alerts import Rule
from asd_runtime.tracking.counters import Counter


class CameraOptions(TypedDict, total=False):
    """As the command's options of the same names."""

    lines: Mapping[str, ArrayLike]  # two ends, by name
    zones: Mapping[str, ArrayLike]  # corners, by name
    dwell: Mapping[str, float]  # seconds, by zone
    max_inside: Mapping[str, int]
    blur: Iterable[str] | str
    threshold: float | None
    crop: tuple[int, int, int, int] | None
    tiles: str | tuple[int, int]
    exact: bool


def open_given(source: "str | int | os.PathLike[str]", fps: float | None) -> Source:
    if fps is not None and not fps > 0:
        raise AsdError(f"fps is {fps}", "Give a number above 0.")
    opened = sources.camera(source) if isinstance(source, int) else sources.open_source(os.fspath(source))
    opened.most_rate = fps
    return opened.settled()


def group_of(source: Source, options: CameraOptions, pipeline: Pipeline, library: ClassLibrary) -> CameraGroup:
    group = CameraGroup(make_cameras([(source, _settings(options))], None), pipeline, library)
    group.load()
    return group


def follow(group: CameraGroup, max_frames: int | None) -> Generator[Result, None, None]:
    """The source is opened at the first result, and let go when the iterator is closed or dropped."""
    feeds = Feeds([camera.source for camera in group.cameras], max_frames)
    try:
        feeds.start()
        with closing(results_of(feeds, group)) as results:
            for result in filter(None, results):
                yield result
                if result.frame.released:  # The caller may keep the pixels, so only the source is let go on.
                    result.frame.released.set()
        if failure := group.failure():
            raise failure
    finally:
        feeds.close()
        feeds.join()


class CallersFrames(Source):
    name = "camera"

    def __init__(self) -> None:
        self.start_time = time.time()

    def frames(self, stop: threading.Event) -> Iterator[Frame]:
        return iter(())


class Camera:
    """Tracks and counts in the frames that it is given. One thread at a time may use it."""

    def __init__(self, group: CameraGroup) -> None:
        self._group, self._source = group, group.cameras[0].source
        self._indices, self._made_at, self._last_seconds = itertools.count(), time.monotonic(), -math.inf

    def update(self, frame: Picture, seconds: float | None = None) -> Result:
        """`seconds` is the frame's time on any clock that does not run backwards. The default is the present."""
        seconds = time.monotonic() - self._made_at if seconds is None else float(seconds)
        if not self._last_seconds <= seconds < math.inf:
            raise AsdError(
                f"This frame's time is {seconds:g} s, and the last one's was {self._last_seconds:g} s",
                "Give times that do not run backwards, or make a new camera for a new video.",
            )
        image = to_bgr(frame).copy()  # Callers often read the next frame into the same array.
        if self._last_seconds == -math.inf:
            self._source.start_time = time.time() - seconds
        self._last_seconds = seconds
        results = self._group.analyse([Frame(self._source, image, next(self._indices), seconds)])
        if not results:
            raise AsdError("This frame cannot be used", str(self._group.problem_of(self._group.cameras[0])))
        return results[0]


def _settings(options: CameraOptions) -> CameraSettings:
    if unknown := options.keys() - CameraOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    threshold, crop, blur = options.get("threshold"), options.get("crop"), options.get("blur", ())
    lines = [Counter.of("line", _numbers(ends), name) for name, ends in options.get("lines", {}).items()]
    zones = [Counter.of("zone", _numbers(corners), name) for name, corners in options.get("zones", {}).items()]
    rules = [Rule.of("dwell", *rule) for rule in options.get("dwell", {}).items()]
    rules += [Rule.of("max-inside", *rule) for rule in options.get("max_inside", {}).items()]
    return CameraSettings(
        threshold=None if threshold is None else checked_threshold(threshold),
        crop=None if crop is None else Crop(*map(int, crop)),
        tiles=parse_tiles(options.get("tiles", "auto")),
        counters=(*lines, *zones),
        max_stale_seconds=0 if options.get("exact") else DEFAULT_MAX_STALE_SECONDS,
        rules=tuple(rules),
        blur=tuple(map(clean_name, [blur] if isinstance(blur, str) else blur)),
    )


def _numbers(points: ArrayLike) -> list[float]:
    try:
        return np.asarray(points, float).ravel().tolist()
    except (TypeError, ValueError) as error:
        raise AsdError(f"Cannot read the points {points!r}", "Give x and y in pixels, flat or as pairs.") from error
