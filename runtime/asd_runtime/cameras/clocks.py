"""When a recording was made: from its name, from its metadata, or else from when its file was last written."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from dateutil.parser import isoparse

# As in 2027-01-05_14-30-00, 20270105T143000Z, or a folder for the day with 14.30.00.mp4 in it.
_DATE_AND_TIME = re.compile(
    r"(?<!\d)(20\d\d)[-_./]?(\d\d)[-_./]?(\d\d)(?:\D{0,4}?)(\d\d)[-_.:h/]?(\d\d)(?:[-_.:m]?(\d\d)(?:\d{3})?)?(Z?)(?!\d)"
)
_EPOCH_SECONDS = re.compile(r"(?<!\d)(1[2-9]\d{8})(?:\d{3})?(?!\d)")
_EARLIEST = datetime(2001, 1, 2, tzinfo=timezone.utc).timestamp()  # A camera whose clock was never set says less.
FOLLOWS_ON_SECONDS = 1.5  # Names and metadata hold whole seconds.


@dataclass(frozen=True)
class Recorded:
    """What is known of one file."""

    path: Path
    seconds: float
    created: str | None = None  # in its metadata


@dataclass(frozen=True)
class Timeline:
    order: list[int]  # the files' positions, earliest first
    starts: list[float]  # in that order, as UTC epoch seconds
    origin: str  # where the clock comes from, in words


def timeline_of(files: Sequence[Recorded], start_time: float | None) -> Timeline:
    """With a `start_time`, the earliest file starts then, and the others keep their distances from it."""
    readers: dict[str, Callable[[Recorded], float | None]] = {"names": _from_name, "metadata": _from_metadata}
    for origin, read in readers.items():
        starts = [start for start in map(read, files) if start is not None]
        # Files that were cut from one often all carry its time.
        if len(set(starts)) == len(files):
            return _lined_up(files, starts, start_time, f"the {origin} of the files")

    starts, elapsed = [], 0.0
    for file in files:
        starts.append(files[0].path.stat().st_mtime - files[0].seconds + elapsed)
        elapsed += file.seconds
    return _lined_up(files, starts, start_time, "when the first file was last written. --start-time gives a surer one")


def _lined_up(files: Sequence[Recorded], stated: Sequence[float], start_time: float | None, origin: str) -> Timeline:
    """A file that starts about where the last one ends follows on exactly."""
    order = sorted(range(len(files)), key=stated.__getitem__)
    shift = 0 if start_time is None else start_time - stated[order[0]]
    starts, last_end = [], None
    for index in order:
        start = stated[index] + shift
        starts.append(last_end if last_end is not None and abs(start - last_end) <= FOLLOWS_ON_SECONDS else start)
        last_end = starts[-1] + files[index].seconds
    return Timeline(order, starts, origin if start_time is None else "--start-time")


def _from_name(file: Recorded) -> float | None:
    """In local time, unless it ends in Z."""
    for depth in (1, 2, 3, 4):
        text = "/".join(file.path.absolute().with_suffix("").parts[-depth:])
        for match in _DATE_AND_TIME.finditer(text):
            if match.end() > len(text) - len(file.path.stem) and (start := _moment(match)):
                return start
    epoch = _EPOCH_SECONDS.search(file.path.stem)
    return float(epoch[1]) if epoch else None


def _moment(match: re.Match[str]) -> float | None:
    year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc if match[7] else None).timestamp()
    except ValueError:
        return None


def _from_metadata(file: Recorded) -> float | None:
    try:
        start = isoparse((file.created or "").strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        return None
    return start if start > _EARLIEST else None
