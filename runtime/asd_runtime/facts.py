"""Facts that are slow to establish and do not change, remembered in the cache."""

import hashlib
from contextlib import suppress

from asd_runtime.paths import cache_folder


class Fact:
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
