"""An evaluation as a table, as JSON and as plots."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from asd_edge.evaluation.evaluating import METRICS, Evaluation, Protocol
from asd_edge.tables import table

Table = tuple[list[str], list[list[Any]]]  # a header and rows

_TITLES = {"ap": "AP", "ap50": "AP50", "recall100": "recall@100", "voc_ap": "VOC AP"}
_PLOTS_PER_PAGE = 20
_MOST_MATRIX_CLASSES, _MOST_PAIRS = 24, 15


def as_json(evaluation: Evaluation) -> dict[str, Any]:
    names = [evaluation.names[label] for label in evaluation.confusion.labels]
    return {
        "protocols": [_protocol_as_json(evaluation, protocol) for protocol in evaluation.protocols],
        "confusion": {"names": names, "counts": evaluation.confusion.counts.tolist()},
        "taught_pictures": evaluation.taught_pictures,
    }


def as_text(evaluation: Evaluation) -> str:
    return "\n\n".join(f"{title}\n{table(*each)}" for title, each in tables(evaluation).items())


def tables(evaluation: Evaluation) -> dict[str, Table]:
    """By title."""
    result = {
        f"{each.name}, {each.pictures} pictures": _protocol_table(evaluation, each) for each in evaluation.protocols
    }
    share = evaluation.confusion.wrong_class_share
    return result | {
        f"At the thresholds in force, {share:.1f}% of objects get the wrong class": _confusion_table(evaluation)
    }


def _protocol_as_json(evaluation: Evaluation, protocol: Protocol) -> dict[str, Any]:
    classes = []
    for score in protocol.scores:
        label = evaluation.names.index(score.name)
        precision, recall = evaluation.confusion.precision_and_recall(label)
        entry: dict[str, Any] = {"name": score.name, "kind": protocol.kinds[score.name], "boxes": score.boxes}
        entry |= {name: getattr(score, name) for name in METRICS if getattr(score, name) is not None}
        entry |= {"threshold": evaluation.thresholds[label], "precision": precision, "recall": recall}
        classes.append(
            entry | {"suggested_threshold": evaluation.suggested.get(label), "best_f1": score.curve.best()[1]}
        )
    return {"protocol": protocol.name, "pictures": protocol.pictures, "means": protocol.means(), "classes": classes}


def _protocol_table(evaluation: Evaluation, protocol: Protocol) -> Table:
    report = _protocol_as_json(evaluation, protocol)
    metrics = list(report["means"]["all"])
    keys = ["name", "kind", "boxes", *metrics]
    header = ["class", "kind", "boxes", *(_TITLES[name] for name in metrics)]
    if protocol is evaluation.protocols[0]:  # Thresholds are of all classes together.
        keys += ["threshold", "precision", "recall", "suggested_threshold"]
        header += ["threshold", "precision", "recall", "suggested"]
    rows = [
        [f"{c[key]:g}" if "threshold" in key and c[key] is not None else c[key] for key in keys]
        for c in report["classes"]
    ]
    for group, figures in report["means"].items():
        rows.append([f"[{group}]", *(figures.get(key) for key in keys[1:])])
    return header, rows


def _confusion_table(evaluation: Evaluation) -> Table:
    """The matrix or, for many classes, its largest entries."""
    counts, names = evaluation.confusion.counts, [evaluation.names[label] for label in evaluation.confusion.labels]
    if len(names) <= _MOST_MATRIX_CLASSES:
        titles = [f"{number} {name}" for number, name in enumerate(names, 1)] + ["nothing"]
        header = ["true class, found as:", *map(str, range(1, len(names) + 1)), "missed"]
        return header, [
            [title, *(count or None for count in row)] for title, row in zip(titles, counts.tolist(), strict=True)
        ]
    wrong = counts[:-1, :-1] * ~np.eye(len(names), dtype=bool)
    worst = zip(*np.unravel_index(np.argsort(-wrong, axis=None)[:_MOST_PAIRS], wrong.shape), strict=True)
    rows = [[names[true], names[found], int(wrong[true, found])] for true, found in worst if wrong[true, found]]
    return ["true class", "found as", "objects"], rows


def plot(protocol: Protocol, folder: Path) -> None:
    """Precision against recall for each class, with a dot at its best F1."""
    from matplotlib.figure import Figure

    folder.mkdir(parents=True, exist_ok=True)
    for page, start in enumerate(range(0, len(protocol.scores), _PLOTS_PER_PAGE), 1):
        scores = protocol.scores[start : start + _PLOTS_PER_PAGE]
        columns = min(5, len(scores))
        rows = math.ceil(len(scores) / columns)
        figure = Figure(figsize=(3 * columns, 2.8 * rows), tight_layout=True)
        for position, score in enumerate(scores, 1):
            axes, curve = figure.add_subplot(rows, columns, position), score.curve
            axes.plot(curve.recall, curve.precision)
            if (threshold := curve.best()[0]) is not None:
                best = int(curve.f1.argmax())
                axes.plot(curve.recall[best], curve.precision[best], "o", label=f"threshold {threshold:.2f}")
                axes.legend(loc="lower left", frameon=False)
            axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="recall", ylabel="precision")
            axes.set_title(f"{score.name}: AP50 {score.ap50:.1f}".replace("$", r"\$"))
        figure.savefig(folder / f"precision-recall-{protocol.name.lower().replace(' ', '-')}-{page}.png", dpi=90)
