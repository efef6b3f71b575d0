"""Pascal VOC XML."""

from collections import defaultdict
from collections.abc import Sequence
from logging import getLogger
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from asd_edge.datasets.locating import PictureIndex, choose_split, in_split
from asd_edge.datasets.model import Box, Collector, Dataset
from asd_edge.datasets.parsing import lines_of, parsing_xml

log = getLogger(__name__)


_ROOT = "annotation"
_LISTS = Path("ImageSets", "Main")


def is_voc(path: Path) -> bool:
    """Cameras and editors leave XML files of their own beside pictures."""
    with parsing_xml(path, "VOC") as tree:
        return tree.tag == _ROOT


def read_voc(root: Path, files: list[Path], split: str | None, defaults: Sequence[str]) -> Dataset:
    beside = root.name.lower().startswith(("annotation", "label", "xml"))
    pictures = PictureIndex(root, *([root.absolute().parent] if beside else []))
    collector = Collector("voc")
    for path in _of_split(root, files, split, defaults):
        with parsing_xml(path, "VOC") as tree:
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


def _of_split(root: Path, files: list[Path], split: str | None, defaults: Sequence[str]) -> list[Path]:
    """A VOCdevkit has a folder for each year, with its own lists. A split is that of every year that has it."""
    years: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in files:
        years[path.parent.parent][path.stem] = path
    years = {year: own for year, own in years.items() if (year / _LISTS).is_dir()} or {
        root: {path.stem: path for path in files}
    }
    lists = defaultdict(list)
    for year in years:
        for path in sorted((year / _LISTS).glob("*.txt")):
            if "_" not in path.stem:  # Files such as cat_train.txt are per-class lists, not splits.
                lists[path.stem].append(path)
    if not lists:
        return in_split(files, root, split, defaults)
    chosen = []
    for listing in choose_split(lists, split, defaults, root):
        by_stem = years[listing.parents[2]]
        for number, line in lines_of(listing):
            name = PureWindowsPath(line)
            if found := by_stem.get(name.name) or by_stem.get(name.stem):
                chosen.append(found)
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
