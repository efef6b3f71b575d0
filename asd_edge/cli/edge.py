"""`asd-edge`: detection itself. Its subcommands are in the modules beside this one."""

from typing import Any

import click

from asd_edge.cli.classes import classes
from asd_edge.cli.common import PATH, SETTINGS, Moment, Size, run, version_option
from asd_edge.cli.config import CAMERA_TABLES, load_config
from asd_edge.cli.measuring import bench, doctor, evaluate
from asd_edge.cli.options import Model, model_options, tiles_option
from asd_edge.cli.report import report

_OF_CAMERAS = ("crop", "line", "zone", "fps", "frame_size", "dwell", "max_inside", "blur")


class _Edge(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """After a name or a source, a stray word is no misspelt command."""
        follows_a_value = any(ctx.params.get(name) for name in ("add_class", "only", "source"))
        if follows_a_value and args[0] not in self.commands and not ctx.resilient_parsing:
            ctx.fail(f"Unexpected {args[0]!r}. Quote what has spaces, and repeat the option for each name or source.")
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Edge,
    context_settings=SETTINGS,
    invoke_without_command=True,
    no_args_is_help=True,
    commands=[classes, report, evaluate, bench, doctor],
)
@click.option("--camera", metavar="N", multiple=True, help="A camera's number. Repeats.")
@click.option("--source", multiple=True, help="A video, picture, folder, pattern, URL, csi://N or pipeline. Repeats.")
@click.option("--demo", is_flag=True, help="Run on two photos that ship with the package.")
@click.option("--add-class", metavar="NAME", multiple=True, help="Add classes by name, and remember them. Repeats.")
@click.option("--only", metavar="NAME", multiple=True, help="Look for just these in this run. Repeats.")
@click.option(
    "--threshold", type=click.FloatRange(0, 1), help="For classes with none of their own.  [default: the model's, 0.1]"
)
@click.option("--crop", metavar="X,Y,W,H", help="Look at one part of the frame.")
@tiles_option
@model_options
@click.option("--jsonl", type=PATH, help="Write a line of JSON per frame; - for standard output.")
@click.option("--save", type=PATH, help="Save annotated video or pictures, to a file or a folder.")
@click.option("--headless", is_flag=True, help="Open no window and no page.")
@click.option("--max-frames", type=click.IntRange(1), help="Stop after this many of each source.")
@click.option("--fps", type=click.FloatRange(0, min_open=True), help="Analyse at most this many frames a second.")
@click.option("--frame-size", type=Size(), help="Scale video to this as it is decoded: on a Jetson, in hardware.")
@click.option("--start-time", type=Moment(), help="When the first recording began.  [default: as the files say]")
@click.option("--exact", is_flag=True, help="Compute every frame whole, and not only what has changed.")
@click.option(
    "--max-stale",
    type=click.FloatRange(0),
    default=2.0,
    show_default=True,
    help="Seconds that a live camera's change may wait on a busy machine; 0 is --exact.",
)
@click.option("--line", metavar="[NAME=]X1,Y1,X2,Y2[@SOURCE]", multiple=True, help="Count what crosses it. Repeats.")
@click.option("--zone", metavar="[NAME=]X1,Y1,X2,Y2,…[@SOURCE]", multiple=True, help="Count what enters and leaves.")
@click.option("--totals", type=PATH, help="Where counts are kept.  [default: the user's own, but not for a lone clip]")
@click.option(
    "--reset-totals", is_flag=True, help="Start the counters from zero. Their totals so far go to the history."
)
@click.option("--dwell", metavar="ZONE=SECONDS", multiple=True, help="Alert when something stays this long. Repeats.")
@click.option("--max-inside", metavar="ZONE=N", multiple=True, help="Alert when more are inside. Repeats.")
@click.option("--snapshots", metavar="DIR", type=PATH, help="Where alerts' pictures go.  [default: the user's own]")
@click.option("--snapshots-mb", type=click.FloatRange(1), default=500, show_default=True, help="The oldest make room.")
@click.option("--webhook", metavar="URL", help="Post each alert there as JSON, with its snapshot.")
@click.option("--blur", metavar="NAME", multiple=True, help="Cover these in all that is saved or served. Repeats.")
@click.option("--teach-unblurred", is_flag=True, help="Let the page teach from the picture without the blur.")
@click.option("--serve", metavar="[HOST:]PORT", help="Serve the live page and the HTTP API.")
@click.option("--token", envvar="ASD_EDGE_TOKEN", help="For the page and API.  [default: made if HOST is not loopback]")
@click.option("--mqtt", metavar="URL", help="Publish events, as in mqtt://broker/prefix.")
@click.option("--no-discovery", is_flag=True, help="Do not announce the cameras to Home Assistant.")
@click.option(
    "--config", type=PATH, is_eager=True, expose_value=False, callback=load_config, help="These options as TOML."
)
@version_option
def edge(model: Model, /, **options: Any) -> None:
    """Detect anything you can name or show, and add classes while it runs.

    \b
    Examples:
      asd-edge --demo
      asd-edge --camera 0 --add-class scooter
      asd-edge --source clip.mp4 --only "person, car" --save out.mp4 --jsonl out.jsonl
      asd-edge --source rtsp://camera/stream --line gate=0,400,1280,400 --serve 0.0.0.0:8765
      asd-edge --source recordings --only car --line road=0,400,1280,400 && asd-edge report --by 15min
      asd-edge classes add valve --examples labelled --shots 10
    """
    context = click.get_current_context()
    typed = [name for name in options if context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE]
    if context.invoked_subcommand:
        if typed:
            raise click.UsageError(f"--{typed[0].replace('_', '-')} does not go before `{context.invoked_subcommand}`.")
        context.default_map = None  # Click would take the configuration's `classes` for that subcommand's defaults.
        return
    tables = [] if "camera" in typed or options["demo"] else context.meta.get(CAMERA_TABLES, [])
    _detect(model, tables, typed, **options)


def _detect(
    model: Model,
    tables: list[dict[str, Any]],
    typed: list[str],
    camera: tuple[str, ...],
    source: tuple[str, ...],
    demo: bool,
    add_class: tuple[str, ...],
    only: tuple[str, ...],
    threshold: float | None,
    tiles: str,
    exact: bool,
    max_stale: float,
    **others: Any,
) -> None:
    from asd_edge import running
    from asd_edge.cli.cameras import CameraArguments, open_camera, wanted_cameras
    from asd_edge.demo import demo_sources, run_demo
    from asd_edge.run_settings import RunSettings
    from asd_runtime.bundle.columns import checked_threshold
    from asd_runtime.cameras.sources import open_source
    from asd_runtime.common.names import split_names
    from asd_runtime.inference.layout import parse_tiles

    if only and add_class:
        raise click.UsageError("--only stores nothing and --add-class remembers. Give all the names to one of them.")
    if demo and (camera or source):
        raise click.UsageError("--demo has its own photos. Leave it out to use a camera or a source.")
    threshold = None if threshold is None else checked_threshold(threshold)
    of_cameras = {name: others.pop(name) for name in _OF_CAMERAS}
    settings = RunSettings(split_names(add_class), split_names(only) or None, threshold, parse_tiles(tiles), **others)

    opened = [(open_camera(table.pop("source")), CameraArguments(**table)) for table in tables]
    sources = demo_sources() if demo else [*map(open_camera, camera), *map(open_source, source)]
    opened += [(each, CameraArguments()) for each in sources]
    shared = CameraArguments(threshold=threshold, tiles=tiles, max_stale=0 if exact else max_stale, **of_cameras)
    wanted = wanted_cameras(opened, shared, typed)
    if demo:
        run_demo(model(), wanted, settings)
    elif wanted or settings.serve:
        running.run(model(), wanted, settings)
    elif add_class:
        with model().opened_library() as library:
            library.add_names(settings.add_classes)
        click.echo(f"Remembered {', '.join(settings.add_classes)}. Give --camera or --source to detect.", err=True)
    else:
        raise click.UsageError("There is nothing to look at. Give --camera 0, --source PATH or --demo.")


def main() -> None:
    run(edge, "asd-edge")
