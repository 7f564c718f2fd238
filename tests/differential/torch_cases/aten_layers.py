"""ATen's products, convolutions, resizing, normalisations, recurrent layers and gradients."""

from typing import Any

import numpy as np
import torch
from array_nodes import random_einsum
from harness import Array, CaseRandom, UnsupportedCaseError
from nodes import Node, pick_name, pick_or_none, random_positive


def _compute_forward(op: str, *inputs: Array | None, **attributes: Any) -> list[Array]:
    """Returns the outputs that a gradient operator takes as inputs."""
    tensors = [None if x is None else torch.from_numpy(x) for x in inputs]
    try:
        y = getattr(torch.ops.aten, op)(*tensors, **attributes)
    except RuntimeError as error:
        raise UnsupportedCaseError(str(error)) from error
    return [output.numpy() for output in (y if isinstance(y, tuple) else [y])]


def make_linear_algebra(rng: CaseRandom) -> Node:
    a, b = rng.next_float_array([4, 3]), rng.next_float_array([4, 3])
    p = rng.choice([0, 1, 2, 2, 3])
    return rng.choice(
        [
            random_einsum(rng, "equation"),
            Node(pick_name(rng, "cross linalg_cross"), a, b, dim=1),
            Node(pick_name(rng, "dot outer"), a.ravel(), b.ravel()),
            Node("mv", a, b[0]),
            Node("_cdist_forward", a, b[:3], p=p, compute_mode=rng.randint(0, 2)),
            Node("_pdist_forward", a, p=p),
        ]
    )


def make_aten_convolution(rng: CaseRandom) -> Node:
    rank, groups, transposed = rng.randint(1, 3), rng.randint(1, 2), rng.next_bool()
    channels, filters = rng.next_ints(2, 1, 3)
    x = rng.next_float_array([2, groups * channels, *rng.next_ints(rank, 3, 6)])
    leading = [groups * channels, filters] if transposed else [groups * filters, channels]
    weight = rng.next_float_array([*leading, *rng.next_ints(rank, 1, 3)])
    options = {
        "stride": rng.next_ints(rank, 1, 3),
        "padding": rng.next_ints(rank, 0, 1),
        "dilation": rng.next_ints(rank, 1, 2),
        "transposed": transposed,
        "output_padding": rng.next_ints(rank, 0, int(transposed)),
        "groups": groups,
    }
    (y,) = _compute_forward("convolution", x, weight, None, **options)
    if y.size == 0:
        raise UnsupportedCaseError("verifyop refuses a convolution that has no output")
    if rng.next_bool():
        return Node("convolution", x, weight, rng.next_float_array(y.shape[1:2]), **options)
    options |= {"bias_sizes": [y.shape[1]], "output_mask": [True] * 3}
    return Node("aten.convolution_backward", rng.next_float_array(y.shape), x, weight, **options)


def make_aten_pool(rng: CaseRandom) -> Node:
    rank = rng.choice([1, 2, 2, 3])
    x, kernel = rng.next_float_array([2, 2, *rng.next_ints(rank, 4, 7)]), rng.next_ints(rank, 1, 4)
    window = {
        "kernel_size": kernel,
        "stride": rng.next_ints(rank, 1, 3),
        "padding": [rng.randint(0, size // 2) for size in kernel],
    }
    kind = pick_name(rng, "max max_gradient average adaptive im2col") if rank == 2 else "max"
    if kind == "im2col":
        return Node("im2col", x, dilation=[1, 1], **window)
    options = {**window, "ceil_mode": rng.next_bool()}
    if kind == "max":
        return Node(f"max_pool{rank}d_with_indices", x, **options)
    if kind == "adaptive":
        gradient = rng.next_float_array([2, 2, *rng.next_ints(2, 1, 9)])
        return Node("aten._adaptive_avg_pool2d_backward", gradient, x)
    y, indices = _compute_forward("max_pool2d_with_indices", x, **options)
    gradient = rng.next_float_array(y.shape)
    if kind == "max_gradient":
        return Node(
            "aten.max_pool2d_with_indices_backward",
            gradient,
            x,
            indices,
            dilation=[1, 1],
            **options,
        )
    options |= {"count_include_pad": rng.next_bool(), "divisor_override": pick_or_none(rng, 3)}
    return Node("aten.avg_pool2d_backward", gradient, x, **options)


def make_aten_pad(rng: CaseRandom) -> Node:
    rank = rng.randint(1, 3)
    x, pads = (
        rng.next_float_array([1, 2, *rng.next_ints(rank, 3, 5)]),
        rng.next_ints(2 * rank, 0, 2),
    )
    if rng.next_bool(0.2):
        return Node("constant_pad_nd", x, pad=[pad - 1 for pad in pads], value=1.5)
    return Node(f"{pick_name(rng, 'reflection replication')}_pad{rank}d", x, padding=pads)


def make_upsample(rng: CaseRandom) -> Node:
    names = """upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
        _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d
        upsample_trilinear3d upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa
        grid_sampler"""
    op = pick_name(rng, names)
    rank = int(next((character for character in op if character.isdigit()), 2))
    x = rng.next_float_array([1, 2, *rng.next_ints(rank, 3, 6)])
    options: dict[str, Any] = {} if "nearest" in op else {"align_corners": rng.next_bool()}
    if op == "grid_sampler":
        grid = rng.next_uniform_array([1, 3, 4, 2], -1.4, 1.4)
        return Node(
            op,
            x,
            grid,
            interpolation_mode=rng.randint(0, 2),
            padding_mode=rng.randint(0, 2),
            **options,
        )
    if rng.next_bool():
        return Node(op, x, output_size=rng.next_ints(rank, 2, 9), **options)
    return Node(
        op, x, scale_factors=[rng.choice([0.7, 1.5, 2.0, 2.3]) for _ in range(rank)], **options
    )


def make_native_norm(rng: CaseRandom) -> Node:
    groups, length = rng.randint(1, 3), rng.randint(4, 12)
    x, channels = rng.next_float_array([2, 2 * groups, length]), 2 * groups
    op = pick_name(
        rng,
        "native_layer_norm native_group_norm native_batch_norm aten.batch_norm aten.instance_norm",
    )
    weight, bias, mean = (
        rng.next_float_array([length if "layer" in op else channels]) for _ in range(3)
    )
    if "batch" in op or "instance" in op:
        options = {"use_input_stats" if "instance" in op else "training": rng.next_bool()}
        options |= {} if "native" in op else {"cudnn_enabled": False}
        return Node(
            op,
            x,
            weight,
            bias,
            mean,
            random_positive(rng, [channels]),
            momentum=0.1,
            eps=1e-3,
            **options,
        )
    shape: dict[str, Any] = {"normalized_shape": [length]}
    if "group" in op:
        shape = {"N": 2, "C": channels, "HxW": length, "group": groups}
    if rng.next_bool():
        return Node(op, x, weight, bias, eps=1e-3, **shape)
    statistics = _compute_forward(op, x, weight=None, bias=None, eps=1e-3, **shape)[1:]
    parameters = [weight, bias] if "layer" in op else [weight]
    return Node(
        f"aten.{op}_backward",
        rng.next_float_array(x.shape),
        x,
        *statistics,
        *parameters,
        output_mask=[True] * 3,
        **shape,
    )


def make_fused_attention(rng: CaseRandom) -> Node:
    q, k, v = (rng.next_uniform_array([1, 2, 5, 8], -2, 2) for _ in range(3))
    return Node("_scaled_dot_product_flash_attention_for_cpu", q, k, v, is_causal=rng.next_bool())


def make_recurrent(rng: CaseRandom) -> Node:
    op = pick_name(rng, "lstm lstm gru rnn_tanh rnn_relu lstm_cell gru_cell")
    is_lstm, is_cell = op.startswith("lstm"), op.endswith("cell")
    batch, features, hidden = rng.randint(1, 3), rng.randint(1, 5), rng.randint(3, 6)
    layers, directions = (1, 1) if is_cell else rng.next_ints(2, 1, 2)
    output = hidden - 1 if op == "lstm" and rng.next_bool(0.3) else hidden
    rows, has_biases = hidden * {"lst": 4, "gru": 3, "rnn": 1}[op[:3]], rng.next_bool()
    shapes = []
    for index in range(layers * directions):
        shapes += [[rows, features if index < directions else directions * output], [rows, output]]
        shapes += [[rows]] * 2 * has_biases + [[output, hidden]] * (output != hidden)
    parameters = [rng.next_uniform_array(shape, -0.7, 0.7) for shape in shapes]
    leading = [batch] if is_cell else [layers * directions, batch]
    states = [rng.next_uniform_array([*leading, size], -1, 1) for size in (output, hidden)]
    state = states if is_lstm else states[0]
    x = rng.next_uniform_array([rng.randint(1, 9), batch, features], -2, 2)
    if is_cell:
        return Node(op, x[0], state, *parameters)
    batch_first = rng.next_bool()
    return Node(
        op,
        np.swapaxes(x, 0, int(batch_first)),
        state,
        parameters,
        has_biases=has_biases,
        num_layers=layers,
        dropout=0.0,
        train=False,
        bidirectional=directions == 2,
        batch_first=batch_first,
    )
