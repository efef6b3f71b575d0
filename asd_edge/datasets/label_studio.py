"""Label Studio's JSON and JSON-MIN. Its coordinates are percentages."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from asd_edge.datasets.listed import Listed
from asd_edge.datasets.model import Box
from asd_edge.datasets.outlines import around, around_ellipse, around_rotated
from asd_edge.datasets.parsing import parse_json
from asd_runtime.common.errors import AsdError
from asd_runtime.pictures.reading import SUFFIXES

_Object: TypeAlias = dict[str, Any]
_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")


def parse_label_studio(path: Path) -> Iterator[Listed]:
    """A task that nobody has labelled is left out, and so are a model's predictions."""
    tasks: list[_Object] | _Object = parse_json(path, list[_Object] | _Object, "Label Studio")  # type: ignore[arg-type]
    for task in tasks if isinstance(tasks, list) else [tasks]:
        try:
            if (regions := _regions_of(task)) is not None:
                boxes = [Box(name, _xyxy(region)) for region in regions for name in _names_of(region)]
                yield Listed(_picture_of(task), boxes, normalised=True)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise AsdError(
                f"{path} is not valid Label Studio JSON, in task {task.get('id', '')}: {error}",
                "Correct it, or export it as COCO.",
            ) from error


def _regions_of(task: _Object) -> list[_Object] | None:
    """Of several people's annotations, the one that is marked as the truth counts, or else the last."""
    if "data" not in task:  # JSON-MIN
        lists = [value for value in task.values() if isinstance(value, list)]
        return [region for regions in lists for region in regions if isinstance(region, dict)]
    annotations = [
        each for each in task.get("annotations") or task.get("completions") or [] if not each.get("was_cancelled")
    ]
    if not annotations:
        return None
    chosen = next((each for each in annotations if each.get("ground_truth")), annotations[-1])
    return [result | result["value"] for result in chosen["result"] if "value" in result]


def _names_of(region: _Object) -> list[str]:
    if "brushlabels" in region:
        raise ValueError("brush strokes cannot be read")
    has_area = region.keys() & {"height", "points", "radiusX"}
    return [name for key in _LABEL_KEYS for name in region.get(key, []) if has_area]


def _xyxy(region: _Object) -> tuple[float, ...]:
    """From 0 to 1. A rotation is in the picture's pixels, and a rectangle's is about its first corner."""
    degrees = float(region.get("rotation") or 0)
    size = np.array([region["original_width"], region["original_height"]] if degrees else [1, 1], float)

    def pixels(*keys: str) -> list[float]:
        return (np.array([region[key] for key in keys], float) * size / 100).tolist()

    if "points" in region:
        xyxy = around(np.array(region["points"], float) * size / 100)
    elif "radiusX" in region:
        (x, y), (x_radius, y_radius) = pixels("x", "y"), pixels("radiusX", "radiusY")
        xyxy = around_ellipse(x, y, x_radius, y_radius, degrees)
    else:
        (x, y), (width, height) = pixels("x", "y"), pixels("width", "height")
        xyxy = around_rotated((x, y, x + width, y + height), degrees, (x, y))
    return tuple((xyxy / np.tile(size, 2)).tolist())


def _picture_of(task: _Object) -> str:
    """The project's owner chooses the field's name. Its value is a URL."""
    for value in task.get("data", task).values():
        if isinstance(value, str):
            url = urlsplit(value)
            written = parse_qs(url.query).get("d", [unquote(url.path)])[0]  # `d` is a local file's path.
            if PurePosixPath(written).suffix.lower() in SUFFIXES:
                return written
    raise ValueError("it names no picture")
