import importlib.util
import json

import numpy as np
import pytest

from asd_export.exporting import ExportSettings, export
from tests.support.labelled import squares, write_voc

collect_ignore_glob = [] if importlib.util.find_spec("timm") else ["test_*.py"]

WORDS = ["cat", "dog", "bird", "cow", "Zebra", "traffic_light", "red", "fox", "the", "motorcycle", "person"]


@pytest.fixture(scope="session")
def inputs(workshop):
    """A dataset, word vectors and a class split."""
    folder = workshop / "training"
    write_voc(folder / "data/train", squares(6) | squares(4, ["cat", "bird"], "b") | squares(2, ["bird", "cow"], "c"))
    write_voc(folder / "data/val", squares(4, ["cat", "dog", "bird", "cow"], "v"))
    rows = [f"{word} {' '.join(map(str, np.random.default_rng(n).normal(size=12)))}" for n, word in enumerate(WORDS)]
    (folder / "vectors.txt").write_text("\n".join([f"{len(WORDS)} 12", *rows]))
    (folder / "split.json").write_text(json.dumps({"few_shot": ["Bird"], "unseen": ["cow"]}))
    return folder


@pytest.fixture(scope="session")
def base_arguments(inputs):
    shared = ["--data", inputs / "data", "--class-split", inputs / "split.json", "--vectors", inputs / "vectors.txt"]
    return [
        "base",
        *shared,
        *["--scale", "small", "--backbone", "test_resnet", "--size", "128x96", "--no-pretrained", "--batch-size", "4"],
    ]


@pytest.fixture(scope="session")
def train():
    from asd_edge.cli.train import train

    return lambda *arguments: train.main(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture(scope="session")
def base_run(inputs, base_arguments, train):
    train(*base_arguments, "--epochs", 6, "--validate-every", 3, "--output", inputs / "base")
    return inputs / "base"


@pytest.fixture(scope="session")
def tuned(base_run, inputs, train):
    shared = "--data", inputs / "data", "--class-split", inputs / "split.json", "--shots", 2, "--epochs", 2
    train("finetune", "--checkpoint", base_run, *shared, "--output", inputs / "tuned")
    return inputs / "tuned"


@pytest.fixture(scope="session")
def retinanet(tuned):
    return export(str(tuned), tuned.with_name("retinanet"), ExportSettings()).folder
