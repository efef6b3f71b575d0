"""Both GPU back ends on a real GPU: `pytest -m gpu`."""

import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from asd_edge import AsdError, Detector
from asd_runtime.common import machine
from asd_runtime.inference.backends.base import UnavailableError
from asd_runtime.inference.backends.parity import Reference
from asd_runtime.inference.backends.tensorrt import driver
from tests.runtime.test_tensorrt import IMAGE, assert_same, title

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not machine.has_nvidia_gpu(), reason="no NVIDIA GPU")]


@pytest.fixture(params=["tensorrt", "cuda"])
def backend(request, bundle):
    try:
        title(bundle, request.param)
    except UnavailableError as error:
        pytest.skip(str(error))
    return request.param


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.02), ("fp16", 0.05), ("int8", 0.3)])
def test_outputs_match_fp32(backend, bundle, precision, tolerance):
    with (
        Detector(bundle, backend=backend, precision=precision, only=["cat"]) as detector,
        Detector(bundle, backend="cpu", precision="fp32", only=["cat"]) as reference,
    ):
        assert detector.backend.endswith("FP16" if (backend, precision) == ("cuda", "int8") else precision.upper())
        assert_same(detector, reference, tolerance)


def test_classes_swap_under_a_captured_graph(backend, bundle, library):
    with (
        Detector(bundle, library, backend) as detector,
        Detector(bundle, library, "cpu", precision="fp32") as reference,
    ):
        for number in range(40):
            detector.add_class(f"thing {number}")
            assert detector.classes == reference.classes
            assert_same(detector, reference, 0.05)


@pytest.mark.parametrize("backend", ["tensorrt"], indirect=True)
def test_a_stale_engine_is_replaced(backend, bundle, home):
    engines = list(home.glob("cache/engines/*.engine"))
    for path in engines:
        path.write_bytes(b"stale")
    assert engines and title(bundle, backend).endswith("FP16")
    assert all(path.read_bytes() != b"stale" for path in engines)


def test_no_remembered_check_lets_a_gpu_skip_its_own(backend, bundle, monkeypatch):
    """Both this back end and the CPU have passed with the FP32 graph. The GPU must still be checked."""
    for name in (backend, "cpu"):
        title(bundle, name, precision="fp32")
    monkeypatch.setattr(Reference, "drift", lambda *_: "it is checked")
    assert title(bundle, "cpu", precision="fp32")
    with pytest.raises(AsdError, match="it is checked"):
        title(bundle, backend, precision="fp32")


def megabytes_in_use():
    """This process's and, where it has memory of its own, the GPU's."""
    host = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6
    if machine.jetson_model():
        return np.array([host])
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return np.array([host, float(subprocess.check_output(query).split()[0])])


def test_memory_is_flat_over_10000_frames(backend, bundle):
    with Detector(bundle, backend=backend, only=["cat"]) as detector:
        for frame in range(10_200):
            if frame == 200:
                before = megabytes_in_use()
            detector.detect(IMAGE, threshold=frame // 100 % 2 / 10)
        assert (megabytes_in_use() - before).max() < 8


@pytest.mark.parametrize(
    ("module", "layer"), [("cuda.bindings.driver", driver._Bindings), ("pycuda.driver", driver._PyCuda)]
)
def test_a_cuda_layer_copies_and_captures(module, layer):
    with closing(layer(pytest.importorskip(module))) as gpu:
        source, target, address = gpu.pinned_bytes(4096), gpu.pinned_bytes(4096), gpu.device_bytes(4096)

        def work():
            gpu.upload(address, source)
            gpu.download(target, address)

        captured = gpu.capture(work)
        assert (captured is not None) == (layer is driver._Bindings)
        for value in (1, 2):
            source[:] = value
            (captured or work)()
            gpu.wait()
            assert (target == value).all()
