"""CVAT's own XML, for images and for video."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from asd_edge.datasets.listed import Listed
from asd_edge.datasets.model import Box
from asd_edge.datasets.outlines import around, around_ellipse, around_rotated
from asd_edge.datasets.parsing import parsing_xml
from asd_runtime.common import limits

_WITH_AN_AREA = ("box", "polygon", "ellipse", "mask")


def parse_cvat(path: Path) -> Iterator[Listed]:
    with parsing_xml(path, "CVAT", limits.ANNOTATION_BYTES) as tree:
        for image in tree.findall("image"):
            boxes = [Box(shape.attrib["label"], _xyxy(shape)) for shape in image if shape.tag in _WITH_AN_AREA]
            size = float(image.get("width", 0)), float(image.get("height", 0))
            yield Listed(image.attrib["name"], boxes, size, image.get("subset", ""))

        frames = defaultdict(list)
        for track in tree.findall("track"):
            for shape in track:
                if shape.tag in _WITH_AN_AREA and shape.get("outside") != "1":
                    frames[int(shape.attrib["frame"])].append(Box(track.attrib["label"], _xyxy(shape)))
        yield from (Listed(f"frame_{number:06}", boxes) for number, boxes in sorted(frames.items()))


def _xyxy(shape: Element) -> tuple[float, ...]:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    degrees = float(shape.get("rotation", 0))
    if shape.tag == "box":
        return around_rotated(numbers("xtl", "ytl", "xbr", "ybr"), degrees)
    if shape.tag == "polygon":
        return around(list(map(float, point.split(","))) for point in shape.attrib["points"].split(";"))
    if shape.tag == "ellipse":
        x, y, x_radius, y_radius = numbers("cx", "cy", "rx", "ry")
        return around_ellipse(x, y, x_radius, y_radius, degrees)
    left, top, width, height = numbers("left", "top", "width", "height")
    return left, top, left + width, top + height
