"""OpenVINO on an x86 CPU. With VNNI, it runs the INT8 graph that has fixed scales faster than ONNX Runtime runs any."""

import importlib
import importlib.metadata
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from asd_runtime.bundle.contract import (
    IMAGE,
    REGION_OUTPUTS,
    Candidates,
    ClassInputs,
    GraphName,
    Regions,
    score_regions,
)
from asd_runtime.bundle.folder import Bundle
from asd_runtime.bundle.tokens import SUFFIX, TOKEN_INPUTS, TokenInputs
from asd_runtime.common.files import fingerprint
from asd_runtime.common.home import cache_folder
from asd_runtime.common.machine import cpu_description, usable_cores
from asd_runtime.inference.backends.base import Backend, GraphFailedError, TokenBackend, UnavailableError
from asd_runtime.inference.backends.sealed import read_sealed, write_sealed

TITLE = "OpenVINO CPU"
_CONVERTER = "openvino.tools.ovc"


class OpenVinoBackend(Backend):
    """It runs only the network, whose shapes are all fixed. The tail is computed on the host, in FP32."""

    title = TITLE

    def __init__(self, bundle: Bundle, graph: GraphName) -> None:
        self.graph, self._candidates = graph, bundle.manifest.dimensions.candidates
        self.image = bundle.manifest.resize.blank()
        with _loading(graph):
            self._request = _compiled_network(bundle, graph).create_infer_request()
            self._request.set_input_tensor(_openvino().Tensor(self.image[None], shared_memory=True))

    def set_classes(self, classes: ClassInputs) -> None:
        used = np.flatnonzero(classes.thresholds <= 1).max(initial=0) + 1  # The rest is padding.
        self._classes = ClassInputs(*(array[..., :used] for array in classes))

    def run(self) -> Candidates:
        self._request.infer(share_outputs=True)
        return score_regions(self.regions(), self._classes, self._candidates)

    def regions(self) -> Regions:
        return Regions(*(tensor.data[0] for tensor in self._request.output_tensors))

    def close(self) -> None:
        self._request = None


class OpenVinoTokenBackend(TokenBackend):
    title = TITLE

    def __init__(self, bundle: Bundle, graph: GraphName) -> None:
        self.graph, self._shape = graph, bundle.token_shape()
        api, path = _openvino(), bundle.graph(graph + SUFFIX)
        with _loading(graph + SUFFIX):
            core = api.Core()
            # In the type that it computes in, the cache is updated in place. Any other would be converted whole.
            self._cache_type = core.get_property("CPU", "INFERENCE_PRECISION_HINT")
            edited = api.preprocess.PrePostProcessor(core.read_model(path))
            for input_name, output_name in self._shape.cache_names:
                edited.input(input_name).tensor().set_element_type(self._cache_type)
                edited.output(output_name).tensor().set_element_type(self._cache_type)
            self._request = core.compile_model(edited.build(), "CPU", _settings()).create_infer_request()

    def new_cache(self, views: int) -> list[Any]:
        tensors = [_openvino().Tensor(self._cache_type, [views, *self._shape.cache]) for _ in self._shape.cache_names]
        for tensor in tensors:
            tensor.data[...] = 0
        return tensors

    def run(self, cache: list[Any], inputs: TokenInputs) -> Regions:
        for names, tensor in zip(self._shape.cache_names, cache, strict=True):
            for name in names:
                self._request.set_tensor(name, tensor)
        self._request.infer(dict(zip(TOKEN_INPUTS, inputs, strict=True)), share_inputs=True, share_outputs=True)
        return Regions(*(self._request.get_tensor(name).data for name in REGION_OUTPUTS))

    def close(self) -> None:
        self._request = None


def open_graph(bundle: Bundle, graph: GraphName) -> Backend:
    return OpenVinoBackend(bundle, graph)


def open_token_graph(bundle: Bundle, graph: GraphName) -> TokenBackend:
    return OpenVinoTokenBackend(bundle, graph)


def device_key() -> str:
    try:
        return fingerprint(importlib.metadata.version("openvino"), cpu_description())
    except importlib.metadata.PackageNotFoundError as error:
        raise _not_installed() from error


def _compiled_network(bundle: Bundle, graph: GraphName) -> Any:
    """Compiling takes longer than all the rest of a start, so its result is kept in the cache."""
    api, path = _openvino(), cache_folder() / "engines" / f"{graph}-{bundle.graph_key(graph)}-{device_key()}.openvino"
    core = api.Core()
    if compiled := read_sealed(path):
        return core.import_model(compiled, "CPU", _settings())
    whole = core.read_model(bundle.graph(graph))
    outputs = [whole.output(name).get_node().input_value(0) for name in REGION_OUTPUTS]
    network = core.compile_model(api.Model(outputs, [whole.input(IMAGE).get_node()]), "CPU", _settings())
    write_sealed(path, network.export_model().getbuffer())
    return network


def _settings() -> dict[str, object]:
    return {"INFERENCE_NUM_THREADS": usable_cores(), "ENABLE_CPU_PINNING": False}


@contextmanager
def _loading(graph: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise GraphFailedError(f"{TITLE} cannot load the {graph} graph: {error}", "Use --backend cpu.") from error


@cache
def _openvino() -> Any:
    """The library, without its model converter, whose import reports usage to its maker."""
    hides_converter = _CONVERTER not in sys.modules
    if hides_converter:
        sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("openvino")
    except ImportError as error:
        raise _not_installed() from error
    finally:
        if hides_converter:
            del sys.modules[_CONVERTER]


def _not_installed() -> UnavailableError:
    return UnavailableError("OpenVINO is not installed", "On an x86 machine, run: pip install openvino")
