"""Putting test doubles in the place of each GPU back end's libraries."""

import sys
import threading

import onnxruntime

from asd_runtime.inference.backends import cuda as ort_cuda
from tests.support import fake_cuda, fake_tensorrt


def install_tensorrt(monkeypatch, version, layer="cuda.bindings.driver"):
    gpu = fake_cuda.Gpu()
    trt = fake_tensorrt.module(version, gpu)
    for name in ("tensorrt", "tensorrt_rtx", "cuda.bindings.driver", "pycuda.driver"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setitem(sys.modules, trt.__name__, trt)
    monkeypatch.setitem(sys.modules, layer, (fake_cuda.pycuda if "pycuda" in layer else fake_cuda.bindings)(gpu))
    return trt


def install_cuda_provider(monkeypatch):
    """Real bindings, over CPU memory."""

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
