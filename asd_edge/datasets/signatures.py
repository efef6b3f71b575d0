"""Telling a labelling tool's files by their content. Those that cannot be read are never taken for plain photos."""

import re
from pathlib import Path

from asd_runtime.common.errors import AsdError

SUFFIXES = frozenset({".csv", ".json", ".jsonl", ".manifest", ".ndjson", ".tfrecord", ".tsv", ".txt", ".xml"})

_HEAD_BYTES = 1 << 20
UNKNOWN = "an unknown format"
_JSON = (".json", ".jsonl", ".manifest", ".ndjson")
_TABLES = (".csv", ".tsv")
_LABEL_STUDIO = r'"(from_name|rectanglelabels|polygonlabels|original_width)"'
# A format's name, its files' suffixes, and patterns that all occur near a file's start. The first that fits is it.
_SIGNATURES: list[tuple[str, tuple[str, ...], tuple[str, ...]]] = [
    ("CVAT XML", (".xml",), (r"<annotations[\s>]", r"<(image|track|meta)[\s>]")),
    ("Label Studio", (".json",), (_LABEL_STUDIO,)),
    ("Label Studio's table", _JSON + _TABLES, (_LABEL_STUDIO,)),
    ("VIA", _JSON + _TABLES, (r'_via_img_metadata|shape_attributes|"via_project"|"vid_list"',)),
    ("Supervisely", _JSON, (r'"(classTitle|geometryType)"|"classes"\s*:\s*\[\s*\{[^{}]*"shape"',)),
    ("CreateML", (".json",), (r'"(image|imagefilename)"\s*:', r'"annotations?"\s*:', r'"coordinates"\s*:')),
    ("VoTT", _JSON, (r'"asset"\s*:', r'"regions"\s*:')),
    ("Roboflow CSV", _TABLES, (r"(?i)\A\W*[^\n]*filename", r"(?i)\A\W*[^\n]*xmin")),
    ("TFRecord", (".tfrecord",), ()),
    (UNKNOWN, (*_JSON, *_TABLES, ".xml"), (r"(?i)\b(bbox\w*|bndbox|bounding_?box\w*|x_?min|polygons?)\b",)),
    (UNKNOWN, (*_TABLES, ".txt"), (r"(?i)\.(jpe?g|png|bmp|webp|tiff?)\"?([ ,;\t]+\"?[\d.]+\"?){4}",)),
]


def format_of(path: Path) -> str | None:
    """None for a file that holds no boxes."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        return None
    with path.open("rb") as file:
        # Whatever the encoding, UTF-16 included, this leaves the ASCII that the patterns look for.
        head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode("latin-1").lstrip("ï»¿ÿþ")
    fitting = (row for row in _SIGNATURES if suffix in row[1] and all(re.search(each, head) for each in row[2]))
    return next((name for name, _, _ in fitting), None)


def unreadable(path: Path, format_name: str) -> AsdError:
    return AsdError(
        f"{path} holds annotations in {format_name}, which cannot be read", "Export them as COCO JSON, VOC XML or YOLO."
    )
