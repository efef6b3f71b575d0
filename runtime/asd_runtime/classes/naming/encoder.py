"""The name encoder that a bundle carries. This is the runtime's one place that knows of model families."""

from collections.abc import Sequence
from importlib import import_module
from typing import Protocol

from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.folder import Bundle
from asd_runtime.common.errors import AsdError

# By the manifest's `naming`. Each module has an `open_encoder`, and is imported only when a name is encoded.
_MODULES = {"text": ".text", "words": ".words"}


class NameEncoder(Protocol):
    def columns(self, prompts: Sequence[str]) -> list[Column | AsdError]:
        """Each prompt's column, or the reason why it has none."""


def open_encoder(bundle: Bundle) -> NameEncoder:
    return import_module(_MODULES[bundle.manifest.naming], __package__).open_encoder(bundle)
