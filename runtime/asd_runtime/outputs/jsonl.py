"""One line of JSON per frame."""

import json
import math
import mmap
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from asd_runtime.cameras.captures import opencv_feature
from asd_runtime.cameras.frames import Output, Result
from asd_runtime.common.errors import AsdError, MachineError
from asd_runtime.common.files import printable, replacing

# Only a live source's lines have `stale`. Those of the first release are known by their time.
_LIVE_LINE = re.compile(rb'"time": \d{10}|"stale": ')


def record(result: Result) -> dict[str, Any]:
    """A result as it appears in JSON."""
    frame = result.frame
    line: dict[str, Any] = {
        "source": printable(frame.file or frame.source.name),
        "frame": frame.index,
        "time": round(frame.time, 3),
        "width": frame.image.shape[1],
        "height": frame.image.shape[0],
        "detections": result.detections.records(),
    }
    if frame.source.live:
        line["stale"] = round(result.stale_seconds, 3)
    if frame.page:
        line["page"] = frame.page
    if frame.is_lost:
        line["lost"] = True
    if result.inside:
        line["inside"] = result.inside
    if result.events:
        line["events"] = [event.record() for event in result.events]
    return line


class JsonLines(Output):
    """Writes to a file or, with no path, to standard output. The file is not touched until there is a result.

    With `append`, earlier lines stay. Otherwise they are replaced, unless any came from a live source.
    """

    def __init__(self, path: Path | None, *, append: bool) -> None:
        self._path, self._append = path, append
        self._file: BinaryIO | None = None if path else _own_standard_output()
        self._check_earlier()

    def continue_after(self, first_frames: Mapping[str, int]) -> None:
        """Keep the lines of an interrupted run, but for those from each source's frame of this number on."""
        if not self._path or not self._path.is_file():
            return
        self._append = True
        with replacing(self._path.resolve()) as draft, self._path.open("rb") as earlier, draft.open("wb") as kept:
            for line in earlier:
                with suppress(ValueError):  # The last may be cut off.
                    entry = json.loads(line)
                    if entry.get("frame", 0) < first_frames.get(entry["source"], math.inf):
                        kept.write(line)

    def write(self, result: Result) -> None:
        line = json.dumps(record(result), ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
        try:
            self._file = self._file or self._open()
            self._file.write(line)
            self._file.flush()
        except OSError as error:
            if not self._path or isinstance(error, BrokenPipeError):
                raise
            with suppress(OSError):
                self.close()
            raise MachineError(
                f"Cannot write {self._path}: {error.strerror}", "Check its permissions and the free disk space."
            ) from error

    def close(self) -> None:
        if self._path and self._file:
            file, self._file = self._file, None
            file.close()

    def _open(self) -> BinaryIO:
        assert self._path
        ends_mid_line = self._check_earlier()  # again, since a live run may have begun while the model loaded
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # Always in append mode, so that two runs which share a file never write over each other.
        file = self._path.open("ab")
        if not self._append and self._path.is_file():
            file.truncate(0)
        elif ends_mid_line:
            file.write(b"\n")
        return file

    def _check_earlier(self) -> bool:
        """Refuse a file that this run must not touch. Returns whether it ends in half a line, as after a power cut."""
        path = self._path
        if not path or not path.is_file() or not path.stat().st_size:
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if not b'{"source"'.startswith(content[:9]):
                raise AsdError(f"{path} exists and is not an earlier output of --jsonl", "Choose another path.")
            if not self._append and _LIVE_LINE.search(content):
                raise AsdError(
                    f"{path} holds the log of a live run, which cannot be made again", "Choose another path."
                )
            return content[-1:] != b"\n"


def _own_standard_output() -> BinaryIO:
    """NVIDIA's GStreamer plugins print to standard output. From now on, that goes to standard error."""
    if not opencv_feature("GStreamer"):
        return sys.stdout.buffer
    sys.stdout.flush()
    own = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return own
