"""Reading a network stream with FFmpeg's libraries, which say why one does not open."""

import os
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from asd_runtime.cameras.captures import TIMEOUT_SECONDS
from asd_runtime.cameras.frames import Pixels
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.errors import PasswordRefusedError
from asd_runtime.common.redaction import without_secrets

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video.frame import VideoFrame
    from av.video.reformatter import VideoReformatter

# UDP loses packets, and the default analysis would hold back the first frame for five seconds.
_OPTIONS = {"rtsp_transport": "tcp", "analyzeduration": "500000"}
_MOST_THREADS = 4  # Each one holds back a frame.


@dataclass(frozen=True)
class Stream:
    url: str = field(repr=False)

    def pictures(self) -> Generator[Pixels, None, None]:
        """Its frames, at the first one's size, until it is lost. There are none if it cannot be opened."""
        import av

        try:
            container = av.open(self.url, options=_OPTIONS, timeout=TIMEOUT_SECONDS)
        except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
            # FFmpeg's own message has the whole URL in it.
            raise PasswordRefusedError(
                f"{without_secrets(self.url)} refuses the user name or password",
                "Correct them, with any @ : / # ? in the password percent-encoded.",
            ) from None
        except av.FFmpegError:
            return
        with container, suppress(av.FFmpegError):
            converter, size = av.video.reformatter.VideoReformatter(), None
            for frame in _decoded(container):
                size = size or (frame.width, frame.height)
                yield partial(_to_bgr, frame, converter, size)


def _decoded(container: "InputContainer") -> "Generator[VideoFrame, None, None]":
    import av

    if not container.streams.video:
        return
    stream = container.streams.video[0]
    stream.codec_context.thread_type = "AUTO"
    stream.codec_context.thread_count = min(os.cpu_count() or 1, _MOST_THREADS)
    for packet in container.demux(stream):
        with suppress(av.error.InvalidDataError):  # The picture recovers at the next key frame.
            yield from stream.decode(packet)


def _to_bgr(frame: "VideoFrame", converter: "VideoReformatter", size: tuple[int, int]) -> Bgr:
    return converter.reformat(frame, *size, format="bgr24").to_ndarray()
