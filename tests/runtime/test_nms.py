import math
import struct
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asd_runtime.bundle.contract import Candidates
from asd_runtime.inference.nms import suppress
from tests.support.commands import ROOT, program

SCALE, LIMIT, OFFSET = (3.0, 2.0), (25.0, 18.0), (5.0, 7.0)


def candidates(rows):
    table = np.array(rows, np.float32).reshape(-1, 6)
    return Candidates(table[:, :4].copy(), table[:, 4].copy(), table[:, 5].astype(np.int32))


def reference(found, threshold, iou_limit):
    """The textbook loop, in FP32. Returns rows of box, score, label and position."""
    kept = []
    for index in sorted(np.flatnonzero(found.scores >= np.float32(threshold)), key=lambda i: -found.scores[i]):
        box = np.clip(found.boxes[index] * np.float32(SCALE * 2), 0, np.float32(LIMIT * 2))
        if not np.isfinite(found.boxes[index]).all() or box[2] <= box[0] or box[3] <= box[1]:
            continue
        for other, _, label, _ in kept:
            shared = np.prod(np.maximum(np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2]), 0))
            union = np.prod(other[2:] - other[:2]) + np.prod(box[2:] - box[:2]) - shared
            if label == found.labels[index] and shared > np.float32(iou_limit) * union:
                break
        else:
            kept.append((box, found.scores[index], found.labels[index], index))
    return [
        [*(box + np.float32(OFFSET * 2)).tolist(), float(score), int(label), int(row)]
        for box, score, label, row in kept
    ]


coordinates = st.integers(-1, 10) | st.floats(0, 10, width=32) | st.sampled_from([math.nan, math.inf, -math.inf])
scores = st.sampled_from([0.0, -0.0, 0.25, 0.5, -1.0, math.nan, math.inf]) | st.floats(0, 1, width=32)
rows = st.lists(st.tuples(*[coordinates] * 4, scores, st.sampled_from([0, 1, 300, -2])), max_size=60)


@pytest.mark.parametrize("vectorised", [True, False])
@given(rows, st.sampled_from([-2, 0, 0.25]), st.sampled_from([0, 0.25, 0.5, 1]))
def test_keeps_exactly_what_the_reference_keeps(vectorised, rows, threshold, iou_limit):
    kept = suppress(candidates(rows), threshold, iou_limit, SCALE, LIMIT, OFFSET, vectorised=vectorised)
    assert np.column_stack(kept).tolist() == reference(candidates(rows), threshold, iou_limit)


@pytest.mark.parametrize(
    ("rows", "kept_scores"),
    [
        ([], []),
        ([(0, 0, 2, 2, 0.5, 0), (0, 0, 2, 2, 0.75, 0)], [0.75]),
        ([(0, 0, 2, 2, 0.5, 0), (0, 0, 2, 2, 0.75, 1)], [0.75, 0.5]),
        ([(0, 0, 2, 2, 0.75, 0), (0, 0, 2, 1, 0.5, 0)], [0.75, 0.5]),  # IoU exactly at the limit
        ([(0, 0, 2, 2, 0.25, 0), (4, 4, 6, 6, 0.2499, 0)], [0.25]),
        ([(1, 1, 1, 5, 1, 0), (0, 0, math.nan, 2, 1, 0), (0, 0, 2, 2, math.nan, 0)], []),
    ],
)
def test_small_cases(rows, kept_scores):
    assert suppress(candidates(rows), 0.25, 0.5).scores.tolist() == kept_scores


def test_unequal_lengths_are_refused():
    with pytest.raises(ValueError, match="one length"):
        suppress(Candidates(np.zeros((2, 4)), np.zeros(3), np.zeros(3)), 0, 0.5)


def crowded(seed):
    generator = np.random.default_rng(seed)
    count = [0, 1, 7, 8, 9, 33, 150][seed % 7]
    corner = generator.integers(0, 16, (count, 2)) / 2
    sides = generator.integers(0, 6, (count, 2)) / 2
    table = np.column_stack(
        [corner, corner + sides, generator.integers(0, 9, count) / 8, generator.integers(0, 2, count)]
    )
    table[:, :5][generator.random((count, 5)) < 0.01] = np.nan
    return candidates(table)


@pytest.mark.parametrize(
    ("compiler", "flags", "launcher", "instructions"),
    [
        ("gcc", ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"], None, {"avx2", "neon", "plain"}),
        ("aarch64-linux-gnu-gcc", ["-static"], "qemu-aarch64", {"neon"}),
    ],
    ids=["sanitised", "aarch64"],
)
def test_kernel_outside_python(tmp_path, compiler, flags, launcher, instructions):
    kernel = ROOT / "runtime/asd_runtime/inference/nms"
    sources = [kernel / "kernel.c", ROOT / "tests/support/nms_driver.c"]
    strict = ["-O3", "-std=c11", "-ffp-contract=off", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([program(compiler), *strict, *flags, f"-I{kernel}", *sources, "-o", tmp_path / "nms"], check=True)
    given, expected = b"", b""
    for seed in range(42):
        found, vectorised = crowded(seed), seed % 3 > 0
        given += struct.pack("<I8fi", len(found.scores), 0.125, 0.5, *SCALE, *OFFSET, *LIMIT, vectorised)
        given += b"".join(array.tobytes() for array in found)
        kept = reference(found, 0.125, 0.5)
        expected += struct.pack("<i", len(kept)) + b"".join(struct.pack("<5f2i", *row) for row in kept)
    done = subprocess.run(
        [*([program(launcher)] if launcher else []), tmp_path / "nms"], input=given, capture_output=True
    )
    assert done.stderr.decode() in instructions
    assert (done.returncode, done.stdout) == (0, expected)
