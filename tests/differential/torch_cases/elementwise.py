"""Elementwise functions, reductions and normalisations."""

import numpy as np
from harness import CaseRandom
from nodes import (
    Node,
    pick_name,
    pick_or_none,
    random_distinct,
    random_f16,
    random_operands,
    random_positive,
    random_small_shape,
    with_axis_size,
)


def make_unary(rng: CaseRandom) -> Node:
    op = pick_name(rng, "abs neg sign floor ceil trunc round square sin cos erf tanh sigmoid")
    x = rng.next_float_array(rng.next_shape(0))
    if rng.next_bool(0.2):
        x = np.where(rng.next_bool_array(x.shape, 0.2), rng.choice([np.nan, np.inf, -np.inf]), x)
    return Node(op, rng.next_int_array(x.shape, np.int32, -9, 9) if rng.next_bool(0.1) else x)


def make_of_positives(rng: CaseRandom) -> Node:
    return Node(
        pick_name(rng, "sqrt rsqrt reciprocal exp log log1p"),
        random_positive(rng, rng.next_shape()),
    )


def make_activation(rng: CaseRandom) -> Node:
    names = "relu relu6 selu hardsigmoid hardswish silu mish softsign logsigmoid tanhshrink"
    return Node(pick_name(rng, names), rng.next_float_array(rng.next_shape()))


def make_parametric(rng: CaseRandom) -> Node:
    x, number = rng.next_float_array(rng.next_shape()), pick_or_none(rng, random_f16(rng, 0.1, 2))
    return rng.choice(
        [
            Node(pick_name(rng, "elu celu"), x, alpha=number),
            Node(pick_name(rng, "hardshrink softshrink"), x, lambd=number),
            Node("leaky_relu", x, negative_slope=number),
            Node("gelu", x, approximate=pick_or_none(rng, "tanh")),
            Node("hardtanh", x, min_val=pick_or_none(rng, -0.25), max_val=number),
            Node("softplus", x, beta=number, threshold=pick_or_none(rng, 2)),
            Node("threshold", x, threshold=0.5, value=-3),
            Node(pick_name(rng, "clamp clip"), x, min=pick_or_none(rng, -0.5), max=number),
            Node("glu", np.concatenate([x, x[::-1]]), dim=0),
            Node(
                "prelu",
                x,
                rng.next_float_array(x.shape[1:2] if x.ndim > 1 and rng.next_bool() else [1]),
            ),
            Node("to", x, dtype=pick_name(rng, "float16 float32 float64 int32 int64 bool")),
        ]
    )


def make_binary(rng: CaseRandom) -> Node:
    op = pick_name(rng, "add sub mul minimum maximum eq ne lt le gt ge logical_and logical_xor")
    alpha = pick_or_none(rng, random_f16(rng, -2, 2)) if op in ("add", "sub") else None
    a, b = random_operands(rng)
    if op[0] not in "ml" and rng.next_bool(0.3):
        return Node(op, a, other=random_f16(rng, -2, 2), alpha=alpha)
    return Node(op, a, b, alpha=alpha)


def make_quotient(rng: CaseRandom) -> Node:
    op = pick_name(rng, "div div floor_divide remainder fmod pow")
    a, b = random_operands(rng)
    if op == "pow":
        return Node(op, random_positive(rng, a.shape), rng.next_uniform_array(b.shape, -2, 2))
    b = np.copysign(random_positive(rng, b.shape), b)
    if rng.next_bool(0.3):
        a, b = (a * 9).astype(np.int32), (np.copysign(1, b) + b).astype(np.int32)
    mode = rng.choice([None, "trunc", "floor"]) if op == "div" else None
    return Node(op, a, b, rounding_mode=mode)


def make_selection(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_shape())
    mask = rng.next_bool_array(rng.next_broadcastable_shape(x.shape))
    if rng.next_bool():
        return Node("masked_fill", x, mask, value=random_f16(rng, -9, 9))
    return Node("where", mask, x, rng.next_float_array(rng.next_broadcastable_shape(x.shape)))


def make_quantization(rng: CaseRandom) -> Node:
    x, dtype = (
        rng.next_float_array(rng.next_shape()).astype(np.float32),
        pick_name(rng, "qint8 quint8"),
    )
    if rng.next_bool():
        scale = random_f16(rng, 0.01, 0.1)
        return Node("quantize_per_tensor", x, scale=scale, zero_point=9, dtype=dtype)
    axis = rng.randrange(x.ndim)
    scales = rng.numpy.uniform(0.01, 0.1, x.shape[axis]).astype(np.float32)
    zeros = rng.next_int_array(scales.shape, np.int64, 0, 99)
    return Node("quantize_per_channel", x, scales, zeros, axis=axis, dtype=dtype)


def make_reduction(rng: CaseRandom) -> Node:
    op, x = (
        pick_name(rng, "sum mean amax amin logsumexp norm vector_norm"),
        rng.next_float_array(rng.next_shape()),
    )
    if op == "sum" and rng.next_bool(0.2):
        x = rng.next_int_array(x.shape, np.int8)
    order = {"norm": {"p": 1}, "vector_norm": {"ord": rng.choice([1, 2, 3])}}.get(op, {})
    return Node(op, x, dim=rng.next_axes(x.ndim), keepdim=rng.next_bool(), **order)


def make_along_one_axis(rng: CaseRandom) -> Node:
    op, x = (
        pick_name(rng, "max min argmax argmin cumsum prod"),
        rng.next_float_array(rng.next_shape()),
    )
    if op == "prod":
        x = rng.next_uniform_array(x.shape, 0.9, 1.1)
    if op != "cumsum" and rng.next_bool(0.2):
        return Node(op, x)
    return Node(
        op, x, dim=rng.next_axis(x.ndim), keepdim=None if op == "cumsum" else rng.next_bool()
    )


def make_ranking(rng: CaseRandom) -> Node:
    x = random_distinct(rng, random_small_shape(rng))
    dim = rng.next_axis(x.ndim)
    if rng.next_bool():
        return Node("topk", x, k=rng.randint(1, x.shape[dim]), dim=dim, largest=rng.next_bool())
    op = pick_name(rng, "sort argsort")
    return Node(op, np.round(x), dim=dim, descending=rng.next_bool(), stable=True)


def make_softmax(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_shape())
    return Node(
        pick_name(rng, "softmax log_softmax"), x, dim=pick_or_none(rng, rng.next_axis(x.ndim))
    )


def make_layer_norm(rng: CaseRandom) -> Node:
    op, x = pick_name(rng, "layer_norm rms_norm"), rng.next_float_array([*rng.next_shape(1, 3), 8])
    shape = x.shape[rng.randrange(x.ndim) :]
    weights = [
        pick_or_none(rng, rng.next_float_array(shape)) for _ in range(1 + (op == "layer_norm"))
    ]
    return Node(op, x, *weights, normalized_shape=shape, eps=pick_or_none(rng, 1e-3))


def make_channel_norm(rng: CaseRandom) -> Node:
    groups = rng.randint(1, 3)
    channels = groups * rng.randint(1, 3)
    x = rng.next_float_array([*with_axis_size(rng.next_shape(2, 3), 1, channels), 5])
    weights = [rng.next_float_array([channels]), rng.next_float_array([channels])] * rng.next_bool()
    running = [rng.next_float_array([channels]), random_positive(rng, [channels])]
    eps = pick_or_none(rng, 1e-3)
    return rng.choice(
        [
            Node("group_norm", x, *weights, num_groups=groups, eps=eps),
            Node("batch_norm", x, *running, *weights, training=rng.next_bool(), eps=eps),
            Node("instance_norm", x, *running, *weights, use_input_stats=rng.next_bool(), eps=eps),
            Node("local_response_norm", x, size=rng.randint(1, 5), alpha=pick_or_none(rng, 0.5)),
            Node(
                "normalize",
                random_positive(rng, x.shape),
                p=pick_or_none(rng, 1),
                dim=rng.next_axis(x.ndim),
            ),
        ]
    )
