"""Elementwise functions, views, indexing and reductions."""

import numpy as np
from array_nodes import random_complex, random_in_domain, random_with_non_finite
from harness import CaseRandom
from nodes import (
    Node,
    pick_name,
    pick_or_none,
    random_distinct,
    random_operands,
    random_positive,
    random_small_shape,
    with_axis_size,
)


def make_transcendental(rng: CaseRandom) -> Node:
    names = """sqrt rsqrt reciprocal exp expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan
        sinh cosh tanh arcsinh arccosh arctanh erf erfinv sigmoid degrees radians"""
    op = pick_name(rng, names)
    return Node(op, random_in_domain(rng, op))


def make_exact_unary(rng: CaseRandom) -> Node:
    names = "abs negative sign floor ceil trunc square logical_not isnan isinf isfinite nan_to_num"
    return Node(pick_name(rng, names), random_with_non_finite(rng))


def make_activation(rng: CaseRandom) -> Node:
    names = """relu relu2 relu6 selu silu gelu gelu_approx gelu_fast_approx hardswish mish softplus
        softsign log_sigmoid"""
    return Node(pick_name(rng, names), rng.next_float_array(rng.next_shape()))


def make_parametric(rng: CaseRandom) -> Node:
    x, number = rng.next_float_array(rng.next_shape()), rng.choice([None, 0.25, 1.5])
    return rng.choice(
        [
            Node(pick_name(rng, "elu celu"), x, alpha=number),
            Node(pick_name(rng, "hard_shrink softshrink"), x, lambd=number),
            Node("leaky_relu", x, negative_slope=number),
            Node("hard_tanh", x, min_val=pick_or_none(rng, -0.25), max_val=number),
            Node("step", x, threshold=number),
            Node("clip", x, a_min=pick_or_none(rng, -0.5), a_max=number),
            Node("glu", np.concatenate([x, x[::-1]]), axis=0),
            Node("prelu", x, rng.next_float_array(x.shape[-1:])),
            Node("round", x, decimals=pick_or_none(rng, 1)),
            Node("astype", x, dtype=pick_name(rng, "float16 float32 int32 bfloat16 complex64")),
            Node("where", rng.next_bool_array(x.shape), x, rng.next_float_array([])),
        ]
    )


def make_binary(rng: CaseRandom) -> Node:
    names = """add subtract multiply minimum maximum equal not_equal less less_equal greater
        greater_equal logical_and logical_or logical_xor arctan2 logaddexp"""
    a, b = random_operands(rng)
    if rng.next_bool(0.2):
        a, b = (
            rng.next_int_array(a.shape, np.int8, -20, 20),
            rng.next_int_array(b.shape, np.uint8, 0, 20),
        )
    return Node(pick_name(rng, names), a, b)


def make_quotient(rng: CaseRandom) -> Node:
    op, (a, b) = pick_name(rng, "divide floor_divide remainder power"), random_operands(rng)
    if op == "power":
        return Node(op, random_positive(rng, a.shape), rng.next_uniform_array(b.shape, -2, 2))
    b = np.copysign(random_positive(rng, b.shape), b)
    if rng.next_bool(0.3):
        a, b = (a * 9).astype(np.int32), (np.copysign(1, b) + b).astype(np.int32)
    return Node(op, a, b)


def make_bitwise(rng: CaseRandom) -> Node:
    op = pick_name(rng, "bitwise_and bitwise_or bitwise_xor bitwise_invert left_shift right_shift")
    a = rng.next_int_array(rng.next_shape(), pick_name(rng, "int8 uint8 int32 uint32"))
    b = rng.next_int_array(a.shape, a.dtype, *([0, 7] if op.endswith("shift") else []))
    return Node(op, a) if op == "bitwise_invert" else Node(op, a, b)


def make_complex(rng: CaseRandom) -> Node:
    op = pick_name(rng, "abs real imag conj add subtract multiply divide")
    z = random_complex(rng, rng.next_shape())
    return (
        Node(op, z)
        if op in ("abs", "real", "imag", "conj")
        else Node(op, z, random_complex(rng, z.shape) + 0.01)
    )


def make_view(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    axis, other = rng.next_axis(x.ndim), rng.next_axis(x.ndim)
    return rng.choice(
        [
            Node("contiguous", x),
            Node("reshape", x, shape=[-1, x.shape[axis]]),
            Node(
                "flatten", x, start_axis=pick_or_none(rng, axis), end_axis=pick_or_none(rng, other)
            ),
            Node("unflatten", x, axis=axis, shape=[rng.randint(1, 3), -1]),
            Node("squeeze", x, axis=pick_or_none(rng, axis)),
            Node("expand_dims", x, axis=rng.choice([axis, [0, -1]])),
            Node("transpose", x, axes=pick_or_none(rng, rng.next_axes(x.ndim, x.ndim))),
            Node("swapaxes", x, axis1=axis, axis2=other),
            Node("moveaxis", x, source=axis, destination=other),
            Node("broadcast_to", x, shape=[2, *(max(size, 2) for size in x.shape)]),
            Node(
                "as_strided", rng.next_float_array([5, 8]), shape=[3, 4], strides=[7, 3], offset=2
            ),
            Node("diagonal", x, offset=rng.randint(-2, 2), axis1=axis, axis2=other),
        ]
    )


def make_rearrangement(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    axis, axes = rng.next_axis(x.ndim), rng.next_axes(x.ndim)
    widths = rng.choice([2, [1, 3], [rng.next_ints(2, 0, 3) for _ in x.shape]])
    longer = rng.next_float_array(with_axis_size(x.shape, axis, 7))
    return rng.choice(
        [
            Node("concatenate", x, longer, axis=axis),
            Node("stack", x, -x, axis=axis),
            Node("split", x, indices_or_sections=rng.choice([2, [1], [1, 4, 9]]), axis=axis),
            Node("unstack", x, axis=axis),
            Node("flip", x, axis=pick_or_none(rng, axes)),
            Node("roll", x, shift=rng.randint(-8, 8), axis=pick_or_none(rng, axes)),
            Node("tile", x, reps=rng.next_ints(rng.randint(1, 4), 1, 3)),
            Node("repeat", x, repeats=rng.randint(1, 3), axis=pick_or_none(rng, axis)),
            Node("pad", x, pad_width=widths, mode=pick_name(rng, "edge reflect symmetric")),
            Node("pad", x, pad_width=widths, constant_values=pick_or_none(rng, 1.5)),
            Node(pick_name(rng, "tril triu"), x, k=rng.randint(-3, 3)),
        ]
    )


def make_index(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    axis = rng.randrange(x.ndim)
    size = x.shape[axis]
    indices = rng.next_int_array(with_axis_size(x.shape, axis, 3), np.int32, -size, size - 1)
    start = np.array([rng.randrange(size)], np.int32)
    part = with_axis_size(x.shape, axis, rng.randint(1, size - int(start[0])))
    return rng.choice(
        [
            Node("take", x, indices, axis=pick_or_none(rng, axis)),
            Node("take_along_axis", x, indices[:1], axis=axis),
            Node("put_along_axis", x, np.argsort(x, axis).astype(np.uint32), -x, axis=axis),
            Node("slice", x, start, axes=[axis], slice_size=part),
            Node("slice_update", x, rng.next_float_array(part), start, axes=[axis]),
        ]
    )


def make_reduction(rng: CaseRandom) -> Node:
    op = pick_name(rng, "sum mean max min logsumexp var std norm all any prod")
    x = rng.next_float_array(rng.next_shape())
    if op == "prod":
        x = rng.next_uniform_array(random_small_shape(rng, 1, 2), 0.9, 1.1)
    elif op in ("sum", "mean", "max", "any") and rng.next_bool(0.3):
        x = rng.next_int_array(x.shape, np.int8)
    options = {"ddof": pick_or_none(rng, 1)} if op in ("var", "std") else {}
    axes = pick_or_none(rng, rng.next_axes(x.ndim))
    if op == "norm" and rng.next_bool():
        axes, options = rng.next_axis(x.ndim), {"ord": rng.choice([0, 1, 3])}
    return Node(op, x, axis=axes, keepdims=rng.next_bool(), **options)


def make_scan(rng: CaseRandom) -> Node:
    op = pick_name(rng, "cumsum cumprod logcumsumexp")
    x = rng.next_uniform_array(random_small_shape(rng, 1, 3), 0.8, 1.2)
    options = {"reverse": rng.next_bool(), "inclusive": rng.next_bool()}
    return Node(op, x, axis=pick_or_none(rng, rng.next_axis(x.ndim)), **options)


def make_ranking(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_shape())
    axis = rng.next_axis(x.ndim)
    # The order of a partition is unspecified, except that of two elements.
    pairs = random_distinct(rng, with_axis_size(random_small_shape(rng, x.ndim, x.ndim), axis, 2))
    return rng.choice(
        [
            Node(
                pick_name(rng, "argmax argmin"),
                x,
                axis=pick_or_none(rng, axis),
                keepdims=rng.next_bool(),
            ),
            Node(pick_name(rng, "sort argsort"), x, axis=axis),
            Node(pick_name(rng, "partition argpartition"), pairs, kth=1, axis=axis),
            Node("topk", x, k=1, axis=axis),
        ]
    )


def make_softmax(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_shape())
    op = pick_name(rng, "softmax nn.softmax log_softmax")
    return Node(op, x, axis=pick_or_none(rng, rng.next_axis(x.ndim)))
