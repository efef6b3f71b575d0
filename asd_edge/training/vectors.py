"""A run's word table and vocabulary."""

from pathlib import Path

import numpy as np

from asd_edge.datasets.parsing import lines_of
from asd_edge.training.word2vec import read_word2vec
from asd_runtime.classes.naming.words import VECTORS, WORDS, WordTable
from asd_runtime.common.arrays import Floats
from asd_runtime.common.errors import AsdError

_VOCABULARY_WORDS = 4717  # as many as the paper's


def open_table(run: Path) -> WordTable:
    if not (run / WORDS).is_file() or not (run / VECTORS).is_file():
        raise AsdError(f"The run {run} lacks its word table", "Copy the whole folder.")
    return WordTable(run / WORDS, run / VECTORS)


def write_table(run: Path, source: Path, max_words: int) -> list[str]:
    """Store the first `max_words` of a word2vec file, and return them."""
    vectors = read_word2vec(source, max_words)
    WordTable.write(run, list(vectors), np.stack(list(vectors.values())))
    return list(vectors)


def vocabulary_vectors(table: WordTable, listing: Path | None, by_frequency: list[str]) -> Floats:
    """D of g(W) = tanh(W·M·D): the listed words that have a vector or, with no list, the most common ones."""
    if listing:
        words = [line for _, line in lines_of(listing)]
    else:
        words = [word for word in by_frequency if word.isalpha() and word.islower()][:_VOCABULARY_WORDS]
    if not (found := [vector for word in words if (vector := table.find(word)) is not None]):
        raise AsdError("No word of the vocabulary has a vector", "Give --vocabulary a file with one word per line.")
    return np.stack(found)
