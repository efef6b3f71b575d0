"""Builds the one C module. Everything else is in pyproject.toml."""

import sys

from setuptools import Extension, setup

NMS = "runtime/asd_runtime/inference/nms"
# Fused multiply-adds round differently, which would let two CPUs keep different boxes.
FLAGS = ["/O2", "/std:c11", "/fp:precise"] if sys.platform == "win32" else ["-O3", "-std=c11", "-ffp-contract=off"]

setup(
    ext_modules=[
        Extension(
            "asd_runtime.inference.nms._native",
            sources=[f"{NMS}/module.c", f"{NMS}/kernel.c"],
            depends=[f"{NMS}/kernel.h"],
            extra_compile_args=FLAGS,
        )
    ]
)
