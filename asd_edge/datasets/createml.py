"""Create ML's JSON, as one file or as one for each picture."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from asd_edge.datasets.listed import Listed
from asd_edge.datasets.model import Box
from asd_edge.datasets.parsing import parse_json


@dataclass(frozen=True)
class _Coordinates:
    x: float  # of the box's middle
    y: float
    width: float
    height: float

    @property
    def xyxy(self) -> tuple[float, ...]:
        return self.x - self.width / 2, self.y - self.height / 2, self.x + self.width / 2, self.y + self.height / 2


@dataclass(frozen=True)
class _Object:
    label: str | int
    coordinates: _Coordinates


@dataclass(frozen=True)
class _Picture:
    """Apple's own documents use both names of each field."""

    image: str = ""
    imagefilename: str = ""
    annotations: list[_Object] = field(default_factory=list)
    annotation: list[_Object] = field(default_factory=list)


def parse_createml(path: Path) -> Iterator[Listed]:
    for picture in parse_json(path, list[_Picture], "CreateML"):
        boxes = [Box(str(each.label), each.coordinates.xyxy) for each in picture.annotations + picture.annotation]
        yield Listed(picture.image or picture.imagefilename, boxes)
