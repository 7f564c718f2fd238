"""ATen's elementwise functions, views, indexing and reductions."""

import numpy as np
from array_nodes import random_complex, random_fft, random_in_domain, random_with_non_finite
from harness import CaseRandom
from nodes import (
    Node,
    pick_name,
    pick_or_none,
    random_operands,
    random_positive,
    random_small_shape,
    with_axis_size,
)


def make_transcendental(rng: CaseRandom) -> Node:
    names = "exp2 expm1 log2 log10 tan asin acos atan sinh cosh asinh acosh atanh deg2rad rad2deg"
    op = pick_name(rng, names)
    return Node(op, random_in_domain(rng, op))


def make_special(rng: CaseRandom) -> Node:
    names = "sinc erfc erfcx erfinv ndtr ndtri log_ndtr lgamma digamma entr logit polygamma"
    op = pick_name(rng, names)
    return Node(op, random_in_domain(rng, op), n=rng.randint(0, 3) if op == "polygamma" else None)


def make_bessel(rng: CaseRandom) -> Node:
    names = """i0 i1 i0e i1e bessel_j0 bessel_j1 bessel_y0 bessel_y1 modified_bessel_k0
        modified_bessel_k1 scaled_modified_bessel_k0 scaled_modified_bessel_k1 spherical_bessel_j0"""
    op = pick_name(rng, names)
    return Node(op, random_in_domain(rng, op))


def make_binary_special(rng: CaseRandom) -> Node:
    op = pick_name(rng, "atan2 copysign hypot logaddexp xlogy xlog1py igamma igammac zeta")
    a, b = random_operands(rng)
    if op[0] in "xiz":
        a, b = 1 + random_positive(rng, a.shape) * rng.choice([1, 3]), random_positive(rng, b.shape)
    return Node(op, a, b)


def make_non_finite(rng: CaseRandom) -> Node:
    op = pick_name(
        rng, "isnan isinf isfinite signbit nan_to_num frac fmin fmax logical_not logical_or"
    )
    x = random_with_non_finite(rng)
    return Node(op, x, x[::-1]) if op in ("fmin", "fmax", "logical_or") else Node(op, x)


def make_composed(rng: CaseRandom) -> Node:
    a, b = random_operands(rng)
    c = random_positive(rng, a.shape)
    return rng.choice(
        [
            Node("rsub", a, b, alpha=pick_or_none(rng, 2)),
            Node("clamp_min", a, min=0.25),
            Node("clamp_max", a, b),
            Node("lerp", a, b, weight=rng.choice([0.25, 0.75])),
            Node(pick_name(rng, "addcmul addcdiv"), a, b, c, value=pick_or_none(rng, 0.5)),
            Node("aten.pow.Scalar", a / 8, self=2.5),
            Node("elu", a, alpha=1.5, scale=0.5, input_scale=2),
            Node("_prelu_kernel", a, c),
            Node("round", a, decimals=rng.randint(-1, 2)),
            Node("native_dropout", a, p=0.5, train=False),
            Node("where", a > 0, b, other=1.5),
        ]
    )


def make_bitwise(rng: CaseRandom) -> Node:
    names = (
        "bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift gcd"
    )
    op, a = (
        pick_name(rng, names),
        rng.next_int_array(rng.next_shape(), pick_name(rng, "int8 uint8 int32")),
    )
    b = rng.next_int_array(a.shape, a.dtype, *([0, 9] if op.endswith("shift") else [1, 100]))
    node = Node(op, a) if op == "bitwise_not" else Node(op, a, b)
    has_minimum = op == "gcd" and a.dtype == np.int8 and bool(np.any(a == -128))
    return node.mark_known_fault("gcd overflows for the lowest integer", has_minimum)


def make_complex(rng: CaseRandom) -> Node:
    z = random_complex(rng, rng.next_shape())
    return rng.choice(
        [
            Node(pick_name(rng, "abs real imag conj angle view_as_real"), z),
            Node(pick_name(rng, "add sub mul div"), z, random_complex(rng, z.shape) + 0.01),
            Node(pick_name(rng, "complex polar"), z.real, z.imag),
            Node("view_as_complex", np.stack([z.real, z.imag], -1)),
        ]
    )


def make_transform(rng: CaseRandom) -> Node:
    return random_fft(rng, "fft ifft rfft irfft hfft ihfft", "dim", "dim")


def make_signal(rng: CaseRandom) -> Node:
    x, length = rng.next_float_array([2, rng.randint(30, 60)]).astype("f4"), rng.randint(8, 20)
    spectrum = random_complex(rng, [2, length // 2 + 1, 5])
    window = random_positive(rng, [rng.randint(length - 2, length)]).astype("f4")
    frames = {
        "n_fft": length,
        "hop_length": rng.randint(2, 5),
        "win_length": len(window),
        "normalized": rng.next_bool(),
    }
    fft = {"dim": rng.choice([[1], [0, 1]]), "normalization": rng.randint(0, 2)}
    return rng.choice(
        [
            Node(
                "stft", x, window, center=rng.next_bool(), return_complex=rng.next_bool(), **frames
            ),
            Node(
                "aten.stft.default",
                x,
                window,
                onesided=rng.next_bool(),
                return_complex=True,
                **frames,
            ),
            Node("istft", spectrum, window, length=pick_or_none(rng, 7), **frames),
            Node("_fft_r2c", x, onesided=rng.next_bool(), **fft),
            Node("_fft_c2c", spectrum, forward=rng.next_bool(), **fft),
            Node("_fft_c2r", spectrum, last_dim_size=length, **fft),
            Node(pick_name(rng, "fftshift ifftshift"), x, dim=pick_or_none(rng, [1])),
        ]
    )


def make_factory(rng: CaseRandom) -> Node:
    x, dtype = rng.next_float_array(random_small_shape(rng)), rng.choice([None, "int32", "bool"])
    return rng.choice(
        [
            Node("aten.full", size=[2, 3], fill_value=rng.choice([2, 0.1]), dtype=dtype),
            Node("aten.scalar_tensor", s=2.5, dtype=dtype),
            Node("full_like", x, fill_value=0.1, dtype=dtype),
            Node(pick_name(rng, "zeros_like ones_like"), x, dtype=dtype),
            Node("fill", x, value=-1.5),
            Node("copy", x, rng.next_int_array(x.shape[-1:], np.int8)),
            Node("sym_size", x, dim=rng.next_axis(x.ndim)),
            Node("sym_numel", x),
            Node("_local_scalar_dense", x.ravel()[:1]),
        ]
    )


def make_aten_view(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    dim, other = rng.next_axis(x.ndim), rng.next_axis(x.ndim)
    return rng.choice(
        [
            Node("t", x),
            Node("unflatten", x, dim=dim, sizes=[rng.randint(1, 3), -1]),
            Node("as_strided", x, size=[2, 3], stride=rng.next_ints(2, 0, 3), storage_offset=1),
            Node("diagonal", x, offset=rng.randint(-2, 2), dim1=dim, dim2=other),
            Node("aten.unfold", x, dimension=dim, size=2, step=rng.randint(1, 3)),
            Node("resize_", x, size=[2, x.size // 3]),
            Node("aten.split", x, split_size=2, dim=dim),
            Node("split_with_sizes", x, split_sizes=[1, x.shape[dim] - 1], dim=dim),
            Node(
                "slice_scatter",
                x,
                -x.take(range(1, x.shape[dim], 2), dim),
                dim=dim,
                start=1,
                step=2,
            ),
            Node("select_scatter", x, -x.take(0, dim), dim=dim, index=-1),
        ]
    )


def make_scatter(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    dim = rng.next_axis(x.ndim)
    indices = rng.next_int_array(x.shape, np.int64, 0, x.shape[dim] - 1)
    distinct = rng.numpy.permutation(x.shape[dim])[:3]
    slices = rng.next_float_array(with_axis_size(x.shape, dim, len(distinct)))
    reduction = {
        "reduce": pick_name(rng, "sum prod mean amax amin"),
        "include_self": rng.next_bool(),
    }
    mask = rng.next_bool_array(x.shape)
    return rng.choice(
        [
            Node(
                "scatter",
                x,
                indices,
                dim=dim,
                value=1.5,
                reduce=rng.choice([None, "add", "multiply"]),
            ),
            Node("scatter_reduce", x, indices, random_positive(rng, x.shape), dim=dim, **reduction),
            Node("index_add", x, distinct // 2, slices, dim=dim, alpha=pick_or_none(rng, 2)),
            Node("index_copy", x, distinct, slices, dim=dim),
            Node("index_fill", x, distinct, dim=dim, value=-2),
            Node("masked_scatter", x, mask, rng.next_float_array(x.shape)),
            Node("masked_select", x, mask),
            Node("nonzero", x * mask),
        ]
    )


def make_advanced_index(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    shape = rng.next_ints(2, 1, 3)
    indices = [
        pick_or_none(
            rng, rng.next_int_array(rng.next_broadcastable_shape(shape), np.int64, -size, size - 1)
        )
        for size in x.shape[: rng.randint(1, x.ndim)]
    ]
    if all(index is None for index in indices):
        indices = [*indices[:-1], rng.next_bool_array(x.shape[len(indices) - 1 :][:2])]
    if rng.next_bool():
        return Node("index", x, indices)
    selected = x[tuple(slice(None) if index is None else index for index in indices)]
    accumulate = rng.next_bool()
    values = rng.next_float_array(selected.shape if accumulate else [])
    return Node("index_put", x, indices, values, accumulate=accumulate)


def make_embedding(rng: CaseRandom) -> Node:
    weight, indices = rng.next_float_array([6, 5]), rng.next_int_array([9], np.int64, 0, 5)
    offsets = np.array([0, *sorted(rng.next_ints(2, 0, 9)), 9])
    mode, padding = rng.randint(0, 2), rng.choice([-1, 2])
    scales = pick_or_none(rng, random_positive(rng, [9])) if mode == 0 else None
    return rng.choice(
        [
            Node("aten.embedding", weight, indices),
            Node(
                "_embedding_bag",
                weight,
                indices,
                offsets,
                scales,
                mode=mode,
                include_last_offset=rng.next_bool(),
                padding_idx=padding,
            ),
            Node(
                "aten.embedding_dense_backward",
                rng.next_float_array([9, 5]),
                indices,
                num_weights=6,
                padding_idx=padding,
                scale_grad_by_freq=rng.next_bool(),
            ),
        ]
    )


def make_statistic(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_shape())
    dim, axes = rng.next_axis(x.ndim), {"dim": rng.next_axes(x.ndim), "keepdim": rng.next_bool()}
    return rng.choice(
        [
            Node(pick_name(rng, "var std var_mean"), x, correction=rng.choice([0, 1, 0.5]), **axes),
            Node(pick_name(rng, "all any"), x > 0, dim=pick_or_none(rng, dim)),
            Node("cumprod", rng.next_uniform_array(x.shape, 0.9, 1.1), dim=dim),
            Node("logcumsumexp", x, dim=dim),
            Node("_safe_softmax", np.where(x > 0, x, -np.inf), dim=dim),
        ]
    )
