"""What is common to formats in which a file lists pictures by name, each with its boxes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from logging import getLogger
from pathlib import Path
from typing import NamedTuple, TypeAlias

from asd_edge.datasets.locating import PictureIndex, choose_split, split_of
from asd_edge.datasets.model import Box, Collector, Dataset, Format

log = getLogger(__name__)

_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-(?=[^/]+$)")  # Label Studio puts it before an uploaded file's name.


class Listed(NamedTuple):
    picture: str  # as it is written
    boxes: list[Box]
    size: tuple[float, float] = (0, 0)  # if it is stated
    subset: str = ""
    normalised: bool = False


Parser: TypeAlias = Callable[[Path], Iterable[Listed]]


def read_listed(
    format: Format, parse: Parser, root: Path, files: Sequence[Path], split: str | None, defaults: Sequence[str]
) -> Dataset:
    """A picture's split is what its entry says, or else the path of its annotation file, or else its own."""
    beside = root.name.lower().startswith(("annotation", "label"))
    pictures, missing = PictureIndex(root, *[root.parent] * beside), []
    splits: dict[str, dict[Path, Listed]] = defaultdict(dict)
    for file in files:
        for entry in parse(file):
            found = pictures.find(entry.picture, file) or pictures.find(_UPLOAD_PREFIX.sub("", entry.picture), file)
            if not found:
                missing.append(entry.picture)
                continue
            # A file that is named after its picture says nothing by its name.
            own_path = file.parent if file.stem == found.stem else file
            folder = found.parent.relative_to(root if found.is_relative_to(root) else root.parent)
            name = split_of(Path(entry.subset)) or split_of(own_path.relative_to(root)) or split_of(folder)
            splits[name or ""][found] = entry
    if missing:
        log.warning("Left out %d pictures of %s that are missing, the first %s.", len(missing), root, missing[0])

    named = {name: entries for name, entries in splits.items() if name}
    if named and "" in splits:
        named.setdefault("train", {}).update(splits[""])
    collector = Collector(format)
    for path, entry in (choose_split(named, split, defaults, root) if named or split else splits[""]).items():
        collector.add(path, entry.boxes, entry.size, normalised=entry.normalised)
    return collector.dataset(root)
