"""TFLite builtins that TensorFlow lacks or defines differently."""

import math
from typing import Any

import numpy as np
from harness import CaseRandom, UnsupportedCaseError
from nodes import (
    Node,
    i32,
    pick_name,
    pick_or_none,
    random_f16,
    random_positive,
    random_small_shape,
)


def _random_window(rng: CaseRandom, letters: str = "hw", dilated: bool = False) -> dict[str, Any]:
    options: dict[str, Any] = {f"stride_{letter}": rng.randint(1, 3) for letter in letters}
    if dilated:
        options |= {f"dilation_{letter}_factor": rng.randint(1, 2) for letter in letters}
    return {**options, "padding": pick_name(rng, "SAME VALID")}


def make_activation(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_shape())
    return rng.choice(
        [
            Node(pick_name(rng, "RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH"), x),
            Node("LEAKY_RELU", x, alpha=random_f16(rng, 0.01, 1)),
            Node("PRELU", x, rng.next_uniform_array(x.shape[-1:], 0.05, 1)),
        ]
    )


def make_conversion(rng: CaseRandom) -> Node:
    return Node(pick_name(rng, "QUANTIZE DEQUANTIZE"), rng.next_float_array(rng.next_shape()))


def make_cast(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_shape())
    return Node("CAST", x, out_data_type=pick_name(rng, "int32 int64 bool float16"))


def make_rows(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_shape(4))
    local = {
        "radius": rng.randint(0, 3),
        "bias": 1.5,
        "alpha": 0.25,
        "beta": random_f16(rng, 0.3, 1),
    }
    return rng.choice(
        [
            Node("SOFTMAX", x, beta=rng.choice([1, 1, 0.5, 2.5])),
            Node("L2_NORMALIZATION", x),
            Node("LOCAL_RESPONSE_NORMALIZATION", x, **local),
            Node("EMBEDDING_LOOKUP", i32(rng.next_ints(3, 0, len(x) - 1)), x),
        ]
    )


def make_convolution(rng: CaseRandom) -> Node:
    groups, (in_channels, out_channels) = rng.choice([1, 1, 2]), rng.next_ints(2, 1, 9)
    x = rng.next_float_array([rng.randint(1, 2), *rng.next_ints(2, 5, 12), groups * in_channels])
    w = rng.next_float_array([groups * out_channels, *rng.next_ints(2, 1, 3), in_channels])
    return Node(
        "CONV_2D", x, w, rng.next_float_array([len(w)]), **_random_window(rng, dilated=True)
    )


def make_depthwise_convolution(rng: CaseRandom) -> Node:
    channels, multiplier = rng.randint(1, 9), rng.randint(1, 3)
    x = rng.next_float_array([rng.randint(1, 2), *rng.next_ints(2, 5, 12), channels])
    w = rng.next_float_array([1, *rng.next_ints(2, 1, 3), channels * multiplier])
    bias, window = rng.next_float_array(w.shape[3:]), _random_window(rng, dilated=True)
    return Node("DEPTHWISE_CONV_2D", x, w, bias, depth_multiplier=multiplier, **window)


def make_convolution_3d(rng: CaseRandom) -> Node:
    x, w = (
        rng.next_float_array([2, *rng.next_ints(3, 5, 7), 3]),
        rng.next_float_array([*rng.next_ints(3, 1, 3), 3, 4]),
    )
    return Node(
        "CONV_3D", x, w, rng.next_float_array([4]), **_random_window(rng, "dhw", dilated=True)
    )


def make_transposed_convolution(rng: CaseRandom) -> Node:
    letters, (in_channels, out_channels) = pick_name(rng, "hw hw dhw"), rng.next_ints(2, 1, 9)
    window, sizes, taps = (
        _random_window(rng, letters),
        rng.next_ints(len(letters), 4, 9),
        rng.next_ints(len(letters), 1, 4),
    )
    spatial_dims = [
        (size - (k if window["padding"] == "VALID" else 1)) // window[f"stride_{letter}"] + 1
        for size, k, letter in zip(sizes, taps, letters, strict=True)
    ]
    flat = letters == "hw"
    w = rng.next_float_array(
        [out_channels, *taps, in_channels] if flat else [*taps, out_channels, in_channels]
    )
    inputs = (
        i32([2, *sizes, out_channels]),
        w,
        rng.next_float_array([2, *spatial_dims, in_channels]),
        rng.next_float_array([out_channels]),
    )
    return Node("TRANSPOSE_CONV" if flat else "CONV_3D_TRANSPOSE", *inputs, **window)


def make_fully_connected(rng: CaseRandom) -> Node:
    in_channels, out_channels = rng.choice([1, 7, 32, 300]), rng.randint(1, 20)
    x, w = (
        rng.next_float_array([*rng.next_ints(rng.randint(1, 2), 1, 4), in_channels]),
        rng.next_float_array([out_channels, in_channels]),
    )
    options = {"keep_num_dims": rng.next_bool(), "asymmetric_quantize_inputs": rng.next_bool()}
    return Node(
        "FULLY_CONNECTED", x, w, pick_or_none(rng, rng.next_float_array([out_channels])), **options
    )


def make_pool(rng: CaseRandom) -> Node:
    op, (height, width) = pick_name(rng, "MAX AVERAGE L2") + "_POOL_2D", rng.next_ints(2, 1, 4)
    x = rng.next_float_array([2, *rng.next_ints(2, 4, 12), rng.randint(1, 9)])
    return Node(op, x, filter_height=height, filter_width=width, **_random_window(rng))


def make_densify(rng: CaseRandom) -> Node:
    """Encodes a random sparse tensor in a random traversal order, with or without blocks."""
    grid = rng.next_ints(rng.randint(1, 3), 1, 5)
    block_map = sorted(rng.sample(range(len(grid)), rng.randint(0, len(grid))))
    blocks = rng.next_ints(len(block_map), 1, 3)
    shape = list(grid)
    for axis, block in zip(block_map, blocks, strict=True):
        shape[axis] *= block
    order = rng.sample(range(len(grid)), len(grid))
    dense_size = [grid[axis] * rng.next_bool() for axis in order]
    count, metadata = 1, []
    for axis, size in zip(order, dense_size, strict=True):
        if size:
            count *= size
            continue
        stored = rng.next_bool_array([count, grid[axis]], 0.6)
        metadata += [i32([0, *np.cumsum(stored.sum(1))]), i32(np.nonzero(stored)[1])]
        count = len(metadata[-1])
    if count == 0:
        raise UnsupportedCaseError("a constant needs a buffer that is not empty")
    return Node(
        "DENSIFY",
        rng.next_float_array([count * math.prod(blocks)]),
        *metadata,
        shape=shape,
        traversal_order=[*order, *range(len(grid), len(grid) + len(blocks))],
        block_map=block_map,
        dense_size=dense_size + blocks,
    )


def make_lookup(rng: CaseRandom) -> Node:
    table = rng.next_float_array(random_small_shape(rng, 2, 3))
    keys = i32(sorted(rng.sample(range(-4, 9), len(table))))
    indices = i32(np.argwhere(rng.next_bool_array([3, 2, 4]) | (np.arange(4) == 0)))
    sparse_inputs = (
        rng.next_int_array([len(indices)], np.int32, 0, len(table) - 1),
        indices,
        i32([4, 2, 4]),
        random_positive(rng, [len(indices)]),
    )
    combiner = pick_name(rng, "SUM MEAN SQRTN")
    return rng.choice(
        [
            Node("HASHTABLE_LOOKUP", i32(rng.next_ints(5, -4, 9)), keys, table),
            Node("EMBEDDING_LOOKUP_SPARSE", *sparse_inputs, table, combiner=combiner),
        ]
    )


def make_slice_update(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    update = rng.next_float_array([rng.randint(1, size) for size in x.shape])
    return Node("DYNAMIC_UPDATE_SLICE", x, update, i32(rng.next_ints(x.ndim, -1, 5)))


def make_stablehlo(rng: CaseRandom) -> Node:
    x, scalar = (
        rng.next_float_array(rng.next_ints(rng.randint(1, 3), 3, 7)),
        rng.next_float_array([]),
    )
    integers = rng.next_int_array(x.shape, np.int32), rng.next_int_array(x.shape, np.int32, 0, 31)
    pads = {f"edge_padding_{side}": rng.next_ints(x.ndim, -1, 2) for side in ("low", "high")}
    window = [i32(rng.next_ints(x.ndim, 1, 2)).astype(np.int64) for _ in range(3)]
    function = pick_name(rng, "ADD MUL MINIMUM MAXIMUM")
    return rng.choice(
        [
            Node(
                "STABLEHLO_" + pick_name(rng, "ADD MULTIPLY MAXIMUM MINIMUM"),
                x,
                rng.next_float_array(x.shape),
            ),
            Node("STABLEHLO_" + pick_name(rng, "AND SHIFT_LEFT"), *integers),
            Node("STABLEHLO_PAD", x, scalar, interior_padding=rng.next_ints(x.ndim, 0, 2), **pads),
            Node("DILATE", x, i32(rng.next_ints(x.ndim, 1, 3)), scalar),
            Node("REDUCE_WINDOW", x, scalar, *window, reduce_function=function),
        ]
    )


def make_stablehlo_gather(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng, 2, 3))
    # The kernel crashes if one of its lists is empty.
    collapsed = sorted(rng.sample(range(x.ndim), rng.randint(1, x.ndim - 1)))
    index_map = rng.sample(range(x.ndim), rng.randint(1, x.ndim))
    index_shape = rng.next_ints(rng.randint(1, 2), 1, 3)
    offset_count = x.ndim - len(collapsed)
    offset_dims = sorted(rng.sample(range(len(index_shape) + offset_count), offset_count))
    vector_axis = rng.randint(0, len(index_shape))
    index_shape.insert(vector_axis, len(index_map))
    return Node(
        "STABLEHLO_GATHER",
        x,
        rng.next_int_array(index_shape, np.int32, 0, 6),
        offset_dims=offset_dims,
        collapsed_slice_dims=collapsed,
        start_index_map=index_map,
        index_vector_dim=vector_axis,
        slice_sizes=[1 if i in collapsed else rng.randint(1, n) for i, n in enumerate(x.shape)],
    )


def make_fake_quantization(rng: CaseRandom) -> Node:
    limits = {"min": -random_f16(rng, 0, 2), "max": random_f16(rng, 1, 3)}
    x = rng.next_float_array(rng.next_shape())
    return Node("FAKE_QUANT", x, num_bits=rng.randint(4, 12), **limits)


def make_large_resize(rng: CaseRandom) -> Node:
    """The coordinates of the integer kernels drift along a long axis."""
    flag = rng.choice([{}, {"align_corners": True}, {"half_pixel_centers": True}])
    x = rng.next_float_array([1, 2, rng.randint(20, 90), 2])
    return Node("RESIZE_BILINEAR", x, i32([3, rng.randint(50, 200)]), **flag)
