"""Operators that select, count or overwrite elements according to their indices or values."""

from functools import partial

import numpy as np
from harness import Case, CaseGenerator, CaseRandom
from nodes import pick_or_none, random_small_shape, with_axis_size

from onnx_cases.runtime import i64, pick_opset, run_node


def make_non_zero_case(rng: CaseRandom) -> Case:
    shape = rng.next_shape()
    x = rng.next_float_array(shape) * rng.next_bool_array(shape)
    return run_node("NonZero", pick_opset(rng), [x])


def make_compress_case(rng: CaseRandom) -> Case:
    x = rng.next_float_array(rng.next_shape())
    axis = pick_or_none(rng, rng.next_axis(x.ndim))
    condition = rng.next_bool_array([rng.randint(1, x.size if axis is None else x.shape[axis])])
    return run_node("Compress", pick_opset(rng), [x, condition], {"axis": axis})


def make_unique_case(rng: CaseRandom) -> Case:
    x = rng.next_int_array(rng.next_shape(1, 3), np.int64, -1, rng.choice([0, 9]))
    attributes = {"axis": pick_or_none(rng, rng.next_axis(x.ndim)), "sorted": rng.randint(0, 1)}
    x = x.astype(rng.choice([np.int64, np.float32]))
    return run_node("Unique", pick_opset(rng), [x], attributes, 4)


def make_scatter_elements_case(op: str, rng: CaseRandom) -> Case:
    opset = 9 if op == "Scatter" else pick_opset(rng)
    data = rng.next_float_array(random_small_shape(rng))
    axis = rng.next_axis(data.ndim)
    reduction = rng.choice(["none", "add", "mul", "max", "min"]) if opset >= 18 else None
    if reduction in (None, "none"):
        indices = np.argsort(rng.numpy.random(data.shape), axis).take(
            [0, -1][: data.shape[axis]], axis
        )
    else:
        shape = with_axis_size(data.shape, axis, rng.randint(1, 7))
        indices = rng.next_int_array(shape, np.int64, -data.shape[axis], data.shape[axis] - 1)
    inputs = [data, indices, rng.next_uniform_array(indices.shape, -2, 2)]
    return run_node(op, opset, inputs, {"axis": axis, "reduction": reduction})


def make_tensor_scatter_case(rng: CaseRandom) -> Case:
    cache = rng.next_float_array(random_small_shape(rng, 3))
    axis = rng.randrange(1, cache.ndim)
    length = rng.randint(1, cache.shape[axis])
    mode = rng.choice(["linear", "circular"])
    max_index = cache.shape[axis] - length if mode == "linear" else 20
    inputs = [
        cache,
        rng.next_float_array(with_axis_size(cache.shape, axis, length)),
        pick_or_none(rng, rng.next_int_array([len(cache)], np.int64, 0, max_index)),
    ]
    return run_node("TensorScatter", pick_opset(rng, 24), inputs, {"axis": axis, "mode": mode})


def make_one_hot_case(rng: CaseRandom) -> Case:
    indices = rng.next_int_array(random_small_shape(rng, 1, 3), np.int64, -8, 8)
    inputs = [indices, i64(rng.randint(1, 7)), rng.next_float_array([2])]
    return run_node("OneHot", pick_opset(rng), inputs, {"axis": rng.next_axis(indices.ndim + 1)})


def make_eye_like_case(rng: CaseRandom) -> Case:
    x = rng.next_float_array(random_small_shape(rng, 2, 2))
    attributes = {"k": rng.randint(-4, 4), "dtype": rng.choice([None, 1, 7])}
    return run_node("EyeLike", pick_opset(rng), [x], attributes)


def make_reverse_sequence_case(rng: CaseRandom) -> Case:
    x, time_axis = rng.next_float_array(random_small_shape(rng, 2)), rng.randint(0, 1)
    lengths = rng.next_int_array([x.shape[1 - time_axis]], np.int64, 1, x.shape[time_axis])
    attributes = {"time_axis": time_axis, "batch_axis": 1 - time_axis}
    return run_node("ReverseSequence", pick_opset(rng), [x, lengths], attributes)


def make_center_crop_pad_case(rng: CaseRandom) -> Case:
    x = rng.next_float_array(random_small_shape(rng))
    axes = pick_or_none(rng, rng.next_axes(x.ndim))
    sizes = i64(rng.next_ints(len(axes) if axes else x.ndim, 1, 9))
    return run_node("CenterCropPad", pick_opset(rng, 18), [x, sizes], {"axes": axes})


def make_tf_idf_case(rng: CaseRandom) -> Case:
    x = rng.next_int_array(random_small_shape(rng, 1, 2), np.int64, 0, 2)
    min_length = rng.randint(1, 3)
    attributes = {
        "pool_int64s": [0, 2, 0, 1, 2, 2, 1, 0, 1],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": rng.sample(range(5), 5),
        "min_gram_length": min_length,
        "max_gram_length": rng.randint(min_length, 3),
        "max_skip_count": rng.randint(0, 2),
        "mode": rng.choice(["TF", "IDF", "TFIDF"]),
        "weights": pick_or_none(rng, [0.5, 1.0, 2.0, 3.0, 0.25]),
    }
    return run_node("TfIdfVectorizer", pick_opset(rng), [x], attributes)


GENERATORS: dict[str, CaseGenerator] = {
    **{op: partial(make_scatter_elements_case, op) for op in ("Scatter", "ScatterElements")},
    "CenterCropPad": make_center_crop_pad_case,
    "Compress": make_compress_case,
    "EyeLike": make_eye_like_case,
    "NonZero": make_non_zero_case,
    "OneHot": make_one_hot_case,
    "ReverseSequence": make_reverse_sequence_case,
    "TensorScatter": make_tensor_scatter_case,
    "TfIdfVectorizer": make_tf_idf_case,
    "Unique": make_unique_case,
}
