"""Fine-tunes, exports and scores the rows of one of the paper's tables. Finished rows are not run again."""

import json
from pathlib import Path

import click

from asd_edge.cli.train import train
from asd_edge.datasets import SCORING, read_dataset
from asd_edge.evaluation.evaluating import evaluate
from asd_edge.settings import ModelSettings
from asd_export.exporting import ExportSettings, export
from asd_runtime.common.names import synonym_key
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
TABLES = {
    "1": ((1, 5, 10), ["Baseline-I", "Baseline-II", "Focal loss", "Ours"]),
    "2": ((5,), list(ROWS)),
    "3": ((3, 5), ["Ours"]),
    "4": ((0,), ["Baseline-II", "Ours"]),
    "5": ((5,), list(GRID)),
}
_CELLS = [
    (1, "unseen"),
    (1, "few-shot"),
    (1, "harmonic mean"),
    (0, "seen"),
    (0, "unseen"),
    (0, "few-shot"),
    (0, "harmonic mean"),
]


def _saved(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.json")


def figures(run: Path, test: Path, folder: Path) -> list[dict[str, dict[str, float]]]:
    """The deployed bundle's means: in the generalised protocol, then for the novel classes alone."""
    if not (saved := _saved(folder)).exists():
        bundle = export(str(run), folder.with_name("bundle"), ExportSettings())
        with ModelSettings(bundle.folder, None).opened() as (pipeline, library):
            dataset = read_dataset(test, defaults=SCORING)
            known = set(map(synonym_key, library.matrix().names))
            protocols = evaluate(
                pipeline, library, dataset, [name for name in dataset.names if synonym_key(name) in known], tiles="off"
            )
        saved.write_text(json.dumps([protocol.means() for protocol in protocols]))
    return json.loads(saved.read_text())


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("table", type=click.Choice(list(TABLES)))
@click.option("--base", type=EXISTING, required=True, help="A base run with adaptive semantics.")
@click.option("--fixed-base", type=EXISTING, help="One with fixed semantics. Without it, the baselines are left out.")
@click.option("--test", type=EXISTING, required=True, help="The dataset to score on.")
@click.option("--output", type=click.Path(path_type=Path), required=True)
@click.option("--baseline-1-epochs", default=10, help="Its epochs are the whole base set.")
@click.argument("finetune_options", nargs=-1)
def main(
    table: str,
    base: Path,
    fixed_base: Path | None,
    test: Path,
    output: Path,
    baseline_1_epochs: int,
    finetune_options: tuple[str, ...],
) -> None:
    """FINETUNE_OPTIONS, such as --data and --class-split, go to asd-train finetune."""
    output.mkdir(parents=True, exist_ok=True)
    metric, (all_shots, names) = "recall100" if table == "4" else "ap50", TABLES[table]
    starts = {"base, adaptive": base} | ({"base, fixed": fixed_base} if fixed_base else {})
    results = [(None, title, figures(run, test, output / title)) for title, run in starts.items()]
    for name in reversed(names):  # Baseline-I takes longest, so it goes last.
        for shots in all_shots:
            if start := fixed_base if name.startswith("Baseline") else base:
                run, options = output / f"{shots} {name}", (ROWS | GRID)[name].split()
                options += ["--epochs", baseline_1_epochs] if name == "Baseline-I" else []
                options += ["--checkpoint", start, "--shots", shots, "--validate-every", 0, "--output", run]
                if not _saved(run).exists():
                    train.main(["finetune", *finetune_options, *map(str, options)], standalone_mode=False)
                results.append((shots, name, figures(run, test, run)))
    results.sort(key=lambda row: (-1, 0) if row[0] is None else (row[0], names.index(row[1])))
    rows = [
        [shots, name, *(means[-protocol].get(group, {}).get(metric) for protocol, group in _CELLS)]
        for shots, name, means in results
    ]
    show(("shots", metric, *(f"{'novel only' if protocol else 'all'}: {group}" for protocol, group in _CELLS)), rows)


if __name__ == "__main__":
    main()
