"""Finding the picture that an annotation names, and the split that a path belongs to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import TypeVar
from unicodedata import normalize

from asd_runtime.common.errors import AsdError
from asd_runtime.pictures.folders import files_under
from asd_runtime.pictures.reading import SUFFIXES

Item = TypeVar("Item")

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class NoSuchSplitError(AsdError):
    """The dataset is readable, but not in the part that was asked for."""


def _key(text: str) -> str:
    return normalize("NFKC", text).casefold()


class PictureIndex:
    """Annotations hold paths from another machine, so pictures are looked up by name under the dataset's folder."""

    def __init__(self, *roots: Path) -> None:
        self._roots = list(roots)  # Each is searched only if the ones before it lack a picture.
        self._by_stem: dict[str, list[Path]] = defaultdict(list)

    def find(self, written: str, annotation: Path) -> Path | None:
        named = PureWindowsPath(written.strip())  # takes both kinds of slash
        stem = _key(named.stem if named.suffix.lower() in SUFFIXES else named.name)
        while stem not in self._by_stem and self._roots:
            for path in files_under(self._roots.pop(0)):
                if path not in self._by_stem[_key(path.stem)]:
                    self._by_stem[_key(path.stem)].append(path)
        found = self._by_stem.get(stem, [])
        if len(found) <= 1:
            return found[0] if found else None

        def likeness(path: Path) -> tuple[int, int, int, bool]:
            shared = _shared_start(path.parent.parts[::-1], named.parent.parts[::-1])
            same_split = split_of(path.relative_to(path.parents[1])) == split_of(Path(*annotation.parts[-2:]))
            return shared, _shared_start(path.parts, annotation.parts), same_split, _key(path.name) == _key(named.name)

        first, second = sorted(found, key=likeness, reverse=True)[:2]
        if likeness(first) == likeness(second):
            raise AsdError(f"{annotation} names {written}, which could be {first} or {second}", "Rename one of them.")
        return first


def _shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if _key(x) != _key(y)), min(len(a), len(b)))


def split_of(relative: Path) -> str | None:
    """The split that a path names, as in `valid/a.json` or `instances_train2017.json`."""
    words = (word.rstrip("0123456789") for part in relative.parts for word in _words(part))
    return next((_SPLITS[word] for word in words if word in _SPLITS), None)


def _words(part: str) -> list[str]:
    return part.lower().replace("-", "_").replace(".", "_").split("_")


def canonical_split(name: str) -> str:
    return _SPLITS.get(name.lower(), name.lower())


def choose_split(splits: dict[str, Item], wanted: str | None, defaults: Sequence[str], source: Path) -> Item:
    """The split asked for or, with none asked for, the first default that exists."""
    known = {canonical_split(name): item for name, item in splits.items()}
    for name in [wanted] if wanted else [*defaults, *(known if len(known) == 1 else ())]:
        if canonical_split(name) in known:
            return known[canonical_split(name)]
    cause = f"{source} has no split {wanted!r}" if wanted else f"{source} has several splits"
    raise NoSuchSplitError(cause, f"Give --split with one of: {', '.join(splits)}." if splits else "Leave out --split.")


def in_split(files: Iterable[Path], root: Path, wanted: str | None, defaults: Sequence[str]) -> list[Path]:
    """The files of one split, where folders name the splits. All of them where none does."""
    files = list(files)
    splits: dict[str, list[Path]] = defaultdict(list)
    for path in files:
        if name := split_of(path.parent.relative_to(root)):
            splits[name].append(path)
    return choose_split(splits, wanted, defaults, root) if splits or wanted else files
