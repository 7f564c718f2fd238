"""Stands in for a device: runs a trial's model on ONNX Runtime, with one fault added.

python faulty_runtime.py DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def add_fault(model: onnx.ModelProto) -> None:
    """Moves all the padding of each strided convolution to the end of its axis."""
    for node in model.graph.node:
        attributes = {attribute.name: attribute.ints for attribute in node.attribute}
        if node.op_type == "Conv" and max(attributes.get("strides", [1])) > 1:
            top, left, bottom, right = attributes["pads"]
            attributes["pads"][:] = [0, 0, top + bottom, left + right]


directory = Path(sys.argv[1])
model = onnx.load(directory / "model.onnx")
add_fault(model)
session = onnxruntime.InferenceSession(model.SerializeToString())
feeds = {port.name: np.load(directory / f"{port.name}.npy") for port in session.get_inputs()}
for port, output in zip(session.get_outputs(), session.run(None, feeds), strict=True):
    np.save(directory / f"{port.name}.npy", output)
