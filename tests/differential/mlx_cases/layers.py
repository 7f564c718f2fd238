"""Products, convolutions, quantized weights, transforms and the operators of mx.fast."""

from typing import Any

import mlx.core as mx
import numpy as np
from array_nodes import random_einsum, random_fft
from harness import Array, CaseRandom
from nodes import Node, pick_name, pick_or_none, random_matrices, random_positive


def make_product(rng: CaseRandom) -> Node:
    a, b = random_matrices(rng, rng.next_ints(rng.randint(0, 2), 1, 3), False, False)
    vectors = rng.next_float_array([4, 3]), rng.next_float_array([4, 3])
    experts = rng.next_float_array([5, *b.shape[-2:]])
    return rng.choice(
        [
            Node("matmul", a, b),
            Node(
                "addmm",
                rng.next_float_array(b.shape[-1:]),
                a,
                b,
                alpha=0.5,
                beta=pick_or_none(rng, 2.0),
            ),
            Node(pick_name(rng, "outer cross"), *vectors),
            Node("gather_mm", a, experts, None, rng.next_int_array([4, 1, 1], np.uint32, 0, 4)),
            random_einsum(rng, "subscripts"),
        ]
    )


def make_conv(rng: CaseRandom) -> Node:
    rank, groups = rng.randint(1, 3), rng.randint(1, 2)
    op = pick_name(rng, f"conv{rank}d conv_transpose{rank}d conv_general")
    channels = rng.randint(1, 4)
    x = rng.next_float_array([2, *rng.next_ints(rank, 4, 7), groups * channels])
    w = rng.next_float_array([groups * rng.randint(1, 3), *rng.next_ints(rank, 1, 3), channels])
    ranges = {"stride": (1, 3), "padding": (0, 2), "dilation": (1, 2)}
    if "transpose" in op:
        ranges |= {"padding": (0, 1), "output_padding": (0, 1)}
    if op == "conv_general":
        ranges = {"stride": (1, 3), "kernel_dilation": (1, 2), "input_dilation": (1, 2)}
    options: dict[str, Any] = {
        name: rng.next_ints(rank, *limits) if rank > 1 else rng.randint(*limits)
        for name, limits in ranges.items()
    }
    if op == "conv_general":
        options |= {
            "padding": [rng.next_ints(rank, 0, 2) for _ in range(2)],
            "flip": rng.next_bool(),
        }
    return Node(op, x, w, groups=groups, **options)


def _random_format(rng: CaseRandom) -> dict[str, Any]:
    if rng.next_bool():
        return {"mode": pick_name(rng, "mxfp4 mxfp8 nvfp4")}
    return {"group_size": rng.choice([32, 64, 128]), "bits": rng.choice([1, 2, 3, 4, 5, 6, 8])}


def _random_packed(
    rng: CaseRandom, shape: list[int], options: dict[str, Any]
) -> list[Array | None]:
    """Returns the words, scales and biases of random weights."""
    weights = rng.next_uniform_array(
        [*shape[:-1], shape[-1] * options.get("group_size", 32)], -1, 1.5
    )
    parts = [np.array(part) for part in mx.quantize(mx.array(weights), **options)]
    return [*parts, None][:3]


def make_quantize(rng: CaseRandom) -> Node:
    options = _random_format(rng)
    w = rng.numpy.standard_normal([rng.randint(1, 3), options.get("group_size", 32)])
    # In 16 bits, the CPU's nvfp4 rounds twice, which is INCONCLUSIVE.
    return Node(
        "quantize", w.astype("f4" if options.get("mode") == "nvfp4" else rng.dtype), **options
    )


def make_dequantize(rng: CaseRandom) -> Node:
    options = _random_format(rng)
    packed = _random_packed(rng, rng.next_ints(rng.randint(2, 3), 1, 3), options)
    has_global_scale = options.get("mode") == "nvfp4" and rng.next_bool()
    global_scale = np.float32(1000) if has_global_scale else None
    return Node(
        "dequantize",
        *packed,
        global_scale,
        dtype=pick_or_none(rng, "float32") if "mode" in options else None,
        **options,
    )


def make_quantized_product(rng: CaseRandom) -> Node:
    options, transpose = _random_format(rng), rng.next_bool()
    rows, group_count = rng.choice([1, 5, 32]), rng.randint(1, 3)
    depth = group_count * options.get("group_size", 32) if transpose else rows
    x = rng.next_float_array([2, rng.randint(1, 4), depth])
    if rng.next_bool():
        packed = _random_packed(rng, [rows, group_count], options)
        return Node("quantized_matmul", x, *packed, transpose=transpose, **options)
    left = pick_or_none(rng, rng.next_int_array([3, 1], np.uint32, 0, 1))
    right = rng.next_int_array([3, 2], np.uint32, 0, 2)
    packed = _random_packed(rng, [3, rows, group_count], options)
    return Node("gather_qmm", x, *packed, left, right, transpose=transpose, **options)


def make_transform(rng: CaseRandom) -> Node:
    return random_fft(rng, "fft ifft rfft irfft", "axis", "axes")


def make_signal(rng: CaseRandom) -> Node:
    x, length = rng.next_float_array([2, 1 << rng.randint(5, 8)]), rng.randint(8, 20)
    window_length = rng.randint(length - 3, length)
    frames = {
        "n_fft": length,
        "hop_length": pick_or_none(rng, rng.randint(3, 9)),
        "win_length": window_length,
        "center": rng.next_bool(),
        "pad_mode": pick_name(rng, "reflect constant edge"),
        "norm": pick_or_none(rng, "ortho"),
        "onesided": pick_or_none(rng, False),
    }
    window = pick_or_none(rng, random_positive(rng, [window_length]).astype("f4"))
    return rng.choice(
        [
            Node("stft", x.astype("f4"), window, **frames),
            Node(pick_name(rng, "fftshift ifftshift"), x[:, :7], axes=pick_or_none(rng, [1])),
            Node("hadamard_transform", x, scale=pick_or_none(rng, 0.5)),
        ]
    )


def make_norm(rng: CaseRandom) -> Node:
    op, x = pick_name(rng, "layer_norm rms_norm"), rng.next_float_array([*rng.next_shape(0, 2), 24])
    weights = [
        pick_or_none(rng, rng.next_float_array([24])) for _ in range(1 + (op == "layer_norm"))
    ]
    if rng.next_bool(0.2):
        return Node("cross_entropy", x, rng.next_int_array(x.shape[:-1], np.int32, 0, 23))
    return Node(op, x, *weights, eps=rng.choice([1e-5, 1e-3]))


def make_rope(rng: CaseRandom) -> Node:
    dims = 2 * rng.randint(1, 16)
    x = rng.next_float_array(
        [2, *rng.next_ints(rng.randint(1, 3), 1, 4), dims + rng.choice([0, 3])]
    )
    offsets = pick_or_none(rng, rng.next_int_array([2], np.int32, 0, 5000))
    frequencies = pick_or_none(rng, np.geomspace(1, 900, dims // 2, dtype="f4"))
    return Node(
        "rope",
        x,
        offsets,
        frequencies,
        dims=dims,
        traditional=rng.next_bool(),
        base=rng.choice([1e4, 5e5]) if frequencies is None else None,
        scale=rng.choice([1.0, 0.25]),
        offset=rng.choice([0, 7, 30000]) if offsets is None else None,
    )


def make_attention(rng: CaseRandom) -> Node:
    key_heads, queries, keys = rng.randint(1, 2), rng.randint(1, 5), rng.randint(5, 9)
    heads, size = key_heads * rng.randint(1, 3), rng.choice([4, 16])
    q = rng.next_uniform_array([2, heads, queries, size], -2, 2)
    k = rng.next_uniform_array([2, key_heads, keys, size], -2, 2)
    # Every query keeps a key, because the result is otherwise undefined.
    kept = rng.next_bool_array([queries, keys], 0.7) | np.eye(
        queries, keys, keys - queries, dtype=bool
    )
    mask = rng.choice(
        [
            None,
            None,
            kept,
            rng.next_float_array([2, 1, queries, keys]),
        ]
    )
    return Node(
        "scaled_dot_product_attention",
        q,
        k,
        rng.next_float_array(k.shape),
        mask,
        pick_or_none(rng, rng.next_float_array([heads])),
        scale=0.25,
        mask=pick_or_none(rng, "causal") if mask is None else None,
        window_size=pick_or_none(rng, rng.randint(1, 4)),
    )


def make_gated_delta(rng: CaseRandom) -> Node:
    tokens, key_heads, key_size, value_size = rng.next_ints(4, 1, 5)
    heads = [2, tokens, key_heads * rng.randint(1, 2)]
    q, k = (rng.next_uniform_array([2, tokens, key_heads, key_size], -0.5, 0.5) for _ in range(2))
    decay = rng.next_uniform_array([*heads, key_size] if rng.next_bool() else heads, 0.5, 1)
    state = rng.next_float_array([2, heads[2], value_size, key_size]).astype("f4")
    return Node(
        "gated_delta_update",
        q,
        k,
        rng.next_float_array([*heads, value_size]),
        decay,
        rng.next_uniform_array(heads, 0, 1),
        pick_or_none(rng, state),
        pick_or_none(rng, rng.next_bool_array([2, tokens], 0.7)),
    )
