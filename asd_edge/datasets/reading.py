"""Recognising a dataset's format from its path."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import msgspec

from asd_edge.datasets import signatures
from asd_edge.datasets.box_table import parse_box_table
from asd_edge.datasets.coco import read_coco
from asd_edge.datasets.createml import parse_createml
from asd_edge.datasets.cvat import parse_cvat
from asd_edge.datasets.label_studio import parse_label_studio
from asd_edge.datasets.labelme import read_labelme
from asd_edge.datasets.listed import Parser, read_listed
from asd_edge.datasets.locating import choose_split, in_split, split_of
from asd_edge.datasets.model import Collector, Dataset, Format
from asd_edge.datasets.parsing import parse_json
from asd_edge.datasets.voc import is_voc, read_voc
from asd_edge.datasets.yolo import DARKNET, NAME_LISTS, read_yolo
from asd_runtime.common.errors import AsdError
from asd_runtime.pictures.folders import files_under
from asd_runtime.pictures.reading import SUFFIXES

TRAINING = ("train", "trainval")
SCORING = ("val", "test")

_YAML = (".yaml", ".yml")
_KNOWN = SUFFIXES | signatures.SUFFIXES | {".names", DARKNET, *_YAML}
_NOT_BOXES = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
_LISTED: dict[str, tuple[Format, Parser]] = {
    "CVAT XML": ("cvat", parse_cvat),
    "Label Studio": ("label-studio", parse_label_studio),
    "CreateML": ("createml", parse_createml),
    "Roboflow CSV": ("csv", parse_box_table),
}
_READABLE = ("COCO", "LabelMe", "VOC", "YOLO", *_LISTED)
_SLOW_TO_PARSE_BYTES = 8 << 20

_Outline: TypeAlias = dict[str, msgspec.Raw] | list[msgspec.Raw]


def read_dataset(path: Path, split: str | None = None, defaults: Sequence[str] = TRAINING) -> Dataset:
    """Read labelled pictures or plain photos. With no `split`, a set that has splits gives its first default."""
    if not path.exists():
        raise AsdError(f"There is no dataset at {path}", "Give a folder or an annotation file.")
    path = path.absolute()
    root, files = (path, files_under(path, _KNOWN)) if path.is_dir() else (path.parent, [path])
    found = _annotations(root, files)
    readable = {name: own for name, own in found.items() if name in _READABLE}
    if len(readable) > 1:
        both = " and ".join(f"{name} ({own[0].relative_to(root)})" for name, own in readable.items())
        raise AsdError(
            f"{path} holds more than one dataset: {both}", "Give the file or the folder of the one you mean."
        )

    for name, own in readable.items():
        if name == "COCO":
            return read_coco(_one_of(own, root, split, defaults))
        if name == "YOLO":
            return read_yolo(root, own[0], split, defaults)
        if name == "VOC":
            return read_voc(root, own, split, defaults)
        if name == "LabelMe":
            return read_labelme(root, own, split, defaults)
        return read_listed(*_LISTED[name], root, own, split, defaults)
    for name, own in found.items():
        raise signatures.unreadable(own[0], name)

    if not (photos := _ending(files, *SUFFIXES)):
        raise AsdError(f"{path} holds no dataset", "Give a labelling tool's export, or a folder of photos.")
    collector = Collector("photos")
    for photo in in_split(photos, root, split, defaults):
        collector.add(photo, [])
    return collector.dataset(path)


def _annotations(root: Path, files: list[Path]) -> dict[str, list[Path]]:
    """The files of each format that is there, by its name."""
    found: dict[str, list[Path]] = defaultdict(list)
    for file in _ending(files, *signatures.SUFFIXES - {".txt"}):
        if file.suffix.lower() == ".xml" and file.parent in {each.parent for each in found.get("VOC", [])[-1:]}:
            found["VOC"].append(file)  # There may be thousands, and the reader checks each.
        elif name := _format_of(file):
            found[name].append(file)

    texts = _ending(files, ".txt")
    has_text_labels = bool({file.stem for file in texts} & {photo.stem for photo in _ending(files, *SUFFIXES)})
    if not found and not has_text_labels:
        found |= {name: [file] for file in texts if (name := signatures.format_of(file))}
    if has_text_labels or not found:
        if description := _yolo_description(root, files):
            found["YOLO"] = [description]
        elif has_text_labels and not found:
            raise AsdError(f"{root} has YOLO labels but no class names", "Add classes.txt, with one name per line.")
    return found


def _format_of(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix == ".json" and path.name.startswith(_NOT_BOXES):
        return None
    by_signature = signatures.format_of(path)
    if suffix == ".json" and by_signature not in _LISTED:
        return _json_format(path, by_signature)
    if suffix == ".xml" and by_signature not in _LISTED and is_voc(path):
        return "VOC"
    return by_signature


def _json_format(path: Path, by_signature: str | None) -> str | None:
    """Only the outermost keys are decoded. A list is some tool's results."""
    if path.name.startswith("instances_") and path.stat().st_size > _SLOW_TO_PARSE_BYTES:
        return "COCO"
    outline: _Outline = parse_json(path, _Outline, "annotation")  # type: ignore[arg-type]
    keys = set(outline) if isinstance(outline, dict) else set()
    if "shapes" in keys:
        return "LabelMe"
    # Other tools use the word `annotations` too.
    is_coco = "images" in keys or ("annotations" in keys and by_signature in (None, signatures.UNKNOWN))
    return "COCO" if is_coco else by_signature


def _ending(files: list[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def _one_of(files: list[Path], root: Path, split: str | None, defaults: Sequence[str]) -> Path:
    if len(files) == 1 and not split:
        return files[0]
    found = [split_of(file.relative_to(root)) for file in files]
    names = [name if name and found.count(name) == 1 else file.stem for name, file in zip(found, files, strict=True)]
    return choose_split(dict(zip(names, files, strict=True)), split, defaults, root)


def _yolo_description(root: Path, files: list[Path]) -> Path | None:
    """The file with the class names: under `root`, or just above it where `root` is one split's folder."""
    above = [folder / name for folder in list(root.parents)[:2] for name in ("data.yaml", *NAME_LISTS)]
    inside = [file for file in files if file.suffix.lower() in (*_YAML, DARKNET, ".names") or file.name in NAME_LISTS]
    inside.sort(
        key=lambda file: (
            len(file.parts),
            file.suffix.lower() not in _YAML,
            file.suffix != DARKNET,
            file.stem != "data",
        )
    )
    has_labels = any(file.suffix == ".txt" for file in files) or "images" in root.parts[-2:]
    return next((file for file in (*inside, *(above if has_labels else ())) if file.is_file()), None)
