"""`asd-edge report` over a year of made-up events from eight cameras, each with a line and a zone."""

import itertools
import statistics
import subprocess
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import click
import numpy as np

from asd_runtime.common.times import parse_time
from asd_runtime.tracking.history import RECORD, Span
from asd_runtime.tracking.totals_file import TotalsFile
from benchmarks.timing import executable, seconds_of, show

_CAMERAS, _CLASSES = 8, ("car", "person")
_COUNTERS = {"gate": ("down", "up"), "bay": ("in", "out")}
_START, _END = parse_time("2026-01-01"), parse_time("2027-01-01")


def write_year(path: Path, events: int) -> None:
    generator, count = np.random.default_rng(0), events // _CAMERAS // len(_COUNTERS)
    with closing(TotalsFile(path)) as file, file.writing() as stored:
        for number, (counter, directions) in itertools.product(range(_CAMERAS), _COUNTERS.items()):
            source, history = f"camera {number}", stored.history
            history.add(source, [], [Span(counter, _START, _END, directions)])
            series = [history.series_id(source, counter, *key) for key in itertools.product(_CLASSES, directions)]
            records = np.zeros(count, RECORD)
            records["utc"], records["series"] = (
                np.sort(generator.uniform(_START, _END, count)),
                generator.choice(series, count),
            )
            records["stayed"], records["inside"] = generator.exponential(30, count), generator.integers(5, size=count)
            history.append(source, counter, records)


@click.command()
@click.option("--events", default=10_000_000)
def main(events: int) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        write_year(totals := Path(folder, "totals.db"), events)
        for options in (
            "--by 15min --csv -",
            "--by 1h --csv -",
            "--by 15min",
            "--by 1d",
            "--by 1h --occupancy --csv -",
        ):
            work = partial(
                subprocess.check_output, [executable("asd-edge"), "report", "--totals", totals, *options.split()]
            )
            rows.append((options, work().count(b"\n"), statistics.median(seconds_of(work) for _ in range(3))))
        show((f"{totals.stat().st_size / 1e6:.0f} MB", "lines", "seconds"), rows, 2)


if __name__ == "__main__":
    main()
