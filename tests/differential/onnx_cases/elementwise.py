"""Activations, arithmetic, comparisons, casts and quantization."""

from functools import partial

import numpy as np
from harness import Array, Case, CaseGenerator, CaseRandom
from onnx import helper

from onnx_cases.runtime import pick_opset, run_node

INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.int64]


def random_tensors(rng: CaseRandom, *shapes: list[int]) -> list[Array]:
    """Returns a tensor for each of `shapes`, all of one float or integer dtype."""
    if rng.next_bool(0.75):
        return [rng.next_float_array(shape) for shape in shapes]
    dtype = rng.choice(INTEGERS)
    limits = (-(10**6), 10**6) if dtype == np.int64 else ()
    return [rng.next_int_array(shape, dtype, *limits) for shape in shapes]


def make_unary_case(op: str, rng: CaseRandom) -> Case:
    x = rng.next_float_array(rng.next_shape(0))
    if op in ("Log", "Sqrt") and rng.next_bool(0.8):
        x = np.abs(x)
    if op in ("Abs", "Neg", "Sign", "Relu"):
        [x] = random_tensors(rng, rng.next_shape(0))
    parameters = {
        name: rng.uniform(0.1, 2) for name in ("alpha", "beta", "gamma") if rng.next_bool()
    }
    approximate = rng.choice([None, "none", "tanh"])
    return run_node(op, pick_opset(rng), [x], {**parameters, "approximate": approximate})


def make_binary_case(op: str, rng: CaseRandom) -> Case:
    shape = rng.next_shape(0)
    count = rng.randint(1, 4) if op in ("Min", "Max", "Sum", "Mean") else 2
    shapes = [rng.next_broadcastable_shape(shape) for _ in range(count)]
    if op in ("And", "Or"):
        return run_node(op, pick_opset(rng), [rng.next_bool_array(one) for one in shapes])
    inputs = random_tensors(rng, *([shape, shapes[1]] if op == "PRelu" else shapes))
    integer = inputs[0].dtype.kind != "f"
    if op in ("Div", "Mod") and integer:
        inputs[1] = np.where(np.isin(inputs[1], (0, -1)), 3, inputs[1]).astype(inputs[1].dtype)
    return run_node(op, pick_opset(rng), inputs, {"fmod": int(not integer or rng.next_bool())})


def make_power_case(rng: CaseRandom) -> Case:
    shape = rng.next_shape(0)
    base = rng.next_float_array(shape)
    if rng.next_bool():
        exponent = rng.next_int_array(rng.next_broadcastable_shape(shape), np.int32, -1, 3)
        return run_node(
            "Pow",
            pick_opset(rng),
            [base, exponent.astype(np.int32 if rng.next_bool() else base.dtype)],
        )
    exponent = rng.next_uniform_array(rng.next_broadcastable_shape(shape), -1.5, 3)
    return run_node("Pow", pick_opset(rng), [np.abs(base), exponent])


def make_clip_case(rng: CaseRandom) -> Case:
    x, low, high = random_tensors(rng, rng.next_shape(0), [], [])
    return run_node(
        "Clip", pick_opset(rng), [x, *(one if rng.next_bool(0.7) else None for one in (low, high))]
    )


def make_where_case(rng: CaseRandom) -> Case:
    shape = rng.next_shape(0)
    branches = random_tensors(
        rng, rng.next_broadcastable_shape(shape), rng.next_broadcastable_shape(shape)
    )
    return run_node(
        "Where",
        pick_opset(rng),
        [rng.next_bool_array(rng.next_broadcastable_shape(shape)), *branches],
    )


def make_not_case(rng: CaseRandom) -> Case:
    return run_node("Not", pick_opset(rng), [rng.next_bool_array(rng.next_shape(0))])


def make_cast_case(rng: CaseRandom) -> Case:
    [x] = random_tensors(rng, rng.next_shape(0))
    to: np.dtype[np.generic] = np.dtype(
        rng.choice([*INTEGERS, np.float16, np.float32, np.float64, np.bool_])
    )
    if x.dtype.kind == "f" and to.kind == "u":
        x = np.abs(x)
    return run_node("Cast", pick_opset(rng), [x], {"to": helper.np_dtype_to_tensor_dtype(to)})


def make_dynamic_quantization_case(rng: CaseRandom) -> Case:
    return run_node(
        "DynamicQuantizeLinear",
        pick_opset(rng),
        [rng.next_float_array(rng.next_shape())],
        outputs=3,
    )


UNARY = """Abs Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Mish Neg
Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Swish Tanh"""
BINARY = """Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or PRelu
Sub Sum"""

GENERATORS: dict[str, CaseGenerator] = {
    **{op: partial(make_unary_case, op) for op in UNARY.split()},
    **{op: partial(make_binary_case, op) for op in BINARY.split()},
    "DynamicQuantizeLinear": make_dynamic_quantization_case,
    "Cast": make_cast_case,
    "Clip": make_clip_case,
    "Not": make_not_case,
    "Pow": make_power_case,
    "Where": make_where_case,
}
