"""`asd-edge classes`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from asd_edge.cli.common import PATH
from asd_edge.cli.options import Model, model_options
from asd_edge.tables import table


def _say(message: str) -> None:
    click.echo(message, err=True)


@click.group()
def classes() -> None:
    """Add, teach, list, remove and copy classes. A running asd-edge picks up each change."""


@classes.command()
@click.argument("name")
@click.option("--text", help="Words that describe it better than its name.")
@click.option("--examples", type=PATH, help="COCO, VOC, YOLO or LabelMe labels, or photos of one object each.")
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
    name: str,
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
    """Add a class, or refine one that is there.

    \b
    Examples:
      asd-edge classes add scooter
      asd-edge classes add RBC --text "red blood cell" --examples bccd --shots 10
      asd-edge classes add scooter --counter-examples bicycles --threshold 0.2
    """
    from asd_edge.datasets import read_dataset
    from asd_edge.datasets.examples import counter_examples_in, examples_of
    from asd_runtime.common.names import split_names

    if not examples and (split or shots or (label and not counter_examples)):
        raise click.UsageError("--label, --split and --shots choose among --examples, which is missing.")
    chosen = examples_of(read_dataset(examples, split), label or name, shots, seed) if examples else []
    with model().opened_library() as library:
        if counter_examples:
            chosen += counter_examples_in(counter_examples, label or name, library.taught_pictures(name))
        for each in [name] if chosen or text else split_names([name]):
            change = library.add(each, chosen, text=text, threshold=threshold)
            if default_threshold:
                library.set_threshold(each, None)
            matched = change.objects - len(change.unmatched)
            learnt = f", from {matched} of {change.objects} objects" if change.objects else ""
            unchanged = "" if change.changed or default_threshold else " (unchanged)"
            _say(f"{change.name}: {change.kind}{learnt}{unchanged}.")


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
        rows = [(s.name, s.kind or absent, s.pictures or None, s.threshold, s.prompt) for s in summaries]
        click.echo(table(("name", "kind", "pictures", "threshold", "text"), rows, ".2f"))
    else:
        _say("No class has been removed." if removed else "No classes yet. Add one: asd-edge classes add scooter")


@classes.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--forever", is_flag=True, help="Erase its example pictures too. This cannot be undone.")
@model_options
def remove(model: Model, /, names: tuple[str, ...], forever: bool) -> None:
    """Remove classes. `restore` brings back a taught one."""
    with model().opened_library() as library:
        library.remove(library.names_meant(names), forever=forever)
    listed = ", ".join(names)
    _say(f"Erased {listed}." if forever else f"Removed {listed}. `classes restore` undoes that for a taught class.")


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
