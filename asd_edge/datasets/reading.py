"""Recognising a dataset's format from its path."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import msgspec

from asd_edge.datasets import foreign
from asd_edge.datasets.coco import read_coco
from asd_edge.datasets.labelme import read_labelme
from asd_edge.datasets.locating import choose_split, in_split, split_of
from asd_edge.datasets.model import Collector, Dataset
from asd_edge.datasets.parsing import parse_json
from asd_edge.datasets.voc import is_voc, read_voc
from asd_edge.datasets.yolo import NAME_LISTS, read_yolo
from asd_runtime.common.errors import AsdError
from asd_runtime.pictures.folders import files_under
from asd_runtime.pictures.reading import SUFFIXES

TRAINING = ("train", "trainval")
SCORING = ("val", "test")

_YAML = (".yaml", ".yml")
_KNOWN = SUFFIXES | foreign.SUFFIXES | {".names", *_YAML}
_NOT_BOXES = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")

_Outline: TypeAlias = dict[str, msgspec.Raw] | list[msgspec.Raw]


def read_dataset(path: Path, split: str | None = None, defaults: Sequence[str] = TRAINING) -> Dataset:
    """Read COCO, VOC, YOLO, LabelMe or plain photos. With no `split`, a set that has splits gives its first default."""
    if not path.exists():
        raise AsdError(f"There is no dataset at {path}", "Give a folder or an annotation file.")
    path = path.absolute()
    root, files = (path, files_under(path, _KNOWN)) if path.is_dir() else (path.parent, [path])

    def ending(*suffixes: str) -> list[Path]:
        return [file for file in files if file.suffix.lower() in suffixes]

    documents = [file for file in ending(".json") if not file.name.startswith(_NOT_BOXES)]
    coco = []
    # Files named for another split are never opened: COCO's training annotations take seconds to parse.
    named = {name: file for file in documents if (name := split_of(file.relative_to(root)))}
    if len(named) == len(documents) > 1:
        chosen = choose_split(named, split, defaults, path)
        if _json_format(chosen) == "coco":
            return read_coco(chosen)
    for file in documents:
        kind = _json_format(file)
        if kind == "labelme":
            return read_labelme(root, documents, split, defaults)
        if kind == "coco":
            coco.append(file)
    if coco:
        return read_coco(_one_of(coco, root, split, defaults))
    if any(map(is_voc, xml := ending(".xml"))):
        return read_voc(root, xml, split, defaults)
    photos = ending(*SUFFIXES)
    has_text_labels = bool({file.stem for file in ending(".txt")} & {photo.stem for photo in photos})
    if not has_text_labels:
        foreign.refuse_foreign(files)
    if description := _yolo_description(root, files):
        return read_yolo(root, description, split, defaults)
    if has_text_labels:
        raise AsdError(f"{path} has YOLO labels but no class names", "Add classes.txt, with one name per line.")
    if not photos:
        raise AsdError(f"{path} holds no dataset", "Give COCO JSON, VOC XML, YOLO, LabelMe or a folder of photos.")
    collector = Collector("photos")
    for photo in in_split(photos, root, split, defaults):
        collector.add(photo, [])
    return collector.dataset(path)


def _json_format(path: Path) -> str | None:
    """Only the outermost keys are decoded. A list is some tool's results."""
    outline: _Outline = parse_json(path, _Outline, "annotation")  # type: ignore[arg-type]
    keys = set(outline) if isinstance(outline, dict) else set()
    if "shapes" in keys:
        return "labelme"
    if "annotations" in keys and "images" not in keys:  # Other tools use that word too.
        foreign.refuse_foreign([path], by_name_only=True)
    return "coco" if keys & {"images", "annotations"} else None


def _one_of(files: list[Path], root: Path, split: str | None, defaults: Sequence[str]) -> Path:
    if len(files) == 1 and not split:
        return files[0]
    found = [split_of(file.relative_to(root)) for file in files]
    names = [name if name and found.count(name) == 1 else file.stem for name, file in zip(found, files, strict=True)]
    return choose_split(dict(zip(names, files, strict=True)), split, defaults, root)


def _yolo_description(root: Path, files: list[Path]) -> Path | None:
    """The file with the class names: under `root`, or just above it where `root` is one split's folder."""
    above = [folder / name for folder in list(root.parents)[:2] for name in ("data.yaml", *NAME_LISTS)]
    inside = [file for file in files if file.suffix.lower() in _YAML or file.name in NAME_LISTS]
    inside.sort(key=lambda file: (len(file.parts), file.suffix.lower() not in _YAML, file.stem != "data"))
    has_labels = any(file.suffix == ".txt" for file in files) or "images" in root.parts[-2:]
    return next((file for file in (*inside, *(above if has_labels else ())) if file.is_file()), None)
