"""Pascal VOC XML."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging import getLogger
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from asd_edge.datasets.locating import PictureIndex, choose_split, in_split
from asd_edge.datasets.model import Box, Collector, Dataset
from asd_edge.datasets.parsing import lines_of
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError

log = getLogger(__name__)


_ROOT = "annotation"


def is_voc(path: Path) -> bool:
    """Cameras and editors leave XML files of their own beside pictures."""
    with _parsing(path) as tree:
        return tree.tag == _ROOT


def read_voc(root: Path, files: list[Path], split: str | None, defaults: Sequence[str]) -> Dataset:
    beside = root.name.lower().startswith(("annotation", "label", "xml"))
    pictures = PictureIndex(root, *([root.absolute().parent] if beside else []))
    collector = Collector("voc")
    for path in _of_split(root, files, split, defaults):
        with _parsing(path) as tree:
            if tree.tag != _ROOT:
                continue
            boxes = [_box(element) for element in tree.findall("object")]
            width, height = (float((tree.findtext(f"size/{side}") or "").strip() or 0) for side in ("width", "height"))
        # Pictures get renamed together with their XML files, and the name inside then goes stale.
        picture = pictures.find(f"{path.stem}.jpg", path) or pictures.find(tree.findtext("filename") or "", path)
        if picture:
            collector.add(picture, boxes, (width, height))
        else:
            log.warning("Left out %s: its picture is missing.", path)
    return collector.dataset(root)


@contextmanager
def _parsing(path: Path) -> Iterator[Element]:
    if path.stat().st_size > limits.XML_BYTES:
        raise AsdError(f"{path} is larger than the limit of {limits.XML_BYTES >> 20} MiB", "Give one file per picture.")
    try:
        yield ElementTree.fromstring(path.read_bytes())
    except (ParseError, ValueError, LookupError) as error:
        raise AsdError(f"{path} is not valid VOC XML: {error}", "Correct it or export it again.") from error


def _of_split(root: Path, files: list[Path], split: str | None, defaults: Sequence[str]) -> list[Path]:
    # Files such as cat_train.txt are per-class lists, not splits.
    lists = {path.stem: path for path in sorted(root.glob("ImageSets/Main/*.txt")) if "_" not in path.stem}
    if not lists:
        return in_split(files, root, split, defaults)
    listing = choose_split(lists, split, defaults, root)
    by_stem = {path.stem: path for path in files}
    chosen = []
    for number, line in lines_of(listing):
        name = PureWindowsPath(line)
        if path := by_stem.get(name.name) or by_stem.get(name.stem):
            chosen.append(path)
        else:
            log.warning("Left out %s, from line %d of %s: it has no XML file.", line, number, listing)
    return list(dict.fromkeys(chosen))


def _box(element: Element) -> Box:
    name = (element.findtext("name") or "").strip()
    corners = [element.findtext(f"bndbox/{corner}") for corner in ("xmin", "ymin", "xmax", "ymax")]
    if not name or None in corners:
        raise ValueError("an object lacks its name or a corner of its bndbox")
    x0, y0, x1, y1 = (float(corner or "") for corner in corners)
    (left, right), (top, bottom) = sorted((x0, x1)), sorted((y0, y1))
    difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "true")
    # VOC counts pixels from 1 and includes both ends. Tools write a stray click as two equal corners.
    step = 1 if left < right or top < bottom else 0
    return Box(name, (left - step, top - step, right, bottom), difficult)
