"""Columns from the text encoder of an OWL-ViT or OWLv2 checkpoint."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.folder import Bundle
from asd_runtime.common.arrays import Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import as_words
from asd_runtime.common.progress import progress
from asd_runtime.inference.sessions import cpu_session

GRAPH = "text"
TOKENIZER = "tokenizer.json"
TOKEN_IDS, EMBEDDING, POSITIONS = "token_ids", "embedding", "max_tokens"

# One template is as accurate as the mean of the seven that the model was published with, and much faster.
_TEMPLATE = "a photo of a {}."
_BATCH = 32

Tokens = tuple[int, ...]


class TextEncoder:
    def __init__(self, graph: Path, tokenizer: Path) -> None:
        self._session = cpu_session(graph, tuned=False)
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._max_tokens = int(self._session.get_modelmeta().custom_metadata_map[POSITIONS])

    def columns(self, prompts: Sequence[str]) -> list[Column | AsdError]:
        """A column is `[unit text vector, 1]`: the 1 picks up the class head's shift from the region's features."""
        sentences = [self._sentence(prompt) for prompt in prompts]
        vectors = self._vectors([tokens for tokens in sentences if len(tokens) <= self._max_tokens])
        return [
            Column(np.append(vectors[tokens], 1).astype(np.float32), 0.0)
            if tokens in vectors
            else self._too_long(prompt, tokens)
            for prompt, tokens in zip(prompts, sentences, strict=True)
        ]

    def column(self, prompt: str) -> Column:
        (column,) = self.columns([prompt])
        if isinstance(column, AsdError):
            raise column
        return column

    def tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text).ids

    def _sentence(self, prompt: str) -> Tokens:
        """The prompt in the template or, where that does not fit, alone."""
        sentence = self.tokens(_TEMPLATE.format(as_words(prompt)))
        return tuple(sentence if len(sentence) <= self._max_tokens else self.tokens(as_words(prompt)))

    def _vectors(self, sentences: Sequence[Tokens]) -> dict[Tokens, Floats]:
        """One sentence spends its time fetching the weights, so sentences of one length share a run."""
        by_length = defaultdict(list)
        for tokens in dict.fromkeys(sentences):
            by_length[len(tokens)].append(tokens)
        batches = [same[at : at + _BATCH] for same in by_length.values() for at in range(0, len(same), _BATCH)]
        vectors: dict[Tokens, Floats] = {}
        for batch in progress(batches, "Encoding names", "batch"):
            vectors.update(zip(batch, self._embed(batch), strict=True))
        return vectors

    def _too_long(self, prompt: str, tokens: Tokens) -> AsdError:
        return AsdError(
            f"{prompt!r} is too long for the text encoder: {len(tokens)} tokens, and it takes {self._max_tokens}",
            "Shorten it, or keep the name and describe it briefly with --text.",
        )

    def _embed(self, texts: Sequence[Tokens]) -> Floats:
        vectors = self._session.run([EMBEDDING], {TOKEN_IDS: np.array(texts, np.int64)})[0]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def open_encoder(bundle: Bundle) -> TextEncoder:
    return TextEncoder(bundle.graph(GRAPH), bundle.file(TOKENIZER))
