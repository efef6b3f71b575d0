"""Cutting time into intervals that follow the local clock, also on the days when that is changed."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np
from dateutil.relativedelta import relativedelta

from asd_runtime.common.arrays import Array
from asd_runtime.common.errors import AsdError
from asd_runtime.common.times import midnight

MOST_INTERVALS = 1_000_000
_DAY, _HOUR = 86400, 3600
_UNITS = {
    "s|secs?|seconds?": (1, 0),
    "m|mins?|minutes?": (60, 0),
    "h|hrs?|hours?": (_HOUR, 0),
    "d|days?": (_DAY, 0),
    "w|weeks?": (7 * _DAY, 0),
    "months?": (0, 1),
    "y|years?": (0, 12),
}


@dataclass(frozen=True)
class Step:
    """An interval's length: part of a day, whole days, or months."""

    seconds: int
    months: int = 0

    @classmethod
    def parse(cls, text: str) -> "Step":
        for unit, (seconds, months) in _UNITS.items():
            if match := re.fullmatch(rf"([1-9]\d{{0,2}})? ?(?:{unit})", text.strip().lower()):
                step = cls(int(match[1] or 1) * seconds, int(match[1] or 1) * months)
                if step.seconds < _DAY or step.seconds % _DAY == 0:
                    return step
        raise AsdError(f"Cannot read the interval {text!r}", "Write it as in 30s, 15min, 1h, 1d, 1w or 1month.")


def edges_over(spans: Array, step: Step) -> Array:
    """The intervals' edges, in UTC epoch seconds, over `spans` of starts and ends.

    Where the steps are short, days that no span touches are left as one interval.
    """
    if not len(spans):
        return np.zeros(0)
    if step.months or step.seconds >= _DAY:
        return _long_edges(date.fromtimestamp(spans.min()), spans.max(), step)
    ranges = {tuple(date.fromtimestamp(utc).toordinal() for utc in span) for span in spans.tolist()}
    days = {day for first, last in ranges for day in range(first, last + 1)}
    if len(days) * _DAY / step.seconds > MOST_INTERVALS:
        raise AsdError(f"That would be over {MOST_INTERVALS:,} intervals", "Make them longer, or the period shorter.")
    return np.unique(np.concatenate([_edges_of_day(date.fromordinal(day), step.seconds) for day in days]))


def _edges_of_day(day: date, seconds: int) -> Array:
    start, end = midnight(day), midnight(day + timedelta(1))
    if end - start == _DAY:
        return np.append(np.arange(start, end, seconds), end)
    # The clock is changed today. A time that comes twice is two edges, and one that is skipped is none.
    edges = [start, end]
    for offset in range(0, _DAY, seconds):
        wall = datetime(day.year, day.month, day.day) + timedelta(seconds=offset)
        if seconds > _HOUR:
            edges.append(wall.timestamp())
        else:
            both = wall.timestamp(), wall.replace(fold=1).timestamp()
            edges += [utc for utc in both if datetime.fromtimestamp(utc) == wall]
    return np.array(edges)


def _long_edges(day: date, end: float, step: Step) -> Array:
    """Weeks start on Monday, and quarters and years in January."""
    if step.months:
        day = day.replace(month=day.month - (day.month - 1) % min(step.months, 12), day=1)
    elif step.seconds % (7 * _DAY) == 0:
        day -= timedelta(day.weekday())
    edges = [midnight(day)]
    while edges[-1] <= end:
        day += relativedelta(months=step.months, days=step.seconds // _DAY)
        edges.append(midnight(day))
    return np.array(edges)
