"""The cases of mobile.npz: recorded outputs of mobile kernels, and outputs with an injected fault.

The outputs are from ncnn, MNN, XNNPACK, TFLite, ONNX Runtime, OpenVINO, MLX and PyTorch. They are
model-labelled, from the algorithm that each kernel was found to use, as correct, lossy or faulty.
An injected fault has at least 4 times the error of the worst correct kernel on the same inputs.

The inputs are small slices of the weights and activations of timm's ResNet-18,
sentence-transformers' all-MiniLM-L6-v2 and DistilGPT-2 (each Apache-2.0), run on scikit-learn's
sample photographs (CC BY 2.0).
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mobile_operators import (
    INT8_FAULTS,
    Problem,
    compute_operator,
    corrupt_output,
    list_faults,
    round_to_precision,
)
from problems import Array

# A correct kernel this far from the reference on rounded operands counts as lossy.
MAX_MATCH_RMS_ERROR = 0.045


@dataclass(frozen=True)
class Case:
    path: Path
    precision: str
    label: str
    expected_kinds: tuple[str, ...] = ()  # The findings that name an injected fault.


def make_inputs(problem: Problem, pool: Mapping[str, Array]) -> list[Array]:
    """Model tensors are stored in f16, so seeded noise restores their low fraction bits."""
    inputs = []
    for index, recipe in enumerate(problem["inputs"]):
        random = np.random.RandomState(8 * problem["seed"] + index)
        if "real" in recipe:
            x = pool[recipe["real"]].astype(np.float64)
            x *= 1 + random.uniform(-(2.0**-11), 2.0**-11, x.shape)
        else:
            x = random.standard_normal(recipe["shape"])
            if recipe["kind"] == "relu":
                x = np.maximum(x, 0)
            elif recipe["kind"] == "outlier":
                x[random.uniform(size=x.shape) < 0.005] *= 50
            x = x * recipe["scale"] + recipe["offset"]
        inputs.append(x.astype(np.float32))
    return inputs


def make_onnx_node(problem: Problem) -> tuple[str, dict[str, Any], list[Array | None]]:
    """Returns the operator, its attributes, and the parameter inputs that follow the problem's inputs."""
    op, attributes = problem["op"], problem["attributes"]
    if op in ("conv", "deconv"):
        return (
            {"conv": "Conv", "deconv": "ConvTranspose"}[op],
            {
                "strides": [attributes["stride"]] * 2,
                "pads": [attributes["pad"]] * 4,
                "group": attributes.get("group", 1),
            },
            [],
        )
    if op.endswith("_norm"):
        name = {
            "layer_norm": "LayerNormalization",
            "rms_norm": "RMSNormalization",
            "instance_norm": "InstanceNormalization",
            "group_norm": "GroupNormalization",
        }[op]
        return (
            name,
            {
                "epsilon": attributes["eps"],
                **({"num_groups": attributes["groups"]} if "groups" in attributes else {}),
            },
            [],
        )
    if op in ("avg_pool", "max_pool"):
        window = {
            "kernel_shape": [attributes["kernel"]] * 2,
            "strides": [attributes["stride"]] * 2,
            "pads": [attributes["pad"]] * 4,
        }
        return (
            ("MaxPool", window, [])
            if op == "max_pool"
            else ("AveragePool", {**window, "count_include_pad": attributes["include_pad"]}, [])
        )
    if op == "resize":
        return (
            "Resize",
            {
                "mode": attributes["mode"],
                "axes": [2, 3],
                "coordinate_transformation_mode": "align_corners"
                if attributes["align"]
                else "half_pixel",
            },
            [None, None, np.array(attributes["size"], np.int64)],
        )
    if op in ("mean", "sum", "l2"):
        return "Reduce" + op.capitalize(), {"keepdims": 1}, [np.array([1], np.int64)]
    if op == "attention":
        return "Attention", {"is_causal": attributes["causal"]}, []
    renamed: dict[str, tuple[str, dict[str, Any]]] = {
        "linear": ("Gemm", {"transB": 1}),
        "gelu_tanh": ("Gelu", {"approximate": "tanh"}),
        "silu": ("Swish", {}),
        "hardswish": ("HardSwish", {}),
        "global_avg_pool": ("GlobalAveragePool", {}),
    }
    name, attributes = renamed.get(op, (op.capitalize(), {}))
    return name, attributes, []


def inject_fault(problem: Problem, inputs: list[Array], precision: str, fault: str) -> Array:
    """The output of a kernel that is correctly rounded in `precision` apart from `fault`."""
    rounded = [round_to_precision(torch.from_numpy(x), precision) for x in inputs]
    y = corrupt_output(compute_operator(problem, rounded, fault), fault)
    return np.asarray(round_to_precision(y, precision).float())


def quantize_inputs(inputs: list[Array]) -> list[tuple[Array, Array, int]]:
    """Returns (integers, scales, zero point) for each input, as TFLite's converter chooses them."""
    x = inputs[0].astype(np.float64)
    low, high = min(x.min(), 0), max(x.max(), 0)
    scale = float(np.float32((high - low) / 255))
    zero_point = round(-128 - low / scale)
    quantized: list[tuple[Array, Array, int]] = [
        (
            np.clip(np.rint(x / scale) + zero_point, -128, 127).astype(np.int8),
            np.array([scale]),
            zero_point,
        )
    ]
    if len(inputs) == 3:
        w = inputs[1].astype(np.float64)
        scales = np.maximum(np.abs(w).reshape(len(w), -1).max(1), 1e-3).astype(
            np.float32
        ) / np.float32(127)
        bias_scales = (scales * np.float32(scale)).astype(np.float64)
        quantized.append(
            (
                np.rint(w / scales.reshape([-1] + [1] * (w.ndim - 1))).astype(np.int8),
                scales.astype(np.float64),
                0,
            )
        )
        quantized.append((np.rint(inputs[2] / bias_scales).astype(np.int32), bias_scales, 0))
    return quantized


def to_channels_last(x: Array) -> Array:
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1)) if x.ndim == 4 else x


def dequantize_inputs(inputs: list[Array]) -> list[torch.Tensor]:
    return [
        torch.from_numpy(
            (q.astype(np.float64) - zero_point) * scales.reshape([-1] + [1] * (q.ndim - 1))
        )
        for q, scales, zero_point in quantize_inputs(inputs)
    ]


def inject_int8_fault(problem: Problem, inputs: list[Array], fault: str) -> Array:
    reals = dequantize_inputs(inputs)
    _, input_scales, input_zero_point = quantize_inputs(inputs)[0]
    reals[0] += float(input_scales[0]) * {
        "input_zero_point+1": -1,
        "input_zero_point_ignored": input_zero_point,
    }.get(fault, 0)
    scale, zero_point = problem["output_quantization"]
    steps = corrupt_output(compute_operator(problem, reals, fault), fault).numpy() / scale
    roundings: dict[str, Any] = {"truncation": np.floor, "toward_zero": np.trunc}
    steps = roundings.get(fault, np.rint)(steps + 1e-9)
    return to_channels_last(
        np.clip(steps + zero_point + (fault == "output_zero_point+1"), -128, 127).astype(np.int8)
    )


def make_tflite_node(
    problem: Problem, inputs: list[Array]
) -> tuple[str, dict[str, Any], list[tuple[Array | None, Any]]]:
    """Returns the int8 operator, its options, and (array, quantization) for each input."""
    op, attributes = problem["op"], problem["attributes"]
    tensors: list[tuple[Any, Any]] = [
        (
            to_channels_last(q),
            {"scales": scales.tolist(), "zero_points": [zero_point] * len(scales), "axis": 0},
        )
        for q, scales, zero_point in quantize_inputs(inputs)
    ]
    window = {
        "padding": "SAME",
        "stride_h": attributes.get("stride"),
        "stride_w": attributes.get("stride"),
    }
    if op == "conv" and attributes["group"] > 1:
        tensors[1] = (
            np.ascontiguousarray(tensors[1][0].transpose(3, 1, 2, 0)),
            {**tensors[1][1], "axis": 3},
        )
        return "DEPTHWISE_CONV_2D", window, tensors
    if op == "conv":
        return "CONV_2D", window, tensors
    if op in ("avg_pool", "max_pool"):
        return (
            "AVERAGE_POOL_2D" if op == "avg_pool" else "MAX_POOL_2D",
            {**window, "filter_height": attributes["kernel"], "filter_width": attributes["kernel"]},
            tensors,
        )
    if op == "resize":
        return (
            "RESIZE_BILINEAR",
            {
                "align_corners": bool(attributes["align"]),
                "half_pixel_centers": not attributes["align"],
            },
            [*tensors, (np.array(attributes["size"], np.int32), None)],
        )
    if op in ("mean", "sum", "global_avg_pool"):
        return (
            "SUM" if op == "sum" else "MEAN",
            {"keep_dims": True},
            [*tensors, (np.array([1, 2] if op == "global_avg_pool" else [1], np.int32), None)],
        )
    renamed: dict[str, tuple[str, dict[str, Any]]] = {
        "linear": ("FULLY_CONNECTED", {}),
        "softmax": ("SOFTMAX", {"beta": 1.0}),
        "sigmoid": ("LOGISTIC", {}),
        "hardswish": ("HARD_SWISH", {}),
        "gelu_tanh": ("GELU", {"approximate": True}),
    }
    name, attributes = renamed.get(op, (op.upper(), {}))
    return name, attributes, tensors


def load_recorded_output(corpus: Array, entry: dict[str, Any]) -> Array:
    """Outputs are stored as byte planes in one array, which compresses better than separate members."""
    dtype = np.dtype({"f32": "f4", "f16": "f2", "bf16": "u2", "i8": "i1"}[entry["stored"]])
    count = math.prod(entry["shape"])
    planes = corpus[entry["offset"] : entry["offset"] + count * dtype.itemsize].reshape(
        dtype.itemsize, count
    )
    values = np.ascontiguousarray(planes.T).view(dtype).reshape(entry["shape"])
    if entry["stored"] == "bf16":
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values if entry["stored"] == "i8" else values.astype(np.float32)


def get_label(problem: Problem, inputs: list[Array], entry: dict[str, Any], outputs: Array) -> str:
    if entry["label"] != "correct" or entry["precision"] == "int8":
        return str(entry["label"])
    reference = compute_operator(
        problem, [round_to_precision(torch.from_numpy(x), entry["precision"]) for x in inputs]
    ).numpy()
    error = np.linalg.norm(load_recorded_output(outputs, entry) - reference)
    return "lossy" if error > MAX_MATCH_RMS_ERROR * np.linalg.norm(reference) else "correct"


def save_tensor(path: Path, array: Array | None, quantization: Any) -> dict[str, Any] | None:
    """Writes `array` to `path`, and returns its entry for a case file."""
    if array is None:
        return None
    np.save(path, array)
    return {"file": path.name} | ({"quantization": quantization} if quantization else {})


def write_inputs(
    problem: Problem, inputs: list[Array], is_int8: bool, directory: Path
) -> dict[str, Any]:
    """Writes the input tensors, and returns a case file's contents without its output."""
    if is_int8:
        op, attributes, tensors = make_tflite_node(problem, inputs)
    else:
        op, attributes, parameters = make_onnx_node(problem)
        tensors = [(x, None) for x in [*inputs, *parameters]]
    dialect = "tflite" if is_int8 else "onnx"
    entries = [
        save_tensor(directory / f"{problem['name']}-{dialect}-{index}.npy", *tensor)
        for index, tensor in enumerate(tensors)
    ]
    return {"dialect": dialect, "op": op, "attributes": attributes, "inputs": entries}


def generate_outputs(
    problem: Problem, inputs: list[Array], outputs: Array
) -> Iterator[tuple[str, str, str, tuple[str, ...], Array]]:
    """Yields the name, precision, label, expected finding kinds and values of each output."""
    for entry in problem["recorded"]:
        label = get_label(problem, inputs, entry, outputs)
        yield entry["kernel"], entry["precision"], label, (), load_recorded_output(outputs, entry)
    for claimed, computed, fault, _ in problem["faults"]:
        actual = (
            inject_int8_fault(problem, inputs, fault)
            if claimed == "int8"
            else inject_fault(problem, inputs, computed, fault)
        )
        kinds = {**list_faults(problem), **INT8_FAULTS}[fault]
        if actual.min() == actual.max():
            kinds += ("UNWRITTEN",)
        yield f"{fault}-in-{computed}".replace("/", "_"), claimed, "faulty", kinds, actual


def write_cases(directory: Path) -> Iterator[Case]:
    """Writes each case to `directory` as a JSON file, and yields it."""
    corpus = dict(np.load(Path(__file__).with_name("mobile.npz")))
    for problem in json.loads(corpus["index"].tobytes()):
        inputs = make_inputs(problem, corpus)
        specs: dict[bool, dict[str, Any]] = {}
        for name, precision, label, kinds, actual in generate_outputs(
            problem, inputs, corpus["outputs"]
        ):
            is_int8 = precision == "int8"
            if is_int8 not in specs:
                specs[is_int8] = write_inputs(problem, inputs, is_int8, directory)
            spec, quantization = dict(specs[is_int8]), None
            if is_int8:
                scale, zero_point = problem["output_quantization"]
                quantization = {"scales": [scale], "zero_points": [zero_point]}
            else:
                spec["precision"] = precision
            path = directory / f"{problem['name']}-{precision}-{name}.json"
            spec["actual"] = [save_tensor(path.with_suffix(".npy"), actual, quantization)]
            path.write_text(json.dumps(spec))
            yield Case(path, precision, label, kinds)
