"""An evaluation as one HTML file that needs nothing else, with pictures of the worst errors."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from html import escape
from itertools import chain, zip_longest

import cv2
import numpy as np

from asd_edge.evaluation.confusion import Pairing
from asd_edge.evaluation.evaluating import Evaluation
from asd_edge.evaluation.reporting import Table, tables
from asd_runtime.pictures.geometry import areas
from asd_runtime.pictures.reading import encode, to_bgr

_SHOWN_OF_EACH_KIND, _CUTOUT_SIDE = 18, 220
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; margin: 24px auto; max-width: 1440px; padding: 0 16px; color: #1c2128; }
h2 { font-size: 1.1rem; margin-top: 32px; }
table { border-collapse: collapse; display: block; overflow-x: auto; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 10px; text-align: right; border-bottom: 1px solid #d8dde3; }
th:first-child, td:first-child { text-align: left; }
figure { display: inline-block; vertical-align: top; width: 220px; margin: 0 10px 14px 0; overflow-wrap: anywhere; }
small { display: block; color: #5a6572; }
.warning { padding: 8px 12px; background: #fff3cd; }
"""


def as_html(evaluation: Evaluation, title: str, marker: str) -> str:
    """`marker` goes into a comment at the file's start."""
    parts = [f"<h1>{escape(title)}</h1>"]
    if count := evaluation.taught_pictures:
        parts.append(
            f'<p class="warning">{count} of the pictures taught these classes, so the figures flatter them.</p>'
        )
    parts += [f"<h2>{escape(name)}</h2>{_table(each)}" for name, each in tables(evaluation).items()]

    errors = evaluation.confusion.errors
    kinds = {
        "Wrong class": [each for each in errors if None not in (each.true_label, each.found_label)],
        "False alarms": [each for each in errors if each.true_label is None],
        "Missed": [each for each in errors if each.found_label is None],
    }
    for name, of_kind in kinds.items():
        if of_kind:
            figures = "".join(_figure(error, evaluation.names) for error in _worst(of_kind))
            parts.append(f"<h2>{name}: the worst of {len(of_kind)}</h2>{figures}")
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{_STYLE}</style>'
    return (
        f'<!doctype html><!-- {marker} -->\n<html lang="en"><head>{head}</head><body>{"".join(parts)}</body></html>\n'
    )


def _table(content: Table) -> str:
    def cell(value: object) -> str:
        return "" if value is None else f"{value:.1f}" if isinstance(value, float) else escape(str(value))

    header, rows = content
    lines = ["".join(f"<th>{cell(title)}</th>" for title in header)]
    lines += ["".join(f"<td>{cell(value)}</td>" for value in row) for row in rows]
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _worst(errors: Sequence[Pairing]) -> list[Pairing]:
    """The surest and largest, with each pair of classes taking its turn, so that one does not fill the page."""
    by_classes = defaultdict(list)
    for error in sorted(errors, key=lambda each: (-each.score, -areas(each.box[None])[0])):
        by_classes[error.true_label, error.found_label].append(error)
    in_turns = chain.from_iterable(zip_longest(*sorted(by_classes.values(), key=len, reverse=True)))
    return [error for error in in_turns if error][:_SHOWN_OF_EACH_KIND]


def _figure(error: Pairing, names: Sequence[str]) -> str:
    said = [] if error.true_label is None else [names[error.true_label]]
    said += [] if error.found_label is None else [f"{names[error.found_label]} {error.score:.2f}"]
    caption, file = escape(", found as ".join(said)), escape(error.sample.path.name)
    picture = f'<img alt="{caption}" src="data:image/jpeg;base64,{base64.b64encode(_cutout(error)).decode()}">'
    return f"<figure>{picture}<figcaption>{caption}<small>{file}</small></figcaption></figure>"


def _cutout(error: Pairing) -> bytes:
    """A square around the box, with some of its surroundings."""
    low, high = error.box[:2], error.box[2:]
    scale = _CUTOUT_SIDE / (1.5 * max(float((high - low).max()), 16))
    shift = _CUTOUT_SIDE / 2 - scale * (low + high) / 2
    transform = np.column_stack([scale * np.eye(2), shift])
    cutout = cv2.warpAffine(to_bgr(error.sample.path), transform, (_CUTOUT_SIDE,) * 2, borderValue=(235, 235, 235))
    corners = [np.rint(scale * corner + shift).astype(int).tolist() for corner in (low, high)]
    cv2.rectangle(cutout, corners[0], corners[1], (40, 40, 230), 2)
    return encode(cutout, quality=85)
