"""An evaluation as a table, as JSON and as plots."""

import math
from pathlib import Path
from typing import Any

from asd_edge.evaluation.evaluating import METRICS, Protocol
from asd_edge.tables import table

_TITLES = {"ap": "AP", "ap50": "AP50", "recall100": "recall@100", "voc_ap": "VOC AP"}
_PLOTS_PER_PAGE = 20


def as_json(protocol: Protocol) -> dict[str, Any]:
    classes = []
    for score in protocol.scores:
        threshold, f1 = score.curve.best()
        figures = {name: getattr(score, name) for name in METRICS if getattr(score, name) is not None}
        about = {"name": score.name, "kind": protocol.kinds[score.name], "boxes": score.boxes}
        classes.append(about | figures | {"suggested_threshold": threshold, "best_f1": f1})
    return {"protocol": protocol.name, "pictures": protocol.pictures, "means": protocol.means(), "classes": classes}


def as_table(protocol: Protocol) -> str:
    report = as_json(protocol)
    metrics = list(report["means"]["all"])
    rows: list[list[object]] = [
        [
            c["name"],
            c["kind"],
            c["boxes"],
            *(c[name] for name in metrics),
            c["suggested_threshold"] and f"{c['suggested_threshold']:.3f}",
        ]
        for c in report["classes"]
    ]
    rows += [[f"[{group}]", None, None, *figures.values(), None] for group, figures in report["means"].items()]
    header = ("class", "kind", "boxes", *(_TITLES[name] for name in metrics), "suggested threshold")
    return f"{protocol.name}, {protocol.pictures} pictures\n{table(header, rows)}"


def plot(protocol: Protocol, folder: Path) -> None:
    """Precision against recall for each class, with a dot at its suggested threshold."""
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
