"""Node generators for ggml, which aborts on unsupported arguments, so all nodes must be valid."""

import numpy as np
from harness import CaseRandom
from nodes import (
    Node,
    pick_name,
    pick_or_none,
    random_distinct,
    random_f16,
    random_positive,
    random_small_shape,
    with_axis_size,
)

from ggml_cases.inputs import make_numbered_attributes, random_f32


def make_unary(rng: CaseRandom) -> Node:
    names = (
        "abs ceil cos elu expm1 floor gelu gelu_erf gelu_quick hardsigmoid hardswish neg relu round sgn"
        " sigmoid silu sin softplus sqr step tanh trunc"
    )
    if rng.next_bool(0.15):
        return Node(pick_name(rng, "exp log sqrt"), random_positive(rng, rng.next_shape()))
    return Node(pick_name(rng, names), rng.next_float_array(rng.next_shape()))


def make_parametric(rng: CaseRandom) -> Node:
    x, number = random_f32(rng, rng.next_shape()), random_f16(rng, 0.1, 2)
    return rng.choice(
        [
            Node("leaky_relu", x, negative_slope=number, inplace=False),
            Node("clamp", x, min=-0.5, max=number),
            Node("scale", x, s=number),
            Node("scale_bias", x, s=number, b=-0.75),
            Node("swiglu_oai", x, random_f32(rng, x.shape), alpha=1.703125, limit=number),
            Node("swiglu_clamp", x, random_f32(rng, x.shape), limit=number),
            Node("xielu", x, alpha_n=number - 1, alpha_p=0.25, beta=0.5, eps=-(2**-20)),
            Node("fill", x, c=number),
            Node("add_cast", x.astype(np.float16), random_f32(rng, x.shape), type="f32"),
            Node("cast", x, type="f16"),
            Node("cpy", x, np.zeros(x.size, np.float16)),
        ]
    )


def make_gated(rng: CaseRandom) -> Node:
    op, shape = (
        pick_name(rng, "reglu geglu geglu_erf geglu_quick swiglu"),
        [*rng.next_shape(1, 3), 6],
    )
    if rng.next_bool():
        return Node(op + "_split", rng.next_float_array(shape), rng.next_float_array(shape))
    return Node(op + rng.choice(["", "_swapped"]), rng.next_float_array(shape))


def make_binary(rng: CaseRandom) -> Node:
    b = random_positive(rng, random_small_shape(rng, 4))
    a = rng.next_float_array([size * rng.randint(1, 3) for size in b.shape])
    return Node(pick_name(rng, "add sub mul div"), a, b)


def make_rows(rng: CaseRandom) -> Node:
    x, eps = (
        random_f32(rng, [*rng.next_shape(1, 3), rng.choice([3, 8, 37])]),
        rng.choice([1e-6, 1e-3]),
    )
    ranked = random_distinct(rng, rng.next_ints(2, 2, 9)).astype(np.float32)
    return rng.choice(
        [
            Node(pick_name(rng, "sum sum_rows mean cumsum soft_max"), x),
            Node(pick_name(rng, "norm rms_norm l2_norm"), x, eps=eps),
            Node(
                "group_norm",
                random_f32(rng, [2, 7, 3, 5]),
                n_groups=rng.choice([1, 2, 3, 7]),
                eps=eps,
            ),
            Node("argmax", ranked),
            Node("argsort", ranked, order=pick_name(rng, "asc desc")),
            Node("argsort_top_k", ranked, k=2),
            Node("top_k", rng.choice([ranked, x]), k=2),
        ]
    )


def make_rope(rng: CaseRandom) -> Node:
    mode, size, tokens = (
        rng.choice([0, 0, 2, 2, 8, 24, 40]),
        rng.choice([16, 64, 128]),
        rng.randint(1, 5),
    )
    x, multi = rng.next_float_array([rng.randint(1, 2), tokens, 3, size]), mode >= 8
    positions = rng.next_int_array(
        [tokens * (4 if multi else 1)], np.int32, 0, rng.choice([9, 500, 8000])
    )
    n_dims = size // 2 if mode == 24 or rng.next_bool(0.3) else size
    if not multi and rng.next_bool(0.3):
        return Node("rope", x, positions, n_dims=n_dims, mode=mode)
    return Node(
        ("rope_multi" if multi else "rope_ext") + rng.choice(["", "", "_back"]),
        x,
        positions,
        pick_or_none(rng, rng.numpy.uniform(1, 4, size // 2).astype(np.float32)),
        n_dims=n_dims,
        sections=[size // 8, size // 8, size // 16, rng.randint(0, 1)] if multi else None,
        mode=mode,
        n_ctx_orig=4096,
        freq_base=rng.choice([1e4, 5e5]),
        freq_scale=rng.choice([1.0, 0.25]),
        ext_factor=rng.choice([0.0, 1.0, 0.75]),
        attn_factor=rng.choice([1.0, 1.25]),
        beta_fast=32.0,
        beta_slow=1.0,
        truncate=pick_or_none(rng, False),
        n_offs=None if mode == 24 else pick_or_none(rng, size - n_dims),
    )


def _random_window(rng: CaseRandom, axes: int) -> dict[str, float]:
    window = {}
    for prefix, min_value in (("s", 1), ("p", 0), ("d", 1)):
        window |= make_numbered_attributes(prefix, rng.next_ints(axes, min_value, 2))
    return window


def make_convolution(rng: CaseRandom) -> Node:
    op = pick_name(rng, "conv_1d conv_2d conv_2d_direct conv_2d_dw conv_2d_dw_direct im2col")
    axes, (in_channels, out_channels) = 1 if op == "conv_1d" else 2, rng.next_ints(2, 1, 6)
    x = random_f32(rng, [rng.randint(1, 2), in_channels, *rng.next_ints(axes, 5, 11)])
    w = rng.next_float_array(
        [
            *([in_channels, 1] if "dw" in op else [out_channels, in_channels]),
            *rng.next_ints(axes, 1, 3),
        ]
    )
    window = _random_window(rng, axes)
    if op == "im2col":
        return Node(
            op, w.astype(np.float16), x, **window, is_2D=True, dst_type=pick_name(rng, "f16 f32")
        )
    dtype = {"conv_2d_dw_direct": np.float32, "conv_2d_direct": rng.dtype}.get(op, np.float16)
    return Node(op, w.astype(dtype), x, **window)


def make_convolution_1d(rng: CaseRandom) -> Node:
    op, channels = pick_name(rng, "conv_1d_ph conv_1d_dw conv_1d_dw_ph"), rng.randint(1, 6)
    x = random_f32(rng, [1 if "dw" in op else 2, channels, rng.randint(5, 20)])
    w = rng.next_float_array([*([channels, 1] if "dw" in op else [3, channels]), rng.randint(1, 3)])
    padding = None if op.endswith("ph") else rng.randint(0, 2)
    return Node(op, w.astype(np.float16), x, s0=rng.randint(1, 2), p0=padding, d0=rng.randint(1, 2))


def make_convolution_3d(rng: CaseRandom) -> Node:
    batch, in_channels, out_channels = rng.next_ints(3, 1, 3)
    x = random_f32(rng, [batch * in_channels, *rng.next_ints(3, 3, 5)])
    w = rng.next_float_array([out_channels * in_channels, *rng.next_ints(3, 1, 2)])
    window = _random_window(rng, 3)
    sizes = {"n_channels": in_channels, "n_batch": batch, "n_channels_out": out_channels}
    return rng.choice(
        [
            Node("conv_3d", w.astype(np.float16), x, IC=in_channels, **window),
            Node("im2col_3d", w.astype(np.float16), x, IC=in_channels, **window, dst_type="f16"),
            Node("conv_3d_direct", w, x, **window, **sizes),
        ]
    )


def make_signal(rng: CaseRandom) -> Node:
    channels, taps, tokens = rng.randint(1, 9), rng.randint(3, 5), rng.randint(1, 9)
    columns = rng.next_float_array([tokens, channels * taps])
    history = random_f32(rng, [2, channels, tokens + taps - 1])
    timesteps = rng.numpy.uniform(0, 1000, tokens).astype(np.float32)
    return rng.choice(
        [
            Node("col2im_1d", columns, s0=rng.randint(1, 4), oc=channels, p0=rng.randint(0, 1)),
            Node("ssm_conv", history, random_f32(rng, [channels, taps])),
            Node("timestep_embedding", timesteps, dim=rng.choice([7, 32, 320]), max_period=10000),
            Node("arange", start=rng.uniform(-3, 3), stop=9.0, step=rng.choice([0.1, 1.0, 0.3])),
        ]
    )


def make_transposed_convolution(rng: CaseRandom) -> Node:
    axes, (in_channels, out_channels), stride = (
        rng.randint(1, 2),
        rng.next_ints(2, 1, 6),
        rng.randint(1, 3),
    )
    w, x = (
        rng.next_float_array([in_channels, out_channels, *rng.next_ints(axes, 1, 4)]),
        random_f32(rng, [in_channels, *rng.next_ints(axes, 1, 7)]),
    )
    if axes == 1:
        return Node("conv_transpose_1d", w, x, s0=stride, p0=0, d0=1)
    return Node("conv_transpose_2d_p0", w.astype(np.float16), x, stride=stride)


def make_pool(rng: CaseRandom) -> Node:
    x, kind = random_f32(rng, [2, 3, *rng.next_ints(2, 4, 11)]), pick_name(rng, "max avg")
    window = make_numbered_attributes("k", rng.next_ints(2, 2, 4)) | make_numbered_attributes(
        "s", rng.next_ints(2, 1, 3)
    )
    if rng.next_bool():
        return Node("pool_1d", x, op=kind, k0=window["k0"], s0=window["s0"], p0=rng.randint(0, 1))
    return Node("pool_2d", x, op=kind, **window, p0=rng.choice([0.0, 0.5, 1.0]), p1=1.0)


def make_interpolate(rng: CaseRandom) -> Node:
    x, mode = random_f32(rng, rng.next_ints(4, 2, 7)), pick_name(rng, "nearest bilinear bicubic")
    flag = rng.choice([{}, {"align_corners": True}, {"antialias": mode == "bilinear"}])
    if rng.next_bool(0.3):
        return Node("upscale", x, scale_factor=rng.randint(2, 3), mode=mode, **flag)
    return Node(
        "interpolate",
        x,
        **make_numbered_attributes("ne", rng.next_ints(2, 1, 13) + rng.next_ints(2, 1, 4)),
        mode=mode,
        **flag,
    )


def make_movement(rng: CaseRandom) -> Node:
    x, dim = random_f32(rng, rng.next_ints(4, 2, 5)), rng.randrange(4)
    sides = {f"{side}p{number}": rng.randint(0, 2) for number in range(4) for side in "lr"}
    larger = [size * rng.randint(1, 2) for size in x.shape]
    return rng.choice(
        [
            Node(pick_name(rng, "cont dup transpose"), x),
            Node("permute", x, **make_numbered_attributes("axis", rng.sample(range(4), 4))),
            Node("reshape", x, x.T),
            Node("reshape_4d", x, **make_numbered_attributes("ne", x.shape)),
            Node("cont_4d", x, **make_numbered_attributes("ne", x.shape)),
            Node("repeat", x, random_f32(rng, larger)),
            Node("repeat_4d", x, **make_numbered_attributes("ne", larger[::-1])),
            Node("concat", x, random_f32(rng, with_axis_size(x.shape, 3 - dim, 3)), dim=dim),
            Node("get_rows", x, rng.next_int_array([*x.shape[:2], 3], np.int32, 0, 1)),
            Node("roll", x, **make_numbered_attributes("shift", rng.next_ints(4, -1, 1))),
            Node(
                pick_name(rng, "pad pad_circular"),
                x,
                **make_numbered_attributes("p", rng.next_ints(4, 0, 2)),
            ),
            Node(pick_name(rng, "pad_ext pad_ext_circular"), x, **sides),
            Node("pad_reflect_1d", x, **make_numbered_attributes("p", rng.next_ints(2, 0, 1))),
        ]
    )


def make_matrix(rng: CaseRandom) -> Node:
    x = random_f32(rng, [*rng.next_ints(2, 1, 3), *[rng.randint(1, 9)] * 2])
    return rng.choice(
        [
            Node("diag", x[:, :, :1]),
            Node("tri", x, type=pick_name(rng, "upper_diag upper lower_diag lower")),
        ]
    )


def make_view_update(rng: CaseRandom) -> Node:
    a = random_f32(rng, rng.next_ints(4, 2, 5))
    start = rng.next_ints(4, 0, 1)
    b = random_f32(rng, [rng.randint(1, size - 1) for size in a.shape])
    strides = {f"nb{3 - axis}": a.strides[axis] for axis in (2, 1, 0)}
    return Node(pick_name(rng, "set acc"), a, b, **strides, offset=int(np.dot(start, a.strides)))


def make_windows(rng: CaseRandom) -> Node:
    (height, width, channels), size = rng.next_ints(3, 1, 7), rng.randint(1, 4)
    windows = random_f32(rng, [-(-height // size) * -(-width // size), size, size, channels])
    table = rng.next_float_array([2 * size - 1, channels]).astype(np.float16)
    scores = random_f32(rng, [channels, height * width, size * size])
    biases = [random_f32(rng, [channels, height, width, size]) for _ in range(2)]
    return rng.choice(
        [
            Node("win_part", random_f32(rng, [height, width, channels]), w=size),
            Node("win_unpart", windows, w0=width, h0=height, w=size),
            Node("get_rel_pos", table, qh=size, kh=size),
            Node("add_rel_pos", scores, *biases),
        ]
    )
