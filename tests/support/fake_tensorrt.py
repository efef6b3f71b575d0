"""Each generation of TensorRT's Python API, with only what that generation has. ONNX Runtime does the arithmetic."""

import enum
import json
import math
import time
import weakref
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

from asd_runtime.inference.sessions import cpu_session

NETWORK_FLAGS = {
    "10.3.0": {"EXPLICIT_BATCH": 0, "STRONGLY_TYPED": 1},
    "11.1.0": {"STRONGLY_TYPED": 0},
    "1.7.1": {"STRONGLY_TYPED": 0},  # TensorRT for RTX
}
TYPES = {
    "tensor(uint8)": np.uint8,
    "tensor(float16)": np.float16,
    "tensor(float)": np.float32,
    "tensor(int32)": np.int32,
}


class Config:
    __slots__ = ("cache", "profile", "progress_monitor", "trt", "workspace")

    def __init__(self, trt):
        self.trt, self.cache, self.profile, self.workspace = trt, None, None, math.inf

    def set_memory_pool_limit(self, pool, size):
        self.workspace = size

    def add_optimization_profile(self, profile):
        self.profile = profile.shapes

    def create_timing_cache(self, content):
        assert type(content) is bytes and not self.trt.rtx
        return SimpleNamespace(content=content, serialize=lambda: memoryview(self.trt.gpu.name.encode()))

    def set_timing_cache(self, cache, ignore_mismatch):
        assert not ignore_mismatch
        self.cache = cache
        return cache.content in (b"", self.trt.gpu.name.encode())

    def get_timing_cache(self):
        return self.cache


class Builder:
    def __init__(self, trt, logger):
        assert isinstance(logger, trt.ILogger)
        self.trt, self.logger = trt, logger

    def create_network(self, flags):
        known = NETWORK_FLAGS[self.trt.__version__]
        chosen = {name for name, bit in known.items() if flags >> bit & 1}
        assert flags == sum(1 << known[name] for name in chosen)
        assert chosen == {"STRONGLY_TYPED"}
        return SimpleNamespace()

    def create_builder_config(self):
        return Config(self.trt)

    def create_optimization_profile(self):
        shapes = {}
        return SimpleNamespace(
            shapes=shapes, set_shape=lambda name, low, usual, high: shapes.update({name: (low, usual, high)})
        )

    def build_serialized_network(self, network, config):
        trt, graph = self.trt, Path(network.path).stem
        trt.gpu.enter("build")
        assert network.parser() is not None, "the parser owns the weights"
        inputs = cpu_session(Path(network.path), tuned=False).get_inputs()
        dynamic = {tensor.name for tensor in inputs if str in map(type, tensor.shape)}
        assert config.workspace <= 1 << 30 and set(config.profile) == dynamic
        assert all((np.diff(shapes, axis=0) >= 0).all() for shapes in config.profile.values())
        if monitor := getattr(config, "progress_monitor", None):
            for name, parent in (("Building", None), ("Timing", "Building")):
                monitor.phase_start(name, parent, 1)
            for name in ("Timing", "Building"):
                assert monitor.step_complete(name, 0) is True
                monitor.phase_finish(name)
        time.sleep(trt.build_seconds)
        trt.builds.append((graph, bool(config.cache and config.cache.content)))
        if graph in trt.unbuildable:
            self.logger.log(trt.ILogger.Severity.ERROR, "out of memory")
            return None
        return memoryview(
            json.dumps([trt.__version__, trt.gpu.name, trt.driver_epoch, network.path, config.profile]).encode()
        )


class Parser:
    num_errors = 0

    def __init__(self, network, logger):
        self.network, network.parser = network, weakref.ref(self)

    def parse_from_file(self, path):
        assert type(path) is str and "int8-cpu" not in path
        self.network.path = path
        return True


class Runtime:
    def __init__(self, trt, logger):
        self.trt = trt

    def deserialize_cuda_engine(self, plan):
        self.trt.gpu.enter("deserialise")
        *made_for, path, profile = json.loads(bytes(plan))  # Damage raises here, where the real one may crash.
        return (
            Engine(self, path, profile)
            if made_for == [self.trt.__version__, self.trt.gpu.name, self.trt.driver_epoch]
            else None
        )


class Engine:
    def __init__(self, runtime, path, profile):
        self.trt, self.runtime, self.graph, self.profile = runtime.trt, weakref.ref(runtime), Path(path).stem, profile
        self.session = cpu_session(Path(path), tuned=False)
        if self.trt.rtx:
            self.create_runtime_config = SimpleNamespace

    def create_execution_context(self, *config):
        assert [c.dynamic_shapes_kernel_specialization_strategy for c in config] == ["eager"] * self.trt.rtx
        return Context(self)


class Context:
    def __init__(self, engine):
        self.engine, self.gpu, self.addresses, self.warm = weakref.ref(engine), engine.trt.gpu, {}, False
        self.sizes, self.given = {}, {}  # of the dynamic axes, and of the inputs that were given a shape
        tensors = [*engine.session.get_inputs(), *engine.session.get_outputs()]
        self.shapes, self.types = {t.name: t.shape for t in tensors}, {t.name: TYPES[t.type] for t in tensors}

    def set_input_shape(self, name, shape):
        low, _, high = self.engine().profile[name]
        axes = self.shapes[name]
        self.sizes |= {axis: size for axis, size in zip(axes, shape, strict=True) if isinstance(axis, str)}
        self.given[name], self.warm = list(shape), False
        return all(least <= size <= most for least, size, most in zip(low, shape, high, strict=True))

    def set_tensor_address(self, name, address):
        assert name in self.shapes and type(address) is int and address % 256 == 0
        self.addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        engine, gpu = self.engine(), self.gpu
        gpu.enter("enqueue")
        assert engine and engine.runtime(), "an engine and its runtime must outlive the context"
        assert self.addresses.keys() == self.shapes.keys()
        if gpu.capture is not None:
            assert self.warm, "the first run after a new shape cannot be captured"
            gpu.capture_spoilt = engine.trt.uncapturable
        self.warm = True
        shapes = {name: [self.sizes.get(axis, axis) for axis in axes] for name, axes in self.shapes.items()}
        assert self.given.keys() == engine.profile.keys() and all(shapes[name] == s for name, s in self.given.items())
        assert len(set(self.addresses.values())) == len(self.addresses), "no output may share an input's memory"
        frozen = {name: (self.addresses[name], shape, self.types[name]) for name, shape in shapes.items()}

        def work():
            arrays = {
                name: gpu.view(gpu.device, address, math.prod(shape) * np.dtype(kind).itemsize)
                .view(kind)
                .reshape(shape)
                for name, (address, shape, kind) in frozen.items()
            }
            inputs = {tensor.name: arrays.pop(tensor.name) for tensor in engine.session.get_inputs()}
            for name, value in zip(arrays, engine.session.run(list(arrays), inputs), strict=True):
                arrays[name][...] = engine.trt.faults.get((engine.graph, name), lambda value: value)(value)

        gpu.submit(stream, work)
        return not gpu.capture_spoilt or gpu.capture is None


def module(version, gpu):
    rtx = version.startswith("1.")
    trt = ModuleType("tensorrt_rtx" if rtx else "tensorrt")
    severity = enum.IntEnum("Severity", ["INTERNAL_ERROR", "ERROR", "WARNING", "INFO"], start=0)
    vars(trt).update(
        __version__=version,
        ILogger=type("ILogger", (), {"Severity": severity}),
        NetworkDefinitionCreationFlag=enum.IntEnum("Flag", NETWORK_FLAGS[version]),
        IProgressMonitor=type("IProgressMonitor", (), {}),
        MemoryPoolType=SimpleNamespace(WORKSPACE=0),
        Builder=lambda logger: Builder(trt, logger),
        OnnxParser=Parser,
        Runtime=lambda logger: Runtime(trt, logger),
    )
    if rtx:
        trt.DynamicShapesKernelSpecializationStrategy = SimpleNamespace(EAGER="eager")
    # What tests set and read.
    vars(trt).update(
        gpu=gpu, rtx=rtx, builds=[], faults={}, unbuildable=set(), uncapturable=False, driver_epoch=0, build_seconds=0
    )
    return trt
