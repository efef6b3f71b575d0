"""Opening a video file or a network stream with FFmpeg's libraries, and what it says of itself."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from asd_runtime.cameras.captures import KEY_FRAME_SECONDS, TIMEOUT_SECONDS
from asd_runtime.common.errors import AsdError, PasswordRefusedError
from asd_runtime.common.machine import usable_cores
from asd_runtime.common.redaction import without_secrets

_MICROSECONDS = str(TIMEOUT_SECONDS * 1_000_000)
# A silent server is given up on soon. One that talks is waited for until its next key frame. UDP loses packets.
_NETWORK_OPTIONS = {"rtsp_transport": "tcp", "timeout": _MICROSECONDS, "rw_timeout": _MICROSECONDS}
_LIVE_OPTIONS = {"analyzeduration": "500000"}  # The default would hold back the first frame for five seconds.
_LISTENING_SCHEMES = ("rtmp", "srt")  # For these, FFmpeg's `timeout` makes it wait for a caller.
_MOST_LIVE_THREADS = 4  # Each one holds back a frame.
# Cameras write their tags in any encoding. The newest PyAV takes that in its stride, and has no such option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if hasattr(InputContainer, "metadata_errors") else {}
_USUAL_RATE, _HIGHEST_RATE = 30.0, 500


@dataclass(frozen=True)
class Address:
    """A file or a URL."""

    place: Path | str = field(repr=False)  # A URL may hold a password.
    live: bool = False

    def open(self) -> InputContainer | None:
        """None if there is no video there that can be read."""
        try:
            container = av.open(self._url, "r", options=self._options, timeout=self._timeouts, **_ANY_TAGS)
        except (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError):
            # FFmpeg's own message has the whole URL in it.
            raise PasswordRefusedError(
                f"{without_secrets(str(self.place))} refuses the user name or password",
                "Correct them, with any @ : / # ? in the password percent-encoded.",
            ) from None
        except (av.FFmpegError, UnicodeError):
            return None
        if not (stream := video_stream(container)):
            container.close()
            return None
        stream.codec_context.thread_type = "AUTO"
        stream.codec_context.thread_count = min(usable_cores(), _MOST_LIVE_THREADS if self.live else 16)
        return container

    @property
    def _url(self) -> str:
        # An absolute path, or FFmpeg would take a name such as `10:30.mp4` for a protocol.
        return str(self.place.absolute()) if isinstance(self.place, Path) else self.place

    @property
    def _options(self) -> dict[str, str]:
        if isinstance(self.place, Path):
            return {}
        options = _NETWORK_OPTIONS | (_LIVE_OPTIONS if self.live else {})
        return {key: value for key, value in options.items() if key != "timeout" or not self._is_listening}

    @property
    def _is_listening(self) -> bool:
        return str(self.place).startswith(_LISTENING_SCHEMES)

    @property
    def _timeouts(self) -> tuple[float, float] | None:
        """For opening, and for each packet."""
        return None if isinstance(self.place, Path) else (KEY_FRAME_SECONDS, KEY_FRAME_SECONDS)


def video_stream(container: InputContainer) -> VideoStream | None:
    """The largest that has a decoder. A cover picture or a thumbnail is a video stream too."""
    streams = [each for each in container.streams.video if each.codec_context]
    streams = [each for each in streams if av.stream.Disposition.attached_pic not in each.disposition]
    return max(streams, key=lambda each: each.codec_context.width * each.codec_context.height, default=None)


def frame_rate_of(stream: VideoStream) -> float:
    stated = (float(rate) for rate in (stream.average_rate, stream.guessed_rate) if rate)
    return next((rate for rate in stated if 0 < rate <= _HIGHEST_RATE), _USUAL_RATE)


def length_of(container: InputContainer, stream: VideoStream) -> float | None:
    """In seconds, as the container states it."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if tag := stream.metadata.get("DURATION"):  # Matroska's, which is where the stream ends
        try:
            hours, minutes, seconds = map(float, tag.split(":"))
        except ValueError:
            return None
        return 3600 * hours + 60 * minutes + seconds - start_of(stream)
    return container.duration / av.time_base if container.duration else None


def start_of(stream: VideoStream) -> float:
    return float((stream.start_time or 0) * (stream.time_base or 0))


def has_an_end(container: InputContainer) -> bool:
    """Whether what a web server sends is a recording, and not a camera."""
    kind = container.format.name
    if kind == "mpjpeg" or kind == "image2" or kind.endswith("_pipe"):  # A snapshot is fetched again and again.
        return False
    if kind in ("hls", "dash"):
        return container.duration is not None
    return (container.size or 0) > 0 or any(stream.frames for stream in container.streams.video)


def unreadable(name: str) -> AsdError:
    return AsdError(f"Cannot read {name} as a video", "Check that it is whole and plays, or re-encode it.")
