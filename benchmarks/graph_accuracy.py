"""The accuracy of one of a bundle's graphs, run on the CPU. It is how a GPU's INT8 graph is scored with no GPU."""

from contextlib import closing
from pathlib import Path
from typing import get_args

import click

from asd_edge.datasets import SCORING, read_dataset
from asd_edge.default_model import open_bundle
from asd_edge.evaluation.evaluating import EvaluationSettings, evaluate
from asd_runtime.bundle.contract import GraphName
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.inference.backends.cpu import CpuBackend
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.inference.runner import Runner
from benchmarks.timing import EXISTING, model_option, show


@click.command()
@click.option("--data", type=EXISTING, required=True)
@click.option("--graph", type=click.Choice(get_args(GraphName)), required=True)
@model_option
def main(data: Path, graph: str, model: Path | None) -> None:
    bundle = open_bundle(model)
    pipeline = Pipeline(bundle.manifest, Runner(lambda: CpuBackend(bundle, graph)))
    with closing(pipeline), closing(ClassLibrary(bundle, pipeline, None)) as library:
        evaluation = evaluate(pipeline, library, read_dataset(data, defaults=SCORING), EvaluationSettings())
    means = evaluation.protocols[0].means()["all"]
    show(("graph", "AP", "AP50"), [(graph, means["ap"], means["ap50"])], 2)


if __name__ == "__main__":
    main()
