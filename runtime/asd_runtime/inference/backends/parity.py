"""Comparing a loaded graph with what the FP32 graph gave, at export, for a real photo."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from asd_runtime.bundle.contract import ClassInputs, GraphName, Precision, Regions, precision_of, score_regions, sigmoid
from asd_runtime.bundle.folder import REFERENCE, Bundle
from asd_runtime.bundle.tokens import CLASS_TOKEN, TokenShape
from asd_runtime.common.arrays import Array, Bgr, Floats
from asd_runtime.inference.backends.base import Backend, TokenBackend

_REGIONS = 48
_CHOSEN_REGIONS = 31
# Mean error allowed in a logit, and in a box's side as a share of the input. FP32 allows for a GPU's TF32.
_TOLERANCES: dict[Precision, tuple[float, float]] = {"fp32": (0.05, 0.002), "fp16": (0.2, 0.01), "int8": (0.6, 0.03)}


@dataclass(frozen=True, eq=False)
class Reference:
    image: Bgr  # already resized, so no JPEG decoder or resampler can differ
    weights: Floats  # [D, C], of classes that the photo shows
    bias: Floats
    regions: Array  # the indices of the regions that score best
    logits: Floats  # theirs: [regions, C]
    boxes: Floats

    @classmethod
    def of(cls, image: Bgr, weights: Floats, bias: Floats, regions: Regions) -> "Reference":
        logits = ClassInputs(weights, bias, bias).logits(regions.features)
        best = np.argsort(-logits.max(axis=1))[:_REGIONS]
        return cls(image, weights, bias, best, logits[best], regions.boxes[best])

    @classmethod
    def load(cls, bundle: Bundle) -> "Reference":
        return cls(**bundle.tensors(REFERENCE))

    def save(self, path: Path) -> None:
        path.write_bytes(save({name: np.ascontiguousarray(array) for name, array in vars(self).items()}))

    def drift(self, backend: Backend) -> str | None:
        """Run the photo. Returns what is wrong with the result, if anything is.

        It follows another picture with other classes, so a captured graph that replays its first inputs shows.
        """
        classes = self.classes
        backend.image[...] = self._other_image
        backend.set_classes(classes._replace(weights=-self.weights).padded())
        backend.run_with_regions()
        backend.image[...] = self.image
        backend.set_classes(classes.padded())
        found, regions = backend.run_with_regions()
        if not all(np.isfinite(array).all() for array in (*found, *regions)):
            return "its outputs are not finite"
        if problem := self._compare(Regions(*(part[self.regions] for part in regions)), backend.graph):
            return problem

        # The tail is checked against the graph's own regions. Near ties may come in any order.
        expected = score_regions(regions, classes, len(found.scores))
        best = np.argsort(-found.scores)[:_REGIONS]
        same_box = np.abs(found.boxes[best, None] - regions.boxes).max(axis=2) < 2e-3  # [best, N]
        scores = sigmoid(classes.logits(regions.features))[:, found.labels[best] % len(self.bias)].T
        explained = (same_box & np.isclose(scores, found.scores[best, None], rtol=0.1, atol=1e-4)).any(axis=1)
        if not explained.all() or not np.allclose(found.scores[best], expected.scores[: len(best)], 0.1, 1e-4):
            return "its candidates do not follow from its features"
        return None

    def token_drift(self, backend: TokenBackend, shape: TokenShape) -> str | None:
        """Run all of the photo's tokens, and then a few. Returns what is wrong with the results, if anything is.

        Each pass follows one of its size with other pixels, so a replay of old inputs shows. The few tokens come out
        right only if the cache has kept all the others.
        """
        cache, other = backend.new_cache(1), self._other_image
        for is_whole in (True, False):
            rows = np.arange(shape.patches) if is_whole else self.regions[:_CHOSEN_REGIONS]
            tokens = np.concatenate([[CLASS_TOKEN], rows + 1])[None]
            backend.run(cache, shape.inputs([other], tokens))
            features, boxes = (part[0, 1:] for part in backend.run(cache, shape.inputs([self.image], tokens)))
            if not (np.isfinite(features).all() and np.isfinite(boxes).all()):
                return "its outputs are not finite"
            best = Regions(features[self.regions], boxes[self.regions]) if is_whole else Regions(features, boxes)
            if problem := self._compare(best, backend.graph):
                return problem if is_whole else f"when it works from its cache, {problem}"
        return None

    @property
    def classes(self) -> ClassInputs:
        return ClassInputs(self.weights, self.bias, np.zeros_like(self.bias))

    @property
    def _other_image(self) -> Bgr:
        return np.ascontiguousarray(255 - self.image[::-1])

    def _compare(self, best: Regions, graph: GraphName) -> str | None:
        """`best` holds what a graph gave for the first so many of `self.regions`."""
        logit_limit, box_limit = _TOLERANCES[precision_of(graph)]
        logits, count = self.classes.logits(best.features), len(best.boxes)
        if (error := np.abs(logits - self.logits[:count]).mean()) > logit_limit:
            return f"its logits are off by {error:.2f} on average, where {logit_limit} is allowed"
        if (error := np.abs(best.boxes - self.boxes[:count]).mean()) > box_limit:
            return f"its boxes are off by {error:.1%} of the picture, where {box_limit:.1%} is allowed"
        return None
