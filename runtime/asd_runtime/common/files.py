"""Checksums, bounded reads, and writes that are whole or absent after a crash."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from logging import getLogger
from pathlib import Path

import xxhash

from asd_runtime.common.errors import AsdError

log = getLogger(__name__)


def checksum(*paths: Path) -> str:
    """Detects damage, not forgery: it runs over hundreds of megabytes at every start."""
    digest = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    return digest.hexdigest()


def fingerprint(*parts: object) -> str:
    """A short key for plain values."""
    return xxhash.xxh3_64_hexdigest(ascii(parts).encode())


def printable(path: Path | str) -> str:
    """A file's name as text that can be stored and shown. Bytes that are not UTF-8 become escapes such as `\\xe9`."""
    return os.fsencode(path).decode(errors="backslashreplace")


def read_text(path: Path, limit_bytes: int) -> str:
    """UTF-8 text, with or without a byte-order mark."""
    try:
        if path.stat().st_size > limit_bytes:
            raise AsdError(f"{path} is larger than the limit of {limit_bytes >> 20:,} MiB", "Split it.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise AsdError(f"{path} is not UTF-8 text", "Save it again with the UTF-8 encoding.") from error
    except OSError as error:
        raise AsdError(f"Cannot read {path}: {error.strerror}", "Check the path and its permissions.") from error


def sync(path: Path) -> None:
    """Push a file, or a folder's entries, to the disk."""
    if sys.platform == "win32" and path.is_dir():  # Windows cannot open a folder, and journals its entries anyway.
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes `path`'s place only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def exclusively(lock_file: Path, making: str) -> Iterator[None]:
    """Hold a lock between processes. The system releases it if its holder dies."""
    from filelock import FileLock, Timeout

    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another process that is making %s.", making)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def refuse_overwriting(output: Path, *inputs: Path) -> None:
    """Raise if writing to `output` would change one of `inputs`, under any spelling or link."""
    for path in inputs:
        if output.exists() and path.exists() and output.samefile(path):
            raise AsdError(f"Writing to {output} would overwrite the input {path}", "Choose another output path.")
