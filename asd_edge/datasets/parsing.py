"""Typed reading of the structured text files that users bring."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar
from xml.etree.ElementTree import Element, ParseError

import msgspec
from defusedxml import ElementTree

from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import read_text

Parsed = TypeVar("Parsed")


def parse_json(path: Path, kind: type[Parsed], format_name: str) -> Parsed:
    try:
        return msgspec.json.decode(read_text(path, limits.ANNOTATION_BYTES), type=kind, strict=False)
    except msgspec.DecodeError as error:
        raise AsdError(f"{path} is not valid {format_name} JSON: {error}", "Correct it or export it again.") from error
    except RecursionError as error:
        raise too_deep(path) from error


@contextmanager
def parsing_xml(path: Path, format_name: str, limit_bytes: int = limits.XML_BYTES) -> Iterator[Element]:
    """What goes wrong inside the block is blamed on the file too."""
    if path.stat().st_size > limit_bytes:
        raise AsdError(f"{path} is larger than the limit of {limit_bytes >> 20} MiB", "Export it in smaller parts.")
    try:
        yield ElementTree.fromstring(path.read_bytes())
    except (ParseError, ValueError, LookupError) as error:
        raise AsdError(f"{path} is not valid {format_name} XML: {error}", "Correct it or export it again.") from error


def too_deep(path: Path) -> AsdError:
    return AsdError(f"{path} is nested hundreds of levels deep", "Export it again.")


def lines_of(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, trimmed, each with its number."""
    numbered = enumerate(read_text(path, limits.ANNOTATION_BYTES).splitlines(), start=1)
    return [(number, line.strip()) for number, line in numbered if line.strip()]
