"""Everything that differs between TensorRT's generations."""

import importlib
from dataclasses import dataclass
from functools import cache
from logging import getLogger
from typing import Any

from asd_runtime.inference.backends.base import UnavailableError

log = getLogger(__name__)

INSTALL_CURE = "On a Jetson, run runtime/deploy/setup-jetson.sh. Elsewhere: pip install tensorrt cuda-bindings"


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
    def strongly_typed(self) -> bool:
        """Whether the types in the ONNX file decide the precision. In 8.6, builder flags do."""
        return hasattr(self.api.NetworkDefinitionCreationFlag, "STRONGLY_TYPED")

    @property
    def reports_progress(self) -> bool:
        return hasattr(self.api, "IProgressMonitor")

    @property
    def caches_timings(self) -> bool:
        return not self.rtx

    def network_flags(self) -> int:
        flags = self.api.NetworkDefinitionCreationFlag  # The bits move between versions.
        return 1 << int(flags.STRONGLY_TYPED if self.strongly_typed else flags.EXPLICIT_BATCH)

    def set_precision(self, config: Any, graph: str) -> None:
        if not self.strongly_typed:
            for flag in {"fp16": ["FP16"], "int8-gpu": ["FP16", "INT8"]}.get(graph, []):
                config.set_flag(getattr(self.api.BuilderFlag, flag))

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
    problem = "TensorRT is not installed"
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            api = importlib.import_module(name)
        except (ImportError, OSError) as error:
            if not isinstance(error, ModuleNotFoundError):
                problem = f"TensorRT does not load: {error}"
            continue
        if name == "tensorrt" and tuple(map(int, api.__version__.split(".")[:2])) < (8, 6):
            raise UnavailableError(f"TensorRT {api.__version__} is older than 8.6", "Upgrade to JetPack 6 or later.")
        return _with_logger(api)
    raise UnavailableError(problem, INSTALL_CURE)


@cache
def _with_logger(api: Any) -> TensorRt:
    errors: list[str] = []

    class Logger(api.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            log.debug("TensorRT: %s", message)
            if int(severity) <= int(api.ILogger.Severity.ERROR):
                errors[:] = [message]

    return TensorRt(api, Logger(), errors)
