"""Data movement, indexing and constant operators."""

import math
from functools import partial

import numpy as np
from harness import Array, Case, CaseGenerator, CaseRandom

from onnx_cases.elementwise import random_tensors
from onnx_cases.runtime import i64, pick_opset, run_node


def random_data(rng: CaseRandom, min_rank: int = 1) -> Array:
    shape = rng.next_shape(min_rank)
    if rng.next_bool(0.03):
        shape[rng.randrange(len(shape))] = 0
    return random_tensors(rng, shape)[0]


def make_single_input_case(op: str, rng: CaseRandom) -> Case:
    x = random_data(rng)
    attributes = {
        "axis": rng.randint(-x.ndim, x.ndim),
        "perm": rng.sample(range(x.ndim), x.ndim) if rng.next_bool(0.8) else None,
        **{name: rng.randint(-5, 5) for name in ("start", "end") if rng.next_bool()},
    }
    return run_node(op, pick_opset(rng), [x], attributes)


def make_reshape_case(rng: CaseRandom) -> Case:
    x = random_data(rng)
    shape = rng.sample(x.shape, x.ndim)
    shape = [
        0 if size == old and rng.next_bool() else size
        for size, old in zip(shape, x.shape, strict=True)
    ]
    shape[rng.randrange(x.ndim)] = -1
    return run_node("Reshape", pick_opset(rng), [x, i64(shape + [1] * rng.randint(0, 1))])


def make_squeeze_case(op: str, rng: CaseRandom) -> Case:
    opset = pick_opset(rng)
    x = random_data(rng)
    axes = rng.sample(range(-x.ndim - 2, 0), 2)
    if op == "Squeeze":
        x = np.expand_dims(x, axes)
        if rng.next_bool(0.3):
            return run_node(op, opset, [x])
    return run_node(op, opset, [x, i64(axes)] if opset >= 13 else [x], {"axes": axes})


def make_concat_case(rng: CaseRandom) -> Case:
    shape = rng.next_shape()
    axis = rng.randrange(len(shape))
    shapes = [
        [*shape[:axis], size, *shape[axis + 1 :]] for size in rng.next_ints(rng.randint(1, 4), 0, 5)
    ]
    return run_node("Concat", pick_opset(rng), random_tensors(rng, *shapes), {"axis": axis})


def make_split_case(rng: CaseRandom) -> Case:
    opset = pick_opset(rng)
    x = random_data(rng)
    axis = rng.next_axis(x.ndim)
    parts = rng.randint(1, 3)
    if rng.next_bool():
        return run_node("Split", opset, [x], {"axis": axis, "num_outputs": parts}, parts)
    sizes = np.diff(
        [0, *sorted(rng.next_ints(parts - 1, 0, x.shape[axis])), x.shape[axis]]
    ).tolist()
    inputs = [x, i64(sizes)] if opset >= 13 else [x]
    return run_node("Split", opset, inputs, {"axis": axis, "split": sizes}, parts)


def make_slice_case(rng: CaseRandom) -> Case:
    x = random_data(rng)
    axes = rng.next_axes(x.ndim)
    steps = [rng.choice([1, 1, 2, 3, -1, -2]) for _ in axes]
    unbounded_ends = [2**63 - 1 if step > 0 else -(2**63) for step in steps]
    ends = [end if rng.next_bool(0.4) else rng.randint(-8, 8) for end in unbounded_ends]
    lists = [rng.next_ints(len(axes), -8, 8), ends, axes, steps]
    return run_node("Slice", pick_opset(rng), [x, *map(i64, lists)])


def make_expand_case(rng: CaseRandom) -> Case:
    shape = rng.next_shape()
    [x] = random_tensors(rng, rng.next_broadcastable_shape(shape))
    return run_node("Expand", pick_opset(rng), [x, i64(rng.next_broadcastable_shape(shape))])


def make_tile_case(rng: CaseRandom) -> Case:
    x = random_data(rng)
    return run_node("Tile", pick_opset(rng), [x, i64(rng.next_ints(x.ndim, 1, 3))])


def make_pad_case(rng: CaseRandom) -> Case:
    opset = pick_opset(rng)
    x, value = random_tensors(rng, rng.next_shape(), [])
    mode = rng.choice(["constant", "reflect", "edge"] + ["wrap"] * (opset >= 19))
    named = opset >= 18 and rng.next_bool()
    axes = rng.next_axes(x.ndim) if named else list(range(x.ndim))
    pads = [rng.randint(-(x.shape[a] > 3), min(x.shape[a] // 2, 3)) for a in axes * 2]
    inputs = [x, i64(pads), value if rng.next_bool() else None] + [i64(axes)] * named
    return run_node("Pad", opset, inputs, {"mode": mode})


def make_depth_space_case(op: str, rng: CaseRandom) -> Case:
    block = rng.randint(1, 3)
    factors = [1, block**2, 1, 1] if op == "DepthToSpace" else [1, 1, block, block]
    x = rng.next_float_array([factor * rng.randint(1, 4) for factor in factors])
    return run_node(
        op, pick_opset(rng), [x], {"blocksize": block, "mode": rng.choice([None, "CRD"])}
    )


def make_gather_case(op: str, rng: CaseRandom) -> Case:
    [x] = random_tensors(rng, rng.next_shape())
    axis = rng.next_axis(x.ndim)
    shape = rng.next_ints(rng.randint(0, 2), 1, 4)
    if op == "GatherElements":
        shape = [rng.randint(1, size) for size in x.shape]
    indices = rng.next_int_array(
        shape, rng.choice([np.int32, np.int64]), -x.shape[axis], x.shape[axis] - 1
    )
    return run_node(op, pick_opset(rng), [x, indices], {"axis": axis})


def random_index_tuples(rng: CaseRandom, shape: list[int], sizes: tuple[int, ...]) -> Array:
    return np.stack([rng.next_int_array(shape, np.int64, -size, size - 1) for size in sizes], -1)


def make_gather_nd_case(rng: CaseRandom) -> Case:
    [x] = random_tensors(rng, rng.next_shape())
    batch = rng.randrange(x.ndim)
    picked = x.shape[batch : rng.randint(batch + 1, x.ndim)]
    indices = random_index_tuples(
        rng, [*x.shape[:batch], *rng.next_ints(rng.randint(0, 2), 1, 3)], picked
    )
    return run_node("GatherND", pick_opset(rng, 12), [x, indices], {"batch_dims": batch})


def make_scatter_nd_case(rng: CaseRandom) -> Case:
    opset = pick_opset(rng)
    shape = rng.next_shape()
    picked = tuple(shape[: rng.randint(1, len(shape))])
    reduction = rng.choice([None, "add", "mul", "max", "min"]) if opset >= 18 else None
    indices = random_index_tuples(rng, [rng.randint(1, 5)], picked)
    if reduction is None:
        flat_indices = rng.sample(range(math.prod(picked)), min(math.prod(picked), 4))
        indices = np.stack(np.unravel_index(flat_indices, picked), -1)
    x, updates = (
        rng.next_float_array(shape),
        rng.next_float_array([len(indices), *shape[len(picked) :]]),
    )
    return run_node("ScatterND", opset, [x, indices, updates], {"reduction": reduction})


def make_trilu_case(rng: CaseRandom) -> Case:
    diagonal = i64(rng.randint(-4, 4)) if rng.next_bool() else None
    return run_node(
        "Trilu", pick_opset(rng, 14), [random_data(rng, 2), diagonal], {"upper": rng.randint(0, 1)}
    )


def make_constant_case(rng: CaseRandom) -> Case:
    choices = {
        "value": random_tensors(rng, rng.next_ints(2, 1, 3))[0],
        "value_float": rng.random(),
        "value_ints": rng.next_ints(3, -9, 9),
    }
    name = rng.choice(list(choices))
    return run_node("Constant", pick_opset(rng, 12), [], {name: choices[name]})


def make_constant_of_shape_case(rng: CaseRandom) -> Case:
    value = random_tensors(rng, [1])[0] if rng.next_bool(0.8) else None
    return run_node("ConstantOfShape", pick_opset(rng), [i64(rng.next_shape(0))], {"value": value})


def make_arange_case(rng: CaseRandom) -> Case:
    dtype = rng.choice([np.float32, np.int32, np.int64])
    delta = rng.choice([-1, 1]) * rng.uniform(0.01 if dtype == np.float32 else 1, 3)
    start = rng.uniform(-20, 20)
    values = (start, start + delta * rng.uniform(-2, 300), delta)
    return run_node("Range", pick_opset(rng), [np.array(value).astype(dtype) for value in values])


GENERATORS: dict[str, CaseGenerator] = {
    **{
        op: partial(make_single_input_case, op)
        for op in ("Flatten", "Identity", "Shape", "Transpose")
    },
    **{op: partial(make_squeeze_case, op) for op in ("Squeeze", "Unsqueeze")},
    **{op: partial(make_depth_space_case, op) for op in ("DepthToSpace", "SpaceToDepth")},
    **{op: partial(make_gather_case, op) for op in ("Gather", "GatherElements")},
    "Concat": make_concat_case,
    "Constant": make_constant_case,
    "ConstantOfShape": make_constant_of_shape_case,
    "Expand": make_expand_case,
    "GatherND": make_gather_nd_case,
    "Pad": make_pad_case,
    "Range": make_arange_case,
    "Reshape": make_reshape_case,
    "ScatterND": make_scatter_nd_case,
    "Slice": make_slice_case,
    "Split": make_split_case,
    "Tile": make_tile_case,
    "Trilu": make_trilu_case,
}
