"""What can be checked of a GPU graph with no GPU."""

import onnx
import pytest
from onnx import TensorProto, numpy_helper

from asd_runtime.bundle.folder import Bundle
from asd_runtime.inference.backends.tensorrt.building import build_plan
from asd_runtime.inference.backends.tensorrt.versions import load_tensorrt

# A part of what TensorRT's ONNX parser lists as supported.
OPERATORS = """
Add AveragePool Cast Clip Concat Constant ConstantOfShape Conv DequantizeLinear Div Elu Erf Exp Flatten Gather
Identity InstanceNormalization LayerNormalization Less MatMul MaxPool Mul QuantizeLinear ReduceSum Relu Reshape Resize
ScatterND Shape Sigmoid Slice Softmax Split Sqrt Squeeze Sub Tanh TopK Transpose Unsqueeze Where
"""
TYPES = {getattr(TensorProto, name) for name in ("FLOAT", "FLOAT16", "INT8", "INT32", "INT64", "BOOL")}


def assert_importable(path):
    model = onnx.load(path, load_external_data=False)
    graph, constants = model.graph, {tensor.name: tensor for tensor in model.graph.initializer}
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
    assert {node.op_type for node in graph.node} <= set(OPERATORS.split())
    assert [node.op_type for node in graph.node if {"image", "pixels"} & set(node.input)] == ["Cast"], (
        "uint8 can only be cast"
    )
    assert {tensor.data_type for tensor in constants.values()} <= TYPES
    assert all(output.type.tensor_type.elem_type != TensorProto.INT64 for output in graph.output)
    for node in graph.node:
        if node.op_type == "Cast":
            assert node.attribute[0].i in TYPES
        if node.op_type == "TopK":
            assert numpy_helper.to_array(constants[node.input[1]]).item() < 3840
        if node.op_type.endswith("uantizeLinear"):
            scale, zero = (numpy_helper.to_array(constants[name], str(path.parent)) for name in node.input[1:])
            assert scale.dtype == "float32" and (scale > 0).all() and zero.dtype == "int8" and not zero.any()


def assert_builds(folder, graph, scratch):
    api = pytest.importorskip("tensorrt_rtx")
    trt = load_tensorrt()
    if trt.api is not api:
        pytest.skip("the full TensorRT is installed, and the gpu tests build with it")
    plan = build_plan(trt, Bundle(folder), graph, scratch / "timings")
    assert memoryview(plan).nbytes > 10_000
