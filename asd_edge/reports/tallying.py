"""Adding up the history, for each counter and interval."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from asd_edge.reports.intervals import Step, edges_over
from asd_runtime.common.arrays import Array
from asd_runtime.common.errors import AsdError
from asd_runtime.tracking.history import ALERT
from asd_runtime.tracking.totals import Tally, Totals

OCCUPANCY = ("mean_inside", "most_inside", "stays", "mean_stay_seconds", "longest_stay_seconds", "alerts")
_SLIVER_SECONDS = 1e-3  # A clip that ends on an edge has not watched the next interval.


@dataclass(frozen=True)
class CounterReport:
    """Each array has a row per interval."""

    source: str
    counter: str
    watched: Array  # seconds
    series: list[tuple[str, str]]  # classes and directions. A counter that has never counted has the class "".
    counts: Array  # a column per series
    occupancy: Array | None  # of a zone, with the columns of `OCCUPANCY`. A stay belongs to the interval of its end.

    @property
    def is_known(self) -> Array:
        """Where a count of zero means that nothing passed."""
        return (self.watched > _SLIVER_SECONDS) | self.counts.any(axis=1)


@dataclass(frozen=True)
class Report:
    edges: Array  # in UTC epoch seconds
    counters: list[CounterReport]
    undated: list[tuple[Tally, int]]  # what was counted before times were kept


def make_report(
    stored: Totals, step: Step, since: float | None = None, until: float | None = None, source: str | None = None
) -> Report:
    start, end = -math.inf if since is None else since, math.inf if until is None else until
    if start >= end:
        raise AsdError("The period ends before it starts", "Swap its two times.")
    history = stored.history
    spans = {key: history.watched(*key) for key in history.counters() if source in (None, key[0])}
    every_span = np.vstack([np.zeros((0, 2)), *spans.values()])
    within = every_span[(every_span[:, 1] >= start) & (every_span[:, 0] < end)].clip(start, end)
    edges = np.unique(edges_over(within, step).clip(start, end))

    with ThreadPoolExecutor(1) as thread:  # One counter is added up while the next is read.
        tallies = [
            thread.submit(
                _of_counter, *key, history.series(*key), history.records(*key, edges[0], edges[-1]), own, edges
            )
            for key, own in (spans.items() if len(edges) > 1 else ())
        ]
    counters = [tally.result() for tally in tallies]
    undated = [each for each in stored.undated() if since is None and source in (None, each[0].source)]
    return Report(edges, [each for each in counters if each.is_known.any()], undated)


def _of_counter(
    source: str, counter: str, known: dict[int, tuple[str, str]], records: Array, spans: Array, edges: Array
) -> CounterReport:
    names = sorted({name for name, _ in known.values() if name}) or [""]
    directions = sorted({direction for _, direction in known.values()} - {ALERT})
    series = [(name, direction) for name in names for direction in directions]

    # Alerts go to one more column.
    column_of = np.full(max(known) + 1, len(series))
    for number, key in known.items():
        column_of[number] = series.index(key) if key in series else len(series)
    times = np.ascontiguousarray(records["utc"])
    bounds, width = np.searchsorted(times, edges), len(series) + 1
    intervals = np.repeat(np.arange(len(edges) - 1), np.diff(bounds))
    cells = intervals * width + column_of[records["series"][bounds[0] : bounds[-1]]]
    counts = np.bincount(cells, minlength=(len(edges) - 1) * width).reshape(-1, width)

    watched_edges, occupancy = _watched_until(edges, spans), None
    if "in" in directions:
        inside = _inside(_watched_until(times, spans), records["inside"], watched_edges, bounds)
        occupancy = np.column_stack([*inside, *_stays(records["stayed"], bounds), counts[:, -1]])
    return CounterReport(source, counter, np.diff(watched_edges), series, counts[:, :-1], occupancy)


def _watched_until(times: Array, spans: Array) -> Array:
    """For each time, how many seconds had been watched by then."""
    if not len(spans):
        return np.zeros(len(times))
    ends = np.maximum.accumulate(spans[:, 1])
    starts = np.maximum(spans[:, 0], np.append(-math.inf, ends[:-1]))  # Overlaps count once.
    so_far = np.cumsum(ends - starts)
    knots, values = np.column_stack([starts, ends]), np.column_stack([so_far - (ends - starts), so_far])
    return np.interp(times, knots.ravel(), values.ravel())


def _inside(times: Array, inside: Array, edges: Array, bounds: Array) -> tuple[Array, Array]:
    """The mean and the most. Times are in watched seconds, so what a run leaves inside counts no longer."""
    # With an empty zone before the first event, `bounds` are the positions of the last events before the edges.
    times, inside = np.append(min([edges[0], *times[:1]]), times), np.append(0, inside)
    object_seconds = np.append(0, np.cumsum(np.diff(times) * inside[:-1]))
    at_edges = object_seconds[bounds] + (edges - times[bounds]) * inside[bounds]
    most = np.maximum(inside[bounds[:-1]], _per_interval(np.maximum, inside[1:], bounds))
    return np.minimum(np.diff(at_edges) / np.maximum(np.diff(edges), _SLIVER_SECONDS), most), most


def _stays(stayed: Array, bounds: Array) -> tuple[Array, Array, Array]:
    """Their number, their mean and the longest. NaN where there is none."""
    is_exit = ~np.isnan(stayed)
    seconds = np.where(is_exit, stayed, 0).astype(float)
    count = _per_interval(np.add, is_exit.astype(int), bounds)
    mean = _per_interval(np.add, seconds, bounds) / np.where(count, count, np.nan)
    return count, mean, np.where(count, _per_interval(np.maximum, seconds, bounds), np.nan)


def _per_interval(reduction: np.ufunc, values: Array, bounds: Array) -> Array:
    """Zero for an interval with no event."""
    return np.where(np.diff(bounds), reduction.reduceat(np.append(values, 0), bounds)[:-1], 0)
