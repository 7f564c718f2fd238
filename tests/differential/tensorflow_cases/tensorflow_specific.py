"""TensorFlow operators that TFLite lacks or defines differently."""

import numpy as np
from harness import Array, CaseRandom
from nodes import (
    Node,
    i32,
    pick_name,
    pick_or_none,
    random_f16,
    random_matrices,
    random_operands,
    random_positive,
)

from tensorflow_cases.faults import NEGATIVE_SAME_PADDING_FAULT, has_negative_same_padding


def _random_images(rng: CaseRandom, axes: int, channels: int) -> Array:
    return rng.next_float_array(
        [rng.randint(1, 2), *rng.next_ints(axes, 5, 12 if axes < 3 else 6), channels]
    )


def _random_steps(rng: CaseRandom, axes: int, max_value: int = 3) -> list[int]:
    return [1, *rng.next_ints(axes, 1, max_value), 1]


def make_elementwise(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_shape(2))
    return rng.choice(
        [
            Node(pick_name(rng, "Erf Rint Selu Softplus Softsign Identity silu"), x),
            Node(pick_name(rng, "Log1p Reciprocal"), random_positive(rng, x.shape)),
            Node("LeakyRelu", x, alpha=pick_or_none(rng, random_f16(rng, 0, 1))),
            Node("BiasAdd", x, rng.next_float_array(x.shape[-1:])),
            Node("BiasAdd", x, rng.next_float_array(x.shape[1:2]), data_format="NCHW"),
            Node("ClipByValue", x, -random_positive(rng, []), random_positive(rng, [])),
            Node("Cast", x, DstT=pick_name(rng, "float16 float32 int32 bool")),
            Node(pick_name(rng, "Add DivNoNan"), *random_operands(rng)),
            Node(pick_name(rng, "RealDiv Mod"), x, random_positive(rng, x.shape)),
            Node("MatrixBandPart", x, *map(i32, rng.next_ints(2, -1, 1))),
            Node("TensorScatterAdd", x, i32([[0], [0]]), rng.next_float_array([2, *x.shape[1:]])),
            Node("TensorScatterUpdate", x, i32([[0]]), rng.next_float_array([1, *x.shape[1:]])),
        ]
    )


def make_fake_quantization(rng: CaseRandom) -> Node:
    x = rng.next_float_array(rng.next_shape()).astype(np.float32)
    levels = {"num_bits": pick_or_none(rng, rng.randint(2, 12)), "narrow_range": rng.next_bool()}
    if rng.next_bool():
        return Node(
            "FakeQuantWithMinMaxArgs",
            x,
            min=pick_or_none(rng, -1.25),
            max=random_f16(rng, 1, 3),
            **levels,
        )
    op = pick_name(rng, "FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
    low, high = random_positive(rng, [2, *x.shape[-1:][: op.endswith("Channel")]]).astype(
        np.float32
    )
    return Node(op, x, np.asarray(-low), np.asarray(high), **levels)


def make_rows(rng: CaseRandom) -> Node:
    x = _random_images(rng, 2, rng.randint(1, 9))
    weights = [rng.next_float_array(x.shape[3:]) for _ in range(3)] + [
        random_positive(rng, x.shape[3:])
    ]
    weights = [one.astype(np.float32) for one in weights]
    return rng.choice(
        [
            Node("Softmax", x),
            Node(pick_name(rng, "softmax log_softmax"), x, axis=rng.next_axis(4)),
            Node("EuclideanNorm", x, i32(rng.next_axes(4))),
            Node(
                "LRN",
                x,
                depth_radius=pick_or_none(rng, 2),
                alpha=pick_or_none(rng, 0.25),
                beta=pick_or_none(rng, 0.75),
            ),
            Node("FusedBatchNormV3", x, *weights, is_training=pick_or_none(rng, False)),
        ]
    )


def make_convolution(rng: CaseRandom) -> Node:
    op = pick_name(rng, "Conv2D Conv2D conv2d Conv3D DepthwiseConv2dNative")
    axes, channels = 3 if op == "Conv3D" else 2, rng.randint(1, 9)
    groups = rng.randint(1, 2) if op == "Conv2D" else 1
    w = rng.next_float_array([*rng.next_ints(axes, 1, 3), channels, groups * rng.randint(1, 5)])
    options = {"strides": _random_steps(rng, axes), "padding": pick_name(rng, "SAME VALID")}
    triggers_fault = has_negative_same_padding(
        options["padding"], w.shape[:axes], options["strides"][1:-1]
    )
    if op == "Conv2D" and rng.next_bool(0.3):
        options |= {
            "padding": "EXPLICIT",
            "explicit_paddings": [0, 0, *rng.next_ints(4, 0, 2), 0, 0],
        }
    if op != "DepthwiseConv2dNative":
        options["dilations"] = pick_or_none(rng, _random_steps(rng, axes, 2))
    x = _random_images(rng, axes, groups * channels)
    if op != "conv2d" and rng.next_bool(0.2):
        x, options["data_format"] = np.moveaxis(x, -1, 1), "NCDHW" if axes == 3 else "NCHW"
        options["strides"], options["dilations"] = [1, *options["strides"][:-1]], None
    return Node(op, x, w, **options).mark_known_fault(NEGATIVE_SAME_PADDING_FAULT, triggers_fault)


def make_transposed_convolution(rng: CaseRandom) -> Node:
    axes, (in_channels, out_channels), padding = (
        rng.randint(1, 3),
        rng.next_ints(2, 1, 9),
        pick_name(rng, "SAME VALID"),
    )
    sizes, taps, strides = (
        rng.next_ints(axes, 4, 9),
        rng.next_ints(axes, 1, 4),
        rng.next_ints(axes, 1, 3),
    )
    spatial_dims = [
        (size - (k if padding == "VALID" else 1)) // s + 1
        for size, k, s in zip(sizes, taps, strides, strict=True)
    ]
    x, w, shape = (
        rng.next_float_array([2, *spatial_dims, in_channels]),
        rng.next_float_array([*taps, out_channels, in_channels]),
        [2, *sizes, out_channels],
    )
    if axes == 1 or rng.next_bool():
        op = f"conv{axes}d_transpose"
        return Node(op, x, w, output_shape=shape, strides=strides, padding=padding)
    op = "Conv2DBackpropInput" if axes == 2 else "Conv3DBackpropInputV2"
    return Node(op, i32(shape), w, x, strides=[1, *strides, 1], padding=padding)


def make_matmul(rng: CaseRandom) -> Node:
    a, b = rng.next_bool(), rng.next_bool()
    return Node(
        pick_name(rng, "MatMul matmul"),
        *random_matrices(rng, [], a, b),
        transpose_a=a,
        transpose_b=b,
    )


def make_pool(rng: CaseRandom) -> Node:
    op = pick_name(rng, "MaxPool AvgPool MaxPool3D AvgPool3D max_pool1d avg_pool1d avg_pool2d")
    axes = int(op[-2]) if op[-2].isdigit() else 2
    window = {"ksize": _random_steps(rng, axes, 4), "strides": _random_steps(rng, axes)}
    padding = pick_name(rng, "SAME VALID")
    triggers_fault = has_negative_same_padding(
        padding, window["ksize"][1:-1], window["strides"][1:-1]
    )
    return Node(op, _random_images(rng, axes, 3), padding=padding, **window).mark_known_fault(
        NEGATIVE_SAME_PADDING_FAULT, triggers_fault
    )


def make_patches(rng: CaseRandom) -> Node:
    window = {name: _random_steps(rng, 2, 2) for name in ("ksizes", "strides", "rates")}
    x = _random_images(rng, 2, 3)
    return Node("ExtractImagePatches", x, padding=pick_name(rng, "SAME VALID"), **window)


def make_image_resize(rng: CaseRandom) -> Node:
    x, size = _random_images(rng, 2, 3), rng.next_ints(2, 1, 20)
    if rng.next_bool(0.3):
        flag = rng.choice([{}, {"align_corners": True}, {"half_pixel_centers": True}])
        return Node("ResizeBicubic", x, i32(size), **flag)
    method = pick_name(rng, "bilinear nearest bicubic")
    return Node("resize", x, size=size, method=method, antialias=rng.next_bool())


def make_alias(rng: CaseRandom) -> Node:
    """Operators that differ from one above only in their name or rank."""
    image, volume = _random_images(rng, 2, 3), _random_images(rng, 3, 3)
    vectors = [np.float32(random_positive(rng, [3])) for _ in range(4)]
    options = {"strides": _random_steps(rng, 3, 1), "padding": pick_name(rng, "SAME VALID")}
    options_2d = {**options, "strides": _random_steps(rng, 2, 1)}
    return rng.choice(
        [
            Node("silu", image),
            Node(pick_name(rng, "DivNoNan Mod"), image, random_positive(rng, image.shape)),
            Node("BatchMatMul", image, image, adj_y=True),
            Node(
                pick_name(rng, "FusedBatchNorm FusedBatchNormV2"),
                np.float32(image),
                *vectors,
                is_training=False,
            ),
            Node(pick_name(rng, "avg_pool3d max_pool3d"), volume, ksize=2, **options),
            Node("max_pool2d", image, ksize=2, **options_2d),
            Node("conv3d", volume, rng.next_float_array([2, 1, 2, 3, 2]), **options),
            Node("depthwise_conv2d", image, rng.next_float_array([2, 2, 3, 2]), **options_2d),
        ]
    )
