"""Cache files that prove they are whole and under their own name. A runtime can crash on anything else."""

from logging import getLogger
from pathlib import Path
from typing import Any

import xxhash

from asd_runtime.common.files import replacing

log = getLogger(__name__)

_SEAL_BYTES = 16


def _seal(path: Path, content: Any) -> bytes:
    digest = xxhash.xxh3_128(path.name.encode())
    digest.update(memoryview(content))
    return digest.digest()


def read_sealed(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            seal, content = file.read(_SEAL_BYTES), file.read()
    except OSError:
        return None
    return content if seal == _seal(path, content) else None


def write_sealed(path: Path, content: Any) -> None:
    """`content` is any buffer. A full disk costs the next start its time, and no more."""
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            file.write(_seal(path, content))
            file.write(memoryview(content))
    except OSError as error:
        log.warning("Cannot keep %s for next time: %s.", path, error.strerror)
