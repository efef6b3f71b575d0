"""Class names as people type them."""

import re
import unicodedata
from collections.abc import Iterable

from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError

# Pascal VOC's names are widely copied. Three run words together, and COCO spells four differently.
_RUN_TOGETHER = {"diningtable": "dining table", "pottedplant": "potted plant", "tvmonitor": "tv monitor"}
_SYNONYMS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tv monitor": "tv"}


def clean_name(name: str) -> str:
    """The name as it is stored and shown: composed, trimmed, and with single spaces."""
    if not isinstance(name, str):
        raise AsdError(f"A class name must be text, not {type(name).__name__}", "Add one name at a time.")
    if len(name) > limits.NAME_CHARACTERS:
        raise AsdError(f"{name[:30]!r}… is over {limits.NAME_CHARACTERS} characters long", "Shorten it.")
    cleaned = " ".join(unicodedata.normalize("NFC", name.replace("\ufeff", "").replace("\u200b", "")).split())
    if not cleaned:
        raise AsdError("A class name is empty", "Give a name, such as scooter.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in cleaned):
        raise AsdError(f"The name {name!a} holds a control character or broken text", "Type it again.")
    return cleaned


def name_key(name: str) -> str:
    """Equal for two spellings of one name: `Traffic_Light` and `traffic light`."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def as_words(name: str) -> str:
    """The name as one would say it."""
    return _RUN_TOGETHER.get(name_key(name)) or " ".join(name.replace("_", " ").split()) or name


def synonym_key(name: str) -> str:
    """Like `name_key`, and also equal for VOC's and COCO's names of one class."""
    key = name_key(as_words(name))
    return _SYNONYMS.get(key, key)


def distinct(names: Iterable[str]) -> list[str]:
    """The first spelling of each name, in order."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(name_key(name), name)
    return list(first.values())


def split_names(typed: Iterable[str]) -> list[str]:
    """Names from entries such as `"person, car"`."""
    names = []
    for entry in typed:
        parts = [part for part in re.split(r"[,;，、\n]", entry) if part.strip()]
        names += [clean_name(part) for part in parts or [""]]
    return distinct(names)
