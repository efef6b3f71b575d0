"""A recording's frames, each with its true time. A damaged stretch is skipped and reported."""

import math
from collections.abc import Iterator
from datetime import timedelta
from logging import getLogger
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from asd_runtime.cameras.containers import frame_rate_of, length_of, start_of

log = getLogger(__name__)

_INDEXED_FORMATS = ("mov", "matroska")  # They can seek by time, and state their length truly.
_SMEARED_SECONDS = 2.0  # Frames after damage build on lost ones. They are skipped until a key frame, or this long.
_MOST_ERRORS_IN_A_ROW = 1000
_MOST_FRAMING_BYTES = 256  # between two packets of a Matroska file. Any more were passed over as unreadable.
_MARK_REACH = 3  # packets, from one that is marked as corrupt to the gap that follows
_MOST_REPORTS = 10


class Timed(NamedTuple):
    frame: VideoFrame
    seconds: float  # from the video's start
    duration: float


class Decoder:
    """It is used once."""

    def __init__(self, container: InputContainer, stream: VideoStream, name: str) -> None:
        self._container, self._stream, self._name = container, stream, name
        self._format = container.format.name.partition(",")[0]
        self._usual_duration = 1 / frame_rate_of(stream)
        self._origin = start_of(stream)  # what is taken from the file's own time stamps
        self._last_seconds: float | None = None
        self._sound_until = 0.0  # the end of the last frame that was given out
        self._damaged_from = math.inf
        self._has_begun = False  # What comes before the first key frame cannot be decoded, and is no damage.
        self._packets = self._reports = 0
        self._has_restarted = False  # The packets' clock has gone back, and the frames' has yet to.
        self._last_packet_stamp = -math.inf
        self._demuxed_until = -math.inf  # of any stream, by the file's own time stamps

    def frames(self, start_seconds: float = 0) -> Iterator[Timed]:
        """From `start_seconds` on, or from a little earlier."""
        if start_seconds and self._format in _INDEXED_FORMATS and self._stream.time_base:
            self._container.seek(int((self._origin + start_seconds) / self._stream.time_base), stream=self._stream)
            self._packets = self._stream.frames  # They can no longer be counted.
        recovering_since = math.inf
        for frame in self._decoded():
            if not (timed := self._timed(frame)):
                continue
            if frame.is_corrupt or getattr(frame, "decode_error_flags", False):  # PyAV 17 lacks the second.
                self._note_damage(timed.seconds)
                recovering_since = timed.seconds
                continue
            if timed.seconds >= self._damaged_from:
                recovering_since = min(recovering_since, timed.seconds)
                if not frame.key_frame and timed.seconds < recovering_since + _SMEARED_SECONDS:
                    continue
                self._report(f"is damaged from {_clock(self._sound_until)} to {_clock(timed.seconds)}. That is skipped")
                self._damaged_from = recovering_since = math.inf
            self._sound_until = timed.seconds + timed.duration
            yield timed
        self._check_the_end()

    def _decoded(self) -> Iterator[VideoFrame]:
        for packet in self._demuxed():
            try:
                yield from self._stream.decode(packet)
            except av.EOFError:
                return
            except av.FFmpegError:
                self._note_damage(self._sound_until - self._usual_duration / 2)

    def _demuxed(self) -> Iterator[Any]:
        """The stream's packets, and at last an empty one that drains the decoder."""
        errors, read_until, passed_over, since_marked = 0, math.inf, False, math.inf
        while errors < _MOST_ERRORS_IN_A_ROW:
            try:
                for packet in (packet for packet in self._container.demux() if packet.size):
                    errors, stamp = 0, packet.dts if packet.pts is None else packet.pts
                    seconds = float((stamp or 0) * packet.time_base)
                    is_after_gap = seconds > self._demuxed_until + 4 * self._usual_duration
                    if self._format == "matroska" and packet.pos is not None:
                        passed_over, read_until = (
                            packet.pos - read_until > _MOST_FRAMING_BYTES,
                            packet.pos + packet.size,
                        )
                    is_own = packet.stream_index == self._stream.index
                    # Where transport streams were joined, a packet is marked as corrupt though nothing is lost.
                    is_marked = packet.is_corrupt and is_own
                    since_marked = 0 if is_marked else since_marked + is_own
                    is_broken = is_marked and self._format != "mpegts"
                    if is_broken or (is_after_gap and (passed_over or since_marked <= _MARK_REACH)):
                        self._note_damage(seconds - self._origin)
                    self._demuxed_until = max(
                        self._demuxed_until, seconds + float((packet.duration or 0) * packet.time_base)
                    )
                    if is_own:
                        self._note_order(packet.dts)
                        self._packets, self._has_begun = self._packets + 1, self._has_begun or packet.is_keyframe
                        yield packet
                break
            except IndexError:  # PyAV's, for a stream that appears part-way
                errors += 1
            except av.FFmpegError as error:
                errors += 1 if isinstance(error, av.InvalidDataError) else _MOST_ERRORS_IN_A_ROW
                self._note_damage(self._demuxed_until - self._origin)
        yield None

    def _note_order(self, stamp: int | None) -> None:
        if stamp is not None:
            self._has_restarted |= stamp < self._last_packet_stamp
            self._last_packet_stamp = stamp

    def _timed(self, frame: VideoFrame) -> Timed | None:
        """None for a frame that the decoder held back through damage, and gives after later ones."""
        # An AVI holds no presentation times, and what FFmpeg makes up for them is out of order with B-frames.
        stamp = frame.dts if self._format == "avi" or frame.pts is None else frame.pts
        base, last = self._stream.time_base or 0, self._last_seconds
        duration = float(frame.duration * base) or self._usual_duration
        expected = 0.0 if last is None else last + duration
        seconds = expected if stamp is None else float(stamp * base) - self._origin
        is_late_start = last is None and self._format == "avi"
        goes_back = last is not None and seconds <= last
        is_far_back = last is not None and seconds < last - 4 * duration and frame.dts is not None
        if is_far_back and not self._has_restarted:
            return None
        if is_late_start or seconds < 0 or goes_back:  # Joined files start their clocks anew.
            self._origin, seconds, self._has_restarted = self._origin + seconds - expected, expected, False
        self._last_seconds = seconds
        return Timed(frame, seconds, duration)

    def _note_damage(self, seconds: float) -> None:
        if self._has_begun:
            self._damaged_from = min(self._damaged_from, seconds)

    def _check_the_end(self) -> None:
        stream, container = self._stream, self._container
        length, is_short = length_of(container, stream) or 0, False
        if self._format == "avi":  # FFmpeg shortens its length to what is there.
            length = float(stream.frames * (stream.time_base or 0))
        slack = max(0.25, 2.5 * self._usual_duration)
        if self._format in ("avi", "mov"):
            is_short = self._sound_until < length - slack and self._packets < stream.frames
        elif self._format in ("asf", "flv", "matroska") and container.duration:
            is_short = self._demuxed_until < container.duration / av.time_base - slack
        if self._last_seconds is not None and (is_short or self._damaged_from < math.inf):
            end = _clock(length) if length > self._sound_until else "its end"
            self._report(f"is cut off or damaged from {_clock(self._sound_until)} to {end}")

    def _report(self, text: str) -> None:
        self._reports += 1
        if self._reports <= _MOST_REPORTS:
            more = " Further damage in it is skipped without a word." * (self._reports == _MOST_REPORTS)
            log.warning("%s %s.%s", self._name, text, more)


def _clock(seconds: float) -> str:
    """As in 0:01:02.5."""
    whole, tenths = divmod(round(10 * seconds), 10)
    return f"{timedelta(seconds=whole)}.{tenths}"
