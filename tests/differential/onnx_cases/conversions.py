"""Casts and quantizers, with the sub-byte and float8 dtypes."""

import ctypes
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from harness import AnnotatedArray, Array, Case, CaseGenerator, CaseRandom, UnsupportedCaseError
from onnx import TensorProto, defs, helper, numpy_helper

from onnx_cases.runtime import NEWEST_OPSET, OPTIONS, pick_opset

SUB_BYTE_INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
FLOAT8_DTYPES = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]
QUANTIZED_DTYPES = [np.int8, np.uint8, np.int16, np.uint16, *SUB_BYTE_INTEGERS, *FLOAT8_DTYPES]


def get_onnx_code(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def run_conversion(
    op: str, opset: int, inputs: Sequence[Array | None], attributes: Mapping[str, Any]
) -> Case:
    """Like `run_node`, for dtypes that ONNX Runtime does not exchange with NumPy."""
    known = defs.get_schema(op, opset).attributes
    kept = {k: v for k, v in attributes.items() if v is not None and k in known}
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, ["y"], **kept)],
        op,
        [],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(x, f"x{i}") for i, x in enumerate(inputs) if x is not None],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS)
        [y] = session.run_with_ort_values(None, {})
    except Exception as error:  # ONNX Runtime's exceptions have no common base class.
        raise UnsupportedCaseError(str(error)) from error
    data = ctypes.string_at(y.data_ptr(), y.tensor_size_in_bytes())
    proto = TensorProto(data_type=y.element_type(), dims=y.shape(), raw_data=data)

    def annotate(x: Array | None) -> AnnotatedArray | None:
        return None if x is None else AnnotatedArray(x, {"dtype": x.dtype.name})

    spec = {"dialect": "onnx", "op": op, "opset": opset, "attributes": kept}
    return Case(spec, [annotate(x) for x in inputs], [annotate(numpy_helper.to_array(proto))])


def get_limits(dtype: Any) -> tuple[int, int]:
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return limits.min, limits.max


def make_codes(rng: CaseRandom, shape: Sequence[int], dtype: Any) -> Array:
    """Returns uniformly distributed bit patterns of `dtype`."""
    if dtype in SUB_BYTE_INTEGERS:
        return np.asarray(rng.next_int_array(shape, np.int8, *get_limits(dtype)), dtype)
    codes: Array = rng.next_int_array(shape, f"u{np.dtype(dtype).itemsize}").view(dtype)
    return codes


def find_conversion_fault(case: Case, x: Array, to: Any) -> str | None:
    """Returns the fault of ONNX Runtime that converting `x` to the dtype `to` can trigger."""
    attributes, magnitudes = case.spec["attributes"], np.abs(x.astype(np.float64))
    if case.spec["op"] == "CastLike" and attributes.get("round_mode", "up") != "up":
        return "CastLike ignores round_mode"
    if "Cast" in case.spec["op"] and to in SUB_BYTE_INTEGERS and np.any(magnitudes % 2 == 0.5):
        return "Cast to a sub-byte integer rounds ties away from zero"
    ranges = {ml_dtypes.float8_e4m3fn: (480, 496), ml_dtypes.float8_e5m2: (61440, 65536)}
    low, high = ranges.get(to, (0, 0))
    if attributes.get("saturate") == 0 and np.any((magnitudes >= low) & (magnitudes < high)):
        return "saturate=0 mishandles the first values that overflow float8"
    return None


def make_narrow_cast_case(op: str, rng: CaseRandom) -> Case:
    narrow: Any = rng.choice([*SUB_BYTE_INTEGERS, *FLOAT8_DTYPES, ml_dtypes.float8_e8m0fnu])
    shape = rng.next_shape(0)
    to = narrow
    if rng.next_bool(0.3):
        x, to = make_codes(rng, shape, narrow), rng.choice([np.float32, np.float16, np.float64])
    elif narrow in SUB_BYTE_INTEGERS:
        x = rng.next_int_array(shape, np.int32, -40, 40)
        if rng.next_bool():
            x = rng.next_uniform_array(shape, *get_limits(narrow))
    else:
        # Few significant bits give many ties.
        exponents = rng.next_int_array(shape, np.int32, -16, 9 if rng.dtype == np.float16 else 12)
        x = np.asarray(rng.next_int_array(shape, np.int32, 1, 63) * 2.0**exponents, rng.dtype)
        if narrow != ml_dtypes.float8_e8m0fnu:
            x = np.where(rng.next_bool_array(shape), x, -x)
    attributes = {
        "to": get_onnx_code(to),
        "saturate": rng.choice([None, 0, 1])
        if to not in SUB_BYTE_INTEGERS and to == narrow
        else None,
        "round_mode": rng.choice(["up", "down", "nearest"])
        if to == ml_dtypes.float8_e8m0fnu
        else None,
    }
    inputs = [x] if op == "Cast" else [x, np.ones(1, to)]
    case = run_conversion(op, pick_opset(rng, 19), inputs, attributes)
    case.known_fault = find_conversion_fault(case, x, to)
    return case


def make_bit_cast_case(rng: CaseRandom) -> Case:
    groups: list[list[Any]] = [
        [np.int8, np.uint8],
        [np.int16, np.uint16, np.float16, ml_dtypes.bfloat16],
        [np.int32, np.uint32, np.float32],
    ]
    source, to = rng.sample(rng.choice(groups), 2)
    x = make_codes(rng, rng.next_shape(0), source)
    return run_conversion("BitCast", max(NEWEST_OPSET, 26), [x], {"to": get_onnx_code(to)})


def make_linear_quantization_case(op: str, rng: CaseRandom) -> Case:
    opset = pick_opset(rng, rng.choice([11, 21]))
    shape = rng.next_shape()
    axis = rng.next_axis(len(shape))
    block = rng.choice([2, 3, 4, 16]) if opset >= 21 and rng.next_bool(0.4) else None
    parameter_shape = [shape[axis]] if opset >= 13 and rng.next_bool() else []
    if block:
        parameter_shape = shape.copy()
        parameter_shape[axis] = -(-shape[axis] // block)
    dtype: Any = rng.choice(QUANTIZED_DTYPES)
    quantizes = op == "QuantizeLinear"
    x = rng.next_float_array(shape) if quantizes else make_codes(rng, shape, dtype)
    scale = (
        rng.next_uniform_array(parameter_shape, 0.01, 0.2)
        if rng.next_bool(0.8)
        else np.full(parameter_shape, 0.25, rng.dtype)
    )
    zero_point: Array | None = None
    if rng.next_bool(0.8):
        is_float = dtype in FLOAT8_DTYPES
        zero_point = (
            np.zeros(parameter_shape, dtype)
            if is_float
            else make_codes(rng, parameter_shape, dtype)
        )
    attributes = {
        "axis": axis,
        "block_size": block,
        "saturate": rng.choice([0, 1]) if dtype in FLOAT8_DTYPES else None,
        "output_dtype": get_onnx_code(dtype) if quantizes and zero_point is None else None,
    }
    case = run_conversion(op, opset, [x, scale, zero_point], attributes)
    if quantizes:
        if block:
            scales = scale.take(np.arange(shape[axis]) // block, axis)
        else:
            scales = scale.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape)))
        case.known_fault = find_conversion_fault(case, x.astype(np.float32) / scales, dtype)
    return case


GENERATORS: dict[str, CaseGenerator] = {
    **{f"Narrow{op}": partial(make_narrow_cast_case, op) for op in ("Cast", "CastLike")},
    "BitCast": make_bit_cast_case,
    **{
        op: partial(make_linear_quantization_case, op)
        for op in ("QuantizeLinear", "DequantizeLinear")
    },
}
