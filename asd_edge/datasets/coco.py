"""COCO JSON."""

from collections import defaultdict
from dataclasses import dataclass
from logging import getLogger
from pathlib import Path
from typing import Any

from asd_edge.datasets.locating import PictureIndex
from asd_edge.datasets.model import Box, Collector, Dataset
from asd_edge.datasets.outlines import around_rotated
from asd_edge.datasets.parsing import parse_json
from asd_runtime.common.errors import AsdError

log = getLogger(__name__)

Id = int | float | str


@dataclass(frozen=True)
class _Image:
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


@dataclass(frozen=True)
class _Category:
    id: Id
    name: str | int
    supercategory: str | None = None


@dataclass(frozen=True)
class _Annotation:
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None
    attributes: Any = None

    def box(self, name: str) -> Box:
        """CVAT, whose mark is the attribute `occluded`, sets `iscrowd` on every mask and leaves a box unrotated."""
        attributes = self.attributes if isinstance(self.attributes, dict) else {}
        is_crowd = attributes.get("is_crowd") in (True, "true") if "occluded" in attributes else self.iscrowd
        degrees = attributes.get("rotation")
        x, y, width, height = self.bbox
        xyxy = around_rotated((x, y, x + width, y + height), degrees if isinstance(degrees, int | float) else 0)
        return Box(name, xyxy, bool(is_crowd or self.ignore))


@dataclass(frozen=True)
class _File:
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def _key(identifier: Id) -> str:
    """Tools write one id as 7, 7.0 and "7"."""
    return str(int(identifier) if isinstance(identifier, float) and identifier.is_integer() else identifier)


def read_coco(path: Path) -> Dataset:
    file = parse_json(path, _File, "COCO")
    used = {_key(annotation.category_id) for annotation in file.annotations}
    # Roboflow adds a root category that nothing belongs to.
    parents = {category.supercategory for category in file.categories if category.supercategory != category.name}
    names = {_key(c.id): str(c.name) for c in file.categories if _key(c.id) in used or c.name not in parents}
    for what, unknown in (
        ("category", used - names.keys()),
        ("image", {_key(a.image_id) for a in file.annotations} - {_key(image.id) for image in file.images}),
    ):
        if unknown:
            raise AsdError(f"{path} has a box for {what} {min(unknown)}, which it does not list", "Export it again.")

    boxes = defaultdict(list)
    for annotation in file.annotations:
        boxes[_key(annotation.image_id)].append(annotation.box(names[_key(annotation.category_id)]))

    beside = path.parent.name.lower().startswith(("annotation", "label"))
    pictures = PictureIndex(path.parent, *([path.absolute().parents[1]] if beside else []))
    collector = Collector("coco", names.values(), path)
    missing = []
    for image in file.images:
        if picture := pictures.find(image.file_name, path):
            collector.add(picture, boxes[_key(image.id)], (image.width or 0, image.height or 0))
        else:
            missing.append(image.file_name)
    if missing:
        log.warning("Left out %d pictures of %s that are missing, the first %s.", len(missing), path, missing[0])
    return collector.dataset(path)
