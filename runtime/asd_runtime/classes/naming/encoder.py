"""The name encoder that a bundle carries."""

from collections.abc import Sequence
from typing import Protocol

from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.folder import Bundle


class NameEncoder(Protocol):
    def column(self, prompt: str) -> Column: ...

    def prepare(self, prompts: Sequence[str]) -> None:
        """Get ready to give the columns of these, if that is faster together."""


def open_encoder(bundle: Bundle) -> NameEncoder:
    if bundle.manifest.naming == "words":
        from asd_runtime.classes.naming import words

        table = words.WordTable(bundle.file(words.WORDS), bundle.file(words.VECTORS))
        return words.WordEncoder(table, bundle.tensors(words.SEMANTICS))
    from asd_runtime.classes.naming import text

    return text.TextEncoder(bundle.graph(text.GRAPH), bundle.file(text.TOKENIZER))
