"""The training commands that the docs show. They run on a tiny set with VOC's novel classes."""

import shutil

import numpy as np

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


def test_a_table(base_run, inputs, monkeypatch, capsys):
    monkeypatch.setitem(paper_table.TABLES, "1", ((1,), ["Baseline-I", "Ours"]))
    shared = "--data", inputs / "data", "--class-split", inputs / "split.json", "--epochs", 1, "--baseline-1-epochs", 1
    arguments = "1", "--base", base_run, "--test", inputs / "data", "--output", "table", *shared
    paper_table.main.main(list(map(str, arguments)), standalone_mode=False)
    printed = capsys.readouterr().out
    assert "| Ours" in printed and "Baseline-I" not in printed, "baselines need a base run with fixed semantics"
