"""The TensorRT back end's own logic, against test doubles. No real engine runs here."""

import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

from asd_edge import AsdError, Detector
from asd_edge.cli.export import export_command
from asd_edge.doctor.self_test import self_test
from asd_edge.settings import ModelSettings
from asd_runtime.bundle.folder import Bundle
from asd_runtime.inference.backends import racing
from asd_runtime.inference.backends.tensorrt import building, driver, engines, versions
from tests.support import fake_cuda, fake_tensorrt
from tests.support.doubles import install_tensorrt
from tests.support.parts import Viewer, pipeline_of
from tests.support.tiny import RED, scene

IMAGE = scene((RED, 2, 2))[0]


@pytest.fixture
def trt(monkeypatch):
    trt = install_tensorrt(monkeypatch, "10.3.0")
    yield trt
    assert trt.gpu.is_clean()


def title(bundle, backend="tensorrt", **options):
    with Detector(bundle, backend=backend, **options) as detector:
        return detector.backend


def assert_same(detector, reference, tolerance=0.02):
    found, expected = detector.detect(IMAGE, 0), reference.detect(IMAGE, 0)
    assert np.allclose(found.confidence[:5], expected.confidence[:5], rtol=tolerance)
    assert found.names[0] == expected.names[0]
    # Near ties may come in any order, so each of the best boxes is looked for among all.
    assert (np.abs(found.xyxy[:5, None] - expected.xyxy).max(axis=2).min(axis=1) < 1 + 10 * tolerance).all()


@pytest.mark.parametrize("layer", ["cuda.bindings.driver", "pycuda.driver"])
@pytest.mark.parametrize("version", fake_tensorrt.NETWORK_FLAGS)
def test_every_generation_detects_swaps_and_teaches(monkeypatch, bundle, library, red_example, version, layer):
    trt = install_tensorrt(monkeypatch, version, layer)
    with Detector(bundle, library) as detector, Detector(bundle, library, "cpu", precision="fp32") as reference:
        assert detector.backend.startswith("TensorRT") and detector.backend.endswith(f"{version}, FP16")
        for names in (["cat"], ["dog"], [f"thing {number}" for number in range(20)]):
            for name in names:
                detector.add_class(name)
            assert detector.classes == reference.classes
            assert_same(detector, reference)
        detector.add_class("red", red_example)
        assert detector.detect(IMAGE).names[0] == "red"
    assert title(bundle, precision="int8").endswith("INT8") and title(bundle, precision="fp32").endswith("FP32")
    assert trt.builds == [("fp16", False), ("int8-gpu", not trt.rtx), ("fp32", not trt.rtx)]
    assert trt.gpu.is_clean()


def test_a_frame_is_one_launch_and_a_swap_one_upload(trt, bundle):
    gpu = trt.gpu
    with Detector(bundle) as detector:
        detector.add_class("cat")
        detector.detect(IMAGE, tiles="off")
        gpu.calls.clear()
        gpu.uploaded = gpu.downloaded = 0
        detector.detect(IMAGE, tiles="off")
        assert gpu.calls == {"launch": 1, "synchronise": 1}
        assert gpu.uploaded == 128 * 128 * 3 and gpu.downloaded == 64 * 24
        detector.add_class("dog")
        detector.detect(IMAGE, tiles="off")
        assert gpu.calls == {"launch": 2, "synchronise": 3, "copy": 1}
    assert len(trt.builds) == 1


def test_an_engine_that_cannot_be_captured_still_runs(trt, bundle):
    trt.uncapturable = True
    with (
        Detector(bundle, only=["cat"]) as detector,
        Detector(bundle, backend="cpu", precision="fp32", only=["cat"]) as reference,
    ):
        assert_same(detector, reference)
    assert trt.gpu.calls["enqueue"] and not trt.gpu.calls["launch"]


@pytest.mark.parametrize("trouble", ["none", "cut", "flipped", "another graph's", "another GPU", "refused"])
def test_a_bad_engine_is_rebuilt(trt, bundle, home, trouble):
    title(bundle)
    title(bundle, precision="fp32")
    engine, other = sorted(home.glob("cache/engines/*.engine"))
    content = engine.read_bytes()
    changed = {"cut": content[:-3], "flipped": content[:-1] + b"x", "another graph's": other.read_bytes()}
    engine.write_bytes(changed.get(trouble, content))
    trt.gpu.name = "Thor" if trouble == "another GPU" else trt.gpu.name
    trt.driver_epoch = int(trouble == "refused")
    assert title(bundle).endswith("FP16") and title(bundle).endswith("FP16")
    assert len(trt.builds) == 2 + (trouble != "none")


def test_two_starting_together_build_once(trt, bundle):
    trt.build_seconds = 0.5

    def start(_):
        layer, api = driver.open_cuda(), versions.load_tensorrt()
        engine = engines.load_engine(api, trt.Runtime(api.logger), layer, Bundle(bundle), "fp16")
        layer.close()
        return engine.graph

    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(start, range(2))) == ["fp16", "fp16"]
    assert len(trt.builds) == 1


@pytest.mark.parametrize(
    ("output", "fault", "said"),
    [
        ("features", lambda value: value * np.nan, "not finite"),
        ("features", lambda value: value * 1.2, "logits are off"),
        ("region_boxes", lambda value: value + 0.05, "boxes are off"),
        ("scores", np.zeros_like, "do not follow"),
        ("labels", lambda value: (value + 1) % 5, "do not follow"),
        ("boxes", lambda value: value + 0.03, "do not follow"),
    ],
)
def test_drift_leads_to_a_safer_precision(trt, bundle, caplog, output, fault, said):
    trt.faults["fp16", output] = fault
    assert title(bundle).endswith("FP32")
    assert said in caplog.text and "safer graph" in caplog.text


def test_wrong_boxes_are_never_served_and_a_named_back_end_never_falls_back(trt, bundle, caplog):
    trt.unbuildable = {"fp16"}
    trt.faults["fp32", "scores"] = np.zeros_like
    with pytest.raises(AsdError, match="gets the fp32 graph wrong"):
        title(bundle)
    assert "out of memory" in caplog.text
    assert not title(bundle, "auto").startswith("TensorRT")


@pytest.mark.parametrize(("int8_seconds", "winner"), [(0.5, "INT8"), (1.1, "FP16")])
def test_int8_is_the_default_only_after_winning_a_race(trt, bundle, monkeypatch, int8_seconds, winner):
    monkeypatch.setattr(racing, "_in_turns", lambda challenger, holder: (int8_seconds, 1))
    assert title(bundle).endswith("FP16")
    assert title(bundle, precision="fastest").endswith(winner) and title(bundle).endswith(winner)
    trt.gpu.name = "Thor"
    assert title(bundle).endswith("FP16")


def test_an_export_builds_the_engines(trt, checkpoint, tmp_path):
    export_command.main(["--checkpoint", str(checkpoint), "--output", str(tmp_path / "new")], standalone_mode=False)
    title(tmp_path / "new")
    assert trt.builds == [("fp16", False), ("fp16-tokens", True)]


def test_an_old_release_is_refused(trt, bundle):
    trt.__version__ = "8.6.2"
    with pytest.raises(AsdError, match=r"upgrade to JetPack 6\.1"):
        title(bundle)


@pytest.mark.parametrize("part", ["Runtime", "Builder"])
@pytest.mark.parametrize(
    "error", [TypeError("pybind11::init(): factory function returned nullptr"), RuntimeError("CUDA")]
)
def test_when_cuda_cannot_start_the_cpu_takes_over(trt, bundle, part, error):
    setattr(trt, part, Mock(side_effect=error))
    assert "CPU" in title(bundle, "auto")
    with pytest.raises(AsdError, match="CUDA"):
        title(bundle)


def test_a_failed_build_is_tried_again_only_by_the_doctor(trt, bundle):
    trt.unbuildable = {"fp16"}
    assert title(bundle).endswith("FP32") and title(bundle).endswith("FP32")
    assert [graph for graph, _ in trt.builds] == ["fp16", "fp32"]
    trt.unbuildable = set()
    assert "FP16" in next(self_test(ModelSettings(bundle, None))).text


def test_the_workspace_holds_owlv2s_attention_in_fp32():
    bundle = Mock(token_shape=lambda: Mock(patches=3600))
    assert building._workspace_bytes(bundle) > 2 * 12 * 3601**2 * 4


def test_a_missing_dla_compiler_is_named(monkeypatch, tmp_path):
    (tmp_path / "tensorrt.py").write_text("raise ImportError('libnvdla_compiler.so: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    with pytest.raises(AsdError, match="apt-get install nvidia-l4t-dla-compiler"):
        versions.load_tensorrt()


def test_the_double_offers_nothing_that_cuda_bindings_lacks():
    real = pytest.importorskip("cuda.bindings.driver")
    double = fake_cuda.bindings(fake_cuda.Gpu())
    for name in (name for name in vars(double) if name.lower().startswith("cu")):
        assert hasattr(real, name)
    for name in ("CUstream_flags", "CUstreamCaptureMode", "CUdevice_attribute"):
        assert all(hasattr(getattr(real, name), member) for member in vars(getattr(double, name)))


def test_copies_overlap_the_engines_work(trt, bundle):
    with Detector(bundle, backend="tensorrt", only=["cat"]) as detector:
        viewers, pipeline = [Viewer(detector) for _ in range(8)], pipeline_of(detector)
        pipeline.load([viewer.watch for viewer in viewers])
        trt.gpu.overlapped.clear()
        pipeline.follow([viewer.shot(IMAGE) for viewer in viewers])
    assert trt.gpu.overlapped == {"up": 1, "down": 1}
