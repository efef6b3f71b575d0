"""Everything that differs between TensorRT's generations."""

import importlib
from dataclasses import dataclass
from functools import cache
from logging import getLogger
from typing import Any, Literal

from asd_runtime.inference.backends.base import UnavailableError

log = getLogger(__name__)

INSTALL_CURE = "On a Jetson, run runtime/deploy/setup-jetson.sh. Elsewhere: pip install tensorrt cuda-bindings"
UPGRADE_CURE = "On a Jetson, upgrade to JetPack 6.1 or later, as docs/jetson.md shows."
_DLA_CURE = "Run: sudo apt-get install nvidia-l4t-dla-compiler && sudo ldconfig"


@dataclass(frozen=True)
class TensorRt:
    api: Any
    logger: Any  # TensorRT keeps the first logger it is given for the life of the process.
    errors: list[str]  # what that logger has heard

    @property
    def rtx(self) -> bool:
        return self.api.__name__ == "tensorrt_rtx"

    @property
    def title(self) -> str:
        return f"TensorRT{' for RTX' if self.rtx else ''} {self.api.__version__}"

    @property
    def caches_timings(self) -> bool:
        return not self.rtx

    def network_flags(self) -> int:
        """The types in the ONNX file decide the precision. The flag's bit moves between versions."""
        return 1 << int(self.api.NetworkDefinitionCreationFlag.STRONGLY_TYPED)

    def make(self, kind: Literal["Builder", "Runtime"]) -> Any:
        try:
            return getattr(self.api, kind)(self.logger)
        except TypeError as error:  # how its bindings say that the library returned nothing
            raise UnavailableError(
                f"{self.title} cannot start CUDA: {self.last_error()}",
                "Check the NVIDIA driver, and that TensorRT was made for this CUDA.",
            ) from error

    def execution_context(self, engine: Any) -> Any:
        if not self.rtx:
            return engine.create_execution_context()
        # By default a new shape first runs on slow stand-in kernels, and a captured graph would keep those for good.
        config = engine.create_runtime_config()
        config.dynamic_shapes_kernel_specialization_strategy = self.api.DynamicShapesKernelSpecializationStrategy.EAGER
        return engine.create_execution_context(config)

    def last_error(self) -> str:
        return self.errors[-1] if self.errors else "TensorRT gave no reason"


def load_tensorrt() -> TensorRt:
    problem, cure = "TensorRT is not installed", INSTALL_CURE
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            api = importlib.import_module(name)
        except (ImportError, OSError) as error:
            if not isinstance(error, ModuleNotFoundError):
                problem = f"TensorRT does not load: {error}"
                cure = _DLA_CURE if "libnvdla" in str(error) else INSTALL_CURE
            continue
        if name == "tensorrt" and int(api.__version__.split(".")[0]) < 10:
            raise UnavailableError(
                f"TensorRT {api.__version__} gets these networks wrong, and 10 or later is needed", UPGRADE_CURE
            )
        return _with_logger(api)
    raise UnavailableError(problem, cure)


@cache
def _with_logger(api: Any) -> TensorRt:
    errors: list[str] = []

    class Logger(api.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            log.debug("TensorRT: %s", message)
            if int(severity) <= int(api.ILogger.Severity.ERROR):
                errors[:] = [message]

    return TensorRt(api, Logger(), errors)
