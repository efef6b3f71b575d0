"""Making a bundle's bank: background regions, and the map from a staged crop's features to a real object's."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from asd_export.samples import BANK_PHOTOS, sample_views, spread
from asd_runtime.bundle.columns import Column
from asd_runtime.bundle.contract import GraphName, Regions
from asd_runtime.bundle.folder import Bundle
from asd_runtime.classes.teaching.bank import Bank, Unstaging
from asd_runtime.classes.teaching.evidence import GOOD_IOU, UNMATCHED, match_regions
from asd_runtime.classes.teaching.staging import cut_out, staged
from asd_runtime.common.arrays import Bgr, Floats
from asd_runtime.common.progress import progress
from asd_runtime.inference.backends.cpu import CpuBackend
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.inference.runner import Runner
from asd_runtime.pictures.geometry import areas, sides
from asd_runtime.pictures.reading import readable_pictures

_STAGED_PER_PHOTO = 3
_LEAST_PIXELS, _LARGEST_AREA = 24, 0.8  # of an object to stage: its shorter side, and its share of the photo
_LEAST_PAIRS = 100  # of a staged copy and its real object. With fewer, the bank gets no map.
_L2, _BIAS_L2 = 6.0, 0.01  # the ridge regression's penalties
_RANK = 96  # how many directions of the map are kept


def make_bank(bundle: Bundle, photos: list[Path], generic: Column) -> Bank:
    """With no photos, it is drawn from the two that ship with the package."""
    chosen, views = spread(photos, BANK_PHOTOS), [] if photos else list(sample_views())
    pictures = views or (picture for _, picture in readable_pictures(progress(chosen, "Sampling backgrounds")))
    graph: GraphName = "int8-cpu" if "int8-cpu" in bundle.manifest.graphs else "fp32"
    runner = Runner(lambda: CpuBackend(bundle, graph), announce=False)
    pairs: list[tuple[Floats, Floats]] = []

    def features_of(picture: Bgr) -> Floats:
        regions = _regions(pipeline, picture)
        if photos:
            pairs.extend(_staged_and_real(pipeline, picture, regions, generic, len(pairs)))
        return regions.features

    with closing(Pipeline(bundle.manifest, runner)) as pipeline:
        bank = Bank.of(map(features_of, pictures), len(views or chosen), generic)
    if len(pairs) < _LEAST_PAIRS:
        return bank
    on_stage, in_scene = np.swapaxes(pairs, 0, 1)
    return replace(bank, unstaging=fit_unstaging(on_stage, in_scene, bank))


def fit_unstaging(on_stage: Floats, in_scene: Floats, bank: Bank) -> Unstaging:
    """Ridge regression from the first features to how the second differ, cut to the directions that matter most."""
    x = bank.whitened(on_stage).astype(np.float64)
    penalties = np.append(np.full(x.shape[1] - 1, _L2), _BIAS_L2)
    solution = np.linalg.solve(x.T @ x + np.diag(penalties), x.T @ (in_scene - on_stage))
    weights, constant = bank.unwhitened(solution)[:-1], solution[-1]

    # A change matters by its length in the whitened space, as a lesson's fit sees it.
    changes = (on_stage - bank.mean) @ weights
    components = np.linalg.svd(bank.whitened(bank.mean + changes)[:, :-1], full_matrices=False)[0][:, :_RANK]
    writes = components.T @ changes
    reads = weights @ np.linalg.lstsq(changes, components, rcond=None)[0]
    return Unstaging(reads, np.vstack([writes, constant]))


def _staged_and_real(
    pipeline: Pipeline, photo: Bgr, regions: Regions, generic: Column, number: int
) -> Iterator[tuple[Floats, Floats]]:
    """For the photo's likeliest objects: the features of each copy on a stage, with those that it has in the photo."""
    is_large = (sides(regions.boxes) * photo.shape[1::-1]).min(axis=1) > _LEAST_PIXELS
    usable = np.flatnonzero(is_large & (areas(regions.boxes) < _LARGEST_AREA))
    likeliest = usable[np.argsort(-generic.logits(regions.features[usable]))[:_STAGED_PER_PHOTO]]
    for index, row in enumerate(likeliest):
        stage = staged(cut_out(photo, regions.boxes[row]), number + index)
        seen = _regions(pipeline, stage.image)
        matched = match_regions(seen, stage.boxes, generic.logits(seen.features), GOOD_IOU)
        for copy in matched[matched != UNMATCHED]:
            yield seen.features[copy].copy(), regions.features[row].copy()


def _regions(pipeline: Pipeline, picture: Bgr) -> Regions:
    """With boxes from 0 to 1."""
    features, pixels = pipeline.regions(picture)
    return Regions(features, pixels / np.tile(picture.shape[1::-1], 2))
