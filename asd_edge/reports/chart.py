"""A report as a chart: a panel per counter, a line per direction, and grey where nothing was watched."""

import warnings
from datetime import datetime
from pathlib import Path

import numpy as np
from dateutil.tz import tzlocal
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from asd_edge.reports.tallying import CounterReport, Report
from asd_runtime.common.arrays import Array
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import replacing

SUFFIXES = (".png", ".svg", ".pdf")
MARK = "asd-edge report"  # in the file's metadata
_MOST_PANELS = 64


def draw_chart(report: Report, path: Path) -> None:
    if not 0 < len(report.counters) <= _MOST_PANELS:
        raise AsdError(
            f"A chart takes 1 to {_MOST_PANELS} counters with dated counts, and there are {len(report.counters)}",
            "Choose another period or camera.",
        )
    known = np.flatnonzero(np.any([each.is_known for each in report.counters], axis=0))
    shown = slice(known[0], known[-1] + 1)
    days = date2num(datetime(1970, 1, 1)) + report.edges[shown.start : shown.stop + 1] / 86400

    figure = Figure(figsize=(10, 0.6 + 2.2 * len(report.counters)), layout="constrained")
    panels = figure.subplots(len(report.counters), sharex=True, squeeze=False)[:, 0]
    for panel, counter in zip(panels, report.counters, strict=True):
        _draw_counter(panel, counter, days, shown)
    locator = AutoDateLocator(tzlocal())
    panels[-1].xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator, tzlocal()))
    with replacing(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=120, metadata={"Title": MARK})


def _draw_counter(panel: Axes, counter: CounterReport, days: Array, shown: slice) -> None:
    is_known = counter.is_known[shown]

    def draw(values: Array, label: str, style: str = "-") -> None:
        steps = np.where(is_known, values[shown], np.nan)
        panel.plot(np.repeat(days, 2)[1:-1], np.repeat(steps, 2), style, label=label)

    for direction in dict.fromkeys(direction for _, direction in counter.series):
        draw(counter.counts[:, [own == direction for _, own in counter.series]].sum(axis=1), direction)
    if counter.occupancy is not None:
        draw(counter.occupancy[:, 0], "inside, mean", ":")
    if not is_known.all():
        band = np.append(~is_known, False).astype(float)
        across = panel.get_xaxis_transform()
        panel.fill_between(days, band, step="post", color="0.9", transform=across, label="not watched")
    panel.set_title(f"{counter.source}: {counter.counter}".replace("$", r"\$"), loc="left")
    panel.set(ylabel="per interval", xlim=(days[0], days[-1]), ylim=(0, max(1, panel.get_ylim()[1])))
    panel.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
