"""The few CUDA calls that the TensorRT back end needs, through `cuda-bindings` or else `pycuda`."""

import ctypes
import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from asd_runtime.common.arrays import Array
from asd_runtime.inference.backends.base import GraphFailedError, UnavailableError
from asd_runtime.inference.backends.tensorrt.versions import INSTALL_CURE

Work = Callable[[], None]

MAIN, COPYING = 0, 1  # The streams. Engines run on the first, and a copy on the second does not wait for them.


class Cuda(ABC):
    """The first GPU and two streams on it. It stays current on the thread that made it, and `close` frees it all."""

    library: str
    gpu: str  # its name and compute capability
    driver_version: int
    stream: int  # the main one's handle

    def __init__(self, driver: Any) -> None:
        self._driver = driver
        with ExitStack() as self._owned:
            self._start()
            self._owned = self._owned.pop_all()

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def device_bytes(self, size: int) -> int:
        """The address of new device memory, aligned to 256 bytes."""

    @abstractmethod
    def pinned_bytes(self, size: int) -> Array: ...

    @abstractmethod
    def upload(self, address: int, host: Array, stream: int = MAIN) -> None:
        """Queue a copy. `host` is pinned, and must not change until `wait` returns."""

    @abstractmethod
    def download(self, host: Array, address: int, stream: int = MAIN) -> None: ...

    @abstractmethod
    def wait(self, stream: int = MAIN) -> None: ...

    def capture(self, work: Work) -> Work | None:
        """Record what `work` queues as one launch, which replaces the last one recorded. None if that is impossible."""
        return None

    def close(self) -> None:
        self._owned.close()


class _Bindings(Cuda):
    library = "cuda-bindings"
    _launchable: Any = None

    def _start(self) -> None:
        self._call("cuInit", 0)
        device = self._call("cuDeviceGet", 0)
        # TensorRT works in the primary context, so buffers must be there too.
        context = self._call("cuDevicePrimaryCtxRetain", device)
        self._owned.callback(self._driver.cuDevicePrimaryCtxRelease, device)
        self._call("cuCtxPushCurrent", context)
        self._owned.callback(self._driver.cuCtxPopCurrent)
        self._streams = [self._new_stream(), self._new_stream()]
        self._owned.callback(self._forget_capture)
        self.stream, self.driver_version = int(self._streams[MAIN]), self._call("cuDriverGetVersion")
        major, minor = (
            self._call("cuDeviceGetAttribute", getattr(self._driver.CUdevice_attribute, attribute), device)
            for attribute in (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR"))
        )
        name = self._call("cuDeviceGetName", 128, device).split(b"\0")[0].decode()
        self.gpu = f"{name} (compute capability {major}.{minor})"

    def device_bytes(self, size: int) -> int:
        address = self._call("cuMemAlloc", size)
        self._owned.callback(self._driver.cuMemFree, address)
        return int(address)

    def pinned_bytes(self, size: int) -> Array:
        address = self._call("cuMemHostAlloc", size, 0)
        self._owned.callback(self._driver.cuMemFreeHost, address)
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(int(address)))

    def upload(self, address: int, host: Array, stream: int = MAIN) -> None:
        self._call("cuMemcpyHtoDAsync", address, host.ctypes.data, host.nbytes, self._streams[stream])

    def download(self, host: Array, address: int, stream: int = MAIN) -> None:
        self._call("cuMemcpyDtoHAsync", host.ctypes.data, address, host.nbytes, self._streams[stream])

    def wait(self, stream: int = MAIN) -> None:
        self._call("cuStreamSynchronize", self._streams[stream])

    def capture(self, work: Work) -> Work | None:
        self._forget_capture()
        # In this mode, what other threads do with CUDA meanwhile cannot spoil the capture.
        mode = self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        try:
            with ExitStack() as cleanup:
                self._call("cuStreamBeginCapture", self._streams[MAIN], mode)
                try:
                    work()
                finally:
                    graph = self._call("cuStreamEndCapture", self._streams[MAIN])
                    cleanup.callback(self._driver.cuGraphDestroy, graph)
                self._launchable = self._call("cuGraphInstantiate", graph, 0)
        except GraphFailedError:
            return None
        return lambda: self._call("cuGraphLaunch", self._launchable, self._streams[MAIN])

    def _new_stream(self) -> Any:
        stream = self._call("cuStreamCreate", int(self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._owned.callback(self._driver.cuStreamDestroy, stream)
        return stream

    def _forget_capture(self) -> None:
        if self._launchable is not None:
            self._driver.cuGraphExecDestroy(self._launchable)
            self._launchable = None

    def _call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self._driver, name)(*arguments)
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise GraphFailedError(f"{name} gave {status.name}", "Close other GPU programs, or run asd-edge doctor.")
        return results[0] if results else None


class _PyCuda(Cuda):
    """Its releases have no CUDA graphs, so every frame's work is queued call by call."""

    library = "pycuda"

    def _start(self) -> None:
        self._driver.init()
        device = self._driver.Device(0)
        context = device.retain_primary_context()
        context.push()
        self._owned.callback(context.pop)
        self._streams = [self._driver.Stream(), self._driver.Stream()]
        self._owned.callback(self._streams.clear)
        self.stream, self.driver_version = self._streams[MAIN].handle, self._driver.get_driver_version()
        major, minor = device.compute_capability()
        self.gpu = f"{device.name()} (compute capability {major}.{minor})"

    def device_bytes(self, size: int) -> int:
        allocation = self._call(self._driver.mem_alloc, size)
        self._owned.callback(allocation.free)
        return int(allocation)

    def pinned_bytes(self, size: int) -> Array:
        array = self._call(self._driver.pagelocked_empty, size, np.uint8)
        self._owned.callback(array.base.free)
        return array

    def upload(self, address: int, host: Array, stream: int = MAIN) -> None:
        self._call(self._driver.memcpy_htod_async, address, host, self._streams[stream])

    def download(self, host: Array, address: int, stream: int = MAIN) -> None:
        self._call(self._driver.memcpy_dtoh_async, host, address, self._streams[stream])

    def wait(self, stream: int = MAIN) -> None:
        self._call(self._streams[stream].synchronize)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except self._driver.Error as error:
            raise GraphFailedError(str(error), "Close other GPU programs, or run asd-edge doctor.") from error


def open_cuda() -> Cuda:
    failure: Exception | None = None
    for module, layer in (("cuda.bindings.driver", _Bindings), ("pycuda.driver", _PyCuda)):
        try:
            return layer(importlib.import_module(module))
        except ModuleNotFoundError:
            continue
        except Exception as error:  # A missing driver is a different type in each release of both libraries.
            failure = error
    if failure is None:
        raise UnavailableError("TensorRT needs cuda-bindings or pycuda, and neither is installed", INSTALL_CURE)
    raise UnavailableError(
        f"CUDA does not start: {getattr(failure, 'cause', failure)}",
        "Check the NVIDIA driver, and that cuda-bindings has CUDA's major version.",
    )
