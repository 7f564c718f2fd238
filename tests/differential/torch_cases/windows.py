"""Convolutions, matrix products, attention, pooling, resizing and padding."""

from harness import Array, CaseRandom
from nodes import Node, pick_name, pick_or_none, random_f16, random_matrices


def _random_images(rng: CaseRandom, axes: int, channels: int = 0, batched: bool = False) -> Array:
    batch = rng.next_ints(batched or rng.next_bool(0.8), 1, 2)
    spatial_dims = rng.next_ints(axes, 1, 12 if axes < 3 else 6)
    return rng.next_float_array([*batch, channels or rng.randint(1, 4), *spatial_dims])


def make_convolution(rng: CaseRandom) -> Node:
    axes, groups, (in_channels, out_channels) = (
        rng.randint(1, 3),
        rng.randint(1, 3),
        rng.next_ints(2, 1, 9),
    )
    x, taps = _random_images(rng, axes, groups * in_channels), rng.next_ints(axes, 1, 4)
    bias = pick_or_none(rng, rng.next_float_array([groups * out_channels]))
    options = {
        name: pick_or_none(rng, rng.next_ints(axes, 1, 3))
        for name in ("stride", "dilation", "padding")
    }
    if rng.next_bool():
        w, extra = (
            rng.next_float_array([groups * in_channels, out_channels, *taps]),
            pick_or_none(rng, rng.next_ints(axes, 0, 1)),
        )
        op = f"conv_transpose{axes}d"
        return Node(op, x, w, bias, groups=groups, output_padding=extra, **options)
    options["padding"] = rng.choice([options["padding"], "same", "valid"])
    w = rng.next_float_array([groups * out_channels, in_channels, *taps])
    return Node(f"conv{axes}d", x, w, bias, groups=groups, **options)


def make_product(rng: CaseRandom) -> Node:
    a, b = random_matrices(rng, rng.next_ints(rng.randint(0, 2), 1, 3), False, False)
    op = pick_name(rng, "matmul linear mm bmm addmm baddbmm")
    if op == "linear":
        return Node(
            op,
            a,
            rng.next_float_array([7, a.shape[-1]]),
            pick_or_none(rng, rng.next_float_array([7])),
        )
    if op in ("addmm", "baddbmm"):
        added = rng.next_float_array(rng.next_broadcastable_shape([a.shape[-2], b.shape[-1]]))
        return Node(
            op, added, a, b, alpha=pick_or_none(rng, 0.75), beta=rng.choice([None, 0, -1.5])
        )
    return Node(op, a, b)


def make_attention(rng: CaseRandom) -> Node:
    kv_heads, group_size, queries, keys = *rng.next_ints(2, 1, 2), *rng.next_ints(2, 1, 12)
    size = rng.choice([4, 16, 64])
    q = rng.next_uniform_array([2, kv_heads * group_size, queries, size], -2, 2)
    k, v = (
        rng.next_uniform_array([2, kv_heads, keys, size], -2, 2),
        rng.next_float_array([2, kv_heads, keys, size]),
    )
    mask = rng.choice(
        [
            None,
            rng.next_bool_array([queries, keys], 0.7),
            rng.next_float_array([2, 1, queries, keys]),
        ]
    )
    options = {"is_causal": mask is None and rng.next_bool(), "scale": pick_or_none(rng, 0.25)}
    return Node("scaled_dot_product_attention", q, k, v, mask, enable_gqa=True, **options)


def make_patches(rng: CaseRandom) -> Node:
    names = ("kernel_size", "stride", "dilation", "padding")
    options = {name: rng.next_ints(2, 1, 3) for name in names}
    if rng.next_bool():
        return Node("unfold", _random_images(rng, 2), **options)
    spatial_dims, positions = rng.next_ints(2, 3, 9), 1
    for size, k, s, d, p in zip(spatial_dims, *options.values(), strict=True):
        positions *= max((size + 2 * p - d * (k - 1) - 1) // s + 1, 1)
    taps = options["kernel_size"][0] * options["kernel_size"][1]
    return Node(
        "fold", rng.next_float_array([2, 2 * taps, positions]), output_size=spatial_dims, **options
    )


def make_pool(rng: CaseRandom) -> Node:
    axes = rng.randint(1, 3)
    x, kernel = _random_images(rng, axes), rng.next_ints(axes, 1, 4)
    options = {
        "kernel_size": kernel,
        "stride": pick_or_none(rng, rng.next_ints(axes, 1, 3)),
        "padding": [rng.randint(0, taps // 2) for taps in kernel],
        "ceil_mode": rng.next_bool(),
    }
    if rng.next_bool():
        return Node(f"max_pool{axes}d", x, return_indices=rng.next_bool(), **options)
    divisor = pick_or_none(rng, 3) if axes > 1 else None
    counts = pick_or_none(rng, False)
    return Node(
        f"avg_pool{axes}d", x, count_include_pad=counts, divisor_override=divisor, **options
    )


def make_dilated_pool(rng: CaseRandom) -> Node:
    x, (kernel, dilation) = rng.next_float_array([2, 11, 12]), rng.next_ints(2, 2, 3)
    return Node("max_pool2d", x, kernel_size=kernel, dilation=dilation, ceil_mode=rng.next_bool())


def make_adaptive_pool(rng: CaseRandom) -> Node:
    axes, kind = rng.randint(1, 3), pick_name(rng, "max avg")
    options = {"output_size": rng.next_ints(axes, 1, 7), "return_indices": kind == "max" or None}
    return Node(f"adaptive_{kind}_pool{axes}d", _random_images(rng, axes), **options)


def make_interpolate(rng: CaseRandom) -> Node:
    mode = pick_name(rng, "nearest nearest-exact area linear bilinear bilinear trilinear bicubic")
    axes = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}.get(mode, rng.randint(1, 3))
    options = {"align_corners": pick_or_none(rng, rng.next_bool()), "antialias": rng.next_bool(0.3)}
    if rng.next_bool():
        options["size"] = rng.next_ints(axes, 1, 17)
    else:
        options["scale_factor"] = [rng.choice([0.5, 1, 1.5, 2, 3, 0.7, 2.3]) for _ in range(axes)]
        options["recompute_scale_factor"] = pick_or_none(rng, True)
    return Node("interpolate", _random_images(rng, axes, batched=True), mode=mode, **options)


def make_grid_sample(rng: CaseRandom) -> Node:
    axes = rng.randint(2, 3)
    x = _random_images(rng, axes, batched=True)
    return Node(
        "grid_sample",
        x,
        rng.next_uniform_array([len(x), *rng.next_ints(axes, 1, 4), axes], -1.4, 1.4),
        mode=pick_name(rng, "bilinear nearest bicubic"),
        padding_mode=pick_name(rng, "zeros border reflection"),
        align_corners=rng.next_bool(),
    )


def make_pad(rng: CaseRandom) -> Node:
    axes, mode = rng.randint(1, 3), pick_name(rng, "constant reflect replicate circular")
    value = random_f16(rng, -2, 2) if mode == "constant" else None
    x, pads = _random_images(rng, axes), rng.next_ints(2 * axes, -1, 3)
    pairs = zip(x.shape[::-1], pads[::2], pads[1::2], strict=False)
    exceeds_cropped_size = any(max(pair) > size + min(*pair, 0) for size, *pair in pairs)
    known_fault = "circular padding longer than what a crop leaves is not written"
    return Node("pad", x, pad=pads, mode=mode, value=value).mark_known_fault(
        known_fault, exceeds_cropped_size and mode == "circular"
    )


def make_shuffle(rng: CaseRandom) -> Node:
    factor, batch = rng.randint(1, 3), rng.next_ints(rng.randint(0, 2), 1, 2)
    if rng.next_bool():
        x = rng.next_float_array([*batch, 2 * factor**2, 3, 4])
        return Node("pixel_shuffle", x, upscale_factor=factor)
    x = rng.next_float_array([*batch, 2, 2 * factor, 3 * factor])
    return Node("pixel_unshuffle", x, downscale_factor=factor)
