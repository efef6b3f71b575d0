"""A picture, or a folder of them, as a source."""

import itertools
import threading
from collections.abc import Iterator
from logging import getLogger
from pathlib import Path

from asd_runtime.cameras.frames import Frame, Source
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import printable
from asd_runtime.pictures.folders import files_under
from asd_runtime.pictures.reading import SUFFIXES, count_pages, pages_of

log = getLogger(__name__)

# Labels, notes and a file manager's own files, which nobody expects to be looked at.
_COMPANIONS = (
    ".aae",
    ".csv",
    ".db",
    ".ini",
    ".json",
    ".jsonl",
    ".log",
    ".md",
    ".toml",
    ".txt",
    ".xml",
    ".xmp",
    ".yaml",
)
_MOST_NAMED = 10


class Pictures(Source):
    still = True

    def __init__(self, path: Path) -> None:
        self.name, self.path = printable(path), path
        found = files_under(path, None) if path.is_dir() else [path]
        self._files = [file for file in found if file.suffix.lower() in SUFFIXES]
        others = [file for file in found if file.suffix.lower() not in (*SUFFIXES, *_COMPANIONS)]
        if not self._files:
            only = f", only {_listed(others, path)}" if others else ""
            raise AsdError(f"{path} holds no pictures{only}", "Give a folder of photos, or one of videos.")
        if others:
            log.warning(
                "Of %s, only the pictures are read, and not %s. A pattern such as %s reads videos.",
                path,
                _listed(others, path),
                path / "*.mp4",
            )
        self.frame_count = count_pages(self._files[0]) if len(self._files) == 1 else len(self._files)

    def frames(self, stop: threading.Event) -> Iterator[Frame]:
        """A file that cannot be read is reported and skipped. None at all is an error."""
        indices, found_any = itertools.count(), False
        for file in self._files:
            try:
                for page, image in pages_of(file):
                    found_any = True
                    if image.shape[0] * image.shape[1] <= limits.LARGE_PICTURE_PIXELS:
                        yield Frame(self, image, next(indices), 0.0, file, page)
                        continue
                    # The frame is left as the only holder of its pixels, and the next file waits until they are freed.
                    released, hand_over = threading.Event(), [image].pop
                    del image
                    yield Frame(self, hand_over, next(indices), 0.0, file, page, released=released)
                    while not (released.wait(0.1) or stop.is_set()):
                        pass
            except AsdError as error:
                if not found_any and file == self._files[-1]:
                    raise
                next(indices)
                log.warning("%s. It is skipped.", error.cause)


def _listed(files: list[Path], folder: Path) -> str:
    names = ", ".join(str(file.relative_to(folder)) for file in files[:_MOST_NAMED])
    return f"{names} and {len(files) - _MOST_NAMED:,} more" if len(files) > _MOST_NAMED else names
