"""A node's inputs are MIL's tensors, and its attributes MIL's other constants."""

from typing import Any

import numpy as np
from harness import CaseRandom
from nodes import (
    Node,
    pick_name,
    pick_or_none,
    random_distinct,
    random_f16,
    random_matrices,
    random_operands,
    random_positive,
    random_small_shape,
    with_axis_size,
)


def make_unary(rng: CaseRandom) -> Node:
    names = "abs ceil cos erf floor relu relu6 round sigmoid sign silu sin softplus softsign square tanh"
    if rng.next_bool(0.3):
        return Node(
            pick_name(rng, "exp exp2 inverse log rsqrt sqrt"),
            random_positive(rng, rng.next_shape()),
        )
    return Node(pick_name(rng, names), rng.next_uniform_array(rng.next_shape(), -5, 5))


def make_parametric(rng: CaseRandom) -> Node:
    x, alpha = rng.next_float_array(rng.next_shape(3)), rng.choice([0.5, random_f16(rng, 0.1, 1)])
    paired = pick_name(rng, "clamped_relu clip linear_activation scaled_tanh sigmoid_hard")
    vectors = [rng.next_uniform_array(x.shape[1:2], 0.1, 0.3) for _ in range(2)]
    return rng.choice(
        [
            Node(pick_name(rng, "elu leaky_relu threshold thresholded_relu"), x, alpha=alpha),
            Node(paired, x, alpha=alpha, beta=random_f16(rng, 1, 2)),
            Node("gelu", x, mode=pick_name(rng, "EXACT TANH_APPROXIMATION SIGMOID_APPROXIMATION")),
            Node("prelu", x, vectors[0]),
            Node("softplus_parametric", x, *vectors),
            Node("cast", x, dtype=pick_name(rng, "fp16 fp32 int32 bool")),
        ]
    )


def make_binary(rng: CaseRandom) -> Node:
    a, b = random_operands(rng)
    names = "add sub mul minimum maximum equal not_equal less less_equal greater greater_equal"
    return rng.choice(
        [
            Node(pick_name(rng, names), a, b),
            Node(pick_name(rng, "real_div floor_div mod"), a, random_positive(rng, b.shape)),
            Node("pow", random_positive(rng, a.shape), rng.next_uniform_array(b.shape, -2, 2)),
            Node(pick_name(rng, "logical_and logical_or logical_xor"), a > 0, b > 0),
            Node("select", rng.next_bool_array(a.shape), a, b),
        ]
    )


def make_quantization(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_shape())
    axis = pick_or_none(rng, rng.next_axis(x.ndim))
    scale = rng.next_uniform_array([] if axis is None else [x.shape[axis]], 0.01, 0.1)
    zero = rng.next_int_array(scale.shape, np.int8, -9, 9)
    if rng.next_bool():
        return Node("quantize", x, scale, zero, axis=axis, output_dtype="int8")
    return Node("dequantize", rng.next_int_array(x.shape, np.int8), scale, zero, axis=axis)


def make_reduction(rng: CaseRandom) -> Node:
    op = "reduce_" + pick_name(
        rng, "sum mean max min prod l1_norm l2_norm sum_square log_sum log_sum_exp"
    )
    x = rng.next_uniform_array(
        random_small_shape(rng), 0.9 if op[-4:] in ("prod", "_sum") else -1, 1.1
    )
    return Node(op, x, axes=pick_or_none(rng, rng.next_axes(x.ndim)), keep_dims=rng.next_bool())


def make_along_one_axis(rng: CaseRandom) -> Node:
    x = random_distinct(rng, random_small_shape(rng))
    axis = pick_or_none(rng, rng.next_axis(x.ndim))
    return rng.choice(
        [
            Node(
                pick_name(rng, "reduce_argmax reduce_argmin"),
                x,
                axis=axis,
                keep_dims=rng.next_bool(),
            ),
            Node("topk", x, k=pick_or_none(rng, 2), axis=axis, ascending=rng.next_bool()),
            Node("argsort", x, axis=axis, ascending=pick_or_none(rng, True)),
            Node("cumsum", x, axis=axis, exclusive=rng.next_bool(), reverse=rng.next_bool()),
            Node("softmax", x, axis=axis),
        ]
    )


def make_norm(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_ints(rng.randint(3, 4), 2, 6))
    axes = sorted(rng.sample(range(x.ndim), rng.randint(1, x.ndim)))
    weights = [
        pick_or_none(rng, rng.next_float_array([x.shape[axis] for axis in axes])) for _ in range(2)
    ]
    vectors = [random_positive(rng, x.shape[1:2]) for _ in range(4)]
    return rng.choice(
        [
            Node("layer_norm", x, *weights, axes=axes, epsilon=pick_or_none(rng, 0.015625)),
            Node("batch_norm", x, *vectors),
            Node("instance_norm", x, *vectors[:2]),
            Node("l2_norm", x),
            Node("local_response_norm", x, size=3),
        ]
    )


def _random_window(rng: CaseRandom, axes: int) -> dict[str, Any]:
    kind = pick_name(rng, "valid custom same same_lower")
    pad = rng.next_ints(2 * axes, 0, 1) if kind == "custom" else None
    return {"strides": pick_or_none(rng, rng.next_ints(axes, 1, 3)), "pad_type": kind, "pad": pad}


def make_convolution(rng: CaseRandom) -> Node:
    op, axes, groups = pick_name(rng, "conv conv_transpose"), rng.randint(1, 3), rng.randint(1, 2)
    x = rng.next_float_array([2, 2 * groups, *rng.next_ints(axes, 5, 8)])
    w = rng.next_float_array(
        [*([3 * groups, 2] if op == "conv" else [2 * groups, 3]), *rng.next_ints(axes, 1, 3)]
    )
    window = _random_window(rng, axes) | {"dilations": pick_or_none(rng, rng.next_ints(axes, 1, 2))}
    if op == "conv_transpose" and window["pad_type"] == "same_lower":
        window["pad_type"] = "same"
    return Node(
        op, x, w, pick_or_none(rng, rng.next_float_array([3 * groups])), groups=groups, **window
    )


def make_product(rng: CaseRandom) -> Node:
    transpose_x, transpose_y = rng.next_bool(), rng.next_bool()
    a, b = random_matrices(rng, rng.next_ints(2, 1, 3), transpose_x, transpose_y)
    q, k, v = (rng.next_uniform_array([2, n, 8], -1, 1) for n in (3, 5, 5))
    mask = rng.choice(
        [None, rng.next_bool_array([3, 5]) | (np.arange(5) == 0), rng.next_float_array([3, 5])]
    )
    return rng.choice(
        [
            Node("matmul", a, b, transpose_x=transpose_x, transpose_y=transpose_y),
            Node(
                "linear",
                q,
                rng.next_float_array([4, 8]),
                pick_or_none(rng, rng.next_float_array([4])),
            ),
            Node("scaled_dot_product_attention", q, k, v, mask),
        ]
    )


def make_pool(rng: CaseRandom) -> Node:
    axes = rng.randint(1, 3)
    x, window = rng.next_float_array([1, 2, *rng.next_ints(axes, 4, 9)]), _random_window(rng, axes)
    ceil = not window["pad_type"].startswith("same") and rng.next_bool()
    op = pick_name(rng, "max_pool avg_pool")
    return Node(op, x, kernel_sizes=rng.next_ints(axes, 1, 4), ceil_mode=ceil, **window)


def make_resize(rng: CaseRandom) -> Node:
    x, (height, width) = rng.next_float_array(rng.next_ints(4, 2, 10)), rng.next_ints(2, 1, 12)
    factors = {
        f"scale_factor_{side}": rng.choice([0.5, 0.7, 1.4, 2.0]) for side in ("height", "width")
    }
    target = {"target_size_height": height, "target_size_width": width}
    return rng.choice(
        [
            Node(pick_name(rng, "upsample_bilinear upsample_nearest_neighbor"), x, **factors),
            Node(pick_name(rng, "resize_bilinear resize_nearest_neighbor"), x, **target),
            Node("resize", x, shape=[1, height - 1, width], resized_dims=2),
        ]
    )


def make_blocks(rng: CaseRandom) -> Node:
    x, margins = rng.next_float_array([6, 4, 4, 6]), [[1, 1], [0, 3]]
    mode = pick_name(rng, "constant reflect replicate")
    return rng.choice(
        [
            Node("pad", x, pad=rng.next_ints(4, 0, 3), mode=mode, constant_val=1.5),
            Node("crop", x, crop_height=rng.next_ints(2, 0, 1), crop_width=rng.next_ints(2, 0, 2)),
            Node(pick_name(rng, "depth_to_space space_to_depth"), x, block_size=2),
            Node("pixel_shuffle", x, upscale_factor=2),
            Node("pixel_unshuffle", x, downscale_factor=2),
            Node("space_to_batch", x, block_shape=[2, 3], paddings=margins),
            Node("batch_to_space", x, block_shape=[2, 3], crops=margins),
            Node("sliding_windows", x, axis=rng.next_axis(4), size=3, stride=rng.randint(1, 2)),
        ]
    )


def make_view(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng, 2))
    axis = rng.next_axis(x.ndim)
    return rng.choice(
        [
            Node(pick_name(rng, "identity shape"), x),
            Node("reshape", x, shape=rng.choice([[-1, x.shape[0]], [-1, 0], [1, *[0] * x.ndim]])),
            Node("flatten2d", x, axis=pick_or_none(rng, axis)),
            Node("squeeze", x, axes=pick_or_none(rng, rng.next_axes(x.ndim))),
            Node("expand_dims", x, axes=[rng.next_axis(x.ndim + 1)]),
            Node("transpose", x, perm=rng.next_axes(x.ndim, x.ndim)),
            Node("reverse", x, axes=pick_or_none(rng, rng.next_axes(x.ndim))),
            Node("tile", x, reps=rng.next_ints(x.ndim, 1, 3)),
            Node("band_part", x, lower=rng.randint(-1, 2), upper=rng.randint(-1, 2)),
        ]
    )


def make_cut_and_join(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    axis, begin = rng.next_axis(x.ndim), [rng.randrange(-size, size) for size in x.shape]
    masks = {
        f"{kind}_mask": pick_or_none(rng, rng.next_bool_array([x.ndim], 0.4).tolist())
        for kind in ("begin", "end", "squeeze")
    }
    stride = pick_or_none(rng, [rng.choice([1, 2, -1]) for _ in begin])
    end = rng.next_ints(x.ndim, -6, 6)
    passes_start = np.any(np.less(stride or 1, 0) & np.less(end, np.negative(x.shape)))
    return rng.choice(
        [
            Node(
                "slice_by_index", x, begin=begin, end=end, stride=stride, **masks
            ).mark_known_fault(
                "shape inference stops a backward slice before element 0", bool(passes_start)
            ),
            Node("slice_by_size", x, begin=begin, size=[rng.choice([-1, 1]) for _ in begin]),
            Node("split", x, num_splits=2, axis=axis),
            Node("split", x, split_sizes=[1, x.shape[axis] - 1], axis=axis),
            Node("concat", x, rng.next_float_array(with_axis_size(x.shape, axis, 2)), axis=axis),
            Node("concat", x, -x, 2 * x, axis=axis, interleave=True).mark_known_fault(
                "value inference ignores concat's interleave"
            ),
            Node("stack", x, -x, axis=axis),
        ]
    )


def make_index(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng, 2))
    axis = rng.next_axis(x.ndim)
    indices = rng.next_int_array(with_axis_size(x.shape, axis, 3), np.int32, 0, x.shape[axis] - 1)
    rows = rng.next_int_array([3, 1], np.int32, 0, len(x) - 1)
    return rng.choice(
        [
            Node("gather", x, indices.ravel()[:4], axis=axis),
            Node("gather_along_axis", x, indices, axis=axis),
            Node("gather_nd", x, rows),
            Node(
                "scatter_along_axis", x, np.int32(np.argsort(x, axis)), -x, axis=axis, mode="update"
            ),
            Node("scatter_nd", x, rows, rng.next_float_array([3, *x.shape[1:]])),
        ]
    )


def make_trigonometric(rng: CaseRandom) -> Node:
    op = pick_name(rng, "acos asin atan atanh cosh sinh tan")
    return Node(op, rng.next_uniform_array(rng.next_shape(), -0.95, 0.95))


def make_generated(rng: CaseRandom) -> Node:
    x, value = rng.next_float_array(random_small_shape(rng)), random_f16(rng, -9, 9)
    indices = rng.next_int_array(x.shape, np.int32, 0, 4)
    return rng.choice(
        [
            Node("fill", shape=list(x.shape), value=rng.choice([value, 7])),
            Node("fill_like", x, value=value),
            Node("range_1d", start=rng.randint(-5, 5), end=20, step=rng.randint(1, 4)),
            Node("range_1d", start=2.0, end=-3.0, step=-0.25),
            Node("one_hot", indices, one_hot_vector_size=5, axis=rng.next_axis(x.ndim + 1)),
            Node("non_zero", np.round(x)),
            Node("logical_not", x > 0),
        ]
    )


def make_update(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_ints(rng.randint(2, 4), 2, 6))
    begin, end = [rng.randint(0, 1) for _ in x.shape], [rng.randint(2, 6) for _ in x.shape]
    stride = rng.next_ints(x.ndim, 1, 2)
    update = rng.next_float_array(x[tuple(map(slice, begin, end, stride))].shape)
    lengths = rng.next_int_array([len(x)], np.int32, 0, x.shape[1])
    slices = {"begins": [0, 1], "ends": [1, 0], "end_masks": [False, True]}
    return rng.choice(
        [
            Node("slice_update", x, update, begin=begin, end=end, stride=stride),
            Node("scatter", x, np.int32([1, 0]), x[:2], mode=pick_name(rng, "update add div")),
            Node("reverse_sequence", x, lengths, seq_axis=1, batch_axis=0),
            Node("reshape_like", x.ravel(), x, x, **slices),
        ]
    )


def make_einsum(rng: CaseRandom) -> Node:
    batch, channels, height, inner, width = rng.next_ints(5, 1, 6)
    x = rng.next_float_array([batch, channels, rng.choice([1, height]), inner])
    y = rng.next_float_array([rng.choice([1, batch]), inner, height, width])
    if rng.next_bool():
        return Node("einsum", x[0], y[0], equation="chw,whr->chr")
    return Node("einsum", x, y, equation="nchw,nwhu->nchu")


def make_recurrent(rng: CaseRandom) -> Node:
    op, gate_count = rng.choice([("rnn", 1), ("gru", 3), ("lstm", 4)])
    steps, batch, features, hidden = rng.next_ints(4, 1, 5)
    states = [rng.next_float_array([batch, hidden]) for _ in range(1 + (op == "lstm"))]
    weights = [rng.next_float_array([gate_count * hidden, size]) for size in (features, hidden)]
    options = {"direction": pick_name(rng, "forward reverse"), "output_sequence": rng.next_bool()}
    return Node(op, rng.next_float_array([steps, batch, features]), *states, *weights, **options)


def make_sampling(rng: CaseRandom) -> Node:
    x, (height, width) = rng.next_float_array(rng.next_ints(4, 2, 5)), rng.next_ints(2, 1, 6)
    modes = {
        "sampling_mode": "bilinear",
        "padding_mode": "constant",
        "padding_value": 0.0,
        "coordinates_mode": "normalized_minus_one_to_one",
        "align_corners": True,
    }
    matrices, boxes = rng.next_float_array([len(x), 6]), random_positive(rng, [len(x), 4])
    detections = random_positive(rng, [2, 4, 9]), random_distinct(rng, [2, 3, 9])
    return rng.choice(
        [
            Node("resample", x, rng.next_float_array([len(x), height, width, 2]), **modes),
            Node("affine", x, matrices, output_height=height, output_width=width, **modes),
            Node("crop_resize", x, boxes, target_height=height, target_width=width),
            Node("non_maximum_suppression", *detections, iou_threshold=0.5, max_boxes=height),
            Node("l2_pool", x, kernel_sizes=[2, 2], **_random_window(rng, 2)),
        ]
    )


def make_decompression(rng: CaseRandom) -> Node:
    blocks = rng.next_ints(rng.randint(1, 3), 1, 3)
    shape = [count * rng.randint(1, 4) for count in blocks]
    axis, mask = rng.next_axis(len(shape)), np.uint8(rng.next_bool_array(shape, 0.7))
    data, scale = rng.next_int_array(shape, np.int8), rng.next_uniform_array(blocks, 0.01, 0.1)
    offset = rng.choice([None, rng.next_int_array(blocks, np.int8), rng.next_float_array(blocks)])
    palette_size = 2 ** rng.choice([1, 2, 3, 4, 6, 8])
    indices = rng.next_int_array(shape, np.uint8, 0, palette_size - 1)
    lut = rng.next_float_array([*blocks, palette_size, rng.randint(1, 3)])
    channels = rng.choice([[], [shape[axis]]])
    affine = rng.next_int_array(channels, np.int8), rng.next_uniform_array(channels, 0.01, 0.1)
    return rng.choice(
        [
            Node("constexpr_affine_dequantize", data, *affine, axis=axis),
            Node("constexpr_blockwise_shift_scale", data, scale, offset),
            Node("constexpr_cast", np.float16(scale), output_dtype="fp32"),
            Node("constexpr_lut_to_dense", indices, lut, vector_axis=axis),
            Node("constexpr_lut_to_sparse", mask, indices[mask == 1], lut, vector_axis=axis),
            Node("constexpr_sparse_blockwise_shift_scale", mask, data[mask == 1], scale, offset),
            Node("constexpr_sparse_to_dense", rng.next_float_array([mask.sum()]), mask),
        ]
    )


def make_packed_decompression(rng: CaseRandom) -> Node:
    """The forms of iOS 16."""
    shape, bit_width = random_small_shape(rng), rng.choice([1, 2, 4, 6, 8])
    mask = rng.next_bool_array(shape, 0.7)
    indices = rng.next_int_array([(mask.size * bit_width + 7) // 8], np.uint8)
    packed_mask = np.packbits(mask.ravel(), bitorder="little")
    return rng.choice(
        [
            Node(
                "constexpr_lut_to_dense", indices, rng.next_float_array([2**bit_width]), shape=shape
            ),
            Node(
                "constexpr_sparse_to_dense",
                rng.next_float_array([mask.sum()]),
                packed_mask,
                shape=shape,
            ),
        ]
    )
