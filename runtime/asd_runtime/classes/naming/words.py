"""Columns from word vectors, as in the paper's equation 1: `U·g(w)`."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.folder import Bundle
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import as_words, synonym_key

WORDS, VECTORS = "words.npy", "vectors.npy"
SEMANTICS = "semantics.safetensors"
_WORD_BYTES = 48


class UnknownWordError(AsdError):
    """The name has no meaning to this model, so only examples can teach it."""


class WordTable:
    """Unit vectors by word. Both files are memory-mapped, and the words sorted, so a look-up reads a few pages."""

    def __init__(self, words: Path, vectors: Path) -> None:
        self._words = np.load(words, mmap_mode="r")
        self._vectors = np.load(vectors, mmap_mode="r")

    @staticmethod
    def write(folder: Path, words: Sequence[str], vectors: Floats) -> None:
        encoded = [word.encode() for word in words]
        order = sorted((i for i, word in enumerate(encoded) if len(word) <= _WORD_BYTES), key=encoded.__getitem__)
        rows = vectors[order]
        np.save(folder / WORDS, np.array([encoded[index] for index in order]))
        np.save(folder / VECTORS, (rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)).astype(np.float16))

    def find(self, phrase: str) -> Floats | None:
        """The vector of a word or a known phrase. Lower case comes first: `Apple` is a firm and `Bus` a name."""
        for joined in dict.fromkeys(glue.join(phrase.replace("-", " ").split()) for glue in ("_", "-", "")):
            for spelling in (joined.lower(), joined, joined.title(), joined.capitalize(), joined.upper()):
                index = self._position(spelling)
                if index < len(self._words) and self._words[index] == spelling.encode():
                    return self._vectors[index].astype(np.float32)
        return None

    def vector(self, name: str) -> Floats:
        """The phrase's own vector or, failing that, the mean of its words'."""
        for phrase in (as_words(name), synonym_key(name)):
            if (vector := self.find(phrase)) is not None:
                return vector
        vectors = []
        words = as_words(name).replace("-", " ").split() or [name]
        for word in [word for word in words if word.lower() not in ("a", "an", "the", "of", "and")] or words:
            if (vector := self.find(word)) is None:
                near = self._near(word.lower())
                hint = f"Did you mean {', '.join(near)}? Or" if near else "Describe it with --text, or"
                raise UnknownWordError(
                    f"The model does not know the word {word!r}", f"{hint} teach it with --examples."
                )
            vectors.append(vector)
        mean = np.mean(vectors, axis=0)
        return mean / np.linalg.norm(mean)

    def _position(self, word: str) -> int:
        # A key of another width would make numpy convert the whole table.
        return int(np.searchsorted(self._words, np.array(word.encode(), self._words.dtype)))

    def _near(self, word: str) -> list[str]:
        start, end = self._position(word[:1]), self._position(word[:1] + "\U0010ffff")
        return get_close_matches(word, [entry.decode() for entry in self._words[start:end]], n=4, cutoff=0.7)


class WordEncoder:
    def __init__(self, table: WordTable, semantics: Mapping[str, Array]) -> None:
        self._table = table
        self._semantics = semantics  # `U [D, d]`, `bias`, and `MD [d, d]` unless g(w) = w

    def columns(self, prompts: Sequence[str]) -> list[Column | AsdError]:
        return [self._column(prompt) for prompt in prompts]

    def _column(self, prompt: str) -> Column | AsdError:
        try:
            w = self._table.vector(prompt)
        except UnknownWordError as error:
            return error
        g = np.tanh(w @ self._semantics["MD"]) if "MD" in self._semantics else w
        return Column(self._semantics["U"] @ g, float(self._semantics["bias"].item()))


def open_encoder(bundle: Bundle) -> WordEncoder:
    return WordEncoder(WordTable(bundle.file(WORDS), bundle.file(VECTORS)), bundle.tensors(SEMANTICS))
