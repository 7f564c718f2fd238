"""The corpus's operators and input distributions, and their float64 references.

The corpus stores only outputs. The inputs are regenerated from a seed that is derived from the
operator's and the distribution's names, so changing a name invalidates its recorded outputs.
"""

import functools
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operator:
    op_type: str  # The ONNX name.
    x_shape: Shape
    w_shape: Shape
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    operator: Operator
    x: Array
    w: Array
    reference: Array


OPERATORS = {
    "conv3x3_c32": Operator("Conv", (1, 32, 12, 12), (16, 32, 3, 3), {"pads": [1] * 4}),
    "conv3x3_c256": Operator("Conv", (1, 256, 8, 8), (16, 256, 3, 3), {"pads": [1] * 4}),
    "conv7x7_s2": Operator(
        "Conv", (1, 3, 24, 24), (16, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}
    ),
    "conv5x5": Operator("Conv", (2, 16, 10, 10), (8, 16, 5, 5), {"pads": [2] * 4}),
    "conv1x1": Operator("Conv", (1, 128, 8, 8), (24, 128, 1, 1)),
    "depthwise": Operator("Conv", (1, 16, 12, 12), (16, 1, 3, 3), {"pads": [1] * 4, "group": 16}),
    "conv3d": Operator("Conv", (1, 8, 6, 6, 6), (8, 8, 3, 3, 3), {"pads": [1] * 6}),
    "deconv1d": Operator("ConvTranspose", (1, 256, 96), (256, 1, 40), {"strides": [8]}),
    "deconv2d": Operator(
        "ConvTranspose", (1, 32, 7, 7), (32, 8, 4, 4), {"pads": [1] * 4, "strides": [2, 2]}
    ),
    "matmul_k64": Operator("MatMul", (40, 64), (64, 48)),
    "matmul_k1024": Operator("MatMul", (24, 1024), (1024, 32)),
}


def draw_channel_scales(rng: np.random.RandomState, shape: Shape) -> Array:
    """Returns a log-normal factor for each index of axis 1, broadcastable to `shape`."""
    return np.exp(1.5 * rng.randn(1, shape[1], *[1] * (len(shape) - 2)))


# Each function draws the two inputs, given a generator and their shapes.
DISTRIBUTIONS: dict[str, Callable[[np.random.RandomState, Shape, Shape], tuple[Any, Any]]] = {
    "uniform": lambda rng, x, w: (rng.uniform(-1, 1, x), rng.uniform(-1, 1, w)),
    "relu": lambda rng, x, w: (np.maximum(rng.randn(*x), 0), 0.05 * rng.randn(*w)),
    "positive": lambda rng, x, w: (rng.rand(*x), rng.rand(*w)),
    "large": lambda rng, x, w: (40 * rng.randn(*x), rng.randn(*w)),
    "small": lambda rng, x, w: (0.02 * rng.randn(*x), 0.02 * rng.randn(*w)),
    "outliers": lambda rng, x, w: (
        rng.randn(*x) * draw_channel_scales(rng, x),
        0.1 * rng.randn(*w),
    ),
    "constant": lambda _, x, w: (np.full(x, 0.3), np.full(w, 0.7)),
}


LEADING_AXES = (slice(None), slice(None))  # Selects every batch item and channel.


def make_tap_slices(tap: Shape, counts: list[int], strides: list[int]) -> list[slice]:
    """Returns, for each spatial axis, the `counts` strided indices that start at `tap`."""
    return [
        slice(start, start + count * stride, stride)
        for start, count, stride in zip(tap, counts, strides, strict=True)
    ]


def compute_conv(
    x: Array, w: Array, strides: list[int], pads: list[int], group_count: int
) -> Array:
    x = np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in pads)])
    output_sizes = [
        (size - kernel_size) // stride + 1
        for size, kernel_size, stride in zip(x.shape[2:], w.shape[2:], strides, strict=True)
    ]
    y = np.zeros((len(x), len(w), *output_sizes))
    for tap in np.ndindex(w.shape[2:]):
        values = x[(*LEADING_AXES, *make_tap_slices(tap, output_sizes, strides))]
        weights = w[(..., *tap)].reshape(group_count, -1, w.shape[1])
        y += (weights @ values.reshape(len(x), group_count, w.shape[1], -1)).reshape(y.shape)
    return y


def compute_conv_transpose(x: Array, w: Array, strides: list[int], pads: list[int]) -> Array:
    input_sizes = list(x.shape[2:])
    uncropped_sizes = [
        (size - 1) * stride + kernel_size
        for size, kernel_size, stride in zip(input_sizes, w.shape[2:], strides, strict=True)
    ]
    y = np.zeros((len(x), w.shape[1], *uncropped_sizes))
    for tap in np.ndindex(w.shape[2:]):
        products = np.einsum("ni...,io->no...", x, w[(..., *tap)])
        y[(*LEADING_AXES, *make_tap_slices(tap, input_sizes, strides))] += products
    crop = [slice(pad, size - pad) for pad, size in zip(pads, uncropped_sizes, strict=True)]
    return y[(*LEADING_AXES, *crop)].copy()


def compute_reference(operator: Operator, x: Array, w: Array) -> Array:
    """Computes `operator` in float64. Its padding must be symmetric."""
    x, w = x.astype(np.float64), w.astype(np.float64)
    if operator.op_type == "MatMul":
        return np.asarray(x @ w)
    spatial_rank = x.ndim - 2
    strides = operator.attributes.get("strides", [1] * spatial_rank)
    pads = operator.attributes.get("pads", [0] * spatial_rank)[:spatial_rank]
    if operator.op_type == "ConvTranspose":
        return compute_conv_transpose(x, w, strides, pads)
    return compute_conv(x, w, strides, pads, operator.attributes.get("group", 1))


@functools.cache
def get_problem(operator_name: str, distribution: str) -> Problem:
    rng = np.random.RandomState(zlib.crc32(f"{operator_name}/{distribution}".encode()))
    operator = OPERATORS[operator_name]
    inputs = DISTRIBUTIONS[distribution](rng, operator.x_shape, operator.w_shape)
    x, w = (values.astype(np.float32) for values in inputs)
    return Problem(operator, x, w, compute_reference(operator, x, w))
