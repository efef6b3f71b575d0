"""`asd-edge classes`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from asd_edge.cli.common import PATH
from asd_edge.cli.options import Model, model_options
from asd_edge.tables import table

if TYPE_CHECKING:
    from asd_edge import ClassChange, Example


def _say(message: str) -> None:
    click.echo(message, err=True)


@click.group()
def classes() -> None:
    """Add, teach, list, remove and copy classes. A running asd-edge picks up each change."""


@classes.command()
@click.argument("typed", metavar="[NAME]...", nargs=-1)
@click.option("--text", help="Words that describe it better than its name.")
@click.option("--examples", type=PATH, help="A labelled dataset, or photos of one object each.")
@click.option("--label", help="Its name in the dataset.  [default: NAME]")
@click.option("--split", help="The dataset's split.  [default: train]")
@click.option("--shots", type=click.IntRange(1), help="Use this many boxes, chosen at random.  [default: all]")
@click.option("--seed", type=int, default=0, help="Decides which.")
@click.option("--counter-examples", type=PATH, help="A photo, or a folder of them, with nothing of this class.")
@click.option("--threshold", type=click.FloatRange(0, 1), help="Its own, instead of the run's.")
@click.option("--default-threshold", is_flag=True, help="Go back to the run's threshold.")
@model_options
def add(
    model: Model,
    /,
    typed: tuple[str, ...],
    text: str | None,
    examples: Path | None,
    label: str | None,
    split: str | None,
    shots: int | None,
    seed: int,
    counter_examples: Path | None,
    threshold: float | None,
    default_threshold: bool,
) -> None:
    """Add classes, or refine those that are there. With --examples and no name, all of the dataset's.

    \b
    Examples:
      asd-edge classes add scooter
      asd-edge classes add --examples chess --shots 10
      asd-edge classes add RBC --text "red blood cell" --examples bccd --shots 10
      asd-edge classes add scooter --counter-examples bicycles --threshold 0.2
    """
    from asd_edge.datasets import read_dataset
    from asd_edge.datasets.examples import counter_examples_in, examples_by_class
    from asd_runtime.classes.editing import Addition, warn_of
    from asd_runtime.common.names import name_key

    if not examples and (split or shots or (label and not counter_examples)):
        raise click.UsageError("--label, --split and --shots choose among --examples, which is missing.")
    if not typed and not examples:
        raise click.UsageError("Give a name, or --examples with a labelled dataset.")
    if (text or label) and len(typed) != 1:
        raise click.UsageError("--text and --label are for one name. Quote a name that has spaces.")
    dataset = read_dataset(examples, split) if examples else None
    with model().opened_library() as library:
        is_one_name = text or label or (dataset and name_key(" ".join(typed)) in map(name_key, dataset.names))
        names = [" ".join(typed)] if is_one_name else library.names_meant(typed)
        chosen: dict[str, list[Example]] = {name: [] for name in names}
        if dataset:
            chosen = examples_by_class(dataset, names, shots, seed, label)
        if counter_examples:
            for name, own in chosen.items():
                own += counter_examples_in(counter_examples, label or name, library.taught_pictures(name))

        for change in library.add_all([Addition(name, own, text, threshold) for name, own in chosen.items()]):
            if default_threshold:
                library.set_threshold(change.name, None)
            _say(_described(change, is_changed=change.changed or default_threshold))
            warn_of(change.hint)


def _described(change: "ClassChange", *, is_changed: bool) -> str:
    matched = change.objects - len(change.unmatched)
    learnt = f", from {matched} of {change.objects} objects" if change.objects else ""
    sentences = [f"{change.name}: {change.kind}{learnt}{'' if is_changed else ' (unchanged)'}."]
    if change.quality:
        sentences.append(str(change.quality))
    if change.sharpened:
        sentences.append(f"Also sharpened, since they took it for their own: {', '.join(change.sharpened)}.")
    return " ".join(sentences)


@classes.command()
@click.option("--source", required=True, help="A folder of pictures, a video, a URL or a camera's number.")
@click.option("--output", type=PATH, required=True, help="A new folder, for the pictures and their proposed boxes.")
@click.option("--count", type=click.IntRange(1), default=5, show_default=True)
@click.option("--seconds", type=click.FloatRange(0), default=60, show_default=True, help="How long to watch a camera.")
@click.option("--only", metavar="NAME", multiple=True, help="The classes to learn.  [default: yours]")
@model_options
def suggest(model: Model, /, source: str, output: Path, count: int, seconds: float, only: tuple[str, ...]) -> None:
    """Pick the pictures that would teach the most, and write them as a COCO dataset to correct.

    \b
    Example:
      asd-edge classes suggest --source line.mp4 --output to-label
    """
    from asd_edge import suggesting
    from asd_runtime.cameras.sources import open_source
    from asd_runtime.common.names import split_names

    suggesting.check_output(output)
    opened = open_source(source)
    with model().opened(split_names(only) or None) as (pipeline, library):
        written = suggesting.suggest(pipeline, library, opened, count, seconds, output)
    _say(f"Wrote {written} pictures. Correct their boxes, and then: asd-edge classes add --examples {output}")


@classes.command("list")
@click.option("--removed", is_flag=True, help="List those that can be restored.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@model_options
def list_classes(model: Model, /, removed: bool, as_json: bool) -> None:
    """List the classes."""
    with model().opened_library() as library:
        summaries = library.removed() if removed else library.summaries()
    if as_json:
        click.echo(json.dumps([asdict(summary) for summary in summaries], ensure_ascii=False))
    elif summaries:
        absent = "removed" if removed else "unavailable"
        rows = []
        for each in summaries:
            estimates = (each.quality.precision, each.quality.recall) if each.quality else (None, None)
            rows.append(
                (each.name, each.kind or absent, each.pictures or None, each.threshold, each.prompt, *estimates)
            )
        header = "name", "kind", "pictures", "threshold", "text", "precision", "recall"
        click.echo(table(header, rows, "g"))
    else:
        _say("No class has been removed." if removed else "No classes yet. Add one: asd-edge classes add scooter")


@classes.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--forever", is_flag=True, help="Erase its example pictures too. This cannot be undone.")
@model_options
def remove(model: Model, /, names: tuple[str, ...], forever: bool) -> None:
    """Remove classes. `restore` brings them back."""
    with model().opened_library() as library:
        library.remove(library.names_meant(names), forever=forever)
    listed = ", ".join(names)
    _say(f"Erased {listed}." if forever else f"Removed {listed}. `classes restore` undoes that.")


@classes.command()
@click.argument("name")
@model_options
def restore(model: Model, /, name: str) -> None:
    """Undo a removal, or an import's replacement."""
    with model().opened_library() as library:
        for each in library.names_meant([name]):
            library.restore(each)
    _say(f"Restored {name}.")


@classes.command("export")
@click.argument("file", type=PATH)
@click.argument("names", nargs=-1)
@click.option("--with-examples", is_flag=True, help="Include the pictures: a full backup, good for any model.")
@model_options
def export_file(model: Model, /, file: Path, names: tuple[str, ...], with_examples: bool) -> None:
    """Write classes to a safetensors file, for other devices. It holds no pictures unless asked."""
    with model().opened_library() as library:
        written = library.export_to(file, library.names_meant(names), with_examples=with_examples)
    _say(f"Wrote {len(written)} classes to {file}.")


@classes.command("import")
@click.argument("file", type=PATH)
@click.option("--replace", is_flag=True, help="Where names clash, take the file's. Yours can be restored.")
@click.option("--skip-existing", is_flag=True, help="Where names clash, keep yours.")
@model_options
def import_file(model: Model, /, file: Path, replace: bool, skip_existing: bool) -> None:
    """Add the classes of an export."""
    if replace and skip_existing:
        raise click.UsageError("Give --replace or --skip-existing, not both.")
    with model().opened_library() as library:
        changed = library.import_from(file, "replace" if replace else "skip" if skip_existing else "refuse")
    _say(f"Imported {', '.join(changed)}." if changed else "Nothing changed.")
