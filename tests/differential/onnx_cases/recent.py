"""Operators from opset 27 on. ONNX's reference evaluator runs those that ONNX Runtime lacks."""

from functools import partial

import numpy as np
from harness import Case, CaseGenerator, CaseRandom
from nodes import pick_or_none, random_small_shape, with_axis_size

from onnx_cases.runtime import i64, run_node


def make_function_case(op: str, rng: CaseRandom) -> Case:
    shape = rng.next_shape()
    inputs = [rng.next_uniform_array(shape, -0.9, 4) for _ in range(2 if "GLU" in op else 1)]
    attributes = {
        "alpha": rng.uniform(0.5, 2),
        "approximate": rng.choice(["none", "tanh"]),
        "axis": rng.next_axis(len(shape)),
    }
    return run_node(op, 29, inputs, attributes)


def make_causal_conv_case(rng: CaseRandom) -> Case:
    opset = rng.choice([27, 29])
    batch, channels, length, kernel = rng.next_ints(4, 1, 5)
    dilation = rng.randint(1, 3) if opset == 29 else 1
    inputs = [
        rng.next_float_array([batch, channels, length]),
        rng.next_float_array([channels, 1, kernel]),
        pick_or_none(rng, rng.next_float_array([channels])),
        pick_or_none(rng, rng.next_float_array([batch, channels, (kernel - 1) * dilation])),
    ]
    attributes = {"activation": rng.choice(["none", "silu"]), "dilation": dilation}
    return run_node("CausalConvWithState", opset, inputs, attributes, 2)


def make_linear_attention_case(rng: CaseRandom) -> Case:
    rule = rng.choice(["linear", "gated", "delta", "gated_delta"])
    batch, heads, group = rng.next_ints(3, 1, 2)
    length, key_size, value_size = rng.choice([1, 4, 30]), rng.randint(1, 8), rng.randint(1, 8)
    limit = key_size**-0.5
    decay = rng.next_uniform_array([batch, length, heads * rng.choice([1, key_size])], -1, 0)
    beta = rng.next_uniform_array([batch, length, rng.choice([1, heads])], 0, 1)
    inputs = [
        rng.next_float_array([batch, length, heads * group * key_size]),
        rng.next_uniform_array([batch, length, heads * key_size], -limit, limit),
        rng.next_float_array([batch, length, heads * value_size]),
        pick_or_none(rng, rng.next_float_array([batch, heads, key_size, value_size])),
        decay if "gated" in rule else None,
        beta if "delta" in rule else None,
    ]
    attributes = {"update_rule": rule, "q_num_heads": heads * group, "kv_num_heads": heads}
    return run_node("LinearAttention", 27, inputs, attributes, 2)


def make_grouped_matmul_case(rng: CaseRandom) -> Case:
    groups, rows, depth, columns = rng.next_ints(4, 1, 7)
    transposed = rng.randint(0, 1)
    inputs = [
        rng.next_float_array([rows, depth]),
        rng.next_float_array([groups, columns, depth] if transposed else [groups, depth, columns]),
        rng.next_int_array([rows, rng.randint(1, 3)], np.int64, 0, groups - 1),
        pick_or_none(rng, rng.next_float_array([groups, columns])),
    ]
    return run_node("GroupedMatMul", 29, inputs, {"transB": transposed})


def make_packing_case(op: str, rng: CaseRandom) -> Case:
    radix, group_size = rng.choice([(8, 1), (3, 5), (5, 3), (251, 7)])
    shape = random_small_shape(rng, 1, 3)
    axis = rng.next_axis(len(shape))
    count = rng.randint(1, 40)
    codes = rng.next_int_array(with_axis_size(shape, axis, count), np.uint8, 0, radix - 1)
    attributes = {"axis": axis, "radix": radix, "group_size": group_size}
    packed = run_node("Pack", 29, [codes], {**attributes, "output_type": rng.choice([2, 12])})
    if op == "Pack":
        return packed
    return run_node(op, 29, [np.asarray(packed.actual[0]), i64(count)], attributes)


def make_dequantize_packed_case(rng: CaseRandom) -> Case:
    name, block_bytes = rng.choice([("q4_0", 18), ("q5_0", 22), ("q8_0", 34), ("iq4_nl", 18)])
    blocks = rng.next_int_array([rng.randint(1, 4), block_bytes], np.uint8)
    blocks[:, 1] = 0x24  # The high byte of the f16 scale.
    attributes = {"format": f"gguf:{name}", "shape": [len(blocks), 32]}
    return run_node("DequantizePacked", 29, [blocks.ravel()], attributes)


GENERATORS: dict[str, CaseGenerator] = {
    **{
        op: partial(make_function_case, op)
        for op in ("Expm1", "GeGLU", "Log1p", "LogCumSumExp", "SwiGLU")
    },
    **{op: partial(make_packing_case, op) for op in ("Pack", "Unpack")},
    "CausalConvWithState": make_causal_conv_case,
    "DequantizePacked": make_dequantize_packed_case,
    "GroupedMatMul": make_grouped_matmul_case,
    "LinearAttention": make_linear_attention_case,
}
