"""A clip's truth, as MOTChallenge writes it: one row of `frame, id, x, y, width, height, counts, …` per box."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from asd_runtime.common import limits
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import read_text

_CURE = "Give MOTChallenge rows: frame from 1, id, x, y, width, height."


@dataclass(frozen=True, eq=False)
class Truth:
    """Every field has one row per box."""

    frames: Array  # from 0
    ids: Array
    boxes: Floats  # xyxy
    counts: Array  # False for a box that is neither to be found nor a false alarm

    def __getitem__(self, rows: Array) -> "Truth":
        return Truth(self.frames[rows], self.ids[rows], self.boxes[rows], self.counts[rows])

    def by_frame(self, count: int) -> list["Truth"]:
        order = np.argsort(self.frames, kind="stable")
        starts = np.searchsorted(self.frames[order], np.arange(count + 1))
        return [self[order[start:end]] for start, end in pairwise(starts)]


def read_mot(path: Path) -> Truth:
    lines = read_text(path, limits.ANNOTATION_BYTES).splitlines()
    numbered = [(number, line.strip(" \t,;")) for number, line in enumerate(lines, 1) if line.strip(" \t,;")]
    if numbered and re.match(r"(?i)[\W_]*frame", numbered[0][1]):  # a header
        del numbered[0]
    if not numbered:
        raise AsdError(f"{path} has no boxes", _CURE)
    table = np.array([_row(line, f"{path}, line {number}") for number, line in numbered])
    if len(np.unique(table[:, :2], axis=0)) < len(table):
        raise AsdError(
            f"{path} has one id twice in a frame", "Give the truth, with each object's own id, and not det.txt."
        )
    frames, ids = table[:, :2].astype(int).T
    return Truth(frames - 1, ids, np.hstack([table[:, 2:4], table[:, 2:4] + table[:, 4:6]]), table[:, 6] != 0)


def _row(line: str, place: str) -> list[float]:
    # Where cells are parted by semicolons or tabs, a spreadsheet may have written decimal commas.
    text = line.replace(",", ".") if re.search(r"[;\t]", line) else line
    try:
        numbers = [float(cell.strip('"')) for cell in re.split(r"\s*[,;]\s*|\s+", text)[:7]]
    except ValueError:
        raise AsdError(f"{place} is not a row of numbers", _CURE) from None
    if len(numbers) < 6 or not all(abs(number) < 1e9 for number in numbers):
        raise AsdError(f"{place} does not have six usable numbers", _CURE)
    if numbers[0] < 1:
        raise AsdError(f"{place} has the frame {numbers[0]:g}", "Count frames from 1, as MOTChallenge does.")
    return [*numbers, 1][:7]
