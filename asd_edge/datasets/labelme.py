"""LabelMe JSON, one file per picture."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from logging import getLogger
from pathlib import Path

from asd_edge.datasets.locating import PictureIndex, in_split
from asd_edge.datasets.model import Box, Collector, Dataset
from asd_edge.datasets.outlines import around
from asd_edge.datasets.parsing import parse_json

log = getLogger(__name__)

Point = tuple[float, float]


@dataclass(frozen=True)
class _Shape:
    label: str
    points: list[Point]
    shape_type: str | None = None
    group_id: int | str | None = None
    difficult: bool = False


@dataclass(frozen=True)
class _File:
    shapes: list[_Shape] | None = None
    imagePath: str = ""
    imageWidth: float | None = None
    imageHeight: float | None = None


def read_labelme(root: Path, files: list[Path], split: str | None, defaults: Sequence[str]) -> Dataset:
    pictures = PictureIndex(root)
    collector = Collector("labelme")
    for path in in_split(files, root, split, defaults):
        file = parse_json(path, _File, "LabelMe")
        if file.shapes is None:
            continue
        written = path.parent / file.imagePath.replace("\\", "/")
        picture = written if written.is_file() else pictures.find(f"{path.stem}.jpg", path)
        if picture := picture or pictures.find(file.imagePath, path):
            collector.add(picture, _boxes(file.shapes), (file.imageWidth or 0, file.imageHeight or 0))
        else:
            log.warning("Left out %s: its picture is missing.", path)
    return collector.dataset(root)


def _boxes(shapes: list[_Shape]) -> list[Box]:
    """One box per shape, or per group of shapes: the parts of an object that something hides."""
    objects: dict[object, list[_Shape]] = defaultdict(list)
    for index, shape in enumerate(shapes):
        if shape.points and shape.shape_type not in ("point", "points", "line", "linestrip"):
            objects[index if shape.group_id is None else (shape.label, shape.group_id)].append(shape)
    boxes = []
    for parts in objects.values():
        boxes.append(
            Box(parts[0].label, around(point for part in parts for point in _outline(part)), parts[0].difficult)
        )
    return boxes


def _outline(shape: _Shape) -> list[Point]:
    if shape.shape_type != "circle":
        return shape.points
    (x, y), radius = shape.points[0], math.dist(shape.points[0], shape.points[-1])
    return [(x - radius, y - radius), (x + radius, y + radius)]
