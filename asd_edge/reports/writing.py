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
from asd_runtime.common.arrays import Array
from asd_runtime.common.times import local_text

COUNT_COLUMNS = ("start", "end", "source", "counter", "name", "direction", "count")
OCCUPANCY_COLUMNS = ("start", "end", "source", "counter", "watched_seconds", *OCCUPANCY)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MOST_TABLE_ROWS = 1000
_NOT_WATCHED = -1


def counts_csv(report: Report) -> str:
    """A year has millions of rows, so each interval, and each count of each series, is turned into text once."""
    lines = [_csv_line(COUNT_COLUMNS)] + [_csv_line(("", "", *tally, total)) for tally, total in report.undated]
    counts = _counts(report)
    endings = np.empty(counts.shape, object)
    for series, key in enumerate(_series_of(report)):
        label, own = _csv_line(key).removesuffix("\n"), counts[:, series]
        texts = np.full(own.max() + 2, "", object)  # The last is for `_NOT_WATCHED`.
        for count in np.flatnonzero(np.bincount(own.clip(0))).tolist():
            texts[count] = f"{label},{count}\n"
        endings[:, series] = texts[own]
    for (start, end), row in zip(_periods(report), endings.tolist(), strict=True):
        lines.append(f"{start},{end},".join(["", *filter(None, row)]))
    return "".join(lines)


def occupancy_csv(report: Report) -> str:
    labels = {(each.source, each.counter): _csv_line((each.source, each.counter))[:-1] for each in report.counters}
    lines = [
        ",".join([row[0], row[1], labels[row[2], row[3]], *("" if each is None else str(each) for each in row[4:])])
        for row in _occupancy_rows(report)
    ]
    return "\n".join([",".join(OCCUPANCY_COLUMNS), *lines, ""])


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


def _periods(report: Report, first: int = 0) -> list[tuple[str, str]]:
    return list(pairwise(map(local_text, report.edges[first:].tolist())))


def _series_of(report: Report) -> list[tuple[str, str, str, str]]:
    return [(each.source, each.counter, *key) for each in report.counters for key in each.series]


def _counts(report: Report) -> Array:
    """`[intervals, series]`."""
    parts = [np.where(each.is_known[:, None], each.counts, _NOT_WATCHED) for each in report.counters]
    return np.hstack([np.zeros((max(len(report.edges) - 1, 0), 0), int), *parts])


def _count_rows(report: Report, first: int = 0) -> Iterator[tuple[object, ...]]:
    """With the seconds that were watched as a last column."""
    yield from ((None, None, *tally, total, None) for tally, total in report.undated)
    periods, labels, counts = _periods(report, first), _series_of(report), _counts(report)[first:]
    watched = [each.watched[first:] for each in report.counters for _ in each.series]
    for interval, series in np.argwhere(counts != _NOT_WATCHED).tolist():
        yield (
            *periods[interval],
            *labels[series],
            int(counts[interval, series]),
            round(float(watched[series][interval]), 1),
        )


def _occupancy_rows(report: Report, first: int = 0) -> list[tuple[Any, ...]]:
    periods, rows = _periods(report, first), []
    for each in report.counters:
        if each.occupancy is not None:
            intervals = first + np.flatnonzero(each.is_known[first:])
            figures = np.column_stack([each.watched, each.occupancy])[intervals].round(2).tolist()
            for interval, own in zip(intervals.tolist(), figures, strict=True):
                rows.append((interval, (*periods[interval - first], each.source, each.counter, *map(_plain, own))))
    return [row for _, row in sorted(rows, key=lambda entry: entry[0])]


def _plain(figure: float) -> float | None:
    return None if math.isnan(figure) else int(figure) if figure.is_integer() else figure


def _csv_line(cells: Sequence[object]) -> str:
    """A spreadsheet would run a name such as `=A1` as a formula. After an apostrophe it is text."""
    safe = [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in cells]
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(safe)
    return line.getvalue()
