"""The accuracy of one of a bundle's graphs, run on the CPU. It is how a GPU's INT8 graph is scored with no GPU."""

from contextlib import closing
from pathlib import Path
from typing import get_args

import click

from asd_edge import Detector
from asd_edge.datasets import SCORING, read_dataset
from asd_edge.evaluation.evaluating import evaluate
from asd_runtime.bundle.contract import GraphName
from asd_runtime.inference.backends.cpu import CpuBackend
from asd_runtime.inference.pipeline import Network
from benchmarks.timing import EXISTING, model_option, show


@click.command()
@click.option("--data", type=EXISTING, required=True)
@click.option("--graph", type=click.Choice(get_args(GraphName)), required=True)
@model_option
def main(data: Path, graph: str, model: Path | None) -> None:
    with Detector(model) as detector, closing(detector.network):
        detector.network = Network(detector.bundle, lambda bundle: CpuBackend(bundle, graph))
        means = evaluate(detector, read_dataset(data, defaults=SCORING))[0].means()["all"]
    show(("graph", "AP", "AP50"), [(graph, means["ap"], means["ap50"])], 2)


if __name__ == "__main__":
    main()
