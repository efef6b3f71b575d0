import bz2
import gzip
import lzma

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asd_edge.training.word2vec import read_word2vec
from asd_runtime.common.errors import AsdError

# As bytes, the second vector holds a space and a newline.
VECTORS = {"cat": [1, -0.5], "café_crème": np.frombuffer(b"\n \n?   ?", "<f4").tolist(), "dog": [0, 2]}
TEXT = ("3 2\n" + "".join(f"{word} {a!r} {b!r} \n" for word, (a, b) in VECTORS.items())).encode()


def binary(end):
    entries = (word.encode() + b" " + np.array(vector, "<f4").tobytes() + end for word, vector in VECTORS.items())
    return b"3 2\n" + b"".join(entries)


def read(folder, name, content, max_words=10):
    (folder / name).write_bytes(content)
    return {word: vector.tolist() for word, vector in read_word2vec(folder / name, max_words).items()}


FILES = {
    "a.txt": TEXT,
    "windows.vec": b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n").rstrip(),
    "a.bin": binary(b""),
    "newlines.BIN": binary(b"\n"),
    "a.bin.gz": gzip.compress(binary(b"")),
    "a.txt.bz2": bz2.compress(TEXT),
    "a.txt.xz": lzma.compress(TEXT),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_vectors(tmp_path, name):
    assert read(tmp_path, name, FILES[name]) == VECTORS
    assert list(read(tmp_path, name, FILES[name], max_words=2)) == ["cat", "café_crème"]


def test_a_repeated_word_keeps_its_first_vector(tmp_path):
    assert read(tmp_path, "a.txt", b"2 1\ncat 1\ncat 2\n") == {"cat": [1]}


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("glove.txt", b"cat 1 2\n", "first line"),
        ("a.txt", b"0 2\n", "0 vectors"),
        ("a.txt", b"2 2\ncat 1 2\n", "word 2 of 2"),
        ("a.txt", b"1 2\ncat 1 nan\n", "word 1 of 1"),
        ("a.bin", binary(b"")[:-1], "word 3 of 3"),
        ("a.bin.gz", binary(b""), "gzip"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, said):
    with pytest.raises(AsdError, match=said):
        read(tmp_path, name, content)


@given(st.sampled_from(list(FILES)), st.integers(0, 60), st.binary(max_size=4))
def test_damage_gives_whole_vectors_or_a_clear_error(workshop, name, place, damage):
    try:
        vectors = read(workshop, name, FILES[name][:place] + damage + FILES[name][place + 2 :])
    except AsdError as error:
        assert "Cannot read word vectors" in error.cause
    else:
        assert np.isfinite(np.stack(list(vectors.values()))).all()
