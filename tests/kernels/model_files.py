"""Writes a job directory: a model in each runtime's format, and its inputs."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import tflite_model
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from devices import Tensors, run_model
from harness import Case, write_case
from onnx import helper, numpy_helper
from onnxruntime.transformers import float16
from problems import Operator, Problem

MNN_UNSUPPORTED_OPS = {"Mish"}


def get_opset(operator: Operator) -> int:
    """ONNX Runtime for ARM64 fails to load an f16 AveragePool from opset 19 on."""
    return 20 if operator.name == "Gelu" else 18


def build_onnx_model(operator: Operator) -> onnx.ModelProto:
    names = [f"input_{i}" * (x is not None) for i, x in enumerate(operator.inputs)]
    graph = helper.make_graph(
        [helper.make_node(operator.name, names, ["y"], "node", **operator.attributes)],
        operator.name,
        [helper.make_tensor_value_info(names[0], onnx.TensorProto.FLOAT, operator.inputs[0].shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(x, name)
            for name, x in zip(names[1:], operator.inputs[1:], strict=True)
            if name
        ],
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", get_opset(operator))], ir_version=9
    )


def convert_to_mnn(source: Path, target: Path) -> None:
    """The converter prints its progress, so it runs in a process of its own."""
    command = [sys.executable, "-c", "import sys, _tools; _tools.mnnconvert(sys.argv)"]
    command += ["-f", "ONNX", "--modelFile", str(source), "--MNNModel", str(target)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    if not target.exists():
        raise RuntimeError(f"MNN cannot convert {source}")


def write_onnx_job(model: onnx.ModelProto, feed: Tensors, directory: Path) -> None:
    """Writes `model` in f32 and in f16. Its first output is the one that the runtimes save."""
    directory.mkdir(parents=True)
    onnx.save(model, directory / "f32.onnx")
    half = float16.convert_float_to_float16(
        onnx.load(directory / "f32.onnx"), max_finite_val=65504, keep_io_types=True
    )
    onnx.save(half, directory / "f16.onnx")
    if not MNN_UNSUPPORTED_OPS & {node.op_type for node in model.graph.node}:
        convert_to_mnn(directory / "f32.onnx", directory / "model.mnn")
    np.savez(directory / "inputs.npz", **feed)  # type: ignore[arg-type]
    name, y = next(iter(run_model(model, feed).items()))
    (directory / "output.json").write_text(json.dumps({"name": name, "shape": y.shape}))


def write_ncnn_model(layer: Operator, directory: Path) -> None:
    parameters = " ".join(
        f"{key}={value:e}" if isinstance(value, float) else f"{key}={value}"
        for key, value in layer.attributes.items()
    )
    text = f"7767517\n2 2\nInput x 0 1 x\n{layer.name} layer 1 1 x y {parameters}\n"
    (directory / "ncnn.param").write_text(text)
    (directory / "ncnn.bin").write_bytes(b"".join(weights.tobytes() for weights in layer.inputs))


def write_tflite_model(operator: Operator, directory: Path) -> None:
    spec = {"dialect": "tflite", "op": operator.name, "attributes": operator.attributes}
    write_case(Case(spec, operator.inputs, [np.zeros((), np.float32)]), directory)
    constants = list(range(1, len(operator.inputs)))
    (directory / "trial.json").write_text(json.dumps({"constant_inputs": constants}))
    # A compiled model needs the output's shape, which only the interpreter infers.
    interpreter = Interpreter(
        model_content=tflite_model.build_model(directory),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    shape = interpreter.get_output_details()[0]["shape"]
    np.save(directory / "actual_0.npy", np.zeros(shape, np.float32))
    (directory / "model.tflite").write_bytes(tflite_model.build_model(directory))


def write_problem_job(problem: Problem, directory: Path) -> None:
    write_onnx_job(build_onnx_model(problem.onnx), {"input_0": problem.onnx.inputs[0]}, directory)
    if problem.ncnn:
        write_ncnn_model(problem.ncnn, directory)
    if problem.tflite:
        write_tflite_model(problem.tflite, directory / "tflite")
