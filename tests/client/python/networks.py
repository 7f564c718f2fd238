"""Small generated models, and helpers that run `verifyop model` on ONNX Runtime's dumps."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
from conftest import run_cli
from devices import add_outputs, run_model
from onnx import helper, numpy_helper


def make_node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), output.split(), f"{output} node", **attributes)


def make_network(nodes, inputs, outputs, weights=None, opset=17):
    """`inputs` and `outputs` give the shape of each f32 tensor by name."""

    def make_value_infos(shapes):
        f32 = onnx.TensorProto.FLOAT
        return [helper.make_tensor_value_info(name, f32, shape) for name, shape in shapes.items()]

    tensors = [numpy_helper.from_array(np.asarray(v), k) for k, v in (weights or {}).items()]
    graph = helper.make_graph(
        nodes, "test", make_value_infos(inputs), make_value_infos(outputs), tensors
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def random_normal(*shape, seed=0):
    """Returns normal values, scaled so that as weights they keep activations near 1."""
    values = np.random.default_rng([seed, *shape]).standard_normal(shape)
    return (values / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


FEED = {"in:0": random_normal(2, 3, 8, 8) * 14}


def make_classifier():
    """A residual block and a head, with names and shape arithmetic as exporters write them."""
    nodes = [
        make_node("Conv", "in:0 w1 b1", "/stem/conv", pads=[1] * 4),
        make_node("Relu", "/stem/conv", "/stem/relu"),
        make_node("Conv", "/stem/relu w2", "block::conv", pads=[1] * 4),
        make_node("Add", "block::conv /stem/relu", "block::sum"),
        make_node("MaxPool", "block::sum", "pool.1", kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Shape", "pool.1", "shape"),
        make_node("Constant", "", "zero", value=numpy_helper.from_array(np.array([0]))),
        make_node("Gather", "shape zero", "batch"),
        make_node("Concat", "batch rest", "flat_shape", axis=0),
        make_node("Reshape", "pool.1 flat_shape", "flat"),
        make_node("Gemm", "flat w3", "logits:0", transB=1),
    ]
    weights = {
        "w1": random_normal(8, 3, 3, 3),
        "b1": random_normal(8),
        "w2": random_normal(8, 8, 3, 3),
    }
    weights |= {"w3": random_normal(10, 128), "rest": np.array([-1])}
    return make_network(nodes, {"in:0": ["n", 3, 8, 8]}, {"logits:0": ["n", 10]}, weights)


def make_deep_network(layers=14, last="Relu"):
    """Builds a chain of Conv layers. At the default depth, the error bound is too wide to use."""
    nodes, weights = [], {}
    for i in range(layers):
        nodes.append(
            make_node("Conv", f"{f'r{i - 1}' if i else 'in:0'} w{i}", f"c{i}", pads=[1] * 4)
        )
        nodes.append(make_node(last if i == layers - 1 else "Relu", f"c{i}", f"r{i}"))
        weights[f"w{i}"] = random_normal(8, 8 if i else 3, 3, 3, seed=i) * 1.5
    return make_network(nodes, {"in:0": ["n", 3, 8, 8]}, {f"r{layers - 1}": None}, weights)


def get_node_outputs(model):
    return [name for n in model.graph.node if n.op_type != "Constant" for name in n.output]


def dump_tensors(model, names=None, feed=FEED, fuse=True):
    """Returns the inputs, the outputs and the intermediate tensors in `names` (default: all)."""
    names = get_node_outputs(model) if names is None else names
    return feed | run_model(add_outputs(model, names), feed, fuse=fuse)


def write_dump_directory(tensors, suffix=".npy", directory="dumps"):
    Path(directory).mkdir()
    for name, value in tensors.items():
        path = Path(directory, re.sub(r"\W", "_", name) + suffix)
        np.save(path, value) if suffix == ".npy" else value.tofile(path)
    return directory


def run_model_command(model, *arguments):
    """Calls run_model_file() on the ONNX `model`. If that is None, model.onnx is reused."""
    if model is not None:
        onnx.save(model, "model.onnx")
    return run_model_file("model.onnx", *arguments)


def run_model_file(model_path, *arguments):
    """Returns the JSON report of `verifyop model`, with its exit status under "status".

    A dict in `arguments` is saved as an .npz file.
    """
    command_arguments = []
    for argument in arguments:
        command_arguments.append(
            f"{len(command_arguments)}.npz" if isinstance(argument, dict) else argument
        )
        if isinstance(argument, dict):
            np.savez(command_arguments[-1], **argument)
    process = run_cli("model", "--json", model_path, *command_arguments)
    return json.loads(process.stdout) | {"status": process.returncode}


def get_node_verdicts(report):
    return {entry["name"].removesuffix(" node"): entry["verdict"] for entry in report["nodes"]}
