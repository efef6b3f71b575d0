"""A picture of each alert, in a folder of bounded size."""

import re
from pathlib import Path

from asd_runtime.cameras.frames import Output, Result
from asd_runtime.pictures.reading import encode, shrunk

DEFAULT_MEGABYTES = 500
OWN_NAME = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{16}\.jpg")
_LONGEST_SIDE = 1920


def snapshot_of(result: Result) -> bytes:
    return encode(shrunk(result.drawn, _LONGEST_SIDE), quality=85)


class Snapshots(Output):
    """The oldest make room for new ones. No other file in the folder is counted or touched."""

    def __init__(self, folder: Path, most_megabytes: float = DEFAULT_MEGABYTES) -> None:
        self._folder, self._most_bytes = folder, most_megabytes * 1e6
        own = [path for path in folder.glob("*.jpg") if OWN_NAME.fullmatch(path.name)]
        self._sizes = {path: path.stat().st_size for path in sorted(own, key=lambda path: path.stat().st_mtime)}

    def write(self, result: Result) -> None:
        for name in (event.snapshot for event in result.events if event.snapshot):
            path, jpeg = self._folder / name, snapshot_of(result)
            self._sizes.pop(path, None)
            while self._sizes and sum(self._sizes.values()) + len(jpeg) > self._most_bytes:
                oldest = next(iter(self._sizes))
                oldest.unlink(missing_ok=True)
                del self._sizes[oldest]
            self._folder.mkdir(parents=True, exist_ok=True)
            self._sizes[path] = path.write_bytes(jpeg)
