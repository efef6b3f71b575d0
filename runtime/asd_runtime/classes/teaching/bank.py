"""A sample of regions from unrelated photos. Without it, a taught class fires on things its examples never showed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from asd_runtime.bundle.columns import Column
from asd_runtime.common.arrays import Array, Floats

_ROWS = 2048
_OBJECT_SHARE = 0.67  # of the rows: the most object-like regions, where false alarms are. The rest are a sample.
_SAMPLED_FROM = 192  # of a photo's regions, by that same order
_VARIANCE_FLOOR = 0.2  # of the mean variance


@dataclass(frozen=True, eq=False)
class Bank:
    features: Floats  # [rows, D]
    per_photo: Floats  # [rows]: how many regions of one photo each row stands for
    mean: Floats  # [D], over all regions and not just the rows
    covariance: Floats  # [D, D], likewise
    generic: Column  # scores how much a region is any object at all

    @classmethod
    def of(cls, photos: Iterable[Floats], count: int, generic: Column) -> "Bank":
        """Choose rows from the region features of about `count` photos."""
        rows_per_photo = max(3, _ROWS // count)
        object_rows = round(rows_per_photo * _OBJECT_SHARE)
        generator = np.random.default_rng(0)
        rows, weights, means = [], [], []
        moments = np.zeros((len(generic.weights),) * 2)
        for features in photos:
            means.append(features.mean(axis=0))
            moments += features.T @ features / len(features)
            by_objectness = np.argsort(-(features @ generic.weights))[: max(_SAMPLED_FROM, rows_per_photo)]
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
        return cls(
            tensors["rows"] * tensors["steps"] + mean,
            tensors["per_photo"],
            mean,
            correlation * np.outer(spread, spread),
            Column(generic[:-1], float(generic[-1])),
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
        path.write_bytes(save(tensors))

    def whitened(self, features: Floats) -> Floats:
        """`[rows, D + 1]`: each row's whitened features, and a 1 for the bias."""
        x = np.ones((len(features), len(self.mean) + 1), np.float32)
        x[:, :-1] = (features - self.mean) @ self.whitening
        return x

    def moved(self, column: Column, step: Floats) -> Column:
        """The column whose logits differ from this one's by `whitened(features) @ step`."""
        change = self.whitening @ step[:-1]
        return Column((column.weights + change).astype(np.float32), column.bias + float(step[-1] - self.mean @ change))

    @cached_property
    def whitening(self) -> Floats:
        """A matrix that evens out the features' directions, and leaves a row about unit length in any model.

        A penalty on weights in that space is a penalty on changing the scores of ordinary regions.
        """
        variances, directions = np.linalg.eigh(self.covariance)
        variances = variances.clip(0)
        floored = variances + _VARIANCE_FLOOR * variances.mean() + 1e-12
        return (directions / np.sqrt(floored * max((variances / floored).sum(), 1e-12))).astype(np.float32)
