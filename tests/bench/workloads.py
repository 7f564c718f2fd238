"""Benchmark workloads, each an ONNX operator with an optional PyTorch equivalent."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

Array = NDArray[Any]
Shape = tuple[int, ...]

OPSET = 20


@dataclass(frozen=True)
class Sample:
    inputs: list[Array]
    output: Array


@dataclass(frozen=True)
class RandomInput:
    """An input with uniform random values between `low` and `high`."""

    shape: Shape
    dtype: str = "float32"
    low: float = -1
    high: float = 1


@dataclass(frozen=True)
class Workload:
    name: str
    op: str
    inputs: list[RandomInput | Array]
    attributes: dict[str, Any] = field(default_factory=dict)
    torch_function: Callable[..., torch.Tensor] | None = None

    def generate_inputs(self, rng: np.random.Generator) -> list[Array]:
        return [
            rng.uniform(spec.low, spec.high, spec.shape).astype(spec.dtype)
            if isinstance(spec, RandomInput)
            else spec
            for spec in self.inputs
        ]

    def compute_torch_sample(self, inputs: list[Array]) -> Sample:
        assert self.torch_function is not None
        return Sample(inputs, self.torch_function(*map(torch.from_numpy, inputs)).numpy())

    def scale_batch(self, factor: int) -> "Workload":
        """Returns this workload with the batch size multiplied by `factor`."""
        first, *others = self.inputs
        assert isinstance(first, RandomInput)
        scaled = replace(first, shape=(factor * first.shape[0], *first.shape[1:]))
        return replace(self, inputs=[scaled, *others])


def _make_workload(
    name: str, op: str, *inputs: Shape | RandomInput | Array, **attributes: Any
) -> Workload:
    return Workload(
        name, op, [RandomInput(x) if isinstance(x, tuple) else x for x in inputs], attributes
    )


def _make_conv(name: str, channels: int, groups: int = 1) -> Workload:
    shapes = (1, channels, 56, 56), (channels, channels // groups, 3, 3)
    return replace(
        _make_workload(name, "Conv", *shapes, pads=[1, 1, 1, 1], group=groups),
        torch_function=partial(functional.conv2d, padding=1, groups=groups),
    )


def _make_conv_transpose(
    name: str, x: Shape, w: Shape, strides: list[int], pads: list[int]
) -> Workload:
    function = getattr(functional, f"conv_transpose{len(strides)}d")
    return replace(
        _make_workload(name, "ConvTranspose", x, w, strides=strides, pads=2 * pads),
        torch_function=partial(function, stride=strides, padding=pads),
    )


HEADLINE_WORKLOADS = [
    _make_conv_transpose("ConvTranspose 1x1x4", (1, 1, 4), (1, 2, 3), [2], [0]),
    _make_conv_transpose(
        "ConvTranspose 2x512x2002, k40 s8", (2, 512, 2002), (512, 1, 40), [8], [0]
    ),
    _make_conv_transpose(
        "ConvTranspose 3-D to 256x5x16x16", (1, 1, 5, 8, 8), (1, 256, 1, 4, 4), [1, 2, 2], [0, 1, 1]
    ),
    _make_conv("Conv 3x3, 64 channels, 56x56", 64),
    _make_conv("Conv 3x3, 256 channels, 56x56", 256),
    _make_conv("Depthwise 3x3, 144 channels, 56x56", 144, groups=144),
    replace(
        _make_workload("MatMul 384x768x3072", "MatMul", (384, 768), (768, 3072)),
        torch_function=torch.matmul,
    ),
    replace(
        _make_workload("Softmax 12x384x384", "Softmax", (12, 384, 384)),
        torch_function=partial(torch.softmax, dim=-1),
    ),
]


def make_family_workloads(side: int) -> list[Workload]:
    """Returns workloads for each operator family, mostly on 64 channels of `side` x `side`."""
    image, rows = (1, 64, side, side), (side, 8 * side)
    tokens, channels = (8, *rows), RandomInput((64,), low=0.5)
    half, byte = (
        partial(RandomInput, dtype="float16"),
        partial(RandomInput, dtype="uint8", low=0, high=256),
    )
    double = partial(RandomInput, dtype="float64")
    weights = partial(RandomInput, dtype="int8", low=-64, high=64)
    indices = RandomInput((8 * side,), "int64", 0, side)
    scale, zero_point, weight_zero_point = (
        np.array(0.02, "float32"),
        np.array(128, "uint8"),
        np.array(0, "int8"),
    )
    padded: dict[str, Any] = {"pads": [1, 1, 1, 1]}
    window: dict[str, Any] = {"kernel_shape": [3, 3], **padded}
    scales = np.array([], "float32"), np.array([1, 1, 1.5, 1.5], "float32")
    output_scale = np.array(0.64, "float32")
    quantized = [
        byte(image),
        scale,
        zero_point,
        weights((64, 64, 3, 3)),
        scale,
        weight_zero_point,
        output_scale,
        zero_point,
    ]
    return [
        _make_workload("Conv 1x1", "Conv", image, (96, 64, 1, 1), (96,)),
        _make_workload(
            "Conv 7x7 s2", "Conv", (1, 3, 2 * side, 2 * side), (64, 3, 7, 7), strides=[2, 2]
        ),
        _make_workload("Conv in groups", "Conv", image, (64, 16, 3, 3), group=4, **padded),
        _make_workload(
            "ConvTranspose 4x4 s2", "ConvTranspose", image, (64, 16, 4, 4), strides=[2, 2]
        ),
        _make_workload("MatMul, batched", "MatMul", (16, 2 * side, 64), (16, 64, 2 * side)),
        _make_workload(
            "Gemm, one row", "Gemm", (1, 8 * side), (8 * side, 8 * side), (8 * side,), transB=1
        ),
        _make_workload("Add", "Add", image, image),
        _make_workload("Gelu", "Gelu", tokens),
        _make_workload("Pow", "Pow", RandomInput(tokens, low=0), np.array(1.5, "float32")),
        _make_workload("Greater", "Greater", image, image),
        _make_workload("LogSoftmax", "LogSoftmax", tokens),
        _make_workload("LayerNormalization", "LayerNormalization", tokens, rows[1:], rows[1:]),
        _make_workload("InstanceNormalization", "InstanceNormalization", image, channels, channels),
        _make_workload("BatchNormalization", "BatchNormalization", image, *4 * [channels]),
        _make_workload("ReduceMean", "ReduceMean", tokens, np.array([1])),
        _make_workload("ReduceSum, short rows", "ReduceSum", tokens, np.array([0])),
        _make_workload("ReduceLogSumExp", "ReduceLogSumExp", tokens, np.array([2])),
        _make_workload(
            "ReduceProd", "ReduceProd", RandomInput(tokens, low=0.9, high=1.1), np.array([2])
        ),
        _make_workload("ArgMax", "ArgMax", tokens, axis=-1),
        _make_workload("CumSum", "CumSum", tokens, np.array(2)),
        _make_workload("MaxPool", "MaxPool", image, **window),
        _make_workload("AveragePool", "AveragePool", image, **window),
        _make_workload("Resize, linear", "Resize", image, *scales, mode="linear"),
        _make_workload("Resize, nearest", "Resize", image, *scales),
        _make_workload("GridSample", "GridSample", image, (1, side, side, 2)),
        _make_workload("Transpose", "Transpose", image, perm=[0, 2, 3, 1]),
        _make_workload("Gather", "Gather", rows, indices),
        _make_workload(
            "GatherElements",
            "GatherElements",
            tokens,
            RandomInput(tokens, "int64", 0, side),
            axis=1,
        ),
        _make_workload(
            "ScatterElements, add",
            "ScatterElements",
            tokens,
            RandomInput(tokens, "int64", 0, side),
            tokens,
            axis=1,
            reduction="add",
        ),
        _make_workload("TopK, whole rows", "TopK", tokens, np.array([8 * side])),
        _make_workload("Einsum", "Einsum", tokens, tokens, equation="bik,bjk->bij"),
        _make_workload("DFT", "DFT", (side * side, 64, 1)),
        _make_workload(
            "LSTM",
            "LSTM",
            (side, 8, 64),
            *2 * [RandomInput((1, 256, 64), low=-0.1, high=0.1)],
            hidden_size=64,
        ),
        _make_workload("QuantizeLinear", "QuantizeLinear", image, scale, zero_point),
        _make_workload("Conv 3x3, f16", "Conv", half(image), half((64, 64, 3, 3)), **padded),
        _make_workload("MatMul, f16", "MatMul", half(tokens), half((8 * side, 8 * side))),
        _make_workload("Softmax, f16", "Softmax", half(tokens)),
        _make_workload(
            "MatMul, f64", "MatMul", double((4 * side, 4 * side)), double((4 * side, 8 * side))
        ),
        _make_workload("QLinearConv 3x3, int8", "QLinearConv", *quantized, **padded),
        _make_workload(
            "MatMulInteger, int8", "MatMulInteger", byte(tokens), weights((8 * side, 8 * side))
        ),
    ]
