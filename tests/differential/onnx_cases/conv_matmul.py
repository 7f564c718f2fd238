"""Convolutions, matrix products and attention, in floats and in integers."""

import math
from functools import partial
from typing import Any

import numpy as np
from harness import Array, Case, CaseGenerator, CaseRandom

from onnx_cases.runtime import i64, pick_opset, run_node


def random_window(rng: CaseRandom, axes: int) -> dict[str, Any]:
    return {
        "strides": rng.next_ints(axes, 1, 3),
        "dilations": rng.next_ints(axes, 1, 2),
        "pads": rng.next_ints(2 * axes, 0, 2),
    }


def random_scales(
    rng: CaseRandom, shape: list[int], low: float = 0.005, high: float = 0.02
) -> Array:
    return np.asarray(rng.numpy.uniform(low, high, shape), np.float32)


def random_integer_operands(
    op: str, rng: CaseRandom, x: list[int], w: list[int], columns: int
) -> list[Array]:
    """Limits weights to 7 bits: without VNNI, ONNX Runtime saturates sums of 8-bit pairs."""
    dtype = rng.choice([np.uint8, np.int8])
    w_dtype = rng.choice([dtype, np.int8])
    limits = (0, 127) if w_dtype == np.uint8 else (-63, 63)
    parameter_shape = [columns] if rng.next_bool() else []
    a, a_zero = rng.next_int_array(x, dtype), rng.next_int_array([], dtype, 0, 127)
    b = rng.next_int_array(w, w_dtype, *limits)
    b_zero = np.full(parameter_shape, rng.randint(0, 9), b.dtype)
    if op.endswith("Integer"):
        return [a, b, a_zero, b_zero]
    result = [random_scales(rng, [], 0.02, 0.1), rng.next_int_array([], dtype, 0, 100)]
    return [
        a,
        random_scales(rng, []),
        a_zero,
        b,
        random_scales(rng, parameter_shape),
        b_zero,
        *result,
    ]


def make_convolution_case(op: str, rng: CaseRandom) -> Case:
    axes = rng.randint(1, 3)
    groups, in_channels, out_channels = rng.next_ints(3, 1, 4)
    x = [rng.randint(1, 2), groups * in_channels, *rng.next_ints(axes, 7, 24 // axes + 4)]
    channels = (
        [groups * in_channels, out_channels]
        if op == "ConvTranspose"
        else [groups * out_channels, in_channels]
    )
    w = channels + rng.next_ints(axes, 1, 4)
    attributes = {**random_window(rng, axes), "group": groups}
    if op == "ConvTranspose":
        attributes["output_padding"] = [rng.randrange(step) for step in attributes["strides"]]
    elif rng.next_bool(0.3):
        auto_pad = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
        attributes.update(auto_pad=auto_pad, pads=None, dilations=None)
    if op in ("Conv", "ConvTranspose"):
        inputs = [rng.next_float_array(x), rng.next_float_array(w)] + [
            rng.next_float_array([groups * out_channels])
        ] * rng.next_bool()
    else:
        inputs = random_integer_operands(op, rng, x, w, groups * out_channels)
        if op == "QLinearConv" and rng.next_bool():
            inputs.append(rng.next_int_array([groups * out_channels], np.int32, -5000, 5000))
    return run_node(op, pick_opset(rng), inputs, attributes)


def make_matrix_product_case(op: str, rng: CaseRandom) -> Case:
    batch = rng.next_ints(rng.randint(0, 2), 1, 3)
    rows, depth, columns = rng.next_shape(3, 3)
    a = [*rng.next_broadcastable_shape(batch), rows, depth]
    b = [*rng.next_broadcastable_shape(batch), depth, columns]
    if op != "MatMul":
        return run_node(op, pick_opset(rng), random_integer_operands(op, rng, a, b, columns))
    shapes = [[depth] if rng.next_bool(0.1) else shape for shape in (a, b)]
    return run_node(op, pick_opset(rng), [rng.next_float_array(shape) for shape in shapes])


def make_gemm_case(rng: CaseRandom) -> Case:
    rows, depth, columns = rng.next_shape(3, 3)
    flags = {name: rng.randint(0, 1) for name in ("transA", "transB")}
    factors = {name: rng.uniform(-2, 2) for name in ("alpha", "beta") if rng.next_bool()}
    a = rng.next_float_array([depth, rows] if flags["transA"] else [rows, depth])
    b = rng.next_float_array([columns, depth] if flags["transB"] else [depth, columns])
    c = (
        rng.next_float_array(rng.next_broadcastable_shape([rows, columns]))
        if rng.next_bool(0.7)
        else None
    )
    return run_node("Gemm", pick_opset(rng), [a, b, c], {**flags, **factors})


def make_col2im_case(rng: CaseRandom) -> Case:
    axes = rng.randint(1, 3)
    spatial_dims, kernel, attributes = (
        rng.next_ints(axes, 5, 9),
        rng.next_ints(axes, 1, 3),
        random_window(rng, axes),
    )
    pads = np.reshape(attributes["pads"], (2, axes)).sum(0)
    spans = (np.array(kernel) - 1) * attributes["dilations"] + 1
    positions = np.prod((spatial_dims + pads - spans) // attributes["strides"] + 1)
    x = rng.next_float_array([rng.randint(1, 2), rng.randint(1, 3) * math.prod(kernel), positions])
    triggers_fault = axes != 2 and max(attributes["dilations"]) > 1
    known_fault = "Col2Im with dilations, on 1 or 3 axes" if triggers_fault else None
    inputs = [x, i64(spatial_dims), i64(kernel)]
    return run_node("Col2Im", pick_opset(rng, 18), inputs, attributes, known_fault=known_fault)


def random_head_tensor(rng: CaseRandom, shape: list[int], merged: bool) -> Array:
    batch, heads, length, width = shape
    return rng.next_float_array([batch, length, heads * width] if merged else shape)


def make_attention_case(rng: CaseRandom) -> Case:
    batch, kv_heads, group = rng.next_ints(3, 1, 3)
    queries, keys = rng.next_ints(2, 1, 20)
    width, value_width = (rng.choice([4, 8, 64]) for _ in range(2))
    past = rng.randint(1, 9) * rng.next_bool(0.3)
    merged, causal = rng.next_bool(), rng.next_bool(0.3)
    if causal and past:
        keys = queries
    inputs: list[Array | None] = [
        random_head_tensor(rng, [batch, kv_heads * group, queries, width], merged) / 3,
        random_head_tensor(rng, [batch, kv_heads, keys, width], merged),
        random_head_tensor(rng, [batch, kv_heads, keys, value_width], merged),
        None,
    ]
    if rng.next_bool():
        shape = [*rng.next_broadcastable_shape([batch, kv_heads * group]), queries, past + keys]
        visible = rng.next_bool_array(shape, 0.7)
        inputs[3] = visible if rng.next_bool() else rng.next_float_array(shape)
    if past:
        inputs += [
            rng.next_float_array([batch, kv_heads, past, size]) for size in (width, value_width)
        ]
    elif rng.next_bool(0.3):
        inputs += [None, None, rng.next_int_array([batch], np.int64, 1, keys)]
    attributes = {
        "is_causal": int(causal),
        "scale": rng.choice([None, 0.1]),
        "softcap": rng.choice([None, 2.0]),
        "left_window_size": rng.choice([None, rng.randint(0, 5)]),
        "right_window_size": None if causal else rng.choice([None, rng.randint(0, 5)]),
        "q_num_heads": kv_heads * group if merged else None,
        "kv_num_heads": kv_heads if merged else None,
    }
    return run_node("Attention", pick_opset(rng, 23), inputs, attributes, 3 if past else 1)


def make_rotary_embedding_case(rng: CaseRandom) -> Case:
    batch, heads, length, pairs = rng.next_ints(4, 1, 6)
    rest = 2 * rng.randint(0, 2)
    merged, by_position = rng.next_bool(), rng.next_bool()
    x = random_head_tensor(rng, [batch, heads, length, 2 * pairs + rest], merged)
    angles = rng.next_uniform_array([30, pairs] if by_position else [batch, length, pairs], -3, 3)
    positions = rng.next_int_array([batch, length], np.int64, 0, 29) if by_position else None
    attributes = {
        "interleaved": rng.randint(0, 1),
        "num_heads": heads if merged else None,
        "rotary_embedding_dim": 2 * pairs if rest else None,
    }
    inputs = [x, np.cos(angles), np.sin(angles), positions]
    return run_node("RotaryEmbedding", pick_opset(rng, 23), inputs, attributes)


GENERATORS: dict[str, CaseGenerator] = {
    **{
        op: partial(make_convolution_case, op)
        for op in ("Conv", "ConvTranspose", "ConvInteger", "QLinearConv")
    },
    **{
        op: partial(make_matrix_product_case, op)
        for op in ("MatMul", "MatMulInteger", "QLinearMatMul")
    },
    "Attention": make_attention_case,
    "Col2Im": make_col2im_case,
    "Gemm": make_gemm_case,
    "RotaryEmbedding": make_rotary_embedding_case,
}
