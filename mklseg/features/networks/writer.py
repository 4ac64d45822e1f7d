"""Writes an ONNX graph node by node. Its weights go straight to a second file, which the runtime maps into memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from onnx import TensorProto, helper, numpy_helper

Operand = str | np.ndarray | np.generic  # a node's output by its name, or a constant

_WEIGHTS_FILE = "weights.bin"
_FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators
_INLINE_BYTES = 1024
_ALIGNMENT = 4096


class GraphWriter:
    """Collects nodes. `weights` is the open file that lies beside the graph."""

    def __init__(self, weights: BinaryIO) -> None:
        self._weights = weights
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []
        self._outputs: list[str] = []

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        name = f"constant{len(self._constants)}"
        values = np.asarray(operand, np.float32 if operand.dtype.kind == "f" else None)
        if values.nbytes <= _INLINE_BYTES:
            self._constants.append(numpy_helper.from_array(values, name))
            return name
        tensor = TensorProto(name=name, dims=values.shape, data_type=helper.np_dtype_to_tensor_dtype(values.dtype))
        tensor.data_location = TensorProto.EXTERNAL
        self._weights.write(bytes(-self._weights.tell() % _ALIGNMENT))
        for key, value in (("location", _WEIGHTS_FILE), ("offset", self._weights.tell()), ("length", values.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        self._weights.write(values.tobytes())
        self._constants.append(tensor)
        return name

    def _add(self, kind: str, operands: Sequence[Operand], count: int, **attributes: Any) -> list[str]:
        name = f"{kind}{len(self._nodes)}"
        outputs = [f"{name}.{index}" for index in range(count)]
        inputs = [self._name(operand) for operand in operands]
        self._nodes.append(helper.make_node(kind, inputs, outputs, name, **attributes))
        return outputs

    def node(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        """Add a standard operator, and return its output. Floating-point constants become float32."""
        return self._add(kind, operands, 1, **attributes)[0]

    def fused(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        """Add one of ONNX Runtime's own operators."""
        return self.node(kind, *operands, domain=_FUSED, **attributes)

    def split(self, value: str, count: int) -> list[str]:
        """Cut the last axis into equal parts."""
        return self._add("Split", [value], count, axis=-1, num_outputs=count)

    def reshaped(self, value: str, *shape: int) -> str:
        """The value in another shape, in which one length may be −1."""
        return self.node("Reshape", value, np.array(shape, np.int64))

    def output(self, name: str, value: str) -> None:
        """Let the graph return this value, under this name."""
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(name)

    def serialised(self, inputs: Mapping[str, Sequence[int | str]]) -> bytes:
        """The graph's file, given the shape of each input."""
        graph = helper.make_graph(
            self._nodes,
            "network",
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in self._outputs],
            self._constants,
        )
        versions = [helper.make_opsetid("", 20), helper.make_opsetid(_FUSED, 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=9).SerializeToString()


@contextmanager
def write_onnx(path: Path, inputs: Mapping[str, Sequence[int | str]]) -> Iterator[GraphWriter]:
    """Write the graph that the block builds on float32 inputs of these shapes. A name stands for any length."""
    with open(path.with_name(_WEIGHTS_FILE), "wb") as weights:
        graph = GraphWriter(weights)
        yield graph
    path.write_bytes(graph.serialised(inputs))
