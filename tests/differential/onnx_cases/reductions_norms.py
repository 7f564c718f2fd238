"""Reductions, searches, softmax and the normalisations."""

from functools import partial

import numpy as np
from harness import Array, Case, CaseGenerator, CaseRandom

from onnx_cases.runtime import i64, pick_opset, run_node


def random_small_tensor(rng: CaseRandom, shape: list[int]) -> Array:
    return (
        rng.next_float_array(shape)
        if rng.next_bool(0.85)
        else rng.next_int_array(shape, np.int32, -9, 9)
    )


def make_reduction_case(op: str, rng: CaseRandom) -> Case:
    opset = pick_opset(rng)
    shape = rng.next_shape()
    x = rng.next_float_array(shape) if op == "ReduceLogSumExp" else random_small_tensor(rng, shape)
    if op == "ReduceProd":
        x = rng.next_uniform_array(shape, 0.97, 1.03) * rng.choice([-1, 1])
    if op in ("ReduceL1", "ReduceL2", "ReduceSum", "ReduceSumSquare") and x.dtype == np.float16:
        x = x / 16  # Keeps the sum in range.
    axes = rng.next_axes(len(shape)) if rng.next_bool(0.8) else None
    attributes = {"keepdims": rng.randint(0, 1), "noop_with_empty_axes": int(rng.next_bool(0.3))}
    if opset >= (13 if op == "ReduceSum" else 18):
        return run_node(op, opset, [x, i64(axes) if axes else None], attributes)
    return run_node(op, opset, [x], {**attributes, "axes": axes})


def make_arg_extremum_case(op: str, rng: CaseRandom) -> Case:
    x = random_small_tensor(rng, rng.next_shape())
    flags = {name: rng.randint(0, 1) for name in ("keepdims", "select_last_index")}
    return run_node(op, pick_opset(rng), [x], {"axis": rng.next_axis(x.ndim), **flags})


def make_top_k_case(rng: CaseRandom) -> Case:
    x = random_small_tensor(rng, rng.next_shape())
    axis = rng.next_axis(x.ndim)
    k = i64([rng.randint(1, x.shape[axis])])
    return run_node(
        "TopK", pick_opset(rng), [x, k], {"axis": axis, "largest": rng.randint(0, 1)}, 2
    )


def make_cumsum_case(rng: CaseRandom) -> Case:
    x = random_small_tensor(rng, rng.next_shape())
    flags = {name: rng.randint(0, 1) for name in ("exclusive", "reverse")}
    return run_node("CumSum", pick_opset(rng), [x, i64(rng.next_axis(x.ndim))], flags)


def make_softmax_case(op: str, rng: CaseRandom) -> Case:
    x = rng.next_float_array(rng.next_shape(2))
    return run_node(
        op, pick_opset(rng), [x], {"axis": rng.next_axis(x.ndim) if rng.next_bool(0.8) else None}
    )


def random_epsilon(rng: CaseRandom) -> dict[str, float | None]:
    return {"epsilon": rng.choice([None, 1e-3, 1e-6])}


def make_batch_norm_case(rng: CaseRandom) -> Case:
    x = rng.next_float_array(rng.next_shape(2))
    vectors = [rng.next_float_array(x.shape[1:2]) for _ in range(3)]
    variance = rng.next_uniform_array(x.shape[1:2], 0.01, 4)
    return run_node(
        "BatchNormalization", pick_opset(rng), [x, *vectors, variance], random_epsilon(rng)
    )


def make_channel_norm_case(op: str, rng: CaseRandom) -> Case:
    opset = pick_opset(rng)
    groups = rng.randint(1, 4)
    channels = groups * rng.randint(1, 3)
    x = rng.next_float_array([rng.randint(1, 3), channels, *rng.next_shape(1, 2)])
    parameter_shape = [groups if op == "GroupNormalization" and opset < 21 else channels]
    inputs = [x, rng.next_float_array(parameter_shape), rng.next_float_array(parameter_shape)]
    return run_node(op, opset, inputs, {**random_epsilon(rng), "num_groups": groups})


def make_layer_norm_case(op: str, rng: CaseRandom) -> Case:
    x = rng.next_float_array(rng.next_shape())
    axis = rng.next_axis(x.ndim)
    inputs = [x, rng.next_float_array(x.shape[axis:])]
    centred = op == "LayerNormalization"
    if centred and rng.next_bool():
        inputs.append(rng.next_float_array(x.shape[axis:]))
    outputs = 3 if centred and rng.next_bool(0.3) else 1
    return run_node(op, pick_opset(rng, 17), inputs, {**random_epsilon(rng), "axis": axis}, outputs)


def make_local_response_norm_case(rng: CaseRandom) -> Case:
    reals = {name: rng.uniform(0.1, 2) for name in ("alpha", "beta", "bias") if rng.next_bool(0.7)}
    attributes = {**reals, "size": rng.choice([1, 3, 5])}
    return run_node(
        "LRN", pick_opset(rng), [rng.next_float_array(rng.next_shape(4, 4))], attributes
    )


def make_lp_norm_case(rng: CaseRandom) -> Case:
    x = rng.next_float_array(rng.next_shape())
    attributes = {"axis": rng.next_axis(x.ndim), "p": rng.randint(1, 2)}
    return run_node("LpNormalization", pick_opset(rng), [x], attributes)


REDUCTIONS = ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")

GENERATORS: dict[str, CaseGenerator] = {
    **{f"Reduce{name}": partial(make_reduction_case, f"Reduce{name}") for name in REDUCTIONS},
    **{op: partial(make_arg_extremum_case, op) for op in ("ArgMax", "ArgMin")},
    **{op: partial(make_softmax_case, op) for op in ("Softmax", "LogSoftmax")},
    **{
        op: partial(make_channel_norm_case, op)
        for op in ("GroupNormalization", "InstanceNormalization")
    },
    **{op: partial(make_layer_norm_case, op) for op in ("LayerNormalization", "RMSNormalization")},
    "BatchNormalization": make_batch_norm_case,
    "CumSum": make_cumsum_case,
    "LRN": make_local_response_norm_case,
    "LpNormalization": make_lp_norm_case,
    "TopK": make_top_k_case,
}
