"""ONNX Runtime's own operators on packed weights and on 8-bit and 16-bit tensors."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from harness import Array, Case, CaseGenerator, CaseRandom
from numpy.typing import DTypeLike

from onnx_cases.conv_matmul import random_integer_operands, random_scales, random_window
from onnx_cases.runtime import run_vendor_node


def random_block_scales(rng: CaseRandom, shape: Sequence[int]) -> Array:
    return rng.next_uniform_array(shape, 0.01, 0.04)


def make_matmul_nbits_case(rng: CaseRandom) -> Case:
    bits, block_size = rng.choice([2, 4, 4, 8]), rng.choice([16, 32, 64, 128])
    block_count, columns = rng.randint(1, 5), rng.choice([1, 5, 32])
    depth = block_count * block_size - rng.choice([0, 0, rng.randrange(block_size)])
    zero_points = rng.choice(
        [
            None,
            rng.next_int_array([columns, math.ceil(block_count * bits / 8)], np.uint8),
            rng.next_uniform_array([columns, block_count], 0, 2**bits - 1),
        ]
    )
    is_reordered = bits == 4 and depth == block_count * block_size and rng.next_bool(0.15)
    inputs = [
        rng.next_float_array([*rng.next_ints(rng.randint(1, 2), 1, 5), depth]),
        rng.next_int_array([columns, block_count, block_size * bits // 8], np.uint8),
        random_block_scales(rng, [columns, block_count]),
        zero_points,
        rng.numpy.permutation(depth).astype(np.int32) // block_size if is_reordered else None,
        rng.next_float_array([columns]) if rng.next_bool(0.3) else None,
    ]
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block_size}
    attributes["accuracy_level"] = rng.choice([0, 1, 2, 3, 4, 4, 4])
    triggers_fault = is_reordered and zero_points is not None and zero_points.dtype == np.uint8
    known_fault = "MatMulNBits with g_idx ignores packed zero points" if triggers_fault else None
    return run_vendor_node("MatMulNBits", inputs, attributes, known_fault=known_fault)


def make_matmul_bnb4_case(rng: CaseRandom) -> Case:
    block_size, depth, columns = rng.choice([16, 64]), rng.randint(1, 70), rng.randint(1, 9)
    inputs = [
        rng.next_float_array([rng.randint(1, 5), depth]),
        rng.next_int_array([math.ceil(columns * depth / 2)], np.uint8),
        random_block_scales(rng, [math.ceil(columns * depth / block_size)]),
    ]
    attributes = {"K": depth, "N": columns, "block_size": block_size}
    return run_vendor_node("MatMulBnb4", inputs, attributes | {"quant_type": rng.randint(0, 1)})


def make_gather_block_quantized_case(rng: CaseRandom) -> Case:
    bits, block_size, block_count = rng.choice([2, 4, 8]), rng.choice([16, 32]), rng.randint(1, 5)
    rows = rng.next_ints(rng.randint(1, 2), 1, 6)
    inputs = [
        rng.next_int_array([*rows, block_count * block_size * bits // 8], np.uint8),
        rng.next_int_array(rng.next_ints(rng.randint(0, 2), 1, 4), np.int64, -rows[0], rows[0]),
        random_block_scales(rng, [*rows, block_count]),
    ]
    if rng.next_bool():
        inputs.append(rng.next_int_array([*rows, math.ceil(block_count * bits / 8)], np.uint8))
    attributes = {"bits": bits, "block_size": block_size, "quantize_axis": len(rows)}
    return run_vendor_node("GatherBlockQuantized", inputs, attributes)


def random_parameters(rng: CaseRandom, dtype: DTypeLike) -> list[Array]:
    """Returns a scale and a zero point."""
    return [random_scales(rng, [], 0.02, 0.06), rng.next_int_array([], dtype, 0, 127)]


def random_triple(rng: CaseRandom, shape: Sequence[int], dtype: DTypeLike) -> list[Array]:
    return [rng.next_int_array(shape, dtype), *random_parameters(rng, dtype)]


def make_quantizer_case(op: str, rng: CaseRandom) -> Case:
    dtype = rng.choice([np.uint8, np.int8, np.uint16, np.int16])
    shape = rng.next_shape(2, 4)
    axis = rng.choice([None, rng.next_axis(len(shape))])
    parameter_shape = [] if axis is None else [shape[axis]]
    x = (
        rng.next_float_array(shape).astype(np.float32)
        if op == "QuantizeLinear"
        else rng.next_int_array(shape, dtype)
    )
    scale = random_scales(rng, parameter_shape) / (1 if np.dtype(dtype).itemsize == 1 else 128)
    inputs = [x, np.asarray(scale, np.float32), rng.next_int_array(parameter_shape, dtype)]
    return run_vendor_node(op, inputs, {"axis": axis})


def make_qlinear_case(op: str, rng: CaseRandom) -> Case:
    dtype = rng.choice([np.uint8, np.int8])
    shape = rng.next_shape()
    x, output = random_triple(rng, shape, dtype), random_parameters(rng, dtype)
    other = random_triple(rng, rng.next_broadcastable_shape(shape), dtype)
    if op in ("QLinearAdd", "QLinearMul"):
        return run_vendor_node(op, [*x, *other, *output])
    if op == "QLinearWhere":
        return run_vendor_node(op, [rng.next_bool_array(shape), *x, *other, *output])
    if op == "QLinearConcat":
        inputs = [*output, *x, *random_triple(rng, shape, dtype)]
        return run_vendor_node(op, inputs, {"axis": rng.next_axis(len(shape))})
    if op == "QLinearLeakyRelu":
        return run_vendor_node(op, [*x, *output], {"alpha": rng.choice([None, 0.3])})
    output = [np.array(1 / 256, np.float32), np.array(np.iinfo(np.dtype(dtype).name).min, dtype)]
    attributes = {"axis": rng.next_axis(len(shape)), "opset": rng.choice([11, 13])}
    return run_vendor_node(op, [*x, *output], attributes if op == "QLinearSoftmax" else {})


def make_pool_case(op: str, rng: CaseRandom) -> Case:
    dtype = rng.choice([np.uint8, np.int8])
    axes, channels_last = rng.randint(1, 3), op == "NhwcMaxPool" or rng.next_bool()
    batch, channels, sizes = rng.randint(1, 2), rng.randint(1, 9), rng.next_ints(axes, 4, 8)
    shape = [batch, *sizes, channels] if channels_last else [batch, channels, *sizes]
    kernel = rng.next_ints(axes, 1, 3)
    window: dict[str, Any] = {
        "kernel_shape": kernel,
        "strides": rng.next_ints(axes, 1, 2),
        "pads": [rng.randrange(size) for size in kernel * 2],
    }
    if op == "NhwcMaxPool":
        return run_vendor_node(op, [rng.next_int_array(shape, dtype)], window)
    attributes = window | {"count_include_pad": rng.randint(0, 1)} if "Global" not in op else {}
    inputs = [*random_triple(rng, shape, dtype), *random_parameters(rng, dtype)]
    return run_vendor_node(op, inputs, attributes | {"channels_last": int(channels_last)})


def make_channels_last_conv_case(rng: CaseRandom) -> Case:
    in_channels, out_channels = rng.next_ints(2, 1, 6)
    x = [rng.randint(1, 2), *rng.next_ints(2, 7, 12), in_channels]
    w = [out_channels, in_channels, *rng.next_ints(2, 1, 3)]
    inputs = random_integer_operands("QLinearConv", rng, x, w, out_channels)
    return run_vendor_node("QLinearConv", inputs, random_window(rng, 2) | {"channels_last": 1})


def make_integer_product_case(op: str, rng: CaseRandom) -> Case:
    rows, depth, columns = rng.next_shape(3, 3)
    flags = {name: int(op == "QGemm" and rng.next_bool()) for name in ("transA", "transB")}
    a, a_scale, a_zero, b, b_scale, b_zero, *output = random_integer_operands(
        op,
        rng,
        [depth, rows] if flags["transA"] else [rows, depth],
        [columns, depth] if flags["transB"] else [depth, columns],
        columns,
    )
    bias = rng.next_float_array([columns]).astype(np.float32) if rng.next_bool() else None
    if op == "MatMulIntegerToFloat":
        return run_vendor_node(op, [a, b, a_scale, b_scale, a_zero, b_zero, bias])
    if op == "DynamicQuantizeMatMul":
        x = rng.next_float_array([rows, depth]).astype(np.float32)
        return run_vendor_node(op, [x, b, b_scale, b_zero, bias])
    c = rng.next_int_array([columns], np.int32, -5000, 5000) if rng.next_bool() else None
    inputs = [a, a_scale, a_zero, b, b_scale, b_zero, c, *(output if rng.next_bool() else [])]
    return run_vendor_node(op, inputs, flags | {"alpha": rng.choice([None, 0.5])})


GENERATORS: dict[str, CaseGenerator] = {
    **{
        f"com.microsoft.{op}": partial(make_quantizer_case, op)
        for op in ("QuantizeLinear", "DequantizeLinear")
    },
    **{
        f"QLinear{op}": partial(make_qlinear_case, f"QLinear{op}")
        for op in ("Add", "Concat", "LeakyRelu", "Mul", "Sigmoid", "Softmax", "Where")
    },
    **{
        op: partial(make_pool_case, op)
        for op in ("NhwcMaxPool", "QLinearAveragePool", "QLinearGlobalAveragePool")
    },
    **{
        op: partial(make_integer_product_case, op)
        for op in ("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "QGemm")
    },
    "com.microsoft.QLinearConv": make_channels_last_conv_case,
    "GatherBlockQuantized": make_gather_block_quantized_case,
    "MatMulBnb4": make_matmul_bnb4_case,
    "MatMulNBits": make_matmul_nbits_case,
}
