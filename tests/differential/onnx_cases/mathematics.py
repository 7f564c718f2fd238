"""Inverse and bitwise functions, linear algebra, Lp norms and losses."""

from functools import partial

import numpy as np
from harness import Case, CaseGenerator, CaseRandom
from nodes import pick_or_none, random_small_shape

from onnx_cases.runtime import i64, pick_opset, run_node

DOMAINS = {
    "Acos": (-1, 1),
    "Acosh": (1, 30),
    "Asin": (-1, 1),
    "Asinh": (-30, 30),
    "Atan": (-30, 30),
    "Atanh": (-0.99, 0.99),
    "Cosh": (-8, 8),
    "Shrink": (-3, 3),
    "Sinh": (-8, 8),
    "Tan": (-1.5, 1.5),
    "ThresholdedRelu": (-3, 3),
}
EINSUM_EQUATIONS = [
    "ij,jk",
    "bij,bjk->bik",
    "bhid,bhjd->bhij",
    "...ij,...j->...i",
    "i,j->ji",
    "ij,ij->",
    "ijk->ki",
    "bii->bi",
    "ii",
    "ab,cd,bc->ad",
    "i j k, k j -> i",
]


def make_function_case(op: str, rng: CaseRandom) -> Case:
    x = rng.next_uniform_array(rng.next_shape(0), *DOMAINS[op])
    attributes = {name: pick_or_none(rng, rng.uniform(0, 2)) for name in ("alpha", "bias", "lambd")}
    return run_node(op, pick_opset(rng), [x], attributes)


def make_classification_case(op: str, rng: CaseRandom) -> Case:
    x = rng.numpy.choice([0, -1.5, np.inf, -np.inf, np.nan], rng.next_shape()).astype(rng.dtype)
    attributes = {name: rng.randint(0, 1) for name in ("detect_negative", "detect_positive")}
    return run_node(op, pick_opset(rng), [x], attributes)


def make_bitwise_case(op: str, rng: CaseRandom) -> Case:
    shape = rng.next_shape()
    dtype = rng.choice([np.uint8, np.uint32, *([] if op == "BitShift" else [np.int8, np.int32])])
    limits = (0, 7) if op == "BitShift" else ()
    inputs = [
        rng.next_int_array(shape, dtype),
        rng.next_int_array(rng.next_broadcastable_shape(shape), dtype, *limits),
    ]
    if op == "Xor":
        inputs = [x % 2 == 0 for x in inputs]
    attributes = {"direction": rng.choice(["LEFT", "RIGHT"])}
    return run_node(op, pick_opset(rng), inputs[: 1 if op == "BitwiseNot" else 2], attributes)


def make_einsum_case(rng: CaseRandom) -> Case:
    equation = rng.choice(EINSUM_EQUATIONS)
    terms = equation.replace(" ", "").replace("...", "xy").split("->")[0].split(",")
    sizes = {label: rng.choice([1, 2, 3, 5, 9]) for label in sorted(set("".join(terms)))}
    inputs = [rng.next_uniform_array([sizes[label] for label in term], -2, 2) for term in terms]
    return run_node("Einsum", pick_opset(rng, 12), inputs, {"equation": equation})


def make_det_case(rng: CaseRandom) -> Case:
    order = rng.choice([1, 2, 3, 4, 9])
    x = rng.next_uniform_array([*random_small_shape(rng, 0, 2), order, order], -1, 1)
    return run_node("Det", pick_opset(rng), [x])


def make_cumprod_case(rng: CaseRandom) -> Case:
    x = rng.next_uniform_array(rng.next_shape(), 0.97, 1.03) * rng.choice([-1, 1])
    flags = {name: rng.randint(0, 1) for name in ("exclusive", "reverse")}
    return run_node("CumProd", pick_opset(rng, 26), [x, i64(rng.next_axis(x.ndim))], flags)


def make_log_sum_case(rng: CaseRandom) -> Case:
    x = rng.next_uniform_array(rng.next_shape(), 0.1, 2)
    inputs = [x, i64(rng.next_axes(x.ndim))]
    return run_node("ReduceLogSum", pick_opset(rng, 18), inputs, {"keepdims": rng.randint(0, 1)})


def make_hardmax_case(rng: CaseRandom) -> Case:
    x = rng.next_float_array(rng.next_shape(2))
    return run_node("Hardmax", pick_opset(rng), [x], {"axis": rng.next_axis(x.ndim)})


def make_mean_variance_norm_case(rng: CaseRandom) -> Case:
    x = rng.next_uniform_array(rng.next_ints(4, 3, 6), -2, 2)
    axes = rng.choice([None, [1, 2, 3], [2, 3]])
    return run_node("MeanVarianceNormalization", pick_opset(rng), [x], {"axes": axes})


def make_lp_pool_case(op: str, rng: CaseRandom) -> Case:
    rank = rng.randint(1, 3)
    x = rng.next_uniform_array([*rng.next_ints(2, 1, 3), *rng.next_ints(rank, 5, 8)], -2, 2)
    attributes = {
        "p": rng.randint(1, 3),
        "kernel_shape": rng.next_ints(rank, 2, 3),
        "strides": rng.next_ints(rank, 1, 3),
        "dilations": rng.next_ints(rank, 1, 2),
        "pads": rng.next_ints(2 * rank, 0, 1),
        "ceil_mode": rng.randint(0, 1),
    }
    return run_node(op, pick_opset(rng), [x], attributes)


def make_loss_case(op: str, rng: CaseRandom) -> Case:
    batch, classes, *others = rng.next_ints(rng.randint(2, 4), 2, 6)
    labels = rng.next_int_array([batch, *others], np.int64, 0, classes - 1)
    ignore_index = pick_or_none(rng, rng.choice([-100, 1]))
    labels.flat[:2] = [0, ignore_index or 0]
    weights = pick_or_none(rng, rng.next_uniform_array([classes], 0.1, 2))
    inputs = [rng.next_float_array([batch, classes, *others]), labels]
    attributes = {"ignore_index": ignore_index, "reduction": rng.choice(["none", "sum", "mean"])}
    return run_node(
        op, pick_opset(rng, 12), inputs if weights is None else [*inputs, weights], attributes
    )


BITWISE_OPS = ("BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Xor")
LOSSES = ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")

GENERATORS: dict[str, CaseGenerator] = {
    **{op: partial(make_function_case, op) for op in DOMAINS},
    **{op: partial(make_classification_case, op) for op in ("IsInf", "IsNaN")},
    **{op: partial(make_bitwise_case, op) for op in BITWISE_OPS},
    **{op: partial(make_lp_pool_case, op) for op in ("GlobalLpPool", "LpPool")},
    **{op: partial(make_loss_case, op) for op in LOSSES},
    "CumProd": make_cumprod_case,
    "Det": make_det_case,
    "Einsum": make_einsum_case,
    "Hardmax": make_hardmax_case,
    "MeanVarianceNormalization": make_mean_variance_norm_case,
    "ReduceLogSum": make_log_sum_case,
}
