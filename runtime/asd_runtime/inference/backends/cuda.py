"""ONNX Runtime on an NVIDIA GPU, with bound buffers and CUDA graphs."""

from dataclasses import dataclass
from logging import getLogger
from pathlib import Path
from typing import Any

import onnxruntime

from asd_runtime.bundle.contract import (
    CANDIDATE_OUTPUTS,
    CLASS_INPUTS,
    IMAGE,
    REGION_OUTPUTS,
    Candidates,
    ClassInputs,
    GraphName,
    Regions,
)
from asd_runtime.bundle.folder import Bundle
from asd_runtime.common.arrays import Array
from asd_runtime.inference.backends.base import Backend, GraphFailedError, UnavailableError, blank_outputs
from asd_runtime.inference.sessions import quiet_options

log = getLogger(__name__)

PROVIDER = "CUDAExecutionProvider"


@dataclass(frozen=True)
class _Capture:
    """The buffers that one captured graph reads. They must live, at the same addresses, as long as the session."""

    class_inputs: list[Any]
    binding: Any
    options: Any


def require_provider() -> None:
    if PROVIDER not in onnxruntime.get_available_providers():
        raise UnavailableError(
            "This ONNX Runtime has no CUDA provider", "Run: pip uninstall onnxruntime && pip install onnxruntime-gpu"
        )
    if hasattr(onnxruntime, "preload_dlls"):  # From 1.21, it finds CUDA libraries that pip installed.
        onnxruntime.preload_dlls()


def cuda_session(model: Path | bytes, *, capture: bool) -> Any:
    settings = {"enable_cuda_graph": str(int(capture)), "arena_extend_strategy": "kSameAsRequested"}
    session = onnxruntime.InferenceSession(model, quiet_options(), providers=[(PROVIDER, settings)], enable_fallback=0)
    # A provider that cannot load is only logged, and the session would run on the CPU.
    if PROVIDER not in session.get_providers():
        raise UnavailableError(
            "ONNX Runtime's CUDA provider does not load", "Install the CUDA and cuDNN versions that it was built for."
        )
    return session


class OrtCudaBackend(Backend):
    title = "ONNX Runtime CUDA"

    def __init__(self, bundle: Bundle, graph: GraphName) -> None:
        require_provider()
        self.graph = graph
        self.image = bundle.manifest.resize.blank()
        self._session = self._open(bundle.graph(graph))
        self._image = _on_device(self.image[None])
        self._outputs = {name: _on_device(array) for name, array in blank_outputs(bundle.manifest).items()}
        self._captures: dict[int, _Capture] = {}

    def set_classes(self, classes: ClassInputs) -> None:
        self._capacity = len(classes.bias)
        if self._capacity not in self._captures:
            self._captures[self._capacity] = self._bind(classes)
        for buffer, array in zip(self._captures[self._capacity].class_inputs, classes, strict=True):
            buffer.update_inplace(array)

    def run(self) -> Candidates:
        capture = self._captures[self._capacity]
        self._image.update_inplace(self.image[None])
        try:
            self._session.run_with_iobinding(capture.binding, capture.options)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise GraphFailedError(f"{self.title} failed: {error}", "Run asd-edge doctor.") from error
        return Candidates(*(self._outputs[name].numpy()[0] for name in CANDIDATE_OUTPUTS))

    def run_with_regions(self) -> tuple[Candidates, Regions]:
        return self.run(), Regions(*(self._outputs[name].numpy()[0] for name in REGION_OUTPUTS))

    def close(self) -> None:
        self._captures.clear()
        self._outputs.clear()
        self._session = self._image = None

    def _open(self, path: Path) -> Any:
        for capture in (True, False):  # Capture is refused if any node has no CUDA kernel.
            try:
                session = cuda_session(path, capture=capture)
            except UnavailableError:
                raise
            except Exception as error:
                failure = error
            else:
                if not capture:
                    log.warning("Running without a CUDA graph, which is slower: %s", failure)
                return session
        raise GraphFailedError(f"{self.title} cannot load {path.name}: {failure}", "Run asd-edge doctor.")

    def _bind(self, classes: ClassInputs) -> _Capture:
        capture = _Capture(list(map(_on_device, classes)), self._session.io_binding(), onnxruntime.RunOptions())
        capture.options.add_run_config_entry("gpu_graph_id", str(len(classes.bias)))
        for name, buffer in zip((IMAGE, *CLASS_INPUTS), (self._image, *capture.class_inputs), strict=True):
            capture.binding.bind_ortvalue_input(name, buffer)
        for name, buffer in self._outputs.items():
            capture.binding.bind_ortvalue_output(name, buffer)
        return capture


def open_graph(bundle: Bundle, graph: GraphName) -> Backend:
    return OrtCudaBackend(bundle, graph)


def device_key() -> str:
    """ONNX Runtime does not name its GPU, which is one reason why this back end is checked at every start."""
    return onnxruntime.__version__


def _on_device(array: Array) -> Any:
    return onnxruntime.OrtValue.ortvalue_from_numpy(array, "cuda", 0)
