"""Converts a model of image_classifiers.py to TFLite, and runs TFLite models with faults."""

from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from devices import Array, Tensors, add_outputs, run_model
from onnx import helper, numpy_helper
from tflite_model import set_options

SAME_NAMED_OPS = {"Add": "ADD", "Mul": "MUL", "Relu": "RELU", "HardSwish": "HARD_SWISH"}


class TfliteEditor:
    def __init__(self, model: Any) -> None:
        self.model, self.graph = model, model.subgraphs[0]

    def add_tensor(self, name: str, shape: Sequence[int]) -> int:
        self.graph.tensors.append(schema.TensorT(shape=list(shape), name=name))
        return len(self.graph.tensors) - 1

    def add_constant(self, values: Array) -> int:
        index = self.add_tensor(f"constant_{len(self.graph.tensors)}", values.shape)
        self.graph.tensors[index].type = getattr(schema.TensorType, values.dtype.name.upper())
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        return index

    def make_operator(self, op: str, inputs: list[int | Array], output: int, **options: Any) -> Any:
        code = getattr(schema.BuiltinOperator, op)
        operator = schema.OperatorT(
            opcodeIndex=len(self.model.operatorCodes),
            inputs=[self.add_constant(x) if isinstance(x, np.ndarray) else x for x in inputs],
            outputs=[output],
        )
        self.model.operatorCodes.append(
            schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code)
        )
        set_options(operator, op, options)
        return operator

    def serialize(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def to_channels_last(x: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(x, 1, -1))


class ClassifierConverter(TfliteEditor):
    def __init__(self, source: onnx.ModelProto, feed: Tensors) -> None:
        graph = schema.SubGraphT(tensors=[], operators=[])
        super().__init__(
            schema.ModelT(3, operatorCodes=[], subgraphs=[graph], buffers=[schema.BufferT()])
        )
        self.weights = {w.name: numpy_helper.to_array(w) for w in source.graph.initializer}
        names = [node.output[0] for node in source.graph.node]
        self.indices = {
            name: self.add_tensor(name, to_channels_last(value).shape)
            for name, value in (feed | run_model(add_outputs(source, names), feed)).items()
        }
        for node in source.graph.node:
            self.convert_node(node)
        graph.inputs = [self.indices[port.name] for port in source.graph.input]
        graph.outputs = [self.indices[port.name] for port in source.graph.output]

    def append_operator(self, op: str, inputs: list[Any], output: int, **options: Any) -> int:
        self.graph.operators.append(self.make_operator(op, inputs, output, **options))
        return output

    def convert_node(self, node: onnx.NodeProto) -> None:
        inputs: list[Any] = [self.indices.get(x, self.weights.get(x)) for x in node.input]
        x, y = inputs[0], self.indices[node.output[0]]
        shape = self.graph.tensors[y].shape
        if node.op_type == "Conv":
            self.convert_conv(node, inputs, y)
        elif node.op_type == "HardSigmoid":
            x = self.append_operator(
                "ADD",
                [x, np.array(3, np.float32)],
                self.add_tensor(f"{node.name}/relu6", shape),
                fused_activation_function="relu6",
            )
            self.append_operator("MUL", [x, np.array(1 / 6, np.float32)], y)
        elif node.op_type == "GlobalAveragePool":
            self.append_operator("MEAN", [x, np.array([1, 2], np.int32)], y, keep_dims=True)
        elif node.op_type == "Flatten":
            self.append_operator("RESHAPE", [x, np.array(shape, np.int32)], y)
        elif node.op_type == "Gemm":
            self.append_operator("FULLY_CONNECTED", inputs, y)
        else:
            self.append_operator(SAME_NAMED_OPS[node.op_type], inputs, y)

    def convert_conv(self, node: onnx.NodeProto, inputs: list[Any], y: int) -> None:
        x, w, bias = inputs
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        stride, pad = attributes["strides"][0], attributes["pads"][0]
        options = {"stride_w": stride, "stride_h": stride, "padding": "same"}
        if stride > 1:  # SAME would put the larger half of the padding at the end.
            pads = np.array([[0, 0], [pad, pad], [pad, pad], [0, 0]], np.int32)
            shape = self.graph.tensors[x].shape + pads.sum(axis=1)
            x = self.append_operator("PAD", [x, pads], self.add_tensor(f"{node.name}/pad", shape))
            options["padding"] = "valid"
        if attributes["group"] == 1:
            self.append_operator("CONV_2D", [x, to_channels_last(w), bias], y, **options)
        else:
            inputs = [x, np.moveaxis(w, 0, -1), bias]
            self.append_operator("DEPTHWISE_CONV_2D", inputs, y, depth_multiplier=1, **options)


def multiply_operator_outputs(content: bytes, factors: Mapping[int, Array]) -> bytes:
    """Returns the model `content` with the output of each operator index in `factors` multiplied."""
    if not factors:
        return content
    editor = TfliteEditor(schema.ModelT.InitFromPackedBuf(content))
    for index, factor in sorted(factors.items(), reverse=True):
        operator = editor.graph.operators[index]
        (output,) = operator.outputs
        result = editor.add_tensor(f"result_{index}", editor.graph.tensors[output].shape)
        operator.outputs = [result]
        fault = editor.make_operator("MUL", [result, factor], output)
        editor.graph.operators.insert(index + 1, fault)
    return editor.serialize()


def run_tflite_model(content: bytes, feed: Tensors, *, returns_all: bool = False) -> Tensors:
    """Returns the outputs or, if `returns_all`, every tensor."""
    interpreter = Interpreter(model_content=content, experimental_preserve_all_tensors=returns_all)
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], feed[port["name"]])
    interpreter.invoke()
    ports = interpreter.get_tensor_details() if returns_all else interpreter.get_output_details()
    return {port["name"]: interpreter.get_tensor(port["index"]) for port in ports if port["name"]}
