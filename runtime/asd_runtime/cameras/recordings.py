"""Video files as a source. Several, in order of time, are one camera."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from logging import getLogger
from pathlib import Path

import av
import xxhash
from av.container import InputContainer
from av.video.stream import VideoStream

from asd_runtime.cameras.clocks import FOLLOWS_ON_SECONDS, Recorded, timeline_of
from asd_runtime.cameras.containers import Address, frame_rate_of, length_of, start_of, unreadable, video_stream
from asd_runtime.cameras.decoding import Decoder
from asd_runtime.cameras.frames import Frame, Source, Thinning
from asd_runtime.cameras.showing import Shower
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.files import fingerprint, printable

log = getLogger(__name__)

_IDENTIFYING_BYTES = 1 << 16
_SAME_TIME = 1e-4  # seconds


@dataclass(frozen=True)
class Part:
    """One file of a camera's recordings."""

    address: Address
    name: str
    start: float = 0.0  # seconds after the first one's
    seconds: float = 0.0
    key: str = ""  # It tells the file again, wherever it is moved to.


class Recordings(Source):
    """A frame's time is in seconds from the start of the first file."""

    def __init__(self, name: str, places: Sequence[Path | str], path: Path | None = None) -> None:
        self.name, self.path = name, path
        self.files = tuple(place for place in places if isinstance(place, Path))
        self.parts = [Part(Address(place), printable(place) if len(places) > 1 else name) for place in places]
        self.is_series = bool(self.files) and self.files != (path,)  # a folder or a pattern
        self.clock_origin = "the present"
        self.resume_at = 0.0, 0  # the time and the number of the first frame to give

    def settled(self, start_time: float | None = None) -> "Recordings":
        """Read each file's length and clock. One that cannot be read is left out, unless it is the only one."""
        self.start_time = time.time() if start_time is None else start_time
        # A pipe or a device can be read only once.
        on_disk = [part for part in self.parts if isinstance(place := part.address.place, Path) and place.is_file()]
        readable = {part: recorded for part in on_disk if (recorded := self._described(part))}
        if readable:
            parts, files = list(readable), list(readable.values())
            timeline = timeline_of(files, start_time)
            self.start_time, self.clock_origin, self.parts = timeline.starts[0], timeline.origin, []
            for index, start in zip(timeline.order, timeline.starts, strict=True):
                file, offset = files[index], round(start - self.start_time, 6)
                self.parts.append(replace(parts[index], start=offset, seconds=file.seconds, key=_key_of(file.path)))
            self.frame_count = round(sum(file.seconds for file in files) * self.frame_rate) or None
        return self

    def frames(self, stop: threading.Event) -> Iterator[Frame]:
        (first_seconds, first_index), thinning = self.resume_at, Thinning(self.most_rate)
        indices, connection, end, has_any = itertools.count(first_index), 0, None, False
        for part, following in itertools.pairwise([*self.parts, None]):
            if not part or (following and following.start <= first_seconds):
                continue
            connection += end is not None and part.start > end + FOLLOWS_ON_SECONDS
            for seconds, duration, show in self._frames_of(part, max(first_seconds - part.start, 0)):
                has_any = True
                if seconds < first_seconds - _SAME_TIME:
                    continue
                # Where two files overlap, the first is believed.
                first_seconds, end, index = seconds + 2 * _SAME_TIME, seconds + duration, next(indices)
                if thinning.keeps(seconds):
                    yield Frame(self, show(), index, seconds, duration=duration, connection=connection)
        if not has_any:
            raise unreadable(self.name)

    def _frames_of(self, part: Part, from_seconds: float) -> Iterator[tuple[float, float, Callable[[], Bgr]]]:
        """Each one's time and duration, and a function that gives its pixels."""
        container = part.address.open()
        if not container or not (stream := video_stream(container)):
            if len(self.parts) > 1:
                log.warning("%s. It is skipped.", unreadable(part.name).cause)
            return
        with container:
            self.frame_rate, show = frame_rate_of(stream), Shower(stream, self.frame_size)
            self.frame_count = self.frame_count or round((length_of(container, stream) or 0) * self.frame_rate) or None
            for frame, seconds, duration in Decoder(container, stream, part.name).frames(from_seconds):
                yield round(part.start + seconds, 6), duration, partial(show, frame)

    def _described(self, part: Part) -> Recorded | None:
        container = part.address.open()
        if not container or not (stream := video_stream(container)):
            if len(self.parts) > 1:
                log.warning("%s. It is skipped.", unreadable(part.name).cause)
            return None
        with container:
            self.frame_rate, created = frame_rate_of(stream), container.metadata.get("creation_time")
            seconds = length_of(container, stream)
            if seconds is None:  # A recorder that was switched off has not written it, and a raw stream has none.
                seconds = _counted_seconds(container, stream)
            return Recorded(Path(part.address.place), seconds or 0, created)


def _counted_seconds(container: InputContainer, stream: VideoStream) -> float:
    count, end, duration = 0, 0.0, 1 / frame_rate_of(stream)
    with suppress(av.FFmpegError, IndexError):
        for packet in (packet for packet in container.demux(stream) if packet.size):
            count += 1
            stamp = (
                (count - 1) * duration
                if packet.pts is None
                else float(packet.pts * packet.time_base) - start_of(stream)
            )
            end = max(end, stamp + duration)
    return end


def _key_of(path: Path) -> str:
    with path.open("rb") as file:
        return fingerprint(path.name, xxhash.xxh3_64_hexdigest(file.read(_IDENTIFYING_BYTES)))
