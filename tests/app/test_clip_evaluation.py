"""Scoring a clip against MOTChallenge truth."""

import importlib.util
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from asd_edge import AsdError
from asd_edge.datasets.mot import read_mot
from asd_edge.evaluation.tracks import clip_ap50, counter_scores, track_scores
from asd_runtime.tracking.counters import parse_counter
from tests.support.commands import refusal, run
from tests.support.parts import teach_best_box_only
from tests.support.tiny import RED, scene

needs_trackeval = pytest.mark.skipif(not importlib.util.find_spec("trackeval"), reason="TrackEval is not installed")


def written(text, encoding="utf-8"):
    Path("gt.txt").write_bytes(text.encode(encoding))
    return Path("gt.txt")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("1,7,10.5,20,30,40,1,-1,-1,-1\n", "utf-8"),
        ("frame,id,x,y,w,h\r\n\r\n1, 7, 10.5, 20, 30, 40\r\n,,,,,\r\n", "utf-8-sig"),
        ("1;7;10,5;20;30;40;1", "utf-8"),
        ("1\t7\t10.5\t20\t30\t40", "utf-8"),
        ('"1","7","10.5","20","30","40"', "utf-8"),
        ("1.0 7.0 10.5 20 30 40 1", "utf-8"),
    ],
)
def test_truth_as_people_save_it(text, encoding):
    truth = read_mot(written(text, encoding))
    assert (truth.frames.tolist(), truth.ids.tolist(), truth.counts.tolist()) == ([0], [7], [True])
    assert truth.boxes.tolist() == [[10.5, 20, 40.5, 60]]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "no boxes"),
        ("1,1,2,3", "line 1"),
        ("1,1,2,3,4,5\n2,1,a,3,4,5", "line 2"),
        ("0,1,2,3,4,5", "from 1"),
        ("1,-1,2,3,4,5\n" * 2, "twice"),
        ("1,1,nan,3,4,5", "usable"),
    ],
)
def test_bad_truth(text, said):
    with pytest.raises(AsdError, match=said):
        read_mot(written(text))


@needs_trackeval
def test_known_scores():
    """One walker whose id changes half way, and a box on an area that does not count."""
    truth = read_mot(written("".join(f"{n + 1},1,{10 * n},0,20,40,1\n{n + 1},2,0,100,20,40,0\n" for n in range(10))))
    lines = [
        {
            "time": n / 2,
            "detections": [
                {"box": [10 * n, 0, 10 * n + 20, 40], "score": 0.5, "track": 1 + n // 5},
                {"box": [0, 100, 20, 140], "score": 0.9, "track": 9},
            ],
        }
        for n in range(10)
    ]
    scores = track_scores(truth, lines)
    assert scores == pytest.approx(
        {"hota": 100 * 0.5**0.5, "idf1": 50, "mota": 90, "switches": 1, "ids": 2, "true_ids": 1}
    )
    assert clip_ap50(truth, lines) == 1
    for frame, direction in ((5, "right"), (6, "left"), (0, "right")):
        lines[frame]["events"] = [{"counter": "gate", "time": frame / 2, "direction": direction}]
    gate = parse_counter("line", "gate=50,0,50,200")[0]
    assert counter_scores(truth, lines, gate) == {"true": 1, "counted": 3, "matched": 1, "f1": 50}


@needs_trackeval
def test_the_command(bundle, library, detector, red_example):
    teach_best_box_only(detector, red_example)
    writer, rows = cv2.VideoWriter("walk.avi", cv2.VideoWriter.fourcc(*"MJPG"), 3, (256, 256)), np.arange(1, 6)
    for row in rows:
        writer.write(scene((RED, 2, row))[0])
    writer.release()
    written("".join(f"{row},1,64,{32 * row},64,64\n" for row in rows))
    options = "eval", "--model", bundle, "--classes", library, "--data", "gt.txt", "--only", "red"
    counters = "--line", "gate=0,120,256,120", "--zone", "bay=0,110,256,256"
    assert "HOTA" in run("asd-edge", *options, "--source", "walk.avi", *counters, "--json", "scores.json").stdout
    report = json.loads(Path("scores.json").read_text())
    assert report["tracks"]["idf1"] == 100 and report["frames"] == 5
    assert list(report["counters"].values()) == [{"true": 1, "counted": 1, "matched": 1, "f1": 100}] * 2
    assert "--source" in refusal("asd-edge", *options, *counters)
