"""The engine cache."""

import platform
from importlib.metadata import version
from logging import getLogger
from typing import Any

from asd_runtime.bundle.folder import Bundle
from asd_runtime.common.files import exclusively, fingerprint
from asd_runtime.common.home import cache_folder
from asd_runtime.inference.backends.base import GraphFailedError
from asd_runtime.inference.backends.sealed import read_sealed, write_sealed
from asd_runtime.inference.backends.tensorrt.building import BUILD_CURE, build_plan
from asd_runtime.inference.backends.tensorrt.driver import Cuda
from asd_runtime.inference.backends.tensorrt.versions import TensorRt

log = getLogger(__name__)

_FAILED = ".failed"


def forget_failed_builds() -> None:
    for path in cache_folder().glob(f"engines/*{_FAILED}"):
        path.unlink(missing_ok=True)


def engine_key(trt: TensorRt, cuda: Cuda) -> str:
    """Names all that an engine depends on, besides its graph."""
    return fingerprint(trt.title, cuda.gpu, cuda.driver_version, platform.machine())


def load_engine(trt: TensorRt, runtime: Any, cuda: Cuda, bundle: Bundle, graph: str) -> Any:
    """The engine for this graph on this device, built first if the cache has none that loads."""
    folder, device = cache_folder() / "engines", engine_key(trt, cuda)
    path = folder / f"{graph}-{bundle.graph_key(graph)}-{device}.engine"

    def cached() -> Any:
        plan = read_sealed(path)
        return runtime.deserialize_cuda_engine(plan) if plan else None

    if (engine := cached()) is not None:
        return engine
    # One lock for all engines: two builds at once would exhaust a small board, and spoil each other's timings.
    with exclusively(folder / "build.lock", "an engine"):
        if (engine := cached()) is not None:
            return engine
        if path.exists():
            log.info("The cached %s engine is damaged or from another system, and is being rebuilt.", graph)
        # A build fails only after minutes, and a service would spend those at every start.
        failure = path.with_name(f"{path.stem}-{version('asd-edge')}{_FAILED}")
        if failure.exists():
            raise GraphFailedError(f"{failure.read_text('utf-8')}, when it was last tried", BUILD_CURE)
        try:
            plan = build_plan(trt, bundle, graph, folder / f"{device}.timings")
        except GraphFailedError as error:
            failure.write_text(error.cause, "utf-8")
            raise
        if (engine := runtime.deserialize_cuda_engine(plan)) is None:
            raise GraphFailedError(f"{cuda.gpu} refuses the new engine: {trt.last_error()}", "Run asd-edge doctor.")
        write_sealed(path, plan)
    return engine
