"""Columns from the text encoder of an OWL-ViT or OWLv2 checkpoint."""

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from asd_runtime.arrays import Floats
from asd_runtime.classes import Column
from asd_runtime.errors import AsdError
from asd_runtime.names import as_words
from asd_runtime.sessions import cpu_session

GRAPH = "text"
TOKENIZER = "tokenizer.json"
TOKEN_IDS, EMBEDDING, POSITIONS = "token_ids", "embedding", "max_tokens"

# One template is as accurate as the mean of the seven that the model was published with, and much faster.
_TEMPLATE = "a photo of a {}."


class TextEncoder:
    def __init__(self, graph: Path, tokenizer: Path) -> None:
        self._session = cpu_session(graph, tuned=False)
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._max_tokens = int(self._session.get_modelmeta().custom_metadata_map[POSITIONS])

    def column(self, prompt: str) -> Column:
        """`[unit text vector, 1]`: the 1 picks up the class head's shift from the region's features."""
        prompt = as_words(prompt)
        tokens = self.tokens(prompt)
        if len(tokens) > self._max_tokens:
            raise AsdError(
                f"{prompt!r} is too long for the text encoder: {len(tokens)} tokens, and it takes {self._max_tokens}",
                "Shorten it, or keep the name and describe it briefly with --text.",
            )
        sentence = self.tokens(_TEMPLATE.format(prompt))
        vector = self.embed(sentence if len(sentence) <= self._max_tokens else tokens)
        return Column(np.append(vector, 1).astype(np.float32), 0.0)

    def tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text).ids

    def embed(self, tokens: list[int]) -> Floats:
        vector = self._session.run([EMBEDDING], {TOKEN_IDS: np.array([tokens], np.int64)})[0][0]
        return vector / np.linalg.norm(vector)
