"""The Python API."""

import os
from collections.abc import Generator, Iterable
from pathlib import Path
from types import TracebackType

from typing_extensions import Unpack

from asd_edge.following import CallersFrames, Camera, CameraOptions, follow, group_of, open_given
from asd_edge.settings import ModelSettings
from asd_runtime.bundle.columns import checked_threshold
from asd_runtime.cameras.frames import Result
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.classes.revising import ClassChange
from asd_runtime.classes.teaching.examples import Example
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name, distinct
from asd_runtime.inference.backends.table import AUTO
from asd_runtime.inference.detections import Detections
from asd_runtime.inference.layout import Layout, parse_tiles
from asd_runtime.inference.pipeline import Pipeline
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
        backend: str = "auto",
        *,
        precision: str | None = None,
        only: Iterable[str] | None = None,
    ) -> None:
        names = None if only is None else distinct(map(clean_name, [only] if isinstance(only, str) else only))
        self._pipeline, self._library = ModelSettings(_path(model), _path(classes), backend, precision).open(names)
        if backend != AUTO:  # A back end that was asked for by name fails here, if it must.
            self._pipeline.load()

    @property
    def backend(self) -> str:
        """The back end and precision in use."""
        return self._pipeline.load()

    @property
    def classes(self) -> list[str]:
        """The names looked for, in the order of `Detections.class_id`."""
        return [entry.name for entry in self._library.in_use()]

    def add_class(
        self,
        name: str,
        examples: Iterable[Example] | Example = (),
        *,
        text: str | None = None,
        threshold: float | None = None,
    ) -> ClassChange:
        """Add a class by its name, or by `text` that describes it better. `examples` teach it, now or later.

        A name that is already there, with nothing new, changes nothing.
        """
        examples = [examples] if isinstance(examples, Example) else examples
        return self._library.add(name, examples, text=text, threshold=threshold)

    def remove_class(self, name: str) -> None:
        """Stop looking for a class. `restore_class` undoes this."""
        self._library.remove([name])

    def restore_class(self, name: str) -> None:
        """Bring back the class that was last removed under this name."""
        self._library.restore(name)

    def detect(
        self,
        picture: Picture,
        threshold: float | None = None,
        *,
        crop: tuple[int, int, int, int] | None = None,
        tiles: str | tuple[int, int] = "auto",
    ) -> Detections:
        """Find the classes in a BGR array, a PIL image or a picture file.

        `threshold` applies to each class that has none of its own; the default is the model's. `crop` is the x, y,
        width and height of the one part to look at. Boxes are in the whole picture's pixels either way.
        `tiles` are closer views, for small objects: `auto` where they find more, `off`, or columns and rows, as `3x2`.
        """
        layout = Layout(None if crop is None else Crop(*map(int, crop)), parse_tiles(tiles))
        return detect(self._pipeline, self._library, to_bgr(picture), threshold, layout)

    def track(
        self,
        source: "str | int | os.PathLike[str]",
        *,
        fps: float | None = None,
        max_frames: int | None = None,
        **options: Unpack[CameraOptions],
    ) -> Generator[Result, None, None]:
        """A result for each frame of any source that the command takes. A number is a camera.

        The next frame is worked on while the caller has this one. Of a live source, only the newest is looked at.
        """
        self._require_classes(options)
        return follow(group_of(open_given(source, fps), options, self._pipeline, self._library), max_frames)

    def camera(self, **options: Unpack[CameraOptions]) -> Camera:
        """For frames that the caller reads: give each to its `update`."""
        self._require_classes(options)
        return Camera(group_of(CallersFrames(), options, self._pipeline, self._library))

    def close(self) -> None:
        self._pipeline.close()
        self._library.close()

    def __enter__(self) -> "Detector":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def _require_classes(self, options: CameraOptions) -> None:
        if not self._library.in_use() and not options.get("blur"):
            raise no_classes_error()


def detect(
    pipeline: Pipeline, library: ClassLibrary, picture: Bgr, threshold: float | None, layout: Layout
) -> Detections:
    """A library's classes in one picture."""
    threshold = pipeline.manifest.threshold if threshold is None else checked_threshold(threshold)
    # Another process may have added the first class a moment ago.
    if not library.matrix() and not library.in_use():
        raise no_classes_error()
    return pipeline.detect(picture, library.matrix(), threshold, layout)


def no_classes_error() -> AsdError:
    return AsdError("There are no classes to look for", "Add one: --add-class scooter, or add_class() in Python.")


def _path(given: "str | os.PathLike[str] | None") -> Path | None:
    return None if given is None else Path(given).expanduser().absolute()
