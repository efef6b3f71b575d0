"""A report as CSV, as JSON or as a table. An interval that was not watched has no row."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from asd_edge.reports.tallying import OCCUPANCY, Report
from asd_edge.tables import table
from asd_runtime.common.times import local_text

COUNT_COLUMNS = ("start", "end", "source", "counter", "name", "direction", "count")
OCCUPANCY_COLUMNS = ("start", "end", "source", "counter", "watched_seconds", *OCCUPANCY)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MOST_TABLE_ROWS = 2000


def counts_csv(report: Report) -> str:
    """A year has millions of rows, so each interval and each series is turned into text once."""
    lines = [_csv_line(COUNT_COLUMNS)] + [_csv_line(("", "", *tally, total)) for tally, total in report.undated]
    periods = [f"{start},{end}," for start, end in _periods(report)]
    labels = [_csv_line(key).removesuffix("\n") for key in _series_of(report)]
    lines += [f"{periods[interval]}{labels[series]},{count}\n" for interval, series, count in _cells(report)]
    return "".join(lines)


def occupancy_csv(report: Report) -> str:
    return "".join(map(_csv_line, [OCCUPANCY_COLUMNS, *_occupancy_rows(report)]))


def for_spreadsheets(text: str) -> bytes:
    """Without a byte-order mark, Excel would garble every name that is not ASCII."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def as_json(report: Report) -> dict[str, Any]:
    return {
        "counts": [dict(zip((*COUNT_COLUMNS, "watched_seconds"), row, strict=True)) for row in _count_rows(report)],
        "occupancy": [dict(zip(OCCUPANCY_COLUMNS, row, strict=True)) for row in _occupancy_rows(report)],
    }


def as_table(report: Report, *, only_occupancy: bool = False) -> str:
    """Of a long report, the last intervals."""
    width = len(_series_of(report))
    known = np.flatnonzero(np.any([each.is_known for each in report.counters], axis=0)) if width else np.zeros(0, int)
    shown = known[-max(1, _MOST_TABLE_ROWS // max(width, 1)) :]
    first, parts = int(shown[0]) if len(shown) else 0, []
    if not only_occupancy:
        rows = [(start or "undated", *rest) for start, _, *rest in _count_rows(report, first)]
        parts.append(table(("start", *COUNT_COLUMNS[2:], "watched s"), rows, ".0f"))
    if rows := [(start, *rest) for start, _, *rest in _occupancy_rows(report, first)]:
        titles = [title.replace("_seconds", " s").replace("_", " ") for title in OCCUPANCY_COLUMNS[2:]]
        parts.append(table(("start", *titles), rows, "g"))
    if len(shown) < len(known):
        parts.append(f"These are the last {len(shown)} of {len(known)} intervals. --csv gives them all.")
    return "\n\n".join(parts)


def _periods(report: Report) -> list[tuple[str, str]]:
    return list(pairwise(map(local_text, report.edges.tolist())))


def _series_of(report: Report) -> list[tuple[str, str, str, str]]:
    return [(each.source, each.counter, *key) for each in report.counters for key in each.series]


def _cells(report: Report, first: int = 0) -> Iterator[tuple[int, int, int]]:
    """The interval, the series and the count of each row, in order of time."""
    if not report.counters:
        return iter(())
    counts = np.hstack([np.where(each.is_known[:, None], each.counts, -1) for each in report.counters])
    counts[:first] = -1
    intervals, series = np.nonzero(counts >= 0)
    return zip(intervals.tolist(), series.tolist(), counts[intervals, series].tolist(), strict=True)


def _count_rows(report: Report, first: int = 0) -> Iterator[tuple[object, ...]]:
    """With the seconds that were watched as a last column."""
    yield from ((None, None, *tally, total, None) for tally, total in report.undated)
    periods, labels = _periods(report), _series_of(report)
    watched = [each.watched for each in report.counters for _ in each.series]
    for interval, series, count in _cells(report, first):
        yield *periods[interval], *labels[series], count, round(float(watched[series][interval]), 1)


def _occupancy_rows(report: Report, first: int = 0) -> list[tuple[object, ...]]:
    periods, rows = _periods(report), []
    for each in report.counters:
        if each.occupancy is not None:
            intervals = first + np.flatnonzero(each.is_known[first:])
            figures = np.column_stack([each.watched, each.occupancy])[intervals].round(2).tolist()
            for interval, own in zip(intervals.tolist(), figures, strict=True):
                rows.append((interval, (*periods[interval], each.source, each.counter, *map(_plain, own))))
    return [row for _, row in sorted(rows, key=lambda entry: entry[0])]


def _plain(figure: float) -> float | None:
    return None if math.isnan(figure) else int(figure) if figure.is_integer() else figure


def _csv_line(cells: Sequence[object]) -> str:
    """A spreadsheet would run a name such as `=A1` as a formula. After an apostrophe it is text."""
    safe = [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in cells]
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(safe)
    return line.getvalue()
