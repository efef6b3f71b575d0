"""Builds the one C module. Everything else is in pyproject.toml."""

from setuptools import Extension, setup

NMS = "runtime/asd_runtime/inference/nms"

setup(
    ext_modules=[
        Extension(
            "asd_runtime.inference.nms._native",
            sources=[f"{NMS}/module.c", f"{NMS}/kernel.c"],
            depends=[f"{NMS}/kernel.h"],
            # Fused multiply-adds round differently, which would let two CPUs keep different boxes.
            extra_compile_args=["-O3", "-std=c11", "-ffp-contract=off"],
        )
    ]
)
