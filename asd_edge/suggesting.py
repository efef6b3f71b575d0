"""`asd-edge classes suggest`: the pictures most worth labelling next, with the boxes that the model proposes."""

import json
import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asd_edge.detector import no_classes_error
from asd_runtime.cameras.frames import Frame, Source
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.classes.teaching.examples import digests_of
from asd_runtime.common.errors import AsdError
from asd_runtime.common.progress import progress
from asd_runtime.inference.layout import Layout
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.pictures.reading import encode, to_bgr

_MOST_CONSIDERED = 500
_SECONDS_APART = 0.5  # Frames that are closer in time show the same.
_PROPOSED_SHARE = 0.5  # of the usual threshold. Deleting a box is quicker than drawing one.
_WEB_SUFFIXES = (".jpeg", ".jpg", ".png")


@dataclass(frozen=True)
class _Picture:
    name: str
    content: Path | bytes  # its own file, or a JPEG


def check_output(output: Path) -> None:
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise AsdError(f"{output} is not empty, and may hold labels", "Give --output a new folder.")


def suggest(pipeline: Pipeline, library: ClassLibrary, source: Source, count: int, seconds: float, output: Path) -> int:
    """Write up to `count` pictures as a COCO dataset. A camera is watched for `seconds`. Returns how many."""
    if not (classes := library.matrix()):
        raise no_classes_error()
    taught = {digest for name in classes.names for digest in library.taught_pictures(name)}
    suggester, pictures, prospects = library.suggester(), [], []
    for frame in progress(_spread(source, seconds), "Looking"):
        if not (taught and taught & digests_of(frame.image)):
            pictures.append(_picture_of(frame))
            prospects.append(suggester.prospects(pipeline.regions(frame.image)))
    if not pictures:
        raise AsdError(f"Every picture of {source.name} has been taught already", "Give new ones.")
    chosen = [pictures[index] for index in suggester.choose(prospects, count)]
    _write(pipeline, library, chosen, output)
    return len(chosen)


def _spread(source: Source, seconds: float) -> Iterator[Frame]:
    """Frames from all over the source, and not too many."""
    first, due = None, -math.inf
    for frame in source.settled().frames(threading.Event()):
        place = frame.index if source.still else frame.clock
        first = place if first is None else first
        if source.live and place - first > seconds:
            return
        if place >= due:
            length = seconds if source.live else (source.frame_count or 0) / (1 if source.still else source.frame_rate)
            due = place + max(length / _MOST_CONSIDERED, 0 if source.still else _SECONDS_APART)
            yield frame
        frame.release()


def _picture_of(frame: Frame) -> _Picture:
    if frame.file and not frame.page and frame.file.suffix.lower() in _WEB_SUFFIXES:
        return _Picture(frame.file.name, frame.file)
    return _Picture(
        f"{frame.file.stem if frame.file else 'frame'}-{frame.page or frame.index}.jpg", encode(frame.image)
    )


def _write(pipeline: Pipeline, library: ClassLibrary, pictures: Sequence[_Picture], output: Path) -> None:
    classes, threshold = library.matrix(), _PROPOSED_SHARE * pipeline.manifest.threshold
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    (output / "images").mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(pictures, 1):
        # Written upright and without EXIF, which labelling tools do not all read alike.
        name, image = f"{number}-{picture.name}".encode(errors="replace").decode(), to_bgr(picture.content)
        (output / "images" / name).write_bytes(encode(image, ".png" if name.lower().endswith(".png") else ".jpg"))
        images.append({"id": number, "file_name": name, "width": image.shape[1], "height": image.shape[0]})
        found = pipeline.detect(image, classes, threshold, Layout(tiles="auto"))
        for label, box in zip(found.class_id.tolist(), found.records(), strict=True):
            left, top, right, bottom = box["box"]
            width, height = round(right - left, 1), round(bottom - top, 1)
            place = {
                "bbox": [left, top, width, height],
                "area": round(width * height),
                "segmentation": [],
                "iscrowd": 0,
            }
            annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": label + 1, **place})
    document = {
        "info": {"description": "Model-labelled by asd-edge. Correct the boxes before teaching from them."},
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes.names, 1)],
        "images": images,
        "annotations": annotations,
    }
    (output / "instances.json").write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
