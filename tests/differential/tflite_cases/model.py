"""Builds a model of one builtin, and runs it."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from harness import AnnotatedArray, Array, UnsupportedCaseError
from nodes import Node
from tflite_model import STATE_INPUTS, set_options, set_sparsity

Templates = Sequence[Array | AnnotatedArray]

KERNELS = (
    OpResolverType.AUTO,
    OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    OpResolverType.BUILTIN_REF,
)

# The index of the data, if it is not the first input.
DATA_INPUTS = {"TRANSPOSE_CONV": 2, "CONV_3D_TRANSPOSE": 2, "SPLIT": 1, "FILL": 1}


def _build_tensor(entry: Array | AnnotatedArray, buffer: int) -> Any:
    tensor, array = schema.TensorT(), get_array(entry)
    tensor.shape, tensor.buffer = list(array.shape), buffer
    tensor.type = getattr(schema.TensorType, array.dtype.name.upper())
    if isinstance(entry, AnnotatedArray):
        quantization, tensor.quantization = (
            entry.metadata["quantization"],
            schema.QuantizationParametersT(),
        )
        tensor.quantization.scale = quantization["scales"]
        tensor.quantization.zeroPoint = quantization["zero_points"]
        tensor.quantization.quantizedDimension = quantization["axis"]
    return tensor


def get_array(entry: Array | AnnotatedArray) -> Array:
    return entry.array if isinstance(entry, AnnotatedArray) else np.asarray(entry)


def _list_runtime_inputs(node: Node) -> list[int]:
    """Returns the indices of the data and the states. All other inputs are constants."""
    if node.attributes.get("kernel_type") == "BASIC":
        return [0, 1, 4]
    if node.op == "DENSIFY":
        return []
    return [DATA_INPUTS.get(node.op, 0), *STATE_INPUTS.get(node.op, ())]


def _build_model(node: Node, outputs: Templates, intermediates: Templates) -> bytes:
    """Each input's index is also that of its tensor."""
    model, graph, operator = schema.ModelT(), schema.SubGraphT(), schema.OperatorT()
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, node.op)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    model.version, model.operatorCodes, model.subgraphs = 3, [code], [graph]
    model.buffers, graph.tensors, graph.inputs = [schema.BufferT()], [], _list_runtime_inputs(node)
    inputs = node.inputs[:1] if node.op == "DENSIFY" else node.inputs
    operator.inputs = [-1 if entry is None else index for index, entry in enumerate(inputs)]
    for index, entry in enumerate(np.zeros(1, "f4") if x is None else x for x in inputs):
        graph.tensors.append(
            _build_tensor(entry, 0 if index in graph.inputs else len(model.buffers))
        )
        graph.tensors[-1].isVariable = index in graph.inputs[1:]
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = np.frombuffer(get_array(entry).tobytes(), np.uint8)
    for field, entries in (("outputs", outputs), ("intermediates", intermediates)):
        setattr(operator, field, [len(graph.tensors) + i for i in range(len(entries))])
        graph.tensors += [_build_tensor(entry, 0) for entry in entries]
    if node.op == "DENSIFY":
        set_sparsity(graph.tensors[0], node.attributes, iter(node.inputs[1:]))
    set_options(operator, node.op, node.attributes)
    graph.outputs, graph.operators = operator.outputs, [operator]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def invoke_model(
    node: Node, kernels: OpResolverType, outputs: Templates, intermediates: Templates = ()
) -> list[Array]:
    """`outputs` and `intermediates` give the dtypes and quantization of those tensors."""
    try:
        interpreter = Interpreter(
            model_content=_build_model(node, outputs, intermediates),
            experimental_op_resolver_type=kernels,
            num_threads=1,
        )
        interpreter.allocate_tensors()
        for index in _list_runtime_inputs(node):
            interpreter.set_tensor(index, get_array(node.inputs[index]))
        interpreter.invoke()
        return [
            np.asarray(interpreter.get_tensor(y["index"])) for y in interpreter.get_output_details()
        ]
    except (RuntimeError, ValueError) as error:
        raise UnsupportedCaseError(str(error)) from error
