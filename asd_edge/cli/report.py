"""`asd-edge report`."""

import sys
from contextlib import closing
from pathlib import Path

import click

from asd_edge.cli.common import PATH, Moment
from asd_runtime.common.errors import AsdError

_CSV_MARK = "start,end,source,counter,"


@click.command()
@click.option("--totals", type=PATH, help="Where the counts are kept.  [default: the user's own]")
@click.option("--by", default="15min", show_default=True, help="The interval, as in 30s, 1h, 1d, 1w or 1month.")
@click.option("--since", type=Moment(), help="As in 2027-01-04, 2027-01-04T08:00, yesterday or 7d.")
@click.option("--until", type=Moment(), help="The first moment to leave out.")
@click.option("--source", metavar="NAME", help="Just this camera.")
@click.option("--occupancy", is_flag=True, help="Give the zones' occupancy and dwell times in place of the counts.")
@click.option("--csv", "csv_path", type=PATH, help="Write it as CSV; - for standard output.")
@click.option("--chart", type=PATH, help="Draw it, as PNG, SVG or PDF.")
def report(
    totals: Path | None,
    by: str,
    since: float | None,
    until: float | None,
    source: str | None,
    occupancy: bool,
    csv_path: Path | None,
    chart: Path | None,
) -> None:
    """Counts per interval, camera, counter, class and direction, with occupancy and dwell times.

    \b
    Example:
      asd-edge report --by 15min --since yesterday --csv street.csv --chart street.png
    """
    from asd_edge.reports import writing
    from asd_edge.reports.intervals import Step
    from asd_edge.reports.tallying import make_report
    from asd_runtime.common.files import replacing
    from asd_runtime.common.home import default_totals
    from asd_runtime.tracking.totals_file import TotalsFile

    step, to_output = Step.parse(by), csv_path in (Path("-"), Path("/dev/stdout"))
    if csv_path and not to_output:
        _refuse_other_file(csv_path, _CSV_MARK)
    if chart:
        from asd_edge.reports.chart import MARK, SUFFIXES, draw_chart

        if chart.suffix.lower() not in SUFFIXES:
            raise AsdError(f"Cannot draw a chart as {chart.name}", f"End its name in {', '.join(SUFFIXES)}.")
        _refuse_other_file(chart, MARK)

    path = totals or click.get_current_context().find_root().params["totals"] or default_totals()
    with closing(TotalsFile(path)) as file, file.reading() as stored:
        if not file.exists():
            raise AsdError(f"There are no counts in {path}", "Give --totals the same file here and when counting.")
        cameras = sorted(
            {name for name, _ in stored.history.counters()} | {each.source for each, _ in stored.undated()}
        )
        if source is not None and source not in cameras:
            raise AsdError(f"There is no camera {source!r}", f"These have counted: {', '.join(map(repr, cameras))}.")
        made = make_report(stored, step, since, until, source)

    if not made.counters and not made.undated:
        click.echo("No line or zone was watching in that time.", err=True)
    if csv_path:
        text = writing.occupancy_csv(made) if occupancy else writing.counts_csv(made)
        if to_output:
            sys.stdout.buffer.write(text.encode())
        else:
            with replacing(csv_path) as draft:
                draft.write_bytes(writing.for_spreadsheets(text))
    if chart:
        draw_chart(made, chart)
    if not csv_path and not chart:
        click.echo(writing.as_table(made, only_occupancy=occupancy))


def _refuse_other_file(path: Path, mark: str) -> None:
    """A report replaces only an earlier report."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            start = file.read(4096)
            file.seek(max(0, path.stat().st_size - (1 << 16)))  # A PDF has its title near the end.
            if mark.encode() not in start + file.read():
                raise AsdError(f"{path} exists and is not an earlier report", "Choose another path.")
