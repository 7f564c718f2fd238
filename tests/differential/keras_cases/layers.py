"""Each node has a layer's arguments and the inputs of its call."""

from typing import Any

import numpy as np
from harness import Array, CaseRandom
from nodes import Node, pick_name, pick_or_none, random_f16, with_axis_size
from tensorflow_cases.faults import NEGATIVE_SAME_PADDING_FAULT, has_negative_same_padding

ACTIVATIONS = (
    "linear relu relu6 leaky_relu elu celu selu gelu silu swish hard_silu hard_swish hard_tanh mish"
    " sigmoid hard_sigmoid log_sigmoid tanh tanh_shrink softplus softsign soft_shrink softmax"
)


def _random_images(rng: CaseRandom, axes: int) -> tuple[Array, dict[str, Any]]:
    """Returns an input with 4 channels and its `data_format` option."""
    x = rng.next_float_array([rng.randint(1, 2), *rng.next_ints(axes, 5, 11 if axes < 3 else 6), 4])
    if rng.next_bool(0.75):
        return x, {}
    return np.moveaxis(x, -1, 1), {"data_format": "channels_first"}


def make_activation(rng: CaseRandom) -> Node:
    name = pick_name(rng, ACTIVATIONS + " exponential hard_shrink glu log_softmax")
    return Node(
        "Activation", rng.next_uniform_array([*rng.next_shape(), 4], -6, 6), activation=name
    )


def make_elementwise(rng: CaseRandom) -> Node:
    x, number = rng.next_float_array(rng.next_shape(3)), pick_or_none(rng, random_f16(rng, 0.1, 2))
    return rng.choice(
        [
            Node(
                "ReLU",
                x,
                max_value=pick_or_none(rng, 2.5),
                negative_slope=number,
                threshold=pick_or_none(rng, 0.5),
            ),
            Node("LeakyReLU", x, **{pick_name(rng, "alpha negative_slope"): number}),
            Node("ELU", x, alpha=number),
            Node("PReLU", x, shared_axes=pick_or_none(rng, [1])),
            Node("ThresholdedReLU", x, theta=number),
            Node("Rescaling", x, scale=0.375, offset=number),
            Node("Softmax", x, axis=rng.next_axis(x.ndim)),
            Node("Dropout", x, rate=0.5),
            Node("Identity", x),
        ]
    )


def make_merge(rng: CaseRandom) -> Node:
    op, shape = pick_name(rng, "Add Subtract Multiply Average Maximum Minimum"), rng.next_shape(3)
    other = rng.choice([shape, [shape[0], *shape[2:]], with_axis_size(shape, 1, 1)])
    if rng.next_bool(0.2):
        return Node(
            "Concatenate",
            rng.next_float_array(shape),
            rng.next_float_array(with_axis_size(shape, 1, 2)),
            axis=1,
        )
    return Node(op, rng.next_float_array(shape), rng.next_float_array(other))


def make_convolution(rng: CaseRandom) -> Node:
    op = pick_name(rng, "Conv{}D Conv{}D Conv{}DTranspose DepthwiseConv{}D SeparableConv{}D")
    axes = rng.randint(1, 3)
    x, options = _random_images(rng, axes)
    options |= {
        "kernel_size": rng.next_ints(axes, 1, 3),
        pick_name(rng, "strides dilation_rate"): rng.randint(1, 2),
        "padding": pick_name(rng, "valid same same causal" if op == "Conv{}D" else "valid same"),
        "activation": pick_or_none(rng, pick_name(rng, ACTIVATIONS)),
        "use_bias": rng.next_bool(),
        "filters": None if op.startswith("Depthwise") else 6,
        "depth_multiplier": None if op.startswith("Conv") else rng.randint(1, 2),
        "groups": 2 if op == "Conv{}D" and rng.next_bool(0.1) else None,
        "output_padding": pick_or_none(rng, rng.randint(0, 1))
        if op.endswith("Transpose")
        else None,
    }
    return Node(op.format(axes), x, **options)


def make_dense(rng: CaseRandom) -> Node:
    name = pick_name(rng, ACTIVATIONS)
    return Node(
        "Dense",
        rng.next_float_array(rng.next_shape(2)),
        units=7,
        activation=name,
        use_bias=rng.next_bool(),
    )


def make_attention(rng: CaseRandom) -> Node:
    queries, keys = rng.next_ints(2, 1, 9)
    query, value, key = (rng.next_uniform_array([2, n, 8], -1, 1) for n in (queries, keys, keys))
    mask = rng.next_bool_array([2, queries, keys]) | (np.arange(keys) == 0)
    sizes = {"num_heads": rng.randint(1, 3), "key_dim": 4, "value_dim": pick_or_none(rng, 6)}
    flags = {"use_bias": rng.next_bool(), "use_causal_mask": rng.next_bool()}
    inputs = query, value, pick_or_none(rng, key), pick_or_none(rng, mask)
    return Node("MultiHeadAttention", *inputs, output_shape=pick_or_none(rng, 5), **sizes, **flags)


def make_norm(rng: CaseRandom) -> Node:
    x, options = _random_images(rng, rng.randint(1, 2))
    axis, axes = 1 if options else -1, sorted(rng.sample(range(1, x.ndim), rng.randint(1, 2)))
    affine = {
        "center": rng.next_bool(),
        "scale": rng.next_bool(),
        "epsilon": pick_or_none(rng, 0.01),
    }
    return rng.choice(
        [
            Node("BatchNormalization", x, axis=axis, **affine),
            Node(
                "LayerNormalization",
                x,
                axis=axes,
                rms_scaling=pick_or_none(rng, rng.next_bool()),
                **affine,
            ),
            Node("GroupNormalization", x, axis=axis, groups=rng.choice([1, 2, -1]), **affine),
            Node("RMSNormalization", x),
            Node("UnitNormalization", x + np.asarray(0.125, x.dtype), axis=axes),
        ]
    )


def make_pool(rng: CaseRandom) -> Node:
    axes, kind = rng.randint(1, 3), pick_name(rng, "Max Average")
    x, options = _random_images(rng, axes)
    if rng.next_bool(0.3):
        return Node(f"Global{kind}Pooling{axes}D", x, keepdims=rng.next_bool(), **options)
    window = {
        "pool_size": rng.next_ints(axes, 1, 4),
        "strides": pick_or_none(rng, rng.next_ints(axes, 1, 3)),
    }
    padding, kernel = pick_name(rng, "valid same"), window["pool_size"]
    node = Node(f"{kind}Pooling{axes}D", x, padding=padding, **window, **options)
    return node.mark_known_fault(
        NEGATIVE_SAME_PADDING_FAULT,
        has_negative_same_padding(padding, kernel, window["strides"] or kernel),
    )


def make_resize(rng: CaseRandom) -> Node:
    axes, method = rng.randint(1, 3), pick_name(rng, "nearest bilinear bicubic")
    x, options = _random_images(rng, axes)
    if axes == 2 and rng.next_bool():
        sizes = {"height": rng.randint(1, 15), "width": rng.randint(1, 15)}
        return Node(
            "Resizing",
            x,
            interpolation=method,
            antialias=pick_or_none(rng, True),
            **sizes,
            **options,
        )
    size, method = rng.next_ints(axes, 1, 3) if axes > 1 else 3, method if axes == 2 else None
    return Node(f"UpSampling{axes}D", x, size=size, interpolation=method, **options)


def make_margins(rng: CaseRandom) -> Node:
    axes = rng.randint(1, 3)
    x, options = _random_images(rng, axes)
    pairs = [rng.next_ints(2, 0, 2) for _ in range(axes)]
    counts = rng.choice([1, pairs if axes > 1 else pairs[0]])
    if rng.next_bool():
        return Node(f"Cropping{axes}D", x, cropping=counts, **options)
    return Node(f"ZeroPadding{axes}D", x, padding=counts, **options)


def make_reshaping(rng: CaseRandom) -> Node:
    x, options = _random_images(rng, 2)
    return rng.choice(
        [
            Node("Flatten", x, **options),
            Node("Reshape", x, target_shape=[-1, 2]),
            Node("Permute", x, dims=rng.sample([1, 2, 3], 3)),
            Node("RepeatVector", x[:, 0, 0], n=3),
            Node(
                "Embedding", rng.next_int_array([2, 5], np.int32, 0, 9), input_dim=10, output_dim=3
            ),
        ]
    )
