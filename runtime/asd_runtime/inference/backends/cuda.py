"""ONNX Runtime on an NVIDIA GPU, with bound buffers and CUDA graphs."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from logging import getLogger
from pathlib import Path
from typing import Any

import numpy as np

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
from asd_runtime.bundle.tokens import SUFFIX, TOKEN_INPUTS, TokenInputs, cache_type
from asd_runtime.common.arrays import Array
from asd_runtime.common.machine import jetson_model
from asd_runtime.common.onnx_runtime import onnxruntime
from asd_runtime.inference.backends.base import (
    Backend,
    GpuTokenBackend,
    GraphFailedError,
    TokenBackend,
    UnavailableError,
    blank_outputs,
)
from asd_runtime.inference.sessions import bind_cache, quiet_options

log = getLogger(__name__)

PROVIDER = "CUDAExecutionProvider"
TITLE = "ONNX Runtime CUDA"


@dataclass(frozen=True)
class _Capture:
    """The buffers that one captured graph uses. They must live, at the same addresses, as long as the session."""

    inputs: dict[str, Any]
    outputs: dict[str, Any]
    binding: Any
    options: Any

    @classmethod
    def bind(cls, session: Any, graph_id: int, inputs: dict[str, Any], outputs: dict[str, Any]) -> "_Capture":
        capture = cls(inputs, outputs, session.io_binding(), onnxruntime.RunOptions())
        capture.options.add_run_config_entry("gpu_graph_id", str(graph_id))
        for name, buffer in inputs.items():
            capture.binding.bind_ortvalue_input(name, buffer)
        for name, buffer in outputs.items():
            capture.binding.bind_ortvalue_output(name, buffer)
        return capture

    def run(self, session: Any) -> None:
        with _reporting_failure():
            session.run_with_iobinding(self.binding, self.options)


@dataclass(frozen=True)
class _Cache:
    tensors: list[Any]
    captures: dict[int, _Capture] = field(default_factory=dict)  # by the number of tokens


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise GraphFailedError(f"{TITLE} failed: {error}", "Run asd-edge doctor.") from error


def require_provider() -> None:
    if PROVIDER not in onnxruntime.get_available_providers():
        # The usual onnxruntime-gpu wheel has no code for a Jetson's GPU.
        on_a_jetson, elsewhere = (
            "A Jetson needs only TensorRT.",
            "Run: pip uninstall onnxruntime && pip install onnxruntime-gpu",
        )
        raise UnavailableError("This ONNX Runtime has no CUDA provider", on_a_jetson if jetson_model() else elsewhere)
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
    title = TITLE

    def __init__(self, bundle: Bundle, graph: GraphName) -> None:
        require_provider()
        self.graph = graph
        self.image = bundle.manifest.resize.blank()
        self._session = _open_session(bundle.graph(graph))
        self._image = _on_device(self.image[None])
        self._outputs = {name: _on_device(array) for name, array in blank_outputs(bundle.manifest).items()}
        self._captures: dict[int, _Capture] = {}

    def set_classes(self, classes: ClassInputs) -> None:
        self._capacity = len(classes.bias)
        if self._capacity not in self._captures:
            inputs = {IMAGE: self._image, **dict(zip(CLASS_INPUTS, map(_on_device, classes), strict=True))}
            self._captures[self._capacity] = _Capture.bind(self._session, self._capacity, inputs, self._outputs)
        for name, array in zip(CLASS_INPUTS, classes, strict=True):
            self._captures[self._capacity].inputs[name].update_inplace(array)

    def run(self) -> Candidates:
        self._image.update_inplace(self.image[None])
        self._captures[self._capacity].run(self._session)
        return Candidates(*(self._outputs[name].numpy()[0] for name in CANDIDATE_OUTPUTS))

    def regions(self) -> Regions:
        return Regions(*(self._outputs[name].numpy()[0] for name in REGION_OUTPUTS))

    def close(self) -> None:
        self._captures.clear()
        self._outputs.clear()
        self._session = self._image = None


class OrtCudaTokenBackend(GpuTokenBackend[_Capture]):
    """Each cache has a captured graph for each size of pass that it has run."""

    title = TITLE

    def __init__(self, bundle: Bundle, graph: GraphName) -> None:
        require_provider()
        self.graph = graph
        self._shape, self._features = bundle.token_shape(), bundle.manifest.dimensions.width
        self._session = _open_session(bundle.graph(graph + SUFFIX))
        self._caches: list[_Cache] = []
        self._graph_ids = itertools.count(1)

    def new_cache(self, views: int) -> _Cache:
        blank = np.zeros((views, *self._shape.cache), cache_type(self.graph))
        self._caches.append(_Cache([_on_device(blank) for _ in self._shape.cache_names]))
        return self._caches[-1]

    def _upload(self, cache: _Cache, inputs: TokenInputs) -> _Capture:
        count = inputs.tokens.shape[1]
        if count not in cache.captures:
            cache.captures[count] = self._bind(cache, inputs)
        capture = cache.captures[count]
        for name, array in zip(TOKEN_INPUTS, inputs, strict=True):
            capture.inputs[name].update_inplace(array)
        return capture

    def _launch(self, uploaded: _Capture) -> None:
        uploaded.run(self._session)

    def _wait(self, launched: _Capture) -> None:
        with _reporting_failure():
            launched.binding.synchronize_outputs()

    def _download(self, finished: _Capture) -> Regions:
        return Regions(*(finished.outputs[name].numpy() for name in REGION_OUTPUTS))

    def close(self) -> None:
        for cache in self._caches:
            cache.captures.clear()
            cache.tensors.clear()
        self._session = None

    def _bind(self, cache: _Cache, like: TokenInputs) -> _Capture:
        inputs = dict(zip(TOKEN_INPUTS, map(_on_device, like), strict=True))
        blanks = [np.zeros((*like.tokens.shape, width), np.float32) for width in (self._features, 4)]
        outputs = dict(zip(REGION_OUTPUTS, map(_on_device, blanks), strict=True))
        capture = _Capture.bind(self._session, next(self._graph_ids), inputs, outputs)
        capture.options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        bind_cache(capture.binding, self._shape, cache.tensors)
        return capture


def _open_session(path: Path) -> Any:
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
    raise GraphFailedError(f"{TITLE} cannot load {path.name}: {failure}", "Run asd-edge doctor.")


def open_graph(bundle: Bundle, graph: GraphName) -> Backend:
    return OrtCudaBackend(bundle, graph)


def open_token_graph(bundle: Bundle, graph: GraphName) -> TokenBackend:
    return OrtCudaTokenBackend(bundle, graph)


def device_key() -> str:
    """ONNX Runtime does not name its GPU, which is one reason why this back end is checked at every start."""
    return onnxruntime.__version__


def _on_device(array: Array) -> Any:
    return onnxruntime.OrtValue.ortvalue_from_numpy(array, "cuda", 0)
