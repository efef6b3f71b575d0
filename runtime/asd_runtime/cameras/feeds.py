"""A thread per source, and the place where their frames wait."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from logging import getLogger

from asd_runtime.cameras.frames import Frame, Source
from asd_runtime.common.errors import AsdError, PasswordRefusedError, describe
from asd_runtime.common.redaction import redact

log = getLogger(__name__)

_READ_AHEAD = 2
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 2.0
# Cameras commonly lock an account for half an hour after about five wrong passwords.
REFUSED_RETRY_SECONDS = 3600.0


@dataclass(eq=False)
class _Feed:
    source: Source
    waiting: deque[Frame] = field(default_factory=deque)
    taken: int = 0
    last_taken: Frame | None = None
    started: bool = False  # It has given a frame.
    ended: bool = False
    error: AsdError | None = None  # what stopped it last, until it gives a frame again


class Feeds:
    """A live source's frame replaces the one before. A file waits for room, so it loses none."""

    def __init__(self, sources: Sequence[Source], max_frames: int | None = None, *, patient: bool = False) -> None:
        """A `patient` run, such as a service, waits for a camera that is down at its start."""
        self._max_frames, self._patient = max_frames, patient and not max_frames
        self._feeds = deque(map(_Feed, sources))  # The one whose turn it is comes first.
        self._changed = threading.Condition()
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self._read, args=[feed], name="asd-feed", daemon=True) for feed in self._feeds
        ]

    def start(self) -> None:
        """Return once some source gives a frame. If none can, and none is waited for, raise why."""
        for thread in self._threads:
            thread.start()
        with self._changed:
            self._changed.wait_for(lambda: any(f.started for f in self._feeds) or all(f.error for f in self._feeds))
            if self._feeds and not any(
                feed.started or self._is_waited_for(feed.source, feed.error) for feed in self._feeds
            ):
                self._stop.set()
                raise self._as_one_error(list(self._feeds))

    def take(self, most: int = 1) -> list[Frame]:
        """Wait for frames: one each from up to `most` sources, in turn. Empty when all have ended, or after `close`."""
        with self._changed:
            while not self._stop.is_set():
                if ready := [feed for feed in self._feeds if feed.waiting]:
                    return [self._take_from(feed) for feed in ready[:most]]
                if self._feeds and all(map(self._is_over, self._feeds)):
                    break
                self._changed.wait()
        return []

    def has_ended(self, source: Source) -> bool:
        with self._changed:
            return any(feed.source is source and feed.ended and not feed.waiting for feed in self._feeds)

    def failure(self) -> AsdError | None:
        """What ended any source before its time."""
        with self._changed:
            failed = [feed for feed in self._feeds if feed.ended and feed.error]
        return self._as_one_error(failed) if failed else None

    def close(self) -> None:
        with self._changed:
            self._stop.set()
            self._changed.notify_all()

    def join(self) -> None:
        """Wait until every camera is released. One that is stuck takes as long as its time-out."""
        for thread in self._threads:
            if thread.is_alive():
                thread.join(timeout=6)

    def _as_one_error(self, failed: list[_Feed]) -> AsdError:
        errors = [feed.error for feed in failed if feed.error]
        if len(self._feeds) == 1:
            return errors[0]
        kind = PasswordRefusedError if any(isinstance(each, PasswordRefusedError) for each in errors) else AsdError
        names = ", ".join(sorted(feed.source.name for feed in failed))
        return kind(f"{len(failed)} of {len(self._feeds)} sources could not be read: {names}", "See why above.")

    def _is_waited_for(self, source: Source, error: AsdError | None) -> bool:
        return self._patient and source.live and not isinstance(error, PasswordRefusedError)

    def _is_over(self, feed: _Feed) -> bool:
        """A run of so many frames does not wait for a camera that has never answered."""
        return feed.ended or bool(self._max_frames and feed.error and not feed.started)

    def _take_from(self, feed: _Feed) -> Frame:
        self._feeds.remove(feed)
        self._feeds.append(feed)
        frame = feed.waiting.popleft()
        feed.taken += not frame.is_lost
        # A file's frame may be hundreds of megabytes, and only a live one is needed again.
        feed.last_taken = frame if feed.source.live and not frame.is_lost else None
        if feed.taken == self._max_frames:
            feed.ended = True
            feed.waiting.clear()
        self._changed.notify_all()
        return frame

    def _read(self, feed: _Feed) -> None:
        source, pause = feed.source, _FIRST_RETRY_SECONDS
        while True:
            error = None
            try:
                for frame in source.frames(self._stop):
                    pause = _FIRST_RETRY_SECONDS
                    if not self._put(feed, frame):
                        return
            except AsdError as raised:
                error = raised
            except Exception as raised:  # A library's own error must not end a camera in silence.
                error = AsdError(f"Reading {source.name} failed: {redact(describe(raised))}", "Check the source.")
            self._note_stop(feed, error)
            refused = isinstance(error, PasswordRefusedError)
            if feed.ended or self._stop.wait(REFUSED_RETRY_SECONDS if refused else pause):
                return
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)

    def _note_stop(self, feed: _Feed, error: AsdError | None) -> None:
        source = feed.source
        # The error of a run's only source is raised instead, when it ends the run.
        ends_the_run = (
            len(self._threads) == 1 and not (source.live and feed.started) and not self._is_waited_for(source, error)
        )
        if error and str(error) != source.problem and not ends_the_run:
            log.warning("%s%s", error, _what_happens_next(source, error))
        with self._changed:
            feed.error, source.problem = error, str(error) if error else None
            feed.ended |= not source.live
            last = feed.waiting[-1] if feed.waiting else feed.last_taken
            if last and not (last.is_lost or feed.ended):
                feed.waiting.append(replace(last, is_lost=True, time=time.time(), taken_at=time.monotonic()))
            self._changed.notify_all()

    def _put(self, feed: _Feed, frame: Frame) -> bool:
        """Returns whether more frames are wanted."""
        if feed.source.problem:
            log.info("%s is back.", feed.source.name)
        with self._changed:
            if feed.source.live:
                feed.waiting.clear()
            self._changed.wait_for(lambda: len(feed.waiting) < _READ_AHEAD or self._stop.is_set())
            if feed.ended or self._stop.is_set():
                return False
            feed.waiting.append(frame)
            feed.started = True
            feed.error = feed.source.problem = None
            self._changed.notify_all()
            return True


def _what_happens_next(source: Source, error: AsdError) -> str:
    if isinstance(error, PasswordRefusedError):
        return " It is tried again only once an hour, since more attempts would make it lock the account."
    return " Trying again until it answers." if source.live else ""
