"""The Python API."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from types import TracebackType

from asd_edge.default_model import open_bundle
from asd_runtime.bundle.columns import ClassMatrix, checked_threshold
from asd_runtime.classes.editing import ClassChange
from asd_runtime.classes.library import Catalog
from asd_runtime.classes.teaching.examples import Example
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name, distinct
from asd_runtime.inference.backends.selection import BackendChoice, PrecisionChoice, check_choices, open_backend
from asd_runtime.inference.detections import Detections
from asd_runtime.inference.pipeline import Network
from asd_runtime.pictures.geometry import Crop
from asd_runtime.pictures.reading import Picture, to_bgr


class Detector:
    """A model and the classes it looks for. Any thread may use it. Close it, or use it in a `with` block.

    Args:
        model: A bundle's folder. The default model is downloaded and exported on first use.
        classes: A class library's file, whose changes by other processes are picked up. The default is in memory.
        backend: `auto` takes the fastest that works. Any other never falls back.
        precision: Overrides the bundle's. `fastest` times TensorRT's INT8 against FP16 and remembers the winner.
        only: Look for just these names, with their taught columns if they have any, and store nothing.
    """

    def __init__(
        self,
        model: "str | os.PathLike[str] | None" = None,
        classes: "str | os.PathLike[str] | None" = None,
        backend: BackendChoice = "auto",
        *,
        precision: PrecisionChoice | None = None,
        only: Iterable[str] | None = None,
    ) -> None:
        check_choices(backend, precision)
        names = None if only is None else distinct(map(clean_name, [only] if isinstance(only, str) else only))
        self.bundle = open_bundle(_path(model))
        self.network = Network(self.bundle, partial(open_backend, choice=backend, precision=precision))
        self.catalog = Catalog(self.network, _path(classes), names)
        self._edits, self._edits_seen = 0, -1
        if backend != "auto":
            self.network.load()

    @property
    def backend(self) -> str:
        """The back end and precision in use."""
        return self.network.load()

    @property
    def classes(self) -> list[str]:
        """The names looked for, in the order of `Detections.class_id`."""
        return list(self.catalog.live.refresh().names)

    def add_class(
        self,
        name: str,
        examples: Iterable[Example] | Example = (),
        *,
        text: str | None = None,
        threshold: float | None = None,
    ) -> ClassChange:
        """Add a class by its name, or by `text` that describes it better. `examples` teach it, now or later.

        A name that is already there, with nothing new, changes nothing. No other class is ever affected.
        """
        self.catalog.require_editable()
        change = self.catalog.editor.add(
            name, text, [examples] if isinstance(examples, Example) else examples, threshold
        )
        self._edits += 1
        return change

    def remove_class(self, name: str) -> None:
        """Stop looking for a class. `restore_class` undoes this for one that was taught."""
        self.catalog.require_editable()
        self.catalog.editor.remove([clean_name(name)])
        self._edits += 1

    def restore_class(self, name: str) -> None:
        self.catalog.require_editable()
        self.catalog.editor.restore(clean_name(name))
        self._edits += 1

    def detect(
        self, picture: Picture, threshold: float | None = None, *, crop: tuple[int, int, int, int] | None = None
    ) -> Detections:
        """Find the classes in a BGR array, a PIL image or a picture file.

        `threshold` applies to each class that has none of its own; the default is the model's. `crop` is the x, y,
        width and height of the one part to look at. Boxes are in the whole picture's pixels either way.
        """
        frame, part = to_bgr(picture), Crop(*map(int, crop)) if crop is not None else None
        threshold = self.bundle.manifest.threshold if threshold is None else checked_threshold(threshold)
        if not (classes := self._current_classes()):
            raise no_classes_error()
        return self.network.detect(frame, classes, threshold, part)

    def close(self) -> None:
        self.network.close()
        self.catalog.close()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def _current_classes(self) -> ClassMatrix:
        live, edits = self.catalog.live, self._edits
        if edits != self._edits_seen or not live.matrix:
            live.refresh()
            live.watch()
            self._edits_seen = edits
        return live.matrix


def no_classes_error() -> AsdError:
    return AsdError("There are no classes to look for", "Add one: --add-class scooter, or add_class() in Python.")


def _path(given: "str | os.PathLike[str] | None") -> Path | None:
    return None if given is None else Path(given).expanduser().absolute()
