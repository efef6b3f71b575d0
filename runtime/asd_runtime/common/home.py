"""Where things are kept, and facts that are remembered there. `ASD_EDGE_HOME` moves it all."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    """The user's work and the default bundle."""
    home = os.environ.get("ASD_EDGE_HOME")
    return Path(home).expanduser() if home else platformdirs.user_data_path("asd-edge")


def cache_folder() -> Path:
    """Files that are made again when missing."""
    return data_folder() / "cache" if os.environ.get("ASD_EDGE_HOME") else platformdirs.user_cache_path("asd-edge")


def default_library() -> Path:
    """The class library that the commands use unless given `--classes`."""
    return data_folder() / "classes.db"


def default_totals() -> Path:
    """Where counts are kept unless the commands are given `--totals`."""
    return data_folder() / "totals.db"


class Fact:
    """Something that is slow to find out and does not change, so it is remembered in the cache."""

    def __init__(self, *about: object) -> None:
        self._marker = cache_folder() / "facts" / hashlib.sha256(ascii(about).encode()).hexdigest()

    def known(self) -> bool:
        return self._marker.exists()

    def remember(self) -> None:
        with suppress(OSError):  # A read-only home only means finding it out again.
            self._marker.parent.mkdir(parents=True, exist_ok=True)
            self._marker.touch()

    def forget(self) -> None:
        self._marker.unlink(missing_ok=True)
