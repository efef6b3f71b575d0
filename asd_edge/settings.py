"""Which model and classes to work with, and opening them."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from asd_edge.default_model import open_bundle
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.common.home import default_library
from asd_runtime.inference.backends.selection import BackendChoice
from asd_runtime.inference.backends.table import AUTO
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.inference.runner import Runner


@dataclass(frozen=True)
class ModelSettings:
    model: Path | None = None  # None: the default model
    classes: Path | None = field(default_factory=default_library)  # None: in memory
    backend: str = AUTO
    precision: str | None = None

    def open(self, only: Sequence[str] | None = None) -> tuple[Pipeline, ClassLibrary]:
        """The caller closes both. The back end is loaded when it is first needed."""
        choice = BackendChoice(self.backend, self.precision)
        bundle = open_bundle(self.model)
        pipeline = Pipeline(bundle.manifest, Runner(partial(choice.open, bundle), partial(choice.open_tokens, bundle)))
        library = ClassLibrary(bundle, pipeline, self.classes, only)
        return pipeline, library

    @contextmanager
    def opened(self, only: Sequence[str] | None = None) -> Iterator[tuple[Pipeline, ClassLibrary]]:
        pipeline, library = self.open(only)
        with closing(library), closing(pipeline):
            yield pipeline, library

    @contextmanager
    def opened_library(self) -> Iterator[ClassLibrary]:
        with self.opened() as (_, library):
            yield library
