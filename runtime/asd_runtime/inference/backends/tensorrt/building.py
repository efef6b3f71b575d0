"""Building an engine from a bundle's graph."""

from pathlib import Path
from typing import Any

from tqdm import tqdm

from asd_runtime.bundle.contract import CLASS_INPUTS, SMALLEST_CAPACITY, Dimensions
from asd_runtime.bundle.folder import Bundle
from asd_runtime.bundle.tokens import SUFFIX, TokenShape
from asd_runtime.common.progress import ticking
from asd_runtime.inference.backends.base import GraphFailedError
from asd_runtime.inference.backends.sealed import read_sealed, write_sealed
from asd_runtime.inference.backends.tensorrt.versions import TensorRt

_LEAST_WORKSPACE_BYTES = 512 << 20
_ATTENTION_BYTES_PER_PAIR = 16 * 4 * 3  # up to 16 heads in FP32: the scores, their softmax, and as much again
_USUAL_CAPACITY = 128
_USUAL_TOKENS = 96
BUILD_CURE = "Close other programs to free memory, and run asd-edge doctor, which tries again."


def build_plan(trt: TensorRt, bundle: Bundle, graph: str, timings: Path) -> Any:
    """A serialised engine, as a buffer. `timings` keeps kernel timings for later builds on the same GPU."""
    builder = trt.make("Builder")
    network = builder.create_network(trt.network_flags())
    parser = trt.api.OnnxParser(network, trt.logger)  # It owns the weights, so it must outlive the build.
    if not parser.parse_from_file(str(bundle.graph(graph))):
        reason = parser.get_error(0) if parser.num_errors else trt.last_error()
        raise GraphFailedError(f"{trt.title} cannot import the {graph} graph: {reason}", "Upgrade asd-edge.")

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.api.MemoryPoolType.WORKSPACE, _workspace_bytes(bundle))
    profile = builder.create_optimization_profile()
    shapes = (
        _token_shapes(bundle.token_shape()) if graph.endswith(SUFFIX) else _class_shapes(bundle.manifest.dimensions)
    )
    for name in shapes[0]:
        profile.set_shape(name, *(each[name] for each in shapes))
    config.add_optimization_profile(profile)
    if trt.caches_timings:
        cache = config.create_timing_cache(bytes(read_sealed(timings) or b""))
        if cache is None or not config.set_timing_cache(cache, False):
            cache = config.create_timing_cache(b"")
            config.set_timing_cache(cache, False)

    with ticking(f"Building the {graph} engine, once (it can take minutes)") as bar:
        config.progress_monitor = monitor = _monitor(trt, bar)  # noqa: F841  (kept alive for TensorRT)
        plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise GraphFailedError(f"{trt.title} cannot build the {graph} engine: {trt.last_error()}", BUILD_CURE)
    if trt.caches_timings:
        write_sealed(timings, config.get_timing_cache().serialize())
    return plan


def _workspace_bytes(bundle: Bundle) -> int:
    """The default is all memory, which on a Jetson is the whole system's. Attention needs most, unless it is fused."""
    tokens = bundle.token_shape().patches + 1 if bundle.manifest.tokens else 0
    return max(_LEAST_WORKSPACE_BYTES, _ATTENTION_BYTES_PER_PAIR * tokens**2)


def _class_shapes(size: Dimensions) -> list[dict[str, tuple[int, ...]]]:
    """The smallest, usual and largest shapes of a whole-picture graph's dynamic inputs."""
    counts = SMALLEST_CAPACITY, min(_USUAL_CAPACITY, size.max_classes), size.max_classes
    return [dict(zip(CLASS_INPUTS, ((size.features, count), (count,), (count,)), strict=True)) for count in counts]


def _token_shapes(shape: TokenShape) -> list[dict[str, tuple[int, ...]]]:
    """The same for a token graph."""
    sizes = (1, 1), (1, min(_USUAL_TOKENS, shape.patches)), (shape.most_views, shape.patches + 1)
    return [
        shape.input_shapes(views, count) | {name: (views, *shape.cache) for name, _ in shape.cache_names}
        for views, count in sizes
    ]


def _monitor(trt: TensorRt, bar: "tqdm[Any]") -> Any:
    """Shows the builder's outermost phase as the bar, and the innermost as its label."""
    outermost: set[str] = set()

    class Monitor(trt.api.IProgressMonitor):  # type: ignore[misc, name-defined]
        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            bar.set_postfix_str(phase_name, refresh=False)
            if parent_phase is None:
                outermost.add(phase_name)
                bar.total = (bar.total or 0) + num_steps

        def step_complete(self, phase_name: str, step: int) -> bool:
            bar.update(phase_name in outermost)
            return True

        def phase_finish(self, phase_name: str) -> None:
            outermost.discard(phase_name)

    return Monitor()
