"""Scoring a training run as the paper does: one view a picture, each class alone, and scores as they were learnt."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from asd_edge.datasets import Dataset
from asd_edge.evaluation.evaluating import Protocol
from asd_edge.evaluation.metrics import LOWEST_SCORE, score
from asd_edge.settings import ModelSettings
from asd_edge.training.splits import relabelled
from asd_export.exporting import ExportSettings, export
from asd_export.retinanet.network import NOVEL_LIFT
from asd_runtime.bundle.columns import ActiveClass, ClassMatrix
from asd_runtime.bundle.contract import Candidates
from asd_runtime.inference.layout import WHOLE_PICTURE
from asd_runtime.inference.looking import Fetched, Search
from asd_runtime.pictures.reading import readable_pictures


def score_run(run: Path, test: Dataset) -> dict[str, Protocol]:
    """`all` has every class and picture. `novel` has just the novel classes, on the pictures that show one."""
    with tempfile.TemporaryDirectory(dir=run.parent) as folder:
        bundle = export(str(run), Path(folder) / "bundle", ExportSettings(precision="fp32"))
        with ModelSettings(bundle.folder, None).opened() as (pipeline, library):
            classes = list(map(_as_learnt, library.matrix().classes))
            test = relabelled(test, [entry.name for entry in classes])
            labels = {"all": range(len(classes)), "novel": [n for n, each in enumerate(classes) if each.kind != "seen"]}
            matrices = {title: ClassMatrix([classes[label] for label in own]) for title, own in labels.items()}
            found, samples = {title: {} for title in labels}, {sample.path: sample for sample in test.samples}
            for path, picture in readable_pictures(samples):
                sample, fetched = samples[path], Fetched()
                for title in ["all", "novel"] if any(len(sample.targets(n)) for n in labels["novel"]) else ["all"]:
                    boxes = pipeline.search(
                        picture, Search(matrices[title], LOWEST_SCORE, False, fetched), WHOLE_PICTURE
                    )
                    found[title][sample] = Candidates(
                        boxes.xyxy, boxes.confidence, np.array(labels[title])[boxes.class_id]
                    )

    kinds = {entry.name: entry.kind for entry in classes}
    return {
        title: Protocol(
            title, len(own), score(replace(test, samples=tuple(own)), list(own.values()), labels[title]), kinds
        )
        for title, own in found.items()
        if own
    }


def _as_learnt(entry: ActiveClass) -> ActiveClass:
    lift = 0 if entry.kind == "seen" else NOVEL_LIFT
    return replace(entry, column=replace(entry.column, bias=entry.column.bias - lift))
