"""Reading word vectors through gensim, into a run's word table."""

from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors

from asd_edge.datasets.parsing import lines_of
from asd_runtime.classes.naming.words import VECTORS, WORDS, WordTable
from asd_runtime.common.arrays import Floats
from asd_runtime.common.errors import AsdError

_VOCABULARY_WORDS = 4717  # as many as the paper's


def open_table(run: Path) -> WordTable:
    if not (run / WORDS).is_file() or not (run / VECTORS).is_file():
        raise AsdError(f"The run {run} lacks its word table", "Copy the whole folder.")
    return WordTable(run / WORDS, run / VECTORS)


def write_table(run: Path, source: Path, max_words: int) -> list[str]:
    """Store the first `max_words` of a word2vec file, and return them. gensim's own format is a pickle: never read."""
    try:
        vectors = KeyedVectors.load_word2vec_format(
            source.absolute(), binary=".bin" in source.suffixes, limit=max_words
        )
    except (OSError, ValueError, EOFError) as error:
        raise AsdError(
            f"Cannot read word vectors from {source}: {error}", "Give word2vec's format: binary as .bin, or text."
        ) from error
    WordTable.write(run, vectors.index_to_key, vectors.vectors)
    return vectors.index_to_key


def vocabulary_vectors(table: WordTable, listing: Path | None, by_frequency: list[str]) -> Floats:
    """D of g(W) = tanh(W·M·D): the listed words that have a vector or, with no list, the most common ones."""
    if listing:
        words = [line for _, line in lines_of(listing)]
    else:
        words = [word for word in by_frequency if word.isalpha() and word.islower()][:_VOCABULARY_WORDS]
    if not (found := [vector for word in words if (vector := table.find(word)) is not None]):
        raise AsdError("No word of the vocabulary has a vector", "Give --vocabulary a file with one word per line.")
    return np.stack(found)
