"""A GPU made of host memory, behind the faces of `cuda-bindings` and `pycuda`. It fails on any misuse.

Queued work runs only when the stream is synchronised, so code that forgets to wait reads stale data.
"""

import ctypes
import enum
import itertools
import threading
from collections import Counter
from types import ModuleType, SimpleNamespace

import numpy as np

Status = enum.IntEnum("CUresult", {"CUDA_SUCCESS": 0, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED": 901})
STREAM, COPY_STREAM = 0x5157, 0x5158


class Gpu:
    def __init__(self):
        self.name = "Orin"
        self.device, self.pinned, self.graphs = {}, {}, {}
        self.queues, self.capture, self.capture_spoilt = {STREAM: [], COPY_STREAM: []}, None, False
        self.streams = itertools.cycle(self.queues)
        self.overlapped = Counter()  # copies that ran while the main stream was at work, by direction
        self.depth = Counter()  # of the context stack, by thread
        self.calls, self.uploaded, self.downloaded = Counter(), 0, 0

    def enter(self, call):
        assert self.depth[threading.get_ident()], f"{call} with no current context"
        self.calls[call] += 1

    def push(self, step=1):
        self.depth[threading.get_ident()] += step
        assert self.depth[threading.get_ident()] >= 0

    def allocate(self, pool, size):
        self.enter("allocate")
        assert self.capture is None and size > 0
        block = np.full(size + 256, 0xFF, np.uint8)  # NaN wherever it is read before it is written
        address = -(-block.ctypes.data // 256) * 256
        pool[address] = block, size
        return address

    def free(self, pool, address):
        self.enter("free")
        del pool[address]

    def view(self, pool, address, size):
        assert any(start <= address and address + size <= start + length for start, (_, length) in pool.items())
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def submit(self, stream, work):
        assert stream == STREAM or self.capture is None
        (self.queues[stream] if self.capture is None else self.capture).append(work)

    def copy(self, device, host, size, stream, *, up):
        self.enter("copy")

        def work():
            ends = self.view(self.device, device, size), self.view(self.pinned, host, size)
            ends[not up][...] = ends[up]
            self.overlapped["up" if up else "down"] += stream == COPY_STREAM and bool(self.queues[STREAM])
            self.uploaded += size * up
            self.downloaded += size * (not up)

        self.submit(stream, work)

    def synchronise(self, stream):
        self.enter("synchronise")
        assert self.capture is None
        while self.queues[stream]:
            self.queues[stream].pop(0)()

    def is_clean(self):
        return not (self.device or self.pinned or self.graphs or any(self.queues.values()) or +self.depth)


def bindings(gpu):
    def begin_capture(stream, mode):
        assert gpu.capture is None and stream == STREAM and mode == "thread local"
        gpu.capture, gpu.capture_spoilt = [], False

    def keep(work):
        gpu.graphs[handle := object()] = work
        return handle

    def end_capture(stream):
        work, gpu.capture = gpu.capture, None
        return (
            (Status.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, None)
            if gpu.capture_spoilt
            else (Status.CUDA_SUCCESS, keep(work))
        )

    def launch(graph, stream):
        gpu.enter("launch")
        for work in gpu.graphs[graph]:
            gpu.submit(stream, work)

    def succeeding(function):
        return lambda *arguments: (Status.CUDA_SUCCESS, *([] if (value := function(*arguments)) is None else [value]))

    functions = {
        "cuInit": lambda flags: None,
        "cuDeviceGet": lambda ordinal: "device",
        "cuDriverGetVersion": lambda: 12060,
        "cuDeviceGetName": lambda length, device: gpu.name.encode().ljust(length, b"\0"),
        "cuDeviceGetAttribute": lambda attribute, device: attribute,
        "cuDevicePrimaryCtxRetain": lambda device: "context",
        "cuDevicePrimaryCtxRelease": lambda device: None,
        "cuCtxPushCurrent": lambda context: gpu.push(),
        "cuCtxPopCurrent": lambda: gpu.push(-1),
        "cuStreamCreate": lambda flags: gpu.enter("stream") or next(gpu.streams),
        "cuStreamDestroy": lambda stream: gpu.enter("stream"),
        "cuStreamSynchronize": gpu.synchronise,
        "cuMemAlloc": lambda size: gpu.allocate(gpu.device, size),
        "cuMemHostAlloc": lambda size, flags: gpu.allocate(gpu.pinned, size),
        "cuMemFree": lambda address: gpu.free(gpu.device, address),
        "cuMemFreeHost": lambda address: gpu.free(gpu.pinned, address),
        "cuMemcpyHtoDAsync": lambda device, host, size, stream: gpu.copy(device, host, size, stream, up=True),
        "cuMemcpyDtoHAsync": lambda host, device, size, stream: gpu.copy(device, host, size, stream, up=False),
        "cuStreamBeginCapture": begin_capture,
        "cuGraphInstantiate": lambda graph, flags: keep(gpu.graphs[graph]),
        "cuGraphLaunch": launch,
        "cuGraphDestroy": lambda graph: gpu.free(gpu.graphs, graph),
        "cuGraphExecDestroy": lambda graph: gpu.free(gpu.graphs, graph),
    }
    module = ModuleType("cuda.bindings.driver")
    vars(module).update({name: succeeding(function) for name, function in functions.items()})
    module.cuStreamEndCapture, module.CUresult = end_capture, Status
    module.CUstream_flags = SimpleNamespace(CU_STREAM_NON_BLOCKING=1)
    module.CUstreamCaptureMode = SimpleNamespace(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL="thread local")
    module.CUdevice_attribute = SimpleNamespace(
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR=8, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR=7
    )
    return module


def pycuda(gpu):
    class Allocation:
        def __init__(self, pool, size):
            self.pool, self.address = pool, gpu.allocate(pool, size)
            self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": (self.address, False), "version": 3}

        def __int__(self):
            return self.address

        def free(self):
            gpu.free(self.pool, self.address)

    def copy(device, host, stream, *, up):
        assert host.flags.c_contiguous
        gpu.copy(device, host.ctypes.data, host.nbytes, stream.handle, up=up)

    def new_stream():
        handle = next(gpu.streams)
        return SimpleNamespace(handle=handle, synchronize=lambda: gpu.synchronise(handle))

    context = SimpleNamespace(push=gpu.push, pop=lambda: gpu.push(-1))
    device = SimpleNamespace(
        retain_primary_context=lambda: context, name=lambda: gpu.name, compute_capability=lambda: (8, 7)
    )
    module = ModuleType("pycuda.driver")
    vars(module).update(
        Error=type("Error", (Exception,), {}),
        init=lambda: None,
        Device=lambda ordinal: device,
        get_driver_version=lambda: 12060,
        Stream=new_stream,
        mem_alloc=lambda size: Allocation(gpu.device, size),
        pagelocked_empty=lambda size, dtype: np.asarray(Allocation(gpu.pinned, size)),
        memcpy_htod_async=lambda device, host, stream: copy(device, host, stream, up=True),
        memcpy_dtoh_async=lambda host, device, stream: copy(device, host, stream, up=False),
    )
    return module
