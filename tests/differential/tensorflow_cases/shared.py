"""The operators that TFLite has too."""

import numpy as np
from harness import CaseRandom
from nodes import (
    Node,
    i32,
    pick_name,
    random_distinct,
    random_matrices,
    random_operands,
    random_positive,
    random_small_shape,
    with_axis_size,
)


def make_unary(rng: CaseRandom) -> Node:
    names = "Abs Ceil Cos Elu Floor Neg Relu Relu6 Round Sigmoid Sign Sin Square Tanh"
    return Node(pick_name(rng, names), rng.next_float_array(rng.next_shape()))


def make_of_positives(rng: CaseRandom) -> Node:
    return Node(pick_name(rng, "Exp Log Rsqrt Sqrt"), random_positive(rng, rng.next_shape()))


def make_gelu(rng: CaseRandom) -> Node:
    return Node("gelu", rng.next_float_array(rng.next_shape()), approximate=rng.next_bool())


def make_binary(rng: CaseRandom) -> Node:
    return Node(
        pick_name(rng, "AddV2 Sub Mul Maximum Minimum SquaredDifference"), *random_operands(rng)
    )


def make_quotient(rng: CaseRandom) -> Node:
    op, (a, b) = pick_name(rng, "Div FloorDiv FloorMod Pow"), random_operands(rng)
    if op == "Pow":
        return Node(op, random_positive(rng, a.shape), rng.next_uniform_array(b.shape, -2, 2))
    b = np.copysign(1 + random_positive(rng, b.shape), b)
    return Node(op, i32(9 * a), i32(b)) if rng.next_bool(0.3) else Node(op, a, b)


def make_logic(rng: CaseRandom) -> Node:
    a, b = random_operands(rng)
    return rng.choice(
        [
            Node(pick_name(rng, "Equal NotEqual Less LessEqual Greater GreaterEqual"), a, b),
            Node(pick_name(rng, "LogicalAnd LogicalOr"), a > 0, b > 0),
            Node("LogicalNot", a > 0),
            Node(
                pick_name(rng, "Any All"),
                a > 0,
                i32(rng.next_axes(a.ndim)),
                keep_dims=rng.next_bool(),
            ),
            Node("SelectV2", rng.next_bool_array(a.shape), a, b),
            Node("Select", rng.next_bool_array(a.shape[: rng.choice([1, 9])]), a, -a),
        ]
    )


def make_reduction(rng: CaseRandom) -> Node:
    op, x = pick_name(rng, "Sum Mean Max Min Prod"), rng.next_float_array(rng.next_shape())
    if op == "Prod":
        x = rng.next_uniform_array(random_small_shape(rng), 0.9, 1.1)
    return Node(op, x, i32(rng.next_axes(x.ndim)), keep_dims=rng.next_bool())


def make_along_one_axis(rng: CaseRandom) -> Node:
    x = random_distinct(rng, random_small_shape(rng))
    axis = i32(rng.next_axis(x.ndim))
    return rng.choice(
        [
            Node(
                pick_name(rng, "ArgMax ArgMin"), x, axis, output_type=pick_name(rng, "int32 int64")
            ),
            Node("TopKV2", np.round(x), i32(rng.randint(1, x.shape[-1]))),
            Node("Cumsum", x, axis, exclusive=rng.next_bool(), reverse=rng.next_bool()),
            Node("LogSoftmax", x),
        ]
    )


def make_batch_matmul(rng: CaseRandom) -> Node:
    adj_x, adj_y, batch = rng.next_bool(), rng.next_bool(), rng.next_ints(rng.randint(0, 2), 1, 3)
    return Node(
        "BatchMatMulV2", *random_matrices(rng, batch, adj_x, adj_y), adj_x=adj_x, adj_y=adj_y
    )


def make_resize(rng: CaseRandom) -> Node:
    op, x = (
        pick_name(rng, "ResizeBilinear ResizeNearestNeighbor"),
        rng.next_float_array(rng.next_ints(4, 1, 7)),
    )
    flag = rng.choice([{}, {"align_corners": True}, {"half_pixel_centers": True}])
    return Node(op, x, i32(rng.next_ints(2, 1, 15)), **flag)


def make_view(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    return rng.choice(
        [
            Node("Reshape", x, i32([x.shape[-1], -1])),
            Node("ExpandDims", x, i32(rng.next_axis(x.ndim + 1))),
            Node("Squeeze", x, squeeze_dims=ones[: rng.randint(0, 2)]),
            Node("Transpose", x, i32(rng.sample(range(x.ndim), x.ndim))),
            Node("Tile", x, i32(rng.next_ints(x.ndim, 1, 3))),
            Node("BroadcastTo", x, i32([2, *(3 if size == 1 else size for size in x.shape)])),
            Node("ReverseV2", x, i32([rng.randrange(x.ndim)])),
            Node("Shape", x, out_type="int32"),
            Node("Fill", i32(x.shape), rng.next_float_array([])),
            Node("Range", *map(i32, (rng.randint(-5, 5), 20, rng.randint(1, 4)))),
        ]
    )


def make_cut(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    axis, begins = rng.next_axis(x.ndim), [rng.randrange(size) for size in x.shape]
    return rng.choice(
        [
            Node("Slice", x, i32(begins), i32([rng.choice([-1, 1]) for _ in begins])),
            Node("Split", i32(axis), x, num_split=rng.randint(1, 3)),
            Node("SplitV", x, i32([1, -1]), i32(axis), num_split=2),
            Node("Unpack", x, num=x.shape[axis], axis=axis),
        ]
    )


def make_strided_slice(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    count = rng.randint(1, x.ndim)
    begins = [rng.randrange(-size, size) for size in x.shape[:count]]
    steps = [rng.choice([1, 1, 2, -1, -2]) for _ in begins]
    masks = {f"{kind}_mask": rng.getrandbits(count) for kind in ("begin", "end")}
    special = rng.choice(["ellipsis_mask", "new_axis_mask", "shrink_axis_mask"])
    special_index = rng.randrange(count)
    masks = {name: bits & ~(1 << special_index) for name, bits in masks.items()}
    masks[special], steps[special_index] = rng.next_bool() << special_index, 1
    return Node(
        "StridedSlice", x, i32(begins), i32(rng.next_ints(count, -7, 7)), i32(steps), **masks
    )


def make_join(rng: CaseRandom) -> Node:
    shape = random_small_shape(rng)
    axis, same_shape = rng.next_axis(len(shape)), [rng.next_float_array(shape) for _ in range(3)]
    parts = [
        rng.next_float_array(with_axis_size(shape, axis, size)) for size in rng.next_ints(3, 1, 3)
    ]
    return rng.choice(
        [
            Node("Pack", *same_shape, axis=axis),
            Node("AddN", *same_shape),
            Node("ConcatV2", *parts, i32(axis)),
        ]
    )


def make_pad(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    pads = i32([rng.next_ints(2, 0, size - 1) for size in x.shape])
    mirror = Node("MirrorPad", x, pads, mode=pick_name(rng, "REFLECT SYMMETRIC"))
    return rng.choice(
        [Node("Pad", x, pads), Node("PadV2", x, pads, rng.next_float_array([])), mirror]
    )


def make_blocks(rng: CaseRandom) -> Node:
    a, b = rng.next_ints(2, 2, 3)
    block, margins = i32([a, b]), i32([[1, a - 1], [0, b]])
    return rng.choice(
        [
            Node("DepthToSpace", rng.next_float_array([2, 3, 2, 2 * a * a]), block_size=a),
            Node("SpaceToDepth", rng.next_float_array([2, a, 2 * a, 3]), block_size=a),
            Node("SpaceToBatchND", rng.next_float_array([2, 2 * a, b, 3]), block, margins),
            Node("BatchToSpaceND", rng.next_float_array([2 * a * b, 2, 3, 3]), block, margins),
        ]
    )


def make_index(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng, 2))
    axis, depth = rng.randrange(x.ndim), rng.randint(1, x.ndim)
    batch = rng.randint(0, axis)
    indices = rng.next_int_array([*x.shape[:batch], 3], np.int32, 0, x.shape[axis] - 1)
    tuples = i32([[rng.randrange(size) for size in x.shape[:depth]] for _ in range(4)])
    return rng.choice(
        [
            Node("GatherV2", x, indices, i32(axis), batch_dims=batch),
            Node("GatherNd", x, tuples),
            Node("ScatterNd", tuples, rng.next_float_array([4, *x.shape[depth:]]), i32(x.shape)),
        ]
    )


def make_bitwise(rng: CaseRandom) -> Node:
    shape, dtype = random_small_shape(rng), rng.choice([np.int8, np.uint8, np.int16, np.int32])
    x = rng.next_int_array(shape, dtype)
    return rng.choice(
        [
            Node("BitwiseXor", x, rng.next_int_array(shape, dtype)),
            Node("RightShift", x, rng.next_int_array(shape, dtype, 0, 40)),
            Node("Bitcast", x, type=pick_name(rng, "uint8 int16 uint32")),
        ]
    )


def make_from_shape(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    shapes = (i32(rng.next_broadcastable_shape(x.shape) or [1]) for _ in range(2))
    return rng.choice([Node(pick_name(rng, "Rank ZerosLike"), x), Node("BroadcastArgs", *shapes)])


def make_from_indices(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng, 2))
    scalars = rng.next_float_array([]), rng.next_float_array([])
    seq_dim, batch_dim = rng.sample(range(x.ndim), 2)
    lengths = rng.next_int_array([x.shape[batch_dim]], np.int32, 0, x.shape[seq_dim])
    hot_indices = rng.next_int_array(x.shape[1:], np.int32, -1, 5)
    points = i32(np.argwhere(x >= np.median(x)))
    return rng.choice(
        [
            Node("OneHot", hot_indices, i32(5), *scalars, axis=rng.randint(-1, x.ndim - 1)),
            Node("ReverseSequence", x, lengths, seq_dim=seq_dim, batch_dim=batch_dim),
            Node("MatrixDiag", x[0]),
            Node("MatrixSetDiag", x, rng.next_float_array([*x.shape[:-2], min(x.shape[-2:])])),
            Node(
                "SparseToDense",
                points,
                i32(x.shape),
                rng.next_float_array([len(points)]),
                scalars[0],
            ),
            Node("Bucketize", np.float32(x), boundaries=[-1.0, 0.0, 0.5, 4.0]),
        ]
    )


def make_segments(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    if rng.next_bool(0.2):
        return Node("SegmentSum", x, i32([0, *np.cumsum(rng.next_bool_array([len(x) - 1]))]))
    ids = rng.next_int_array(x.shape[: rng.randint(1, 2)], np.int32, -1, 3)
    return Node("UnsortedSegment" + pick_name(rng, "Sum Prod Max Min"), x, ids, i32(4))


def make_selection(rng: CaseRandom) -> Node:
    x = np.round(rng.next_float_array(random_small_shape(rng)))
    corners = rng.next_uniform_array([rng.randint(1, 30), 2], 0, 2).astype(np.float32)
    boxes = np.hstack([corners, corners + np.float32(rng.next_uniform_array(corners.shape, 1, 2))])
    suppression = (
        boxes,
        np.float32(random_distinct(rng, [len(boxes)])),
        i32(rng.randint(1, 12)),
        np.array(rng.uniform(0.1, 0.7), np.float32),
        np.array(rng.choice([-9, 0]), np.float32),
    )
    return rng.choice(
        [
            Node("Where", x > 0),
            Node("Unique", x.ravel()).mark_known_fault(
                "Unique separates -0 from 0 in f16",
                x.dtype == np.float16 and np.signbit(x[x == 0]).any(),
            ),
            Node("NonMaxSuppressionV4", *suppression),
            Node("NonMaxSuppressionV5", *suppression, np.array(0, np.float32)),
        ]
    )


def make_complex(rng: CaseRandom) -> Node:
    shape = rng.next_ints(rng.randint(2, 3), 1, 20)
    x, y = (rng.next_float_array(shape).astype(np.float32) for _ in range(2))
    return rng.choice(
        [
            Node("RFFT2D", x, i32([2 ** rng.randint(0, 5), 2 ** rng.randint(1, 5)])),
            Node(pick_name(rng, "Real Imag ComplexAbs"), np.complex64(x + 1j * y)),
            Node("Atan2", y, x),
        ]
    )
