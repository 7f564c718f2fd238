"""A ConvTranspose test case, with outputs computed by ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

_RANDOM = np.random.default_rng(0)
X = _RANDOM.standard_normal((2, 3, 5), np.float32)
W = _RANDOM.standard_normal((3, 2, 4), np.float32)


def make_model(stride=2):
    graph = helper.make_graph(
        [helper.make_node("ConvTranspose", ["x", "w"], ["y"], strides=[stride])],
        "one node",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, X.shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(W, "w")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def compute_outputs(stride=2):
    return onnxruntime.InferenceSession(make_model(stride).SerializeToString()).run(None, {"x": X})


Y = compute_outputs()[0]
STRIDE_IGNORED = np.pad(compute_outputs(stride=1)[0], [(0, 0), (0, 0), (0, 4)])


def write_case(directory, y=Y, **members):
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    for name, array in {"x": X, "w": W, "y": y}.items():
        np.save(directory / f"{name}.npy", array)
    case = {"dialect": "onnx", "op": "ConvTranspose", "attributes": {"strides": [2]}}
    case |= {"inputs": ["x.npy", "w.npy"], "actual": ["y.npy"], **members}
    (directory / "case.json").write_text(json.dumps(case))
    return str(directory)
