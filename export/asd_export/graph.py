"""Writing an ONNX graph node by node. Weights go to disk as they come, so memory stays flat."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import onnx
import xxhash
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from asd_runtime.common.arrays import Array

OPSET = 17  # The first with LayerNormalization. Every runtime in use imports it.
ORT_DOMAIN = "com.microsoft"
_IR_VERSION = 8
_PAGE_BYTES = 4096

Value: TypeAlias = str
Operand: TypeAlias = "Value | Array | np.generic"
Shape: TypeAlias = Sequence[int | str]


def tensor_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


class WeightsFile:
    """Graphs that share one store each tensor once."""

    def __init__(self, file: BinaryIO) -> None:
        self.name = Path(file.name).name
        self._file = file
        self._offsets: dict[bytes, int] = {}  # by the content's hash

    def offset_of(self, array: "Array | np.generic") -> int:
        """Write the array, unless it is there already, and return where it starts."""
        content = np.ascontiguousarray(array).data
        key = xxhash.xxh3_128_digest(content)
        if key not in self._offsets:
            # Page alignment lets ONNX Runtime map a tensor instead of copying it.
            self._offsets[key] = self._file.seek(-self._file.tell() % _PAGE_BYTES, 1)
            self._file.write(content)
        return self._offsets[key]


class Graph:
    def __init__(self, weights: WeightsFile) -> None:
        self.metadata: dict[str, str] = {}
        self._weights = weights
        self._proto = onnx.GraphProto(name="asd-edge")

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Value:
        self._proto.input.append(helper.make_tensor_value_info(name, tensor_type(dtype), shape))
        return name

    def output(self, name: str, value: Value, dtype: DTypeLike, shape: Shape) -> None:
        self._proto.node.append(helper.make_node("Identity", [value], [name], name=name))
        self._proto.output.append(helper.make_tensor_value_info(name, tensor_type(dtype), shape))

    def output_in_place(self, name: str, value: Value, dtype: DTypeLike, shape: Shape) -> Value:
        """Make the last node write its `value` straight into an output, with no copy. Returns the value's new name."""
        outputs = self._proto.node[-1].output
        outputs[list(outputs).index(value)] = name
        self._proto.output.append(helper.make_tensor_value_info(name, tensor_type(dtype), shape))
        return name

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Value:
        """Add a node with one output. Arrays among the operands become constants."""
        return self.ops(1, kind, *operands, **attributes)[0]

    def ops(self, outputs: int, kind: str, *operands: Operand, **attributes: Any) -> list[Value]:
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        name = f"{kind}_{len(self._proto.node)}"
        values = [f"{name}_{index}" for index in range(outputs)]
        self._proto.node.append(helper.make_node(kind, inputs, values, name=name, **attributes))
        return values

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self.op("Cast", value, to=tensor_type(dtype))

    def reshape(self, value: Value, *shape: int) -> Value:
        return self.op("Reshape", value, ints(*shape))

    def slice(self, value: Value, axis: int, start: int, end: int) -> Value:
        return self.op("Slice", value, ints(start), ints(end), ints(axis))

    def include(self, model: onnx.ModelProto) -> None:
        """Take over the nodes and weights of another exporter's graph."""
        if {(opset.domain, opset.version) for opset in model.opset_import} != {("", OPSET)}:
            raise ValueError(f"Expected opset {OPSET}, got {list(model.opset_import)}")
        self._proto.node.extend(model.graph.node)
        for tensor in model.graph.initializer:
            self.constant(numpy_helper.to_array(tensor), tensor.name)

    def constant(self, array: "Array | np.generic", name: str = "") -> Value:
        name = name or f"constant_{len(self._proto.initializer)}"
        if array.nbytes < 1024:
            self._proto.initializer.append(numpy_helper.from_array(np.asarray(array), name))
            return name
        offset = self._weights.offset_of(array)
        tensor = self._proto.initializer.add(
            name=name, dims=array.shape, data_type=tensor_type(array.dtype), data_location=onnx.TensorProto.EXTERNAL
        )
        for key, value in {"location": self._weights.name, "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        return name

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain == ORT_DOMAIN for node in self._proto.node):
            opsets.append(helper.make_opsetid(ORT_DOMAIN, 1))
        model = helper.make_model(self._proto, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="asd-edge")
        helper.set_model_props(model, self.metadata)
        return model


@contextmanager
def writing_graphs(folder: Path, *names: str, weights: str | None = None) -> Iterator[list[Graph]]:
    """Yield an empty graph for each name, and save them all at the end. They share one file of weights."""
    with (folder / (weights or f"{names[0]}.weights")).open("wb") as file:
        shared = WeightsFile(file)
        graphs = [Graph(shared) for _ in names]
        yield graphs
    for name, graph in zip(names, graphs, strict=True):
        onnx.save(graph.model(), folder / f"{name}.onnx")
