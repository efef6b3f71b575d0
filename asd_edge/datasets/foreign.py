"""Recognising annotations that cannot be read, so that their pictures are never taken for plain photos."""

import re
from collections.abc import Iterable
from pathlib import Path

from asd_runtime.common.errors import AsdError

SUFFIXES = frozenset({".csv", ".json", ".jsonl", ".manifest", ".ndjson", ".tfrecord", ".tsv", ".txt", ".xml"})

_HEAD_BYTES = 1 << 20
_UNKNOWN = "an unknown format"
_JSON = (".json", ".jsonl", ".manifest", ".ndjson")
_TABLES = (".csv", ".tsv")
# A format's name, its files' suffixes, and patterns that all occur near a file's start. The first that fits is it.
_SIGNATURES: list[tuple[str, tuple[str, ...], tuple[str, ...]]] = [
    ("CVAT XML", (".xml",), (r"<annotations[\s>]", r"<(image|track|meta)[\s>]")),
    ("Label Studio", _JSON + _TABLES, (r'"(from_name|rectanglelabels|polygonlabels|original_width)"',)),
    ("VIA", _JSON + _TABLES, (r'_via_img_metadata|shape_attributes|"via_project"|"vid_list"',)),
    ("Supervisely", _JSON, (r'"(classTitle|geometryType)"|"classes"\s*:\s*\[\s*\{[^{}]*"shape"',)),
    ("CreateML", _JSON, (r'"(image|imagefilename)"\s*:', r'"annotations?"\s*:', r'"coordinates"\s*:')),
    ("VoTT", _JSON, (r'"asset"\s*:', r'"regions"\s*:')),
    ("Roboflow CSV", _TABLES, (r"\A[^\n]*filename", r"\A[^\n]*xmin")),
    ("TFRecord", (".tfrecord",), ()),
    (_UNKNOWN, (*_JSON, *_TABLES, ".xml"), (r"(?i)\b(bbox\w*|bndbox|bounding_?box\w*|x_?min|polygons?)\b",)),
    (_UNKNOWN, (*_TABLES, ".txt"), (r"(?i)\.(jpe?g|png|bmp|webp|tiff?)\"?([ ,;\t]+\"?[\d.]+\"?){4}",)),
]


def refuse_foreign(files: Iterable[Path], *, by_name_only: bool = False) -> None:
    """Raise if any of these files holds boxes or, `by_name_only`, is in a format that is known by name."""
    signatures = [row for row in _SIGNATURES if row[0] != _UNKNOWN or not by_name_only]
    for path in files:
        suffix = path.suffix.lower()
        if suffix not in SUFFIXES:
            continue
        with path.open("rb") as file:
            # Whatever the encoding, UTF-16 included, this leaves the ASCII that the patterns look for.
            head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode("latin-1")
        for name, suffixes, patterns in signatures:
            if suffix in suffixes and all(re.search(pattern, head) for pattern in patterns):
                raise AsdError(
                    f"{path} holds annotations in {name}, which cannot be read",
                    "Export them as COCO JSON, VOC XML, YOLO or LabelMe.",
                )
