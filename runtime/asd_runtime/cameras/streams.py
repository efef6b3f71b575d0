"""A live network stream: through a Jetson's hardware decoder where that works, and otherwise in software."""

from collections.abc import Generator
from contextlib import closing, suppress
from functools import partial
from logging import getLogger

import av
from av.container import InputContainer

from asd_runtime.cameras import captures
from asd_runtime.cameras.captures import Size
from asd_runtime.cameras.containers import Address, has_an_end, video_stream
from asd_runtime.cameras.frames import Pixels
from asd_runtime.cameras.showing import Shower
from asd_runtime.common.errors import AsdError
from asd_runtime.common.redaction import safe_name

log = getLogger(__name__)


class Stream:
    def __init__(self, url: str) -> None:
        self._url, self._address = url, Address(url, live=True)
        self._was_in_software = False

    def pictures(self, size: Size | None = None) -> Generator[Pixels, None, None]:
        """Its frames until it is lost. There are none if it cannot be opened.

        FFmpeg always goes first. It gives up on a dead server in seconds, says when a password is refused, and tells
        which decoder is needed.
        """
        container = self._address.open()
        if not container or not (stream := video_stream(container)):
            return
        if self._url.startswith("http") and has_an_end(container):
            container.close()
            raise AsdError(f"{safe_name(self._url)} has turned out to be a recording", "Start again to read it whole.")
        if hardware := captures.for_url(self._url, container.format.name, stream.codec_context.name):
            container.close()
            if (yield from self._through(hardware, size)):
                return
            container = self._address.open()
        if container:
            with container, suppress(av.FFmpegError):
                yield from _in_software(container, size)

    def _through(self, hardware: captures.Capture, size: Size | None) -> Generator[Pixels, None, bool]:
        """Returns whether it worked."""
        with closing(hardware.pictures(size)) as pictures:
            if (first := next(pictures, None)) is None:
                if not self._was_in_software:
                    log.warning(
                        "The hardware decoder does not take %s. It is decoded in software until it next reconnects.",
                        safe_name(self._url),
                    )
                self._was_in_software = True
                return False
            self._was_in_software = False
            yield first
            yield from pictures
        return True


def _in_software(container: InputContainer, size: Size | None) -> Generator[Pixels, None, None]:
    stream = video_stream(container)
    assert stream
    show = Shower(stream, size)
    for packet in container.demux(stream):
        with suppress(av.InvalidDataError):  # The picture recovers at the next key frame.
            yield from (partial(show, frame) for frame in stream.decode(packet) if not frame.is_corrupt)
