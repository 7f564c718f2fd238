"""Quantizes a builtin's tensors as the converter would: to int8, to int16, or only its weights."""

import re
from dataclasses import dataclass, field

import numpy as np
from harness import AnnotatedArray, Array, CaseRandom
from nodes import Node
from tflite_model import STATE_INPUTS

# The axis of the filter that counts output channels.
FILTER_CHANNEL_AXES = {
    "CONV_2D": 0,
    "DEPTHWISE_CONV_2D": 3,
    "FULLY_CONNECTED": 0,
    "TRANSPOSE_CONV": 0,
}
# Builtins with integer kernels: those whose tensors share one quantization, and the others.
SHARED_QUANTIZATION_OPS = re.compile(
    "MAXIMUM|MINIMUM|REDUCE_M..|(MAX|AVERAGE)_POOL_2D|RESIZE.*|RESHAPE|SQUEEZE|TRANSPOSE|.*SLICE"
    "|SPLIT.*|.*PACK|CONCATENATION|(MIRROR_)?PAD.*|.*_TO_.*(SPACE|DEPTH|ND)|GATHER.*"
    "|MATRIX_SET_DIAG|REVERSE_.*|SPARSE_TO_DENSE|DILATE"
)
REQUANTIZING_OPS = re.compile(
    "ADD|SUB|MUL|MEAN|SUM|.*RELU.*|HARD_SWISH|GELU|ABS|EXP|LOG|RSQRT|BATCH_MATMUL"
)
FIXED_OUTPUTS = {"LOGISTIC": (1 / 256, -128), "SOFTMAX": (1 / 256, -128), "TANH": (1 / 128, 0)}


@dataclass
class TensorTemplates:
    """Arrays that give the dtype and quantization of the tensors that a builtin writes."""

    outputs: list[Array | AnnotatedArray]
    intermediates: list[AnnotatedArray] = field(default_factory=list)


def quantize_array(
    x: Array, scales: object, zero_point: int, dtype: str = "int8", axis: int = 0
) -> AnnotatedArray:
    steps = np.atleast_1d(np.asarray(scales, np.float32))
    broadcast_scales = (
        steps.reshape([-1] + [1] * (x.ndim - axis - 1)) if len(steps) > 1 else steps[0]
    )
    limits = np.iinfo(dtype)
    values = np.clip(
        np.round(x.astype(np.float64) / broadcast_scales) + zero_point, limits.min, limits.max
    )
    quantization = {
        "scales": steps.tolist(),
        "zero_points": [zero_point] * len(steps),
        "axis": axis,
    }
    return AnnotatedArray(np.asarray(values).astype(dtype), {"quantization": quantization})


def calibrate_range(*arrays: Array, dtype: str = "int8") -> tuple[float, int, str]:
    """Returns a scale, a zero point and `dtype`. An int16 range is symmetric."""
    low, high = min(x.min(initial=0) for x in arrays), max(x.max(initial=0.01) for x in arrays)
    if dtype == "int16":
        return max(-low, high) / 32767, 0, dtype
    return (high - low) / 255, round(-128 - 255 * float(low / (high - low))), dtype


def _get_scale(x: AnnotatedArray) -> np.float32:
    return np.float32(x.metadata["quantization"]["scales"][0])


def _quantize_symmetrically(x: Array, dtype: str = "int8") -> AnnotatedArray:
    return quantize_array(x, np.abs(x).max(initial=0.01) / np.iinfo(dtype).max, 0, dtype)


def _quantize_weighted(rng: CaseRandom, node: Node, dtype: str | None) -> None:
    """Without a `dtype` for the activations, quantizes only the weights."""
    data, axis, w = 2 * (node.op == "TRANSPOSE_CONV"), FILTER_CHANNEL_AXES[node.op], node.inputs[1]
    others = tuple(i for i in range(w.ndim) if i != axis) if rng.next_bool(0.7) else None
    scales = np.float32(np.maximum(np.abs(w).max(others), 0.01) / 127)
    node.inputs[1] = quantize_array(w, scales, 0, axis=axis)
    if dtype is None:
        return
    x = node.inputs[data]
    node.inputs[data] = quantize_array(x, *calibrate_range(x, dtype=dtype))
    if node.inputs[-1] is not None:
        bias_scales = scales * _get_scale(node.inputs[data])
        bias_dtype = "int32" if dtype == "int8" else "int64"
        node.inputs[-1] = quantize_array(node.inputs[-1], bias_scales, 0, bias_dtype)


def _quantize_recurrent_weights(node: Node) -> None:
    """Quantizes each weight matrix and peephole. Diagonal recurrent weights stay float."""
    lstm_peepholes = (9, 10, 11, 26, 27, 28) if node.op.endswith("LSTM") else ()
    for index, x in enumerate(node.inputs):
        is_parameter = x is not None and index not in (0, *STATE_INPUTS[node.op])
        if is_parameter and (x.ndim == 2 or index in lstm_peepholes):
            node.inputs[index] = _quantize_symmetrically(x)


def _quantize_svdf(node: Node, y: Array) -> TensorTemplates:
    x, feature_weights, time_weights, bias, state = node.inputs
    # The kernel's sums have 32 bits, so the converter leaves most bits of these two unused.
    state_scale = max(np.abs(x @ feature_weights.T).max(), np.abs(state).max(), 0.01) / 8191
    time_scale = np.abs(time_weights).max(initial=0.01) / 512
    node.inputs = [
        quantize_array(x, *calibrate_range(x)),
        _quantize_symmetrically(feature_weights),
        quantize_array(time_weights, time_scale, 0, "int16"),
        None if bias is None else quantize_array(bias, state_scale * time_scale, 0, "int32"),
        quantize_array(state, state_scale, 0, "int16"),
    ]
    return TensorTemplates([quantize_array(y, *calibrate_range(y))])


def _quantize_lstm(node: Node, y: Array) -> TensorTemplates:
    floats, inputs = list(node.inputs), node.inputs
    output_range = calibrate_range(y, floats[18])
    hidden_range = output_range if floats[16] is None else (1 / 128, 0, "int8")
    inputs[0] = quantize_array(floats[0], *calibrate_range(floats[0]))
    inputs[18] = quantize_array(floats[18], *output_range)
    inputs[19] = quantize_array(floats[19], 2**-11, 0, "int16")
    for index in (*range(1, 12), 16, *range(20, 24)):
        if floats[index] is not None:
            dtype = "int8" if floats[index].ndim == 2 else "int16"
            inputs[index] = _quantize_symmetrically(floats[index], dtype)
    normalizes = floats[21] is not None
    for gate in range(floats[1] is None, 4):
        scale = (
            _get_scale(inputs[20 + gate]) / 1024
            if normalizes
            else _get_scale(inputs[1 + gate]) * _get_scale(inputs[0])
        )
        inputs[12 + gate] = quantize_array(floats[12 + gate], scale, 0, "int32")
    if floats[17] is not None:
        inputs[17] = quantize_array(floats[17], _get_scale(inputs[16]) / 128, 0, "int32")
    gate = quantize_array(np.zeros(0), 2**-12, 0, "int16")
    intermediates = [gate] * 4 + [quantize_array(np.zeros(0), *hidden_range)]
    return TensorTemplates([quantize_array(y, *output_range)], intermediates)


def _quantize_recurrent(rng: CaseRandom, node: Node, outputs: list[Array]) -> TensorTemplates:
    activation = node.attributes.get("fused_activation_function")
    if node.op == "SVDF" and activation == "RELU":
        return _quantize_svdf(node, outputs[0])
    has_integer_kernel = len(node.inputs) == 24 and node.inputs[6].ndim == 2
    if has_integer_kernel and activation == "TANH" and rng.next_bool():
        return _quantize_lstm(node, outputs[0])
    if node.attributes.get("kernel_type") != "BASIC":
        _quantize_recurrent_weights(node)
    return TensorTemplates(list(outputs))


def quantize_node(rng: CaseRandom, node: Node, outputs: list[Array]) -> TensorTemplates:
    """Quantizes `node`'s inputs if it has integer kernels. `outputs` are its float results."""
    if node.op in STATE_INPUTS:
        return _quantize_recurrent(rng, node, outputs)
    dtype = rng.choice(["int8", "int8", "int16"])
    floats = [i for i, x in enumerate(node.inputs) if x is not None and x.dtype.kind == "f"]
    common = calibrate_range(*(node.inputs[i] for i in floats), *outputs, dtype=dtype)
    preserves = SHARED_QUANTIZATION_OPS.fullmatch(node.op)
    if node.op in FILTER_CHANNEL_AXES:
        is_dynamic_range = node.op != "TRANSPOSE_CONV" and rng.next_bool(0.3)
        _quantize_weighted(rng, node, None if is_dynamic_range else dtype)
        if is_dynamic_range:
            return TensorTemplates(list(outputs))
    elif preserves or REQUANTIZING_OPS.fullmatch(node.op) or node.op in FIXED_OUTPUTS:
        for i in floats:
            x = node.inputs[i]
            node.inputs[i] = quantize_array(
                x, *(common if preserves else calibrate_range(x, dtype=dtype))
            )
    else:
        return TensorTemplates(list(outputs))
    chosen = common if preserves else calibrate_range(*outputs, dtype=dtype)
    if node.op in FIXED_OUTPUTS:
        chosen = (*FIXED_OUTPUTS[node.op], dtype) if dtype == "int8" else (2**-15, 0, dtype)
    return TensorTemplates([quantize_array(y, *chosen) for y in outputs])
