"""Roboflow's CSV, which is TensorFlow's too: a row per box, with `filename`, `class` and the corners."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from asd_edge.datasets.listed import Listed
from asd_edge.datasets.model import Box
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import read_text

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def parse_box_table(path: Path) -> Iterable[Listed]:
    text = read_text(path, limits.ANNOTATION_BYTES).lstrip()
    # A spreadsheet saves with the separator of its country.
    rows = csv.reader(
        io.StringIO(text, newline=None),
        delimiter=max(",;\t", key=text[:200].splitlines()[0].count),
        skipinitialspace=True,
    )
    pictures: dict[str, Listed] = {}
    try:
        header = ["class" if title == "label" else title for title in (cell.strip().lower() for cell in next(rows))]
        if missing := [title for title in ("filename", "class", *_CORNERS) if title not in header]:
            raise ValueError(f"there is no column {missing[0]}")
        for cells in (cells for cells in rows if "".join(cells).strip()):
            if any(cell.strip() for cell in cells[len(header) :]):
                raise ValueError("it has more cells than the header")
            row = dict.fromkeys(header, "") | dict(zip(header, map(str.strip, cells), strict=False))
            size = _number(row.get("width") or "0"), _number(row.get("height") or "0")
            picture = pictures.setdefault(row["filename"], Listed(row["filename"], [], size))
            if any(row[title] for title in ("class", *_CORNERS)):  # A picture with nothing in it has neither.
                picture.boxes.append(Box(row["class"], tuple(_number(row[corner]) for corner in _CORNERS)))
    except (ValueError, csv.Error) as error:
        raise AsdError(f"{path}, line {rows.line_num}: {error}", "Correct it or export it again.") from error
    return pictures.values()


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))
