"""One line of JSON per frame."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from asd_runtime.cameras.frames import Output, Result
from asd_runtime.common.errors import AsdError


def record(result: Result) -> dict[str, Any]:
    frame = result.frame
    line = {
        "source": str(frame.file or frame.source.name),
        "frame": frame.index,
        "time": round(frame.time, 3),
        "width": frame.image.shape[1],
        "height": frame.image.shape[0],
        "detections": result.detections.records(),
    }
    return line | {"events": [event.record() for event in result.events]} if result.events else line


class JsonLines(Output):
    """Writes to a file or, with no path, to standard output. The file is not touched until there is a result."""

    def __init__(self, path: Path | None, *, append: bool) -> None:
        self._path, self._append = path, append
        self._file = None if path else sys.stdout.buffer
        self._start = _check_earlier(path, append) if path and path.is_file() and path.stat().st_size else b""

    def write(self, result: Result) -> None:
        if self._path and not self._file:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("ab" if self._append else "wb")
            self._file.write(self._start)
        if self._file:
            self._file.write(json.dumps(record(result), ensure_ascii=False).encode(errors="backslashreplace") + b"\n")
            self._file.flush()

    def close(self) -> None:
        if self._path and self._file:
            self._file.close()


def _check_earlier(path: Path, append: bool) -> bytes:
    """Refuse a file that this run must not touch. Returns what to write before the first line."""
    with path.open("rb") as file:
        head = file.readline(1 << 14)
        if not head.startswith(b'{"source"'):
            raise AsdError(f"{path} exists and is not an earlier output of --jsonl", "Choose another path.")
        if not append and re.search(rb'"time": \d{10}', head):
            raise AsdError(f"{path} is the log of a live run, which cannot be made again", "Choose another path.")
        file.seek(-1, os.SEEK_END)
        return b"\n" if append and file.read() != b"\n" else b""  # A power cut can leave half a line.
