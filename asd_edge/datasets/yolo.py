"""YOLO text labels, with their names in `data.yaml`, `classes.txt` or Darknet's files."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from asd_edge.datasets.locating import PictureIndex, choose_split, in_split
from asd_edge.datasets.model import Box, Collector, Dataset
from asd_edge.datasets.parsing import lines_of, too_deep
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import read_text
from asd_runtime.pictures.folders import files_under
from asd_runtime.pictures.reading import SUFFIXES

NAME_LISTS = ("classes.txt", "obj.names", "classes.names")
DARKNET = ".data"
_SPLITS = ("train", "val", "valid", "test")


def read_yolo(root: Path, description: Path, split: str | None, defaults: Sequence[str]) -> Dataset:
    """Read the pictures under `root`. `description` is the YAML file, Darknet's `.data` file or the list of names."""
    settings = _settings(description)
    names = _names(description, settings)
    splits = {key: settings[key] for key in _SPLITS if settings.get(key)}
    if splits and description.is_relative_to(root):
        listed = choose_split(splits, split, defaults, description)
        entries = listed if isinstance(listed, list) else [listed]
        pictures = [path for entry in entries for path in _listed(description, settings.get("path", ""), entry)]
    else:
        pictures = in_split(files_under(root), root, split, defaults)
    labels = [_label_file(picture) for picture in pictures]
    if pictures and not any(labels):
        raise AsdError(f"No picture of {root} has a label file", "Put each beside its picture, or under labels/.")
    collector = Collector("yolo", names.values(), description)
    for picture, label in zip(pictures, labels, strict=True):
        boxes = _boxes(label, names, pose="kpt_shape" in settings) if label else []
        collector.add(picture, boxes, normalised=True)
    return collector.dataset(root)


def _settings(path: Path) -> dict[str, Any]:
    """With the keys of a `data.yaml`."""
    if path.suffix == DARKNET:
        pairs = (line.partition("=") for _, line in lines_of(path) if not line.startswith("#"))
        given = {key.strip(): value.strip() for key, _, value in pairs}
        return given | ({"names": _name_list(_located(path, "", given["names"]))} if given.get("names") else {})
    if path.suffix.lower() in (".txt", ".names"):
        lists = (path.with_name(f"{split}.txt") for split in _SPLITS)
        return {"names": _name_list(path)} | {each.stem: each.name for each in lists if _lists_pictures(each)}
    return _yaml_settings(path)


def _name_list(path: Path) -> list[str]:
    return [line for _, line in lines_of(path)]


def _lists_pictures(path: Path) -> bool:
    """`train.txt` may as well hold the boxes of `train.jpg`."""
    return path.is_file() and any(Path(line).suffix.lower() in SUFFIXES for _, line in lines_of(path)[:1])


def _yaml_settings(path: Path) -> dict[str, Any]:
    try:
        # This loader leaves every scalar as text, so that a class called "no" or "007" keeps its name.
        settings = yaml.load(read_text(path, limits.SETTINGS_BYTES), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise AsdError(f"{path} is not valid YAML: {error}", "Correct it.") from error
    except RecursionError as error:
        raise too_deep(path) from error
    return settings if isinstance(settings, dict) else {}


def _names(path: Path, settings: dict[str, Any]) -> dict[int, str]:
    names = settings.get("names")
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(key.isdecimal() and isinstance(n, str) for key, n in names.items()):
        raise AsdError(f"{path} does not list the class names", "Add a line such as `names: [cat, dog]`.")
    return {index: names[key] for index, key in sorted((int(key), key) for key in names)}


def _listed(description: Path, base: object, entry: object) -> list[Path]:
    """The pictures of one split."""
    if not isinstance(base, str) or not isinstance(entry, str):
        raise AsdError(f"{description} gives a split that is not a path", "Write it as `train: images/train`.")
    place = _located(description, base, entry)
    if place.is_dir():
        return files_under(place)
    index = PictureIndex(description.parent)
    return [index.find(line, place) or place.parent / line for _, line in lines_of(place)]


def _located(description: Path, base: str, entry: str) -> Path:
    """Paths were often written on another machine, so their ends are tried too."""
    written = PureWindowsPath(base, entry)
    tails = (description.parent.joinpath(*written.parts[start:]) for start in range(1, len(written.parts)))
    place = next((path for path in (description.parent / written.as_posix(), *tails) if path.exists()), None)
    if place is None:
        raise AsdError(f"{description} points to {entry}, which does not exist", "Correct the path.")
    return place


def _label_file(picture: Path) -> Path | None:
    parts = picture.with_suffix(".txt").parts
    mirrored = (
        Path(*parts[:index], folder, *parts[index + 1 :])
        for index in reversed(range(len(parts) - 1))
        if parts[index].lower() in ("images", "jpegimages")
        for folder in ("labels", "Labels")
    )
    return next((path for path in (*mirrored, Path(*parts)) if path.is_file()), None)


def _boxes(path: Path, names: dict[int, str], *, pose: bool) -> list[Box]:
    boxes = []
    for number, line in lines_of(path):
        if line.startswith("#"):
            continue
        try:
            boxes.append(_box(line, names, pose=pose))
        except ValueError as error:
            raise AsdError(
                f"{path}, line {number}: {error}", "Write each row as `class x y width height`, from 0 to 1."
            ) from error
    return boxes


def _box(line: str, names: dict[int, str], *, pose: bool) -> Box:
    index, *values = map(float, line.split())
    if index not in names:
        raise ValueError(f"class {index:g} is not among the {len(names)} names")
    if len(values) < 4:
        raise ValueError(f"{len(values) + 1} numbers are too few")
    # A keypoint's visibility is 0, 1 or 2, in every third place.
    keypoints = len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2}
    if len(values) <= 5 or pose or keypoints:  # The fifth value, if any, is a confidence.
        x, y, width, height = values[:4]
        xyxy = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    else:
        xs, ys = values[: len(values) - 1 : 2], values[1::2]
        xyxy = min(xs), min(ys), max(xs), max(ys)
    if max(map(abs, xyxy)) > 2:
        raise ValueError("the coordinates look like pixels")
    return Box(names[int(index)], xyxy)
