"""Random single-operator problems at the sizes of mobile models, in three runtimes' terms."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from harness import Array, CaseRandom

# Precedes the main weights in an ncnn model file, and marks them as f32.
NCNN_F32_TAG = np.zeros(1, np.float32)


@dataclass
class Operator:
    """In ONNX and TFLite, every input but the first is a constant."""

    name: str
    attributes: dict[Any, Any] = field(default_factory=dict)
    inputs: list[Any] = field(default_factory=list)


@dataclass
class Problem:
    onnx: Operator
    ncnn: Operator | None = None  # Its attributes are numbered, and its inputs are the weights.
    tflite: Operator | None = None


def draw_activations(random: CaseRandom, *shape: int) -> Array:
    """Returns centred, rectified or offset values, sometimes with outliers."""
    x = random.numpy.standard_normal(shape)
    kind = random.choice(["centred", "centred", "rectified", "offset", "outliers"])
    if kind == "rectified":
        x = np.maximum(x, 0)
    elif kind == "offset":
        x += random.uniform(-2, 2)
    elif kind == "outliers":
        x[random.numpy.random(shape) < 0.01] *= 8
    return np.asarray(x * random.choice([0.3, 1, 1, 2]), np.float32)


def draw_weights(random: CaseRandom, *shape: int) -> Array:
    return np.asarray(random.numpy.standard_normal(shape) / math.prod(shape[1:]) ** 0.5, np.float32)


def draw_image(random: CaseRandom, channel_count: int) -> Array:
    return draw_activations(random, 1, channel_count, *random.next_ints(2, 6, 14))


def draw_rows(random: CaseRandom) -> Array:
    return draw_activations(random, random.randint(2, 12), random.randint(24, 600))


def to_channels_last(x: Array) -> Array:
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1))


def make_conv(random: CaseRandom, *, kernel: int, depthwise: bool = False) -> Problem:
    channel_count = 8 * random.randint(1, 8)
    output_count = channel_count if depthwise else 8 * random.randint(1, 3)
    group, stride = channel_count if depthwise else 1, random.choice([1, 1, 1, 2])
    x = draw_image(random, channel_count)
    w = draw_weights(random, output_count, channel_count // group, kernel, kernel)
    b = draw_weights(random, output_count)
    tflite_w = w.transpose(1, 2, 3, 0).copy() if depthwise else to_channels_last(w)
    return Problem(
        Operator(
            "Conv",
            {"strides": [stride] * 2, "pads": [kernel // 2] * 4, "group": group}
            | {"kernel_shape": [kernel] * 2},
            [x, w, b],
        ),
        Operator(
            "ConvolutionDepthWise" if depthwise else "Convolution",
            {0: output_count, 1: kernel, 3: stride, 4: kernel // 2, 5: 1, 6: w.size, 7: group},
            [NCNN_F32_TAG, w, b],
        ),
        Operator(
            "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
            {"padding": "SAME", "stride_h": stride, "stride_w": stride},
            [to_channels_last(x), tflite_w, b],
        ),
    )


def make_conv_transpose(random: CaseRandom) -> Problem:
    channel_count, kernel = 8 * random.randint(1, 4), random.randint(2, 4)
    w, b = draw_weights(random, 8, channel_count, kernel, kernel), draw_weights(random, 8)
    return Problem(
        Operator(
            "ConvTranspose",
            {"strides": [2, 2], "kernel_shape": [kernel] * 2},
            [draw_image(random, channel_count), w.transpose(1, 0, 2, 3).copy(), b],
        ),
        Operator("Deconvolution", {0: 8, 1: kernel, 3: 2, 5: 1, 6: w.size}, [NCNN_F32_TAG, w, b]),
    )


def make_linear(random: CaseRandom) -> Problem:
    x = draw_activations(random, random.randint(2, 12), 8 * random.randint(4, 256))
    w = draw_weights(random, random.randint(8, 40), x.shape[1])
    inputs = [x, w, draw_weights(random, len(w))]
    return Problem(
        Operator("Gemm", {"transB": 1}, inputs),
        Operator("InnerProduct", {0: len(w), 1: 1, 2: w.size}, [NCNN_F32_TAG, *inputs[1:]]),
        Operator("FULLY_CONNECTED", {}, inputs),
    )


def make_softmax(random: CaseRandom) -> Problem:
    x = draw_rows(random)
    return Problem(
        Operator("Softmax", {"axis": 1}, [x]),
        Operator("Softmax", {0: 1, 1: 1}),
        Operator("SOFTMAX", {"beta": 1.0}, [x]),
    )


def make_layer_norm(random: CaseRandom) -> Problem:
    x = draw_rows(random)
    weights = [draw_weights(random, x.shape[1]), draw_weights(random, x.shape[1])]
    return Problem(
        Operator("LayerNormalization", {"epsilon": 1e-5}, [x, *weights]),
        Operator("LayerNorm", {0: x.shape[1], 1: 1e-5, 2: 1}, weights),
    )


def make_instance_norm(random: CaseRandom) -> Problem:
    weights = [draw_weights(random, 8), draw_weights(random, 8)]
    return Problem(
        Operator("InstanceNormalization", {"epsilon": 1e-5}, [draw_image(random, 8), *weights]),
        Operator("InstanceNorm", {0: 8, 1: 1e-5, 2: 1}, weights),
    )


def make_activation(
    random: CaseRandom, *, onnx: Operator, ncnn: Operator, tflite: Operator | None = None
) -> Problem:
    inputs = [draw_rows(random)]
    return Problem(
        Operator(onnx.name, onnx.attributes, inputs),
        ncnn,
        tflite and Operator(tflite.name, tflite.attributes, inputs),
    )


def make_average_pool(random: CaseRandom) -> Problem:
    x, kernel, stride = draw_image(random, 8), random.randint(2, 5), random.randint(1, 2)
    window = {"filter_height": kernel, "filter_width": kernel, "padding": "VALID"}
    return Problem(
        Operator("AveragePool", {"kernel_shape": [kernel] * 2, "strides": [stride] * 2}, [x]),
        Operator("Pooling", {0: 1, 1: kernel, 2: stride, 5: 1}),
        Operator(
            "AVERAGE_POOL_2D",
            window | {"stride_h": stride, "stride_w": stride},
            [to_channels_last(x)],
        ),
    )


def make_global_average_pool(random: CaseRandom) -> Problem:
    x = draw_image(random, 8 * random.randint(2, 8))
    return Problem(
        Operator("GlobalAveragePool", {}, [x]),
        Operator("Pooling", {0: 1, 4: 1}),
        Operator("MEAN", {"keep_dims": True}, [to_channels_last(x), np.array([1, 2], np.int32)]),
    )


def make_resize(random: CaseRandom) -> Problem:
    x, size = draw_image(random, 4), random.next_ints(2, 8, 24)
    return Problem(
        Operator("Resize", {"mode": "linear"}, [x, None, None, np.array([1, 4, *size])]),
        Operator("Interp", {0: 2, 3: size[0], 4: size[1]}),
        Operator(
            "RESIZE_BILINEAR",
            {"half_pixel_centers": True},
            [to_channels_last(x), np.array(size, np.int32)],
        ),
    )


ACTIVATIONS = {
    "sigmoid": (Operator("Sigmoid"), Operator("Sigmoid"), Operator("LOGISTIC")),
    "tanh": (Operator("Tanh"), Operator("TanH"), Operator("TANH")),
    "elu": (Operator("Elu"), Operator("ELU", {0: 1.0}), Operator("ELU")),
    "mish": (Operator("Mish"), Operator("Mish"), None),
    "hard_swish": (
        Operator("HardSwish"),
        Operator("HardSwish", {0: 1 / 6, 1: 0.5}),
        Operator("HARD_SWISH"),
    ),
    "gelu_tanh": (
        Operator("Gelu", {"approximate": "tanh"}),
        Operator("GELU", {0: 1}),
        Operator("GELU", {"approximate": True}),
    ),
}

GENERATORS: dict[str, Callable[[CaseRandom], Problem]] = {
    "conv_1x1": partial(make_conv, kernel=1),
    "conv_3x3": partial(make_conv, kernel=3),
    "conv_5x5": partial(make_conv, kernel=5),
    "conv_depthwise": partial(make_conv, kernel=3, depthwise=True),
    "conv_transpose": make_conv_transpose,
    "linear": make_linear,
    "softmax": make_softmax,
    "layer_norm": make_layer_norm,
    "instance_norm": make_instance_norm,
    "average_pool": make_average_pool,
    "global_average_pool": make_global_average_pool,
    "resize": make_resize,
    **{
        name: partial(make_activation, onnx=onnx, ncnn=ncnn, tflite=tflite)
        for name, (onnx, ncnn, tflite) in ACTIVATIONS.items()
    },
}
