"""Cameras, streams and GStreamer pipelines as sources."""

import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing

from asd_runtime.cameras import captures
from asd_runtime.cameras.captures import Capture
from asd_runtime.cameras.containers import Address, has_an_end, unreadable
from asd_runtime.cameras.frames import VIDEO_SUFFIXES, Frame, Source, Thinning
from asd_runtime.cameras.recordings import Recordings
from asd_runtime.cameras.streams import Stream
from asd_runtime.common.errors import AsdError, PasswordRefusedError


class Live(Source):
    live = True

    def __init__(self, name: str, ways: Sequence[Capture | Stream], cure: str) -> None:
        """`ways` to open it are tried in order, at every connection."""
        self.name, self._ways, self._cure = name, list(ways), cure
        self._indices, self._connections = itertools.count(), itertools.count()
        self._refusal: PasswordRefusedError | None = None

    def settled(self, start_time: float | None = None) -> Source:
        """A web address may be a camera's or a recording's, and only asking tells."""
        if not self.address or not self.address.startswith("http"):
            return self
        try:
            container = Address(self.address, live=True).open()
        except PasswordRefusedError as error:
            self._refusal = error  # It stands for the first attempt, since each one counts toward a lock-out.
            return self
        is_recording = self.address.partition("?")[0].lower().endswith(VIDEO_SUFFIXES)
        if container:
            with container:
                is_recording = has_an_end(container)
        if not is_recording:
            return self
        recording = Recordings(self.name, [self.address])
        recording.address, recording.most_rate, recording.frame_size = self.address, self.most_rate, self.frame_size
        return recording.settled(start_time)

    def frames(self, stop: threading.Event) -> Iterator[Frame]:
        if refusal := self._refusal:
            self._refusal = None
            raise refusal
        thinning = Thinning(self.most_rate)
        for way in self._ways:
            with closing(way.pictures(self.frame_size)) as pictures:
                if (first := next(pictures, None)) is None:
                    continue
                connection = next(self._connections)
                for pixels in itertools.chain([first], pictures):
                    if stop.is_set():
                        break
                    if thinning.keeps(time.monotonic()):
                        yield Frame(self, pixels, next(self._indices), time.time(), connection=connection)
                return
        raise AsdError(f"Cannot open {self.name}", self._cure)


class FinitePipeline(Source):
    """A GStreamer pipeline that ends, and so loses no frame."""

    def __init__(self, name: str, pipeline: str) -> None:
        self.name, self._capture = name, captures.for_pipeline(pipeline, live=False)

    def settled(self, start_time: float | None = None) -> Source:
        self.start_time = time.time() if start_time is None else start_time
        return self

    def frames(self, stop: threading.Event) -> Iterator[Frame]:
        thinning, seconds = Thinning(self.most_rate), None
        for index, (image, stamp, rate) in enumerate(self._capture.timed_pictures(self.frame_size)):
            self.frame_rate = rate if rate > 0 else self.frame_rate
            seconds = max(stamp, 0) if seconds is None or stamp > seconds else seconds + 1 / self.frame_rate
            if thinning.keeps(seconds):
                yield Frame(self, image, index, seconds, duration=1 / self.frame_rate)
        if seconds is None:
            raise unreadable(self.name)
