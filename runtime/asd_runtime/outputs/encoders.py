"""Writing video with FFmpeg's libraries, which report a write that fails."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av

from asd_runtime.common.arrays import Bgr
from asd_runtime.common.errors import MachineError
from asd_runtime.common.machine import usable_cores


class _Codec(NamedTuple):
    name: str
    pixel_format: str
    options: dict[str, str]


_H264 = _Codec("libx264", "yuv420p", {"preset": "ultrafast", "g": "60"})
_BY_SUFFIX = {
    ".avi": _Codec("mjpeg", "yuvj420p", {"qmin": "4", "qmax": "4"}),
    ".webm": _Codec("libvpx", "yuv420p", {"deadline": "realtime", "crf": "10", "b": "8M", "g": "60"}),
}
_FRAGMENTED = (".m4v", ".mov", ".mp4")
_FRAGMENTS = {"movflags": "frag_keyframe+empty_moov", "frag_duration": "1000000"}
_CLUSTERS = {"cluster_time_limit": "1000"}
_TICK = Fraction(1, 90_000)
_BT601 = 6
_MOST_THREADS = 6  # Each one holds back a frame, which a power cut would lose.


class _File(io.FileIO):
    """It remembers a write that failed. Some releases of FFmpeg do not report one at the end of an MP4."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        rest = memoryview(content)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(content)


class VideoEncoder:
    """A video file of one size, in which each frame has its own time. Its suffix decides the codec."""

    def __init__(self, path: Path, rate: float, size: tuple[int, int]) -> None:
        """`rate` is the usual one."""
        self._path, suffix = path, path.suffix.lower()
        codec, usual_rate = _BY_SUFFIX.get(suffix, _H264), Fraction(rate).limit_denominator(1001)
        # An AVI has no times, only a slot for each frame, which may be left empty.
        self._tick = 1 / usual_rate if suffix == ".avi" else _TICK
        self._last_pts = -1
        self._durations: dict[int, int] = {}  # in ticks, of the frames that the encoder holds
        # Written second by second, the file plays up to its last one after a power cut. A full disk shows at once.
        options = {"flush_packets": "1"} | (
            _FRAGMENTS if suffix in _FRAGMENTED else _CLUSTERS if suffix != ".avi" else {}
        )
        self._file = _File(str(path), "w")  # FFmpeg takes the container from its name.
        with self._reporting():
            self._container = av.open(self._file, "w", container_options=options)
            stream = self._container.add_stream(codec.name, usual_rate, dict(codec.options))
        assert isinstance(stream, av.VideoStream)
        context = stream.codec_context
        context.width, context.height = size
        context.pix_fmt, context.time_base = codec.pixel_format, self._tick
        context.colorspace = _BT601  # Players would take a large picture with no tag for BT.709.
        context.thread_type, context.thread_count = "AUTO", min(usable_cores() + 1, _MOST_THREADS)
        self._stream = stream

    def write(self, image: Bgr, seconds: float, duration: float) -> None:
        frame = av.VideoFrame.from_numpy_buffer(image, format="bgr24")
        frame.time_base = self._tick
        frame.pts = self._last_pts = max(round(seconds / self._tick), self._last_pts + 1)
        self._durations[self._last_pts] = max(round(duration / self._tick), 1)
        with self._reporting():
            self._mux(frame)

    def close(self) -> None:
        with self._file, self._reporting(), self._container:
            self._mux(None)

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts or 0, 1)
            self._container.mux(packet)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
            if self._file.failure:
                raise self._file.failure
        except (av.FFmpegError, OSError) as error:
            raise MachineError(f"Cannot write {self._path}: {error.strerror}", "Check the free disk space.") from error
