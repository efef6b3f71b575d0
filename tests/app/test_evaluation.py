import json
from pathlib import Path

import numpy as np
import pytest

from asd_edge.datasets import Dataset, Sample
from asd_edge.evaluation.metrics import harmonic_mean, score
from asd_runtime.bundle.contract import Candidates
from tests.support.commands import run
from tests.support.labelled import squares, write_voc

A, B, C, NOWHERE = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [70, 70, 80, 80]


def scored(truth, found, ignored=()):
    flags = np.isin(range(len(truth)), ignored)
    sample = Sample(Path("a.png"), 100, 100, np.array(truth, np.float32), np.zeros(len(truth), int), flags)
    detections = Candidates(
        np.array(found, np.float32).reshape(-1, 4), 0.9 - np.arange(len(found)) / 200, np.zeros(len(found), int)
    )
    return score(Dataset("voc", ("cat", "never seen"), (sample,)), [detections])


def test_figures_worked_out_by_hand():
    (result,) = scored([A, B, C], [A, NOWHERE, B, A])  # Precision is 1 to recall 1/3, then 2/3 to recall 2/3.
    assert result.ap == pytest.approx(result.ap50) and result.ap50 == pytest.approx(100 * (34 + 33 * 2 / 3) / 101)
    assert result.voc_ap == pytest.approx(100 * (4 + 3 * 2 / 3) / 11) and result.recall100 == pytest.approx(200 / 3)
    assert result.curve.best() == pytest.approx((0.8875, 2 / 3))


def test_a_loose_box_counts_only_at_low_ious():
    (result,) = scored([A], [[0, 0, 10, 6.2]])
    assert (result.ap, result.ap50) == pytest.approx((30, 100))


def test_an_ignored_box_is_neither_target_nor_background():
    (result,) = scored([A, B], [B, A], ignored=[1])
    assert (result.boxes, result.ap, result.voc_ap) == pytest.approx((1, 100, 100))


def test_no_detections():
    (result,) = scored([A], [])
    assert (result.ap, result.voc_ap, result.recall100, result.curve.best()) == (0, 0, 0, (None, 0))


def test_harmonic_mean_as_in_the_papers_table():
    assert harmonic_mean([51.70, 10.75, 11.83]) == pytest.approx(15.23, abs=0.01) and harmonic_mean([5, 0]) == 0


def test_the_command(bundle, tmp_path):
    write_voc(tmp_path / "data/train", squares(4))
    write_voc(tmp_path / "data/val", squares(7, prefix="v"))
    cut_off = tmp_path / "data/val/JPEGImages/v3.png"
    cut_off.write_bytes(cut_off.read_bytes()[:5000])
    run("asd-edge", "classes", "add", "Cat", "--examples", "data", "--model", bundle)
    table = run("asd-edge", "eval", "--data", "data", "--model", bundle, "--json", "out.json").stdout
    (protocol,) = json.loads((tmp_path / "out.json").read_text())["protocols"]
    assert (protocol["protocol"], protocol["pictures"]) == ("ASD", 6) and "[harmonic mean]" in table
    cat, dog = protocol["classes"]
    assert (
        (cat["kind"], dog["kind"]) == ("few-shot", "zero-shot")
        and cat["voc_ap"] > 90
        and 0 < cat["suggested_threshold"] < 1
    )
    assert (tmp_path / "out-plots/precision-recall-asd-1.png").stat().st_size > 5000
    assert "dog" not in run("asd-edge", "classes", "list", "--model", bundle).stdout
