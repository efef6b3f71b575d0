"""A thread per source, and the place where their frames wait."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from logging import getLogger

from asd_runtime.cameras.frames import Frame, Source
from asd_runtime.common.errors import AsdError

log = getLogger(__name__)

_READ_AHEAD = 2
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 2.0


@dataclass(eq=False)
class _Feed:
    source: Source
    waiting: deque[Frame] = field(default_factory=deque)
    started: bool = False  # It has given a frame.
    ended: bool = False
    error: Exception | None = None


class Feeds:
    """A live source's frame replaces the one before. A file waits for room, so it loses none."""

    def __init__(self, sources: Sequence[Source], max_frames: int | None = None) -> None:
        self.sources = list(sources)
        self._max_frames = max_frames
        self._feeds = deque(map(_Feed, sources))
        self._taken = dict.fromkeys(sources, 0)
        self._changed = threading.Condition()
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self._read, args=[feed], name="asd-feed", daemon=True) for feed in self._feeds
        ]

    def start(self) -> None:
        """Return once some source gives a frame. If none can, raise why."""
        for thread in self._threads:
            thread.start()
        with self._changed:
            self._changed.wait_for(lambda: any(f.started for f in self._feeds) or all(f.error for f in self._feeds))
            if self._feeds and not any(feed.started for feed in self._feeds):
                self._stop.set()
                raise next(feed.error for feed in self._feeds if feed.error)

    def take(self) -> Frame | None:
        """The next frame, from each source in turn. None when all have ended, or after `close`."""
        with self._changed:
            while not self._stop.is_set():
                for feed in self._feeds:
                    if feed.waiting:
                        return self._take_from(feed)
                if self._feeds and all(map(self._is_over, self._feeds)):
                    break
                self._changed.wait()
        return None

    def failure(self) -> Exception | None:
        """What ended a source before its time."""
        return next((feed.error for feed in self._feeds if feed.ended and feed.error), None)

    def close(self) -> None:
        with self._changed:
            self._stop.set()
            self._changed.notify_all()

    def join(self) -> None:
        """Wait until every camera is released. One that is stuck takes as long as its time-out."""
        for thread in self._threads:
            if thread.is_alive():
                thread.join(timeout=6)

    def _is_over(self, feed: _Feed) -> bool:
        """A run of so many frames does not wait for a camera that has never answered."""
        return feed.ended or bool(self._max_frames and feed.error and not feed.started)

    def _take_from(self, feed: _Feed) -> Frame:
        self._feeds.remove(feed)
        self._feeds.append(feed)
        frame = feed.waiting.popleft()
        self._taken[feed.source] += 1
        if self._taken[feed.source] == self._max_frames:
            feed.ended = True
            feed.waiting.clear()
        self._changed.notify_all()
        return frame

    def _read(self, feed: _Feed) -> None:
        source, retry, down = feed.source, _FIRST_RETRY_SECONDS, False
        while True:
            error: Exception | None = None
            try:
                for frame in source.frames(self._stop):
                    if down:
                        log.info("%s is back.", source.name)
                    retry, down = _FIRST_RETRY_SECONDS, False
                    if not self._put(feed, frame):
                        return
            except Exception as raised:
                error = raised
            with self._changed:
                feed.error = error
                feed.ended |= not source.live or not isinstance(error, AsdError | None)
                self._changed.notify_all()
            if feed.ended or self._stop.wait(retry):
                return
            if error and not down:
                log.warning("%s Trying again until it answers.", error)
                down = True
            retry = min(2 * retry, _LONGEST_RETRY_SECONDS)

    def _put(self, feed: _Feed, frame: Frame) -> bool:
        with self._changed:
            if feed.source.live:
                feed.waiting.clear()
            self._changed.wait_for(lambda: len(feed.waiting) < _READ_AHEAD or self._stop.is_set())
            if feed.ended or self._stop.is_set():
                return False
            feed.waiting.append(frame)
            feed.started, feed.error = True, None
            self._changed.notify_all()
            return True
