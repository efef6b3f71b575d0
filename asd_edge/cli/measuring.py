"""`asd-edge eval`, `bench` and `doctor`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from asd_edge.cli.common import PATH, Size
from asd_edge.cli.options import Model, model_options, tiles_option
from asd_edge.doctor.finding import Finding
from asd_runtime.common.errors import AsdError

if TYPE_CHECKING:
    from asd_edge.evaluation.evaluating import Evaluation
    from asd_runtime.classes.library import ClassLibrary

_REPORT_KEY = "asd_edge_report"


def _check_report_path(path: Path | None) -> None:
    """A report replaces only an earlier report: a dataset's annotations are JSON too."""
    if path and path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if _REPORT_KEY.encode() not in file.read(64):
                raise AsdError(f"{path} exists and is not an earlier report", "Choose another path.")


def _report(text: str, content: dict[str, object], path: Path | None) -> None:
    from asd_runtime.common.files import replacing

    encoded = json.dumps({_REPORT_KEY: 1, **content}, indent=1, ensure_ascii=False)
    to_output = path in (Path("-"), Path("/dev/stdout"))
    click.echo(encoded if to_output else text)
    if path and not to_output:
        with replacing(path) as draft:
            draft.write_text(encoded + "\n", encoding="utf-8")


@click.command("eval")
@click.option(
    "--data", type=PATH, required=True, help="A dataset as a labelling tool exports it, or a clip's MOTChallenge rows."
)
@click.option("--split", help="[default: val, else test]")
@click.option("--only", metavar="NAME", multiple=True, help="Score just these classes. Repeats.")
@click.option("--json", "report", type=PATH, help="Write the results as JSON too; - for standard output.")
@click.option("--html", type=PATH, help="Write one report to open in a browser, with pictures of the worst errors.")
@click.option("--apply-thresholds", is_flag=True, help="Store the suggested thresholds with the classes.")
@click.option("--alone", is_flag=True, help="Score each class as if no other competed for its boxes.")
@click.option("--plots", type=PATH, help="A folder for precision-recall plots.  [default: beside the JSON file]")
@click.option("--source", type=PATH, help="The clip that --data is the truth of: score its tracks and counts.")
@click.option("--line", metavar="[NAME=]X1,Y1,X2,Y2", multiple=True, help="Score the clip's crossings here. Repeats.")
@click.option("--zone", metavar="[NAME=]X1,Y1,X2,Y2,…", multiple=True, help="Score its entries here. Repeats.")
@click.option(
    "--threshold", type=click.FloatRange(0, 1), help="For classes with none of their own.  [default: the model's]"
)
@click.option("--exact", is_flag=True, help="Compute each of the clip's frames whole.")
@tiles_option
@model_options
def evaluate(
    model: Model,
    /,
    data: Path,
    split: str | None,
    only: tuple[str, ...],
    report: Path | None,
    html: Path | None,
    apply_thresholds: bool,
    alone: bool,
    threshold: float | None,
    plots: Path | None,
    tiles: str,
    source: Path | None,
    **of_clip: Any,
) -> None:
    """Measure accuracy on labelled pictures, or on a clip. Classes that are not in the library run by name.

    \b
    Examples:
      asd-edge eval --data VOC2007 --split test --html voc.html
      asd-edge eval --source gate.mp4 --data gt.txt --only person --line door=400,0,400,576
    """
    from asd_edge.datasets import SCORING, read_dataset
    from asd_edge.datasets.overlap import warn_if_trained_on
    from asd_edge.evaluation import evaluating, html_report, reporting
    from asd_runtime.common.files import replacing
    from asd_runtime.common.names import split_names
    from asd_runtime.inference.layout import parse_tiles

    for path in (report, html):
        _check_report_path(path)
    if source and (html or apply_thresholds or alone):
        raise click.UsageError("--html, --apply-thresholds and --alone are for labelled pictures, not for a clip.")
    if source:
        _evaluate_clip(model, source, data, split_names(only), report, tiles, threshold=threshold, **of_clip)
        return
    if given := [name for name, value in of_clip.items() if value]:
        raise click.UsageError(f"--{given[0]} is for a clip. Give that to --source.")
    settings = evaluating.EvaluationSettings(split_names(only), parse_tiles(tiles), threshold, competing=not alone)
    dataset = read_dataset(data, split, SCORING)
    warn_if_trained_on(data, dataset)
    with model().opened() as (pipeline, library):
        evaluation = evaluating.evaluate(pipeline, library, dataset, settings)
        about = {"model": pipeline.manifest.checkpoint, "backend": pipeline.load()}
        _report(reporting.as_text(evaluation), about | reporting.as_json(evaluation), report)
        if apply_thresholds:
            _store_thresholds(library, evaluation)
    if html:
        with replacing(html) as draft:
            page = html_report.as_html(evaluation, f"{data.name}, by {about['model']}", _REPORT_KEY)
            draft.write_text(page, encoding="utf-8", errors="replace")
        click.echo(f"Wrote {html}.", err=True)
    if plots := plots or (report.with_name(f"{report.stem}-plots") if report and report.is_file() else None):
        for protocol in evaluation.protocols:
            reporting.plot(protocol, plots)
        click.echo(f"Plots are in {plots}.", err=True)


def _store_thresholds(library: "ClassLibrary", evaluation: "Evaluation") -> None:
    for label, threshold in evaluation.suggested.items():
        if name := evaluation.stored_names.get(label):
            library.set_threshold(name, threshold)
            click.echo(f"{name}: threshold {evaluation.thresholds[label]:g} is now {threshold:g}.", err=True)
        else:
            click.echo(f"{evaluation.names[label]} is not in the library, so it has no threshold to store.", err=True)


def _evaluate_clip(
    model: Model,
    clip: Path,
    truth: Path,
    names: list[str],
    report: Path | None,
    tiles: str,
    exact: bool,
    **options: Any,
) -> None:
    from asd_edge.cli.cameras import CameraArguments, wanted_cameras
    from asd_edge.evaluation.clips import evaluate_clip
    from asd_runtime.cameras.sources import open_source

    shared = CameraArguments(tiles=tiles, **options)
    shared = replace(shared, max_stale=0) if exact else shared
    ((source, settings),) = wanted_cameras([(open_source(str(clip)), CameraArguments())], shared, ())
    scores = evaluate_clip(model(), source, settings, truth, names)
    _report(scores.as_table(), asdict(scores), report)


@click.command()
@click.option("--json", "report", type=PATH, help="Write the results as JSON too; - for standard output.")
@click.option("--picture", type=PATH, help="The frame to time.  [default: a sample photo, at --frame-size]")
@click.option("--frame-size", type=Size(), default="1280x720", show_default=True)
@click.option("--class-count", type=click.IntRange(1), default=80, show_default=True)
@click.option("--frames", type=click.IntRange(1), default=100, show_default=True)
@click.option("--clip", type=PATH, help="A camera's recording: say how many such cameras this machine can serve.")
@click.option(
    "--only", metavar="NAME", multiple=True, help="What to look for in it.  [default: your classes, or person]"
)
@model_options
def bench(
    model: Model,
    /,
    report: Path | None,
    picture: Path | None,
    frame_size: tuple[int, int],
    class_count: int,
    frames: int,
    clip: Path | None,
    only: tuple[str, ...],
) -> None:
    """Measure speed and memory on this machine.

    \b
    Example:
      asd-edge bench --clip gate.mp4 --json board.json
    """
    from asd_edge.bench import measure
    from asd_edge.bench_clip import measure_clip
    from asd_runtime.common.names import split_names

    _check_report_path(report)
    of_clip = measure_clip(model(), clip, split_names(only)) if clip else {}
    figures = replace(measure(model(), picture, frame_size, class_count, frames), clip=of_clip)
    _report(figures.as_table(), asdict(figures), report)


@click.command()
@click.option("--report", type=PATH, help="The file to attach to a bug report.  [default: among the user's data]")
@model_options
def doctor(model: Model, /, report: Path | None) -> None:
    """Check this machine, and run a self-test. The exit status is 1 if there is a problem."""
    from asd_edge.doctor.report import check_report_path, write_report
    from asd_runtime.common.home import data_folder

    report, findings = report or data_folder() / "doctor.txt", []
    check_report_path(report)
    for finding in _findings(model):
        click.echo(finding)
        findings.append(finding)
    write_report(findings, report)
    click.echo(f"\nTo report a problem, attach {report}. It holds no passwords.")
    sys.exit(any(finding.level == "problem" for finding in findings))


def _findings(model: Model) -> Iterator[Finding]:
    try:
        from asd_edge.doctor import board, self_test, software
    except ImportError as error:
        cure = "On a Jetson, run runtime/deploy/setup-jetson.sh. Elsewhere, install asd-edge again in a new venv."
        yield Finding("Packages", f"an import fails: {error}", "problem", cure)
        return
    checks = board.check_board(), software.check_gpu(), software.check_packages(), board.check_cameras()
    yield from chain(*checks, self_test.self_test(model()))
