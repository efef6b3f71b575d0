"""Trains and scores the rows of one of the paper's tables. What is finished is not run again."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev

import click
import numpy as np

from asd_edge.cli.train import train
from asd_edge.datasets import Dataset, read_dataset
from asd_edge.datasets.overlap import warn_of_shared
from asd_edge.training.splits import read_split
from asd_edge.training.vectors import open_table, vocabulary_vectors
from asd_export.retinanet.network import load_network
from asd_export.retinanet.run import CHECKPOINT
from asd_runtime.common.files import fingerprint
from asd_runtime.common.names import synonym_key
from benchmarks.paper_scoring import score_run
from benchmarks.timing import EXISTING, show

ROWS = {
    "Baseline-I": "--method baseline-1",
    "Baseline-II": "--method baseline-2",
    "Focal loss": "--method focal",
    "Anchor loss": "--method anchor",
    "p*=0.3": "--p-star 0.3",
    "p*=0.5": "--p-star 0.5",
    "p*=1": "--p-star 1",
    "All classes": "--method all-classes",
    "Ours": "",
}
GRID = {
    f"β={beta} λ={weight}": f"--beta {beta} --lambda {weight}"
    for beta in (0.5, 1, 2, 5)
    for weight in (0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9, 1)
}
# The rebalancing loss is the focal loss with two changes, and these rows have one each.
HALVES = {"β alone": "--lambda 0.5", "λ alone": "--beta 0"}
_OPTIONS = ROWS | GRID | HALVES
_WITH_BASELINES = ("Baseline-I", "Baseline-II", "Ours")


@dataclass(frozen=True)
class Table:
    class_split: str | None
    shots: Sequence[int]
    rows: Sequence[str]
    metric: str = "ap50"
    split: str = "train"
    test_split: str = "val"


TABLES = {
    "1": Table("coco-65-8-7", (1, 5, 10), _WITH_BASELINES),
    "2": Table("coco-65-8-7", (5,), list(ROWS)),
    "3": Table("voc-15-5", (3, 5), ["Ours"], "voc_ap", "trainval", "test"),
    "4": Table("coco-48-17", (0,), ["Baseline-II", "Ours"], "recall100"),
    "5": Table(None, (5,), list(GRID)),
    "figure-6": Table("coco-65-15", (1, 5, 10), _WITH_BASELINES),
    "figure-6e": Table("coco-to-voc", (10,), ["Ours"], "voc_ap", test_split="test"),
}
_GROUPS = ("seen", "unseen", "few-shot", "harmonic mean")


def check_base(run: Path, semantics: str, vocabulary: Path, class_split: str) -> None:
    """Refuse a base run that the paper's protocol would not have made."""
    network, detector = load_network(run / CHECKPOINT)
    if detector.architecture.adaptive != (semantics == "adaptive"):
        raise click.UsageError(f"{run} was not trained with --semantics {semantics}.")
    if {*map(synonym_key, read_split(class_split).novel)} & {*map(synonym_key, detector.names)}:
        raise click.UsageError(f"{run} has been trained on novel classes of {class_split}.")
    if detector.architecture.adaptive:
        listed, used = vocabulary_vectors(open_table(run), vocabulary, []), network.g.D.numpy()
        if listed.shape != used.shape or not np.allclose(listed, used, atol=1e-3):
            raise click.UsageError(f"{run} was not trained with --vocabulary {vocabulary}.")


def figures_of(run: Path, test: Dataset, metric: str) -> dict[str, float]:
    """By the column's title."""
    protocols, figures = score_run(run, test), {}
    for title, protocol in reversed(protocols.items()):
        means = protocol.means()
        figures |= {f"{title}: {group}": means[group][metric] for group in _GROUPS if group in means}
    if metric == "voc_ap":
        figures |= {each.name: each.voc_ap for each in protocols["all"].scores}
    return figures


def _train(*arguments: object) -> None:
    train.main([*map(str, arguments), "--validate-every", "0"], standalone_mode=False)


def _cell(values: list[float]) -> str:
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("name", type=click.Choice(list(TABLES)))
@click.option("--data", type=EXISTING, required=True, help="COCO 2014, or for table 3 a VOCdevkit with 2007 and 2012.")
@click.option("--voc", type=EXISTING, help="For figure 6e: the VOCdevkit to fine-tune and score on.")
@click.option("--vectors", type=EXISTING, help="word2vec's, to train the base runs with.")
@click.option("--vocabulary", type=EXISTING, required=True, help="The 4,717 published words, one per line.")
@click.option("--output", type=click.Path(path_type=Path), required=True, help="Tables may share it, and their runs.")
@click.option("--seeds", default=1, help="Of the shots and the fine-tuning. Several give the standard deviation.")
@click.option("--base", type=EXISTING, help="A finished base run with adaptive semantics.")
@click.option("--fixed-base", type=EXISTING, help="One with fixed semantics, for the baselines.")
@click.option("--base-options", default="", help="More options for asd-train base, in quotes.")
@click.option("--baseline-1-epochs", default=10, help="Its epochs are the whole base set.")
@click.option("--class-split", help="These five depart from the table's own.")
@click.option("--split")
@click.option("--test-split")
@click.option("--shots", type=int, multiple=True)
@click.option("--row", "rows", type=click.Choice(list(_OPTIONS)), multiple=True, metavar="NAME")
@click.argument("finetune_options", nargs=-1)
def main(
    name: str,
    data: Path,
    voc: Path | None,
    vectors: Path | None,
    vocabulary: Path,
    output: Path,
    seeds: int,
    base: Path | None,
    fixed_base: Path | None,
    base_options: str,
    baseline_1_epochs: int,
    finetune_options: tuple[str, ...],
    **departures: object,
) -> None:
    """FINETUNE_OPTIONS go to asd-train finetune."""
    table = replace(TABLES[name], **{key: value for key, value in departures.items() if value})
    if not table.class_split or (name == "figure-6e") != bool(voc):
        raise click.UsageError("Table 5 needs --class-split, and figure 6e, alone, needs --voc.")
    test = read_dataset(voc or data, table.test_split)
    if table.metric == "voc_ap" and test.format != "voc":
        raise click.UsageError("This table is scored by VOC's rule, on VOC's own files.")
    tuning_split = "trainval" if voc else table.split
    warn_of_shared(read_dataset(voc or data, tuning_split), test)

    semantics_of = {row: "fixed" if row.startswith("Baseline") else "adaptive" for row in table.rows}
    bases = {"adaptive": base, "fixed": fixed_base}
    for semantics in sorted(set(semantics_of.values()), key=lambda each: not bases[each]):
        if not bases[semantics]:
            if not vectors:
                raise click.UsageError(f"Give --vectors, to train the base run with {semantics} semantics.")
            bases[semantics] = output / f"base {Path(table.class_split).stem} {semantics}"
            words = "--vectors", vectors, "--vocabulary", vocabulary, "--semantics", semantics
            where = "--data", data, "--split", table.split, "--class-split", table.class_split
            _train("base", *where, *words, *shlex.split(base_options), "--output", bases[semantics])
        check_base(bases[semantics], semantics, vocabulary, table.class_split)

    def measured(shots: int, row: str, seed: int) -> dict[str, float]:
        options = ["--data", voc or data, "--split", tuning_split, "--class-split", table.class_split]
        options += ["--checkpoint", bases[semantics_of[row]], "--shots", shots, "--seed", seed]
        options += [*finetune_options, *_OPTIONS[row].split()]
        options += ["--epochs", baseline_1_epochs] if row == "Baseline-I" else []
        run = output / f"{shots} shots {fingerprint(list(map(str, options)))}"
        if not (saved := run / f"{table.test_split} {table.metric}.json").exists():
            _train("finetune", *options, "--output", run)
            saved.write_text(json.dumps(figures_of(run, test, table.metric)))
        return json.loads(saved.read_text())

    results = {
        (shots, row): [measured(shots, row, seed) for seed in range(seeds)]
        for shots in table.shots
        for row in table.rows
    }
    titles = list(next(iter(results.values()))[0])
    lines = [[*key, *(_cell([run[title] for run in runs]) for title in titles)] for key, runs in results.items()]
    show(("shots", table.metric, *titles), lines)


if __name__ == "__main__":
    main()
