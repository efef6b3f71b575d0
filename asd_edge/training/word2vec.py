"""Reading word2vec's files. gensim would, but it has no build for Python 3.14."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from asd_runtime.common.arrays import Floats
from asd_runtime.common.errors import AsdError

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_LONGEST_WORD, _MOST_NUMBERS, _LONGEST_LINE = 1 << 12, 1 << 14, 1 << 20


def read_word2vec(path: Path, max_words: int) -> dict[str, Floats]:
    """The first `max_words` vectors, in the file's order. A word that is there twice keeps its first."""
    suffixes = [suffix.lower() for suffix in path.suffixes]
    read_entry = _binary_entry if ".bin" in suffixes else _text_entry
    vectors: dict[str, Floats] = {}
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            count, size = _header(file)
            for number in range(1, min(count, max_words) + 1):
                word, vector = read_entry(file, size)
                if len(vector) != size or not np.isfinite(vector).all():
                    raise ValueError(f"word {number} of {count} lacks its {size} numbers")
                vectors.setdefault(word.decode(), vector)
    except (OSError, ValueError, EOFError, zlib.error, lzma.LZMAError) as error:
        cure = "Give word2vec's format: binary as .bin, or text."
        raise AsdError(f"Cannot read word vectors from {path}: {error}", cure) from error
    return vectors


def _header(file: IO[bytes]) -> tuple[int, int]:
    """How many words there are, and how many numbers each has."""
    fields = file.readline(_LONGEST_WORD).decode("utf-8-sig").split()
    if len(fields) != 2 or not all(map(str.isdecimal, fields)):
        raise ValueError("its first line is not the number of words and the size of a vector")
    count, size = map(int, fields)
    if not count or not 0 < size <= _MOST_NUMBERS:
        raise ValueError(f"it says that it has {count} vectors of {size} numbers")
    return count, size


def _text_entry(file: IO[bytes], size: int) -> tuple[bytes, Floats]:
    word, *numbers = file.readline(_LONGEST_LINE).split() or [b""]
    return word, np.array(list(map(float, numbers)), np.float32)


def _binary_entry(file: IO[bytes], size: int) -> tuple[bytes, Floats]:
    word = b""
    while len(word) < _LONGEST_WORD and (byte := file.read(1)) not in (b" ", b""):
        word += byte
    numbers = file.read(4 * size)
    # Some writers end each vector with a newline.
    return word.lstrip(b"\n"), np.frombuffer(numbers, "<f4", count=len(numbers) // 4)
