"""The ONNX Runtime CUDA back end's own logic, with real bindings over CPU memory."""

import threading
from contextlib import closing

import onnxruntime
import pytest

from asd_edge import AsdError, Detector
from asd_runtime.bundle.folder import Bundle
from asd_runtime.inference.backends import cuda as ort_cuda
from asd_runtime.inference.backends.selection import BackendChoice
from tests.runtime.test_tensorrt import assert_same, title


@pytest.fixture
def provider(monkeypatch):
    class Session(onnxruntime.InferenceSession):
        """Like a captured graph, each id replays the binding that it first ran with, on the thread that ran it."""

        loads, captures, refuses = True, True, None

        def __init__(self, model, options, providers, **rest):
            self.wants_cuda, self.graphs = providers[0][0] == ort_cuda.PROVIDER, {}
            if model.name == self.refuses:
                raise RuntimeError("no kernel for this GPU")
            if self.wants_cuda and providers[0][1]["enable_cuda_graph"] == "1" and not self.captures:
                raise RuntimeError("a node is not on the GPU")
            super().__init__(model, options, providers=["CPUExecutionProvider"])

        def get_providers(self):
            return [ort_cuda.PROVIDER] * (self.wants_cuda and self.loads) + ["CPUExecutionProvider"]

        def run_with_iobinding(self, binding, options):
            first, thread = self.graphs.setdefault(
                options.get_run_config_entry("gpu_graph_id"), (binding, threading.get_ident())
            )
            assert thread == threading.get_ident()
            super().run_with_iobinding(first)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [ort_cuda.PROVIDER, "CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None, raising=False)
    monkeypatch.setattr(ort_cuda, "_on_device", lambda array: onnxruntime.OrtValue.ortvalue_from_numpy(array.copy()))
    return Session


@pytest.mark.parametrize("captures", [True, False])
def test_classes_change_under_frozen_buffers(provider, bundle, library, captures):
    provider.captures = captures
    with Detector(bundle, library, "cuda") as detector, Detector(bundle, library, "cpu", precision="fp32") as reference:
        assert detector.backend == "ONNX Runtime CUDA, FP16"
        names = [f"thing {number}" for number in range(18)]
        for change, chosen in (
            (detector.add_class, names[:2]),
            (detector.add_class, names),
            (detector.remove_class, names[:9]),
        ):
            for name in chosen:
                change(name)
            assert detector.classes == reference.classes
            assert_same(detector, reference)


def test_fused_attention_comes_first_and_a_gpu_that_refuses_it_still_gets_fp16(provider, bundle):
    with closing(BackendChoice("cuda").open(Bundle(bundle))) as backend:
        assert backend.graph == "fp16-cuda"
    provider.refuses = "fp16-cuda.onnx"
    with closing(BackendChoice("cuda").open(Bundle(bundle))) as backend:
        assert backend.graph == "fp16"


def test_a_provider_that_does_not_load_is_never_taken_for_the_gpu(provider, bundle):
    provider.loads = False
    with pytest.raises(AsdError, match="does not load"):
        title(bundle, "cuda")
    assert "CUDA" not in title(bundle, "auto")
