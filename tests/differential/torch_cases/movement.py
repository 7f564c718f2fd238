"""Views, joins, slices and indexing."""

import numpy as np
from harness import CaseRandom
from nodes import Node, pick_name, pick_or_none, random_small_shape, with_axis_size

# These operators take `dim` as their second positional argument.
INDEXED = ("gather", "index_select", "scatter", "scatter_add")


def make_view(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    dim, other = rng.next_axis(x.ndim), rng.next_axis(x.ndim)
    wider = [2, *(3 if size == 1 else -1 for size in x.shape)]
    return rng.choice(
        [
            Node("reshape", x, shape=[-1, x.shape[dim]]),
            Node("view", x, size=[x.shape[dim], -1]),
            Node("flatten", x, start_dim=pick_or_none(rng, dim), end_dim=pick_or_none(rng, other)),
            Node("squeeze", x, dim=pick_or_none(rng, rng.next_axes(x.ndim))),
            Node("unsqueeze", x, dim=rng.next_axis(x.ndim + 1)),
            Node("permute", x, dims=rng.next_axes(x.ndim, x.ndim)),
            Node("transpose", x, dim0=dim, dim1=other),
            Node("expand", x, size=wider),
            Node(pick_name(rng, "clone contiguous"), x),
        ]
    )


def make_cut(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    dim, (start, end) = rng.next_axis(x.ndim), rng.next_ints(2, -7, 7)
    return rng.choice(
        [
            Node("split", x, split_size_or_sections=rng.choice([1, 2, [1, 2], [3, 0, 1]]), dim=dim),
            Node("chunk", x, chunks=rng.randint(1, 4), dim=dim),
            Node("unbind", x, dim=dim),
            Node("narrow", x, dim=dim, start=start // 2, length=rng.randint(0, 3)),
            Node("select", x, dim=dim, index=start // 2),
            Node(
                "slice", x, dim=dim, start=start, end=pick_or_none(rng, end), step=rng.randint(1, 3)
            ),
        ]
    )


def make_reorder(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    dims, repeats = rng.next_axes(x.ndim), rng.next_ints(rng.randint(1, 4), 1, 3)
    return rng.choice(
        [
            Node("flip", x, dims=dims),
            Node("roll", x, shifts=rng.next_ints(len(dims), -8, 8), dims=pick_or_none(rng, dims)),
            Node("repeat", x, repeats=repeats),
            Node("tile", x, dims=repeats),
            Node("repeat_interleave", x, repeats=repeats[0], dim=pick_or_none(rng, dims[0])),
            Node(pick_name(rng, "tril triu"), x, diagonal=rng.randint(-3, 3)),
            Node("arange", start=-2, end=rng.randint(0, 40), step=0.75, dtype="float32"),
        ]
    )


def make_join(rng: CaseRandom) -> Node:
    shape = random_small_shape(rng)
    dim = rng.next_axis(len(shape))
    if rng.next_bool():
        return Node("stack", *(rng.next_float_array(shape) for _ in range(3)), dim=dim)
    return Node(
        "cat",
        *(rng.next_float_array(with_axis_size(shape, dim, n)) for n in rng.next_ints(3, 0, 3)),
        dim=dim,
    )


def make_index(rng: CaseRandom) -> Node:
    x = rng.next_float_array(random_small_shape(rng))
    dim = rng.next_axis(x.ndim)
    last = x.shape[dim] - 1
    indices = rng.next_int_array([rng.randint(1, size) for size in x.shape], np.int64, 0, last)
    return rng.choice(
        [
            Node("gather", x, indices, dim=dim),
            Node("index_select", x, indices.ravel(), dim=dim),
            Node("embedding", indices, rng.next_float_array([last + 1, 5])),
            Node("scatter", x, np.argsort(x, dim), rng.next_float_array(x.shape), dim=dim),
            Node("scatter_add", x, indices, rng.next_float_array(x.shape), dim=dim),
        ]
    )
