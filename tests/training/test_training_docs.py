"""The training commands that the docs show. They run on a tiny set with VOC's novel classes."""

import shutil

import click
import numpy as np
import pytest

from asd_edge.cli.edge import edge
from asd_edge.cli.export import export_command
from asd_edge.training.splits import SPLITS
from benchmarks import paper_table
from tests.app.test_docs import commands
from tests.support.commands import ROOT
from tests.support.labelled import squares, write_voc
from tests.support.tiny import RED, scene

TINY = "--scale small --backbone test_resnet --size 64x64 --no-pretrained --epochs 1 --validate-every 0"


def test_the_walk_through(checkpoint, train, tmp_path):
    names = ["cat", *SPLITS["voc-15-5"].novel]
    pictures = {
        f"{name}{n}.png": (scene((RED, n, n))[0], [(name, scene((RED, n, n))[1][0])])
        for name in names
        for n in range(5)
    }
    write_voc(tmp_path / "VOC", pictures)
    write_voc(tmp_path / "cells", squares(2))
    shutil.copytree(tmp_path / "cells/JPEGImages", "photos")
    rows = [
        f"{word} {' '.join(map(str, np.random.default_rng(n).normal(size=8)))}"
        for n, word in enumerate([*names, "scooter"])
    ]
    (tmp_path / "word2vec.txt").write_text("\n".join([f"{len(rows)} 8", *rows]))
    shown = commands(ROOT / "docs/training.md", "asd-train", "asd-export", "asd-edge")
    for program, *arguments in shown:
        arguments = [
            str(checkpoint) if word.startswith("google/") else word.replace(".bin", ".txt") for word in arguments
        ]
        if program == "asd-train":
            train(*arguments, *(TINY.split() if arguments[0] == "base" else ["--epochs", 1]))
        else:
            (edge if program == "asd-edge" else export_command).main(arguments, standalone_mode=False)
    assert len(shown) >= 5 and (tmp_path / "retinanet/manifest.json").exists()


@pytest.fixture
def table(inputs, tmp_path, capsys):
    (tmp_path / "words.txt").write_text("cat\nred\nthe")

    def run(name, *options):
        shared = ["--data", inputs / "data", "--vocabulary", "words.txt", "--output", "tables", "--epochs", 1]
        shared += ["--class-split", inputs / "split.json", "--split", "train", "--test-split", "val"]
        paper_table.main.main(list(map(str, [name, *shared, *options])), standalone_mode=False)
        return [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]

    return run


def test_each_table_runs_from_one_command(table, inputs, tmp_path):
    write_voc(tmp_path / "voc", squares(2, ["bird"], "t") | squares(2, ["bird", "cat"], "v"))
    (tmp_path / "voc/ImageSets/Main").mkdir(parents=True)
    for split, prefix in (("trainval", "t"), ("val", "v")):
        names = [path.stem for path in tmp_path.glob(f"voc/Annotations/{prefix}*")]
        (tmp_path / f"voc/ImageSets/Main/{split}.txt").write_text("\n".join(names))
    shared = "--vectors", inputs / "vectors.txt", "--base-options", TINY, "--baseline-1-epochs", 1
    for name, own in paper_table.TABLES.items():
        options = ["--shots", min(own.shots[0], 1), "--row", own.rows[-1], *["--voc", "voc"] * (name == "figure-6e")]
        header, *rows = table(name, *shared, *options, *["--row", "Baseline-I"] * (name == "1"))
        titles = [title.strip() for title in header]
        assert len(rows) == 1 + (name == "1") and "all: seen" in titles and own.metric in titles
        assert ("cat" in titles) == (own.metric == "voc_ap"), "VOC's tables go class by class"
    assert all("±" in cell for cell in table("1", *shared, "--shots", 1, "--row", "Ours", "--seeds", 2)[1][2:])


def test_a_base_run_of_another_protocol_is_refused(table, base_run):
    with pytest.raises(click.UsageError, match="--semantics fixed"):
        table("1", "--fixed-base", base_run, "--row", "Baseline-II")
    with pytest.raises(click.UsageError, match="--vocabulary"):
        table("1", "--base", base_run, "--row", "Ours")
