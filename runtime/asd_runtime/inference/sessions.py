"""What all ONNX Runtime sessions share, and opening one on the CPU."""

import os
from pathlib import Path
from typing import Any

from asd_runtime.bundle.tokens import TokenShape
from asd_runtime.common.machine import usable_cores
from asd_runtime.common.onnx_runtime import onnxruntime


def quiet_options() -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Failures arrive as exceptions.
    return options


def cpu_session(graph: Path, *, tuned: bool) -> Any:
    """Open a graph.

    A tuned session is fastest per run. An untuned one opens at once, and leaves the weights memory-mapped.
    """
    options = quiet_options()
    # The default counts the machine's cores and pins threads to them, whatever this process is allowed.
    if (cores := usable_cores()) != os.cpu_count():
        options.intra_op_num_threads = cores
    # Workers spin between the operators of a run, then sleep so that capture and drawing get the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False  # It would hold a second copy of what the arena already has.
    # A GPU's Q/DQ pairs then mean just what they say. Fused into integer kernels, they could saturate on x86.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    if not tuned:
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.enable_cpu_mem_arena = False
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def bind_cache(binding: Any, shape: TokenShape, tensors: list[Any]) -> None:
    """Bind each tensor as both input and output. `ScatterND` then writes the chosen rows, and copies nothing."""
    for (input_name, output_name), tensor in zip(shape.cache_names, tensors, strict=True):
        binding.bind_ortvalue_input(input_name, tensor)
        binding.bind_ortvalue_output(output_name, tensor)
