"""OpenVINO against the FP32 graph, and its race with ONNX Runtime."""

from contextlib import closing

import numpy as np
import pytest

from asd_edge import Detector
from asd_runtime.bundle.contract import ClassInputs, score_regions
from asd_runtime.bundle.folder import Bundle
from asd_runtime.inference.backends import racing
from asd_runtime.inference.backends.selection import BackendChoice
from tests.runtime.test_backends import expected_regions, resized
from tests.support.tiny import BLUE, RED

pytest.importorskip("openvino")


def error_of(features, expected):
    return np.linalg.norm(features - expected) / np.linalg.norm(expected)


def test_each_run_follows_its_picture_and_its_classes(bundle):
    generator = np.random.default_rng(0)
    with closing(BackendChoice("openvino").open(Bundle(bundle))) as backend:
        for column, count in enumerate([1, 1, 20, 2]):
            backend.image[...] = image = resized(bundle, (RED, column, 2))
            classes = ClassInputs(generator.normal(0, 0.1, (33, count)), np.zeros(count), np.full(count, 0.5))
            backend.set_classes(classes.padded())
            found, regions = backend.run_with_regions()
            assert error_of(regions.features, expected_regions(bundle, image).features) < 0.05
            expected = score_regions(regions, classes, len(found.scores))
            assert np.allclose(np.sort(found.scores), np.sort(expected.scores), atol=5e-3)


def test_each_view_keeps_its_own_cache(bundle):
    shape = Bundle(bundle).token_shape()
    images = [resized(bundle, (RED, 1, 1)), 255 - resized(bundle, (BLUE, 4, 5))]
    with closing(BackendChoice("openvino").open_tokens(Bundle(bundle))) as backend:
        caches = [backend.new_cache(1) for _ in images]
        for tokens in (np.arange(shape.patches + 1), np.array([0, 10, 11, 40])):
            for cache, image in zip(caches, images, strict=True):
                features = backend.run(cache, shape.inputs([image], tokens[None])).features[0, 1:]
                assert error_of(features, expected_regions(bundle, image).features[tokens[1:] - 1]) < 0.05


@pytest.mark.parametrize(("seconds", "winner"), [(0.5, "OpenVINO"), (1.0, "ONNX Runtime")])
def test_the_faster_runtime_is_found_once(bundle, monkeypatch, seconds, winner):
    races = []
    monkeypatch.setattr(racing.Race, "_seconds", lambda race: races.append(race) or (seconds, 1))
    for _ in range(2):
        with Detector(bundle) as detector:
            assert detector.backend.startswith(winner)
    assert len(races) == 1
