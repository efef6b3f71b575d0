"""What every back end must do. The GPU's run against test doubles, and with `-m gpu` on a real GPU."""

import sys
from contextlib import closing
from types import ModuleType

import numpy as np
import pytest

from asd_edge import AsdError, Detector
from asd_runtime.bundle.contract import NO_SCORE, ClassInputs, score_regions
from asd_runtime.bundle.folder import Bundle
from asd_runtime.common import machine
from asd_runtime.inference.backends import cpu
from asd_runtime.inference.backends.base import UnavailableError
from asd_runtime.inference.backends.parity import Reference
from asd_runtime.inference.backends.selection import BackendChoice
from asd_runtime.inference.backends.table import BACKENDS, BackendRow
from tests.support.commands import run
from tests.support.doubles import install_cuda_provider, install_tensorrt
from tests.support.parts import Viewer, pipeline_of
from tests.support.tiny import BLUE, RED, scene

DOUBLES = {"tensorrt": lambda patch: install_tensorrt(patch, "10.3.0"), "cuda": install_cuda_provider}
ON_A_GPU = [pytest.mark.gpu, pytest.mark.skipif(not machine.has_nvidia_gpu(), reason="no NVIDIA GPU")]
CASES = [(row.name, "here") for row in BACKENDS] + [pytest.param((name, "gpu"), marks=ON_A_GPU) for name in DOUBLES]


@pytest.fixture(params=CASES, ids="-".join)
def name(request, monkeypatch, bundle):
    name, where = request.param
    if where == "here" and name in DOUBLES:
        DOUBLES[name](monkeypatch)
    try:
        BackendChoice(name).open(Bundle(bundle)).close()
    except UnavailableError as error:
        pytest.skip(str(error))
    return name


def resized(bundle, *squares):
    return Bundle(bundle).manifest.resize.of(scene(*squares)[0])


def expected_regions(bundle, image):
    with closing(cpu.CpuBackend(Bundle(bundle), "fp32")) as backend:
        backend.image[...] = image
        backend.set_classes(ClassInputs(np.zeros((33, 1)), np.zeros(1), np.zeros(1)).padded())
        return backend.run_with_regions()[1]


def skip_unless_exact(name):
    if name == "openvino":
        pytest.skip("it runs only INT8, which test_openvino.py holds to FP32")


def test_each_run_follows_its_picture_and_its_classes(name, bundle):
    skip_unless_exact(name)
    generator = np.random.default_rng(0)
    with closing(BackendChoice(name, "fp32").open(Bundle(bundle))) as backend:
        for column, count in enumerate([1, 1, 3, 20, 2]):
            backend.image[...] = image = resized(bundle, (RED, column, 2))
            classes = ClassInputs(generator.normal(0, 0.1, (33, count)), np.zeros(count), np.full(count, 0.5))
            backend.set_classes(classes.padded())
            found, regions = backend.run_with_regions()
            assert np.allclose(regions.features, expected_regions(bundle, image).features, atol=0.05)
            expected = score_regions(regions, classes, len(found.scores))
            assert np.allclose(np.sort(found.scores), np.sort(expected.scores), atol=5e-3)
            assert (found.labels[found.scores != NO_SCORE] < count).all()
            assert np.array_equal(found.scores.copy(), backend.run().scores)


def test_tokens_equal_the_whole_graph_and_each_view_keeps_its_own_cache(name, bundle):
    skip_unless_exact(name)
    shape = Bundle(bundle).token_shape()
    images = [resized(bundle, (RED, 1, 1)), 255 - resized(bundle, (BLUE, 4, 5))]
    expected = [expected_regions(bundle, image) for image in images]
    tolerance = 0.05 if machine.has_nvidia_gpu() else 1e-4  # A GPU computes FP32 as TF32.
    with closing(BackendChoice(name, "fp32").open_tokens(Bundle(bundle))) as backend:
        shared, alone = backend.new_cache(2), backend.new_cache(1)
        for tokens in (np.arange(shape.patches + 1), np.array([0, 10, 11, 40]), np.array([0, 3, 46, 64])):
            for cache, views in ((shared, [0, 1]), (alone, [1])):
                inputs = shape.inputs([images[view] for view in views], np.tile(tokens, (len(views), 1)))
                features, boxes = backend.run(cache, inputs)
                for row, view in enumerate(views):
                    assert np.allclose(features[row, 1:], expected[view].features[tokens[1:] - 1], atol=tolerance)
                    assert np.allclose(boxes[row, 1:], expected[view].boxes[tokens[1:] - 1], atol=tolerance)


@pytest.mark.parametrize("cameras", [3, 6])
def test_cameras_that_come_together_or_alone_get_their_own_boxes(name, bundle, red_example, cameras):
    with Detector(bundle, backend=name) as detector:
        detector.add_class("red", red_example)
        viewers, pipeline = [Viewer(detector) for _ in range(cameras)], pipeline_of(detector)
        pipeline.load([viewer.watch for viewer in viewers])
        assert pipeline.shares_passes == (name in DOUBLES)
        for step in range(6):
            present = [(row, viewer) for row, viewer in enumerate(viewers) if (row + step) % 3]
            scenes = [scene((RED, step, row)) for row, _ in present]
            shots = [viewer.shot(image) for (_, viewer), (image, _) in zip(present, scenes, strict=True)]
            for found, (_, boxes) in zip(pipeline.follow(shots), scenes, strict=True):
                assert np.allclose(found.detections().xyxy[:1], boxes, atol=6)
                assert step < 2 or found.computed_share < 0.5


def test_a_closed_detector_refuses_work(name, bundle):
    with Detector(bundle, backend=name, only=["cat"]) as detector:
        detector.detect(scene()[0])
    with pytest.raises(AsdError, match="closed"):
        detector.detect(scene()[0])


def test_a_new_back_end_is_one_module_and_one_row(bundle, monkeypatch, request):
    class Whole(cpu.CpuBackend):
        title = "Novel"

    class Tokens(cpu.CpuTokenBackend):
        title = "Novel"

    module = ModuleType("novel")
    vars(module).update(open_graph=Whole, open_token_graph=Tokens, device_key=lambda: "novel 1")
    monkeypatch.setitem(sys.modules, "novel", module)
    BACKENDS.insert(0, row := BackendRow("novel", "novel", ("fp32",), "fp32"))
    request.addfinalizer(lambda: BACKENDS.remove(row))
    for choice in ("novel", "auto"):
        with Detector(bundle, backend=choice, only=["cat"]) as detector:
            assert detector.backend == pipeline_of(detector).load([Viewer(detector).watch]) == "Novel, FP32"


class ReplayingPictures(cpu.CpuBackend):
    def run(self):
        self.image[...] = vars(self).setdefault("first", self.image.copy())
        return super().run()


def test_the_check_at_start_catches_a_graph_that_replays_its_first_picture(bundle):
    assert "off by" in Reference.load(Bundle(bundle)).drift(ReplayingPictures(Bundle(bundle), "fp32"))


class Replaying(cpu.CpuTokenBackend):
    """Like a captured graph whose input is never uploaded again."""

    def run(self, cache, inputs):
        first = vars(self).setdefault("first", {}).setdefault(inputs.tokens.shape, inputs)
        return super().run(cache, first)


class Forgetting(cpu.CpuTokenBackend):
    def run(self, cache, inputs):
        return super().run(self.new_cache(1), inputs)


@pytest.mark.parametrize(("broken", "said"), [(Replaying, "off by"), (Forgetting, "from its cache")])
def test_the_check_at_start_catches_a_broken_replay_or_cache(bundle, monkeypatch, caplog, red_example, broken, said):
    opened = Bundle(bundle)
    assert said in Reference.load(opened).token_drift(broken(opened, "fp32"), opened.token_shape())
    monkeypatch.setattr(cpu, "open_token_graph", broken)
    with Detector(bundle, precision="fp32") as detector:
        detector.add_class("red", red_example)
        viewer = Viewer(detector)
        for column in range(3):
            image, boxes = scene((RED, column, 2))
            found = viewer.see(image)
            assert found.computed_share == 1 and np.allclose(found.detections().xyxy[:1], boxes, atol=6)
    assert "computed whole" in caplog.text


def test_a_camera_has_the_engine_for_lessons_built_before_it_starts(bundle, monkeypatch):
    trt = install_tensorrt(monkeypatch, "10.3.0")
    with Detector(bundle, only=["cat"]) as detector:
        Viewer(detector).see(scene()[0])
    assert [graph for graph, _ in trt.builds] == ["fp16", "fp16-tokens"] and trt.gpu.is_clean()


def test_a_detector_can_be_closed_at_exit(bundle):
    code = "import asd_edge, atexit, sys; atexit.register(asd_edge.Detector(sys.argv[1], backend='cpu').close)"
    assert run("python", "-c", code, bundle).stderr == ""
