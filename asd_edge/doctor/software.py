"""The libraries that asd-edge runs on. Each is really loaded, since being installed proves little."""

from collections.abc import Iterator
from contextlib import closing
from importlib import metadata

import av
import cv2
import numpy as np
from onnx import TensorProto, helper

from asd_edge.doctor.finding import Finding
from asd_runtime.cameras.captures import opencv_feature
from asd_runtime.common import machine
from asd_runtime.common.errors import AsdError
from asd_runtime.common.onnx_runtime import onnxruntime
from asd_runtime.inference.backends.cuda import cuda_session, require_provider
from asd_runtime.inference.backends.tensorrt.driver import open_cuda
from asd_runtime.inference.backends.tensorrt.versions import load_tensorrt

_OPENCV_WHEELS = ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless")
_RUNTIME_WHEELS = ("onnxruntime", "onnxruntime-gpu")
_SET_UP = "runtime/deploy/setup-jetson.sh"


def check_gpu() -> Iterator[Finding]:
    """Either GPU back end will do, so a missing part is a problem only where a GPU has neither."""
    working: dict[str, str] = {}
    failed: dict[str, AsdError] = {}
    for topic, probe in (
        ("CUDA", _cuda),
        ("TensorRT", lambda: load_tensorrt().title),
        ("ONNX Runtime CUDA", _provider),
    ):
        try:
            working[topic] = probe()
        except AsdError as error:
            failed[topic] = error
    yield Finding("ONNX Runtime CPU", onnxruntime.__version__)
    yield from (Finding(topic, text) for topic, text in working.items())
    idle_gpu = "ONNX Runtime CUDA" in failed and len(failed) > 1
    for topic, failure in failed.items():
        if not machine.has_nvidia_gpu():
            yield Finding(topic, "not used, as there is no NVIDIA GPU", "note")
        else:
            is_needed = idle_gpu and not (topic == "ONNX Runtime CUDA" and machine.jetson_model())
            yield Finding(topic, failure.cause, "problem" if is_needed else "note", failure.cure)


def _cuda() -> str:
    with closing(open_cuda()) as cuda:
        return f"{cuda.driver_version // 1000}.{cuda.driver_version % 1000 // 10} through {cuda.library}, on {cuda.gpu}"


def _provider() -> str:
    require_provider()
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Sigmoid", ["x"], ["y"])], "probe", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    try:
        cuda_session(model.SerializeToString(), capture=False).run(None, {"x": np.zeros(1, np.float32)})
    except AsdError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise AsdError(
            f"It fails to run: {error}", "Install an onnxruntime-gpu that was built for this GPU."
        ) from error
    return "loads and runs"


def check_packages() -> Iterator[Finding]:
    jetson, opencv = machine.jetson_model(), _installed(_OPENCV_WHEELS)
    windows = opencv_feature("GUI") or "none"
    yield Finding("OpenCV", f"{cv2.__version__} with numpy {np.__version__}; windows: {windows}")
    yield Finding("FFmpeg", f"{av.ffmpeg_version_info} in PyAV {av.__version__}")
    if gstreamer := opencv_feature("GStreamer"):
        yield Finding("GStreamer", gstreamer)
    else:
        cure = "Use the system's OpenCV, from a venv made with --system-site-packages."
        yield Finding("GStreamer", "not in this OpenCV, so no CSI or pipelines", "problem" if jetson else "note", cure)
    conflicts = []
    if jetson and opencv:
        conflicts.append((f"{opencv[0]} hides JetPack's OpenCV", f"pip uninstall {' '.join(opencv)}"))
    if jetson and not np.__version__.startswith("1."):
        conflicts.append(("JetPack's OpenCV needs numpy 1", 'pip install "numpy<2"'))
    for rivals in ([] if jetson else opencv, _installed(_RUNTIME_WHEELS)):
        if len(rivals) > 1:
            wanted = rivals[-1] if rivals[-1] in _RUNTIME_WHEELS else rivals[0]
            cure = f"pip uninstall {' '.join(rivals)} && " + (_SET_UP if jetson else f"pip install {wanted}")
            conflicts.append((f"{' and '.join(rivals)} overwrite each other", cure))
    yield from (Finding("Packages", text, "problem", f"Run: {cure}") for text, cure in conflicts)
    if not conflicts:
        yield Finding("Packages", "no conflicts")


def _installed(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if list(metadata.distributions(name=name))]
