"""A sample of regions from unrelated photos. Without it, a taught class fires on things its examples never showed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import save

from asd_runtime.bundle.columns import Column
from asd_runtime.common.arrays import Array, Floats, unit_rows
from asd_runtime.common.products import product

_ROWS = 2048
_OBJECT_SHARE = 0.67  # of the rows: the most object-like regions, where false alarms are. The rest are a sample.
_SAMPLED_FROM = 192  # of a photo's regions, by that same order
_VARIANCE_FLOOR = 0.1  # of the mean variance
_PATCH_GAIN = 0.7  # how much the patch features count, beside the class head's


class Unstaging(NamedTuple):
    """How a staged crop's features differ from the same object's in its scene: a linear map of low rank."""

    reads: Floats  # [D + P, rank], of the features less the bank's mean
    writes: Floats  # [rank + 1, D + P]. The last row is always added.


@dataclass(frozen=True, eq=False)
class Bank:
    features: Floats  # [rows, D + P]
    per_photo: Floats  # [rows]: how many regions of one photo each row stands for
    mean: Floats  # [D + P], over all regions and not just the rows
    covariance: Floats  # likewise
    generic: Column  # scores how much a region is any object at all
    unstaging: Unstaging | None = None  # None if there were too few photos to learn it from

    @classmethod
    def of(cls, photos: Iterable[Floats], count: int, generic: Column) -> "Bank":
        """Choose rows from the region features of about `count` photos."""
        rows_per_photo = max(3, _ROWS // count)
        object_rows = round(rows_per_photo * _OBJECT_SHARE)
        generator = np.random.default_rng(0)
        rows, weights, means = [], [], []
        moments: Floats = np.zeros((1, 1))
        for features in photos:
            means.append(features.mean(axis=0))
            moments = moments + features.T @ features / len(features)
            by_objectness = np.argsort(-generic.logits(features))[: max(_SAMPLED_FROM, rows_per_photo)]
            best, rest = by_objectness[:object_rows], by_objectness[object_rows:]
            sampled = generator.permutation(rest)[: rows_per_photo - len(best)]
            rows.append(features[np.concatenate([best, sampled])])
            # A sampled row stands for those that were passed over too.
            weights += [1.0] * len(best) + [len(rest) / max(1, len(sampled))] * len(sampled)
        mean = np.mean(means, axis=0)
        covariance = moments / len(rows) - np.outer(mean, mean)
        return cls(np.vstack(rows), np.array(weights, np.float32) / len(rows), mean, covariance, generic)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> "Bank":
        mean, spread, generic = tensors["mean"], tensors["spread"], tensors["generic"]
        correlation = np.eye(len(mean))
        upper = np.triu_indices(len(mean), 1)
        correlation[upper] = correlation.T[upper] = tensors["correlation"]
        unstaging = [tensors[name].astype(np.float32) for name in Unstaging._fields if name in tensors]
        return cls(
            tensors["rows"] * tensors["steps"] + mean,
            tensors["per_photo"],
            mean,
            correlation * np.outer(spread, spread),
            Column(generic[:-1], float(generic[-1])),
            Unstaging(*unstaging) if unstaging else None,
        )

    def save(self, path: Path) -> None:
        """The rows take 8 bits, which is finer than INT8 inference's own noise."""
        steps = np.maximum(np.abs(self.features - self.mean).max(axis=0) / 127, 1e-12).astype(np.float32)
        spread = np.sqrt(np.maximum(self.covariance.diagonal(), 1e-12)).astype(np.float32)
        correlation = self.covariance / np.outer(spread, spread)
        tensors = {
            "rows": np.rint((self.features - self.mean) / steps).astype(np.int8),
            "steps": steps,
            "per_photo": self.per_photo,
            "mean": self.mean,
            "spread": spread,
            "correlation": correlation[np.triu_indices(len(spread), 1)].astype(np.float16),
            "generic": np.append(self.generic.weights, self.generic.bias).astype(np.float32),
        }
        if self.unstaging:
            tensors |= {name: np.ascontiguousarray(part, np.float16) for name, part in self.unstaging._asdict().items()}
        path.write_bytes(save(tensors))

    @property
    def name_features(self) -> int:
        """How many of the features a name's column reads. The rest are patch features."""
        return len(self.generic.weights)

    def whitened(self, features: Floats) -> Floats:
        """`[rows, D + P + 1]`: each row's whitened features, and a 1 for the bias."""
        x = np.ones((len(features), len(self.mean) + 1), np.float32)
        for part, whitening in self._whitenings:
            x[:, part] = product(features[:, part] - self.mean[part], whitening)
        return x

    def unwhitened(self, step: Floats) -> Floats:
        """Weights and then a bias, in a vector or the columns of a matrix, that give `whitened(features) @ step`."""
        weights = np.concatenate([product(whitening, step[part]) for part, whitening in self._whitenings])
        return np.concatenate([weights, [step[-1] - self.mean @ weights]]).astype(np.float32)

    def moved(self, column: Column, step: Floats) -> Column:
        """The widened column whose logits differ from this one's by `whitened(features) @ step`."""
        change = self.unwhitened(step.astype(np.float32))
        return Column(column.widened(len(self.mean)).weights + change[:-1], column.bias + float(change[-1]))

    def unstaged(self, features: Floats) -> Floats:
        """About what the features of staged objects would be in real scenes."""
        if not self.unstaging:
            return features
        reads, writes = self.unstaging
        return features + product(product(features - self.mean, reads), writes[:-1]) + writes[-1]

    def directions(self, features: Floats) -> Floats:
        """Unit vectors whose products say how alike two regions look to the class head."""
        return unit_rows(features[:, : self.name_features] - self.mean[: self.name_features])

    @cached_property
    def own_directions(self) -> Floats:
        return self.directions(self.features)

    @cached_property
    def _whitenings(self) -> list[tuple[slice, Floats]]:
        """Matrices that even out the directions of each part of the features, and leave it about unit length.

        A penalty on weights in that space is a penalty on changing the scores of ordinary regions.
        """
        parts = [(slice(0, self.name_features), 1.0), (slice(self.name_features, len(self.mean)), _PATCH_GAIN)]
        return [(part, gain * _whitening(self.covariance[part, part])) for part, gain in parts if self.mean[part].size]


def _whitening(covariance: Floats) -> Floats:
    variances, directions = np.linalg.eigh(covariance)
    variances = variances.clip(0)
    floored = variances + _VARIANCE_FLOOR * variances.mean() + 1e-12
    return (directions / np.sqrt(floored * max((variances / floored).sum(), 1e-12))).astype(np.float32)
