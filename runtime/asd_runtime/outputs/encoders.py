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
    """A video file of one size and frame rate. Its suffix decides the codec."""

    def __init__(self, path: Path, rate: float, size: tuple[int, int]) -> None:
        self._path, self._count = path, 0
        codec = _BY_SUFFIX.get(path.suffix.lower(), _H264)
        options = {"flush_packets": "1"}  # so that a full disk shows at once
        if path.suffix.lower() in _FRAGMENTED:
            # Fragments keep the file playable up to its last seconds after a power cut.
            options["movflags"] = "frag_keyframe+empty_moov"
        self._file = _File(str(path), "w")  # FFmpeg takes the container from its name.
        with self._reporting():
            self._container = av.open(self._file, "w", container_options=options)
            stream = self._container.add_stream(codec.name, Fraction(rate).limit_denominator(1001), dict(codec.options))
        assert isinstance(stream, av.VideoStream)
        context = stream.codec_context
        context.width, context.height = size
        context.pix_fmt = codec.pixel_format
        context.thread_type = "AUTO"
        self._stream = stream

    def write(self, image: Bgr) -> None:
        frame = av.VideoFrame.from_numpy_buffer(image, format="bgr24")
        frame.pts = self._count
        self._count += 1
        with self._reporting():
            self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._file, self._reporting(), self._container:
            self._container.mux(self._stream.encode(None))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
            if self._file.failure:
                raise self._file.failure
        except (av.FFmpegError, OSError) as error:
            raise MachineError(f"Cannot write {self._path}: {error.strerror}", "Check the free disk space.") from error
