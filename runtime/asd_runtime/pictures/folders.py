"""The files of a folder, as its owner sees them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from asd_runtime.pictures.reading import SUFFIXES

_LITTER = (".", "__MACOSX", "@eaDir")  # hidden, or left by an archiver or a NAS


def files_under(folder: Path, suffixes: frozenset[str] | None = SUFFIXES) -> list[Path]:
    """Files at any depth, in the order a person would number them. None for `suffixes` takes every kind."""
    root = folder.resolve()
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [
            name for name in folders if not name.startswith(_LITTER) and not _leads_back(Path(parent, name), root)
        ]
        found += [Path(parent, name) for name in names if not name.startswith(_LITTER)]
    wanted = (path for path in found if suffixes is None or path.suffix.lower() in suffixes)
    return in_natural_order(wanted)


def in_natural_order(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=_natural_order)


def _leads_back(folder: Path, root: Path) -> bool:
    """Datasets often link to pictures kept elsewhere. A link to what is walked anyway would repeat it, or never end."""
    if not folder.is_symlink():
        return False
    target = folder.resolve()
    return target.is_relative_to(root) or any(parent.resolve().is_relative_to(target) for parent in folder.parents)


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(path)))]
