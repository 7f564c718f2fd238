"""Writes classifier.onnx, a small residual network with random weights, and its input image.npy."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

CHANNEL_COUNT, CLASS_COUNT, IMAGE_SHAPE = 8, 10, (1, 3, 16, 16)

rng = np.random.default_rng(0)
nodes: list[onnx.NodeProto] = []
weights: list[onnx.TensorProto] = []


def add_node(op: str, name: str, inputs: list[str], **attributes: Any) -> str:
    nodes.append(helper.make_node(op, inputs, [f"{name}_output"], name, **attributes))
    return f"{name}_output"


def add_weight(name: str, *shape: int) -> str:
    values = rng.standard_normal(shape) * np.sqrt(2 / np.prod(shape[1:]))
    weights.append(numpy_helper.from_array(values.astype(np.float32), f"{name}.weight"))
    return f"{name}.weight"


def add_conv(name: str, x: str, input_channel_count: int = CHANNEL_COUNT, stride: int = 1) -> str:
    w = add_weight(name, CHANNEL_COUNT, input_channel_count, 3, 3)
    return add_node("Conv", name, [x, w], pads=[1] * 4, strides=[stride] * 2)


def add_block(name: str, x: str) -> str:
    y = add_node("Relu", f"{name}.relu1", [add_conv(f"{name}.conv1", x)])
    y = add_node("Add", f"{name}.add", [x, add_conv(f"{name}.conv2", y)])
    return add_node("Relu", f"{name}.relu2", [y])


x = add_node("Relu", "stem.relu", [add_conv("stem.conv", "image", input_channel_count=3)])
x = add_block("block2", add_block("block1", x))
x = add_node("Relu", "downsample.relu", [add_conv("downsample.conv", x, stride=2)])
x = add_block("block4", add_block("block3", x))
x = add_node("Flatten", "flatten", [add_node("GlobalAveragePool", "pool", [x])])
x = add_node("Gemm", "head", [x, add_weight("head", CLASS_COUNT, CHANNEL_COUNT)], transB=1)

graph = helper.make_graph(
    nodes,
    "classifier",
    [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, IMAGE_SHAPE)],
    [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, CLASS_COUNT])],
    weights,
)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
onnx.save(model, Path(__file__).with_name("classifier.onnx"))
np.save(Path(__file__).with_name("image.npy"), rng.standard_normal(IMAGE_SHAPE, np.float32))
