"""Alerts on their way to one receiver. They wait on disk, so they outlast its outage and this program's restart."""

import base64
import json
import threading
import time
from collections.abc import Callable
from logging import getLogger
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock, Timeout

from asd_runtime.cameras.frames import Result
from asd_runtime.common.errors import describe
from asd_runtime.common.files import fingerprint
from asd_runtime.common.home import data_folder
from asd_runtime.common.redaction import redact
from asd_runtime.outputs.snapshots import snapshot_of

log = getLogger(__name__)

MOST_WAITING = 1000
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 5.0
_CLOSING_SECONDS = 5.0

Alert: TypeAlias = dict[str, Any]  # the event, with its snapshot in base64 as `image`


class RefusedError(Exception):
    """The receiver will never take this alert."""


class Outbox:
    """Its own thread calls `send` for each alert, oldest first, until that no longer raises `OSError`."""

    def __init__(self, receiver: str, title: str, send: Callable[[Alert], None]) -> None:
        self._folder, self._title, self._send = data_folder() / "outbox" / fingerprint(receiver), title, send
        self.problem: str | None = None
        self._has_news, self._is_closing, self._last_number = threading.Event(), False, 0
        self._thread = threading.Thread(target=self._work, name="asd-outbox", daemon=True)
        self._thread.start()

    def put_alerts_of(self, result: Result) -> None:
        for event in (event for event in result.events if event.event == "alert"):
            alert = event.record() | {"image": base64.b64encode(snapshot_of(result)).decode()}
            try:
                self._store(alert)
            except OSError as error:
                self._report(f"An alert for {self._title} cannot be stored, and is not sent. {describe(error)}")
            self.wake()

    def wake(self) -> None:
        self._has_news.set()

    def close(self) -> None:
        """Make one last attempt."""
        self._is_closing = True
        self.wake()
        self._thread.join(_CLOSING_SECONDS)
        if waiting := len(self._waiting()):
            log.warning("%d alerts wait for %s, and are sent when the next run starts.", waiting, self._title)

    def _store(self, alert: Alert) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._last_number = max(time.time_ns(), self._last_number + 1)
        draft = self._folder / f"{self._last_number:020}.draft"
        draft.write_text(json.dumps(alert), encoding="ascii")
        draft.replace(draft.with_suffix(".json"))
        for oldest in self._waiting()[:-MOST_WAITING]:
            log.warning("%d alerts wait for %s, so the oldest is dropped.", MOST_WAITING, self._title)
            oldest.unlink(missing_ok=True)

    def _waiting(self) -> list[Path]:
        return sorted(self._folder.glob("*.json"))

    def _work(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while True:
            self._has_news.clear()
            is_last = self._is_closing
            is_done = self._try_all()
            if is_last:
                return
            self._has_news.wait(None if is_done else pause)
            pause = _FIRST_RETRY_SECONDS if is_done else min(2 * pause, _LONGEST_RETRY_SECONDS)

    def _try_all(self) -> bool:
        """Returns whether all were delivered."""
        if not self._waiting():
            return True
        try:
            with FileLock(self._folder / "lock", timeout=0):  # Another run may have the same receiver.
                for path in self._waiting():
                    self._deliver(path)
        except Timeout:
            return False
        except OSError as error:
            self._report(f"Alerts wait for {self._title}: {redact(str(getattr(error, 'reason', error)))}.")
            return False
        self.problem = None
        return True

    def _deliver(self, path: Path) -> None:
        try:
            self._send(json.loads(path.read_bytes()))
        except (RefusedError, json.JSONDecodeError) as error:  # A power cut can leave an empty file.
            log.warning("An alert for %s is dropped: %s.", self._title, error)
        path.unlink(missing_ok=True)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem
