"""The operators of mobile.npz in float64, and the faults that are injected into them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

Problem = dict[str, Any]  # An entry of the corpus's index.

ACTIVATIONS: dict[str, Callable[..., torch.Tensor]] = {
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "hardswish": F.hardswish,
    "mish": F.mish,
    "softplus": F.softplus,
    "elu": F.elu,
    "exp": torch.exp,
}


def compute_linear(problem: Problem, inputs: Sequence[torch.Tensor], fault: str) -> torch.Tensor:
    op = problem["op"]
    attributes = problem["attributes"]
    x = inputs[0]
    w, b = inputs[1], None if fault == "no_bias" else inputs[2]
    if fault == "skip_last":
        x = x.clone()
        x[:, -1] = 0
    if op == "conv":
        return F.conv2d(x, w, b, attributes["stride"], attributes["pad"], 1, attributes["group"])
    return (
        F.linear(x, w, b)
        if op == "linear"
        else F.conv_transpose2d(x, w, b, attributes["stride"], attributes["pad"])
    )


def compute_softmax(problem: Problem, inputs: Sequence[torch.Tensor], fault: str) -> torch.Tensor:
    x = inputs[0]
    e = torch.exp(
        (x - x.amax(-1, keepdim=True)) * {"temperature": 1.02, "base_2": math.log(2)}.get(fault, 1)
    )
    kept = {"skip_last": e[:, :-1], "skip_tail": e[:, : -max(1, x.shape[1] // 32)]}.get(fault, e)
    return e / (kept.sum(-1, keepdim=True) + (1 if fault == "sum_plus_one" else 0))


def compute_norm(problem: Problem, inputs: Sequence[torch.Tensor], fault: str) -> torch.Tensor:
    op = problem["op"]
    attributes = problem["attributes"]
    x = inputs[0]
    rows = x if x.ndim == 2 else x.reshape(attributes.get("groups", x.shape[1]), -1)
    count = rows.shape[1]
    kept = {"skip_last": rows[:, :-1], "skip_tail": rows[:, : -max(1, count // 32)]}.get(
        fault, rows
    )
    centred = (op != "rms_norm") != (fault == "other_centring")
    mean = kept.sum(1, keepdim=True) / count if centred else 0
    variance = ((kept - mean) ** 2).sum(1, keepdim=True) / (count - (fault == "unbiased"))
    eps = {"eps_1e-3": 1e-3, "eps_1e-6": 1e-6, "eps_0": 0}.get(fault, attributes["eps"])
    y = (
        (rows - mean)
        / (variance.sqrt() + eps if fault == "eps_outside" else (variance + eps).sqrt())
    ).reshape(x.shape)
    shape = (-1,) if x.ndim == 2 else (-1, 1, 1)
    y = y * inputs[1].reshape(shape)
    return y + inputs[2].reshape(shape) if len(inputs) > 2 and fault != "no_bias" else y


def compute_activation(
    problem: Problem, inputs: Sequence[torch.Tensor], fault: str
) -> torch.Tensor:
    op = problem["op"]
    x = inputs[0]
    if fault == "other_gelu":
        return ACTIVATIONS["gelu" if op == "gelu_tanh" else "gelu_tanh"](x)
    if fault == "quick_gelu":
        return x * torch.sigmoid(1.702 * x)
    if fault == "hard_variant":
        return {
            "sigmoid": F.hardsigmoid,
            "silu": F.hardswish,
            "tanh": F.hardtanh,
            "hardswish": lambda x: x * (0.2 * x + 0.5).clamp(0, 1),
        }.get(op, F.relu)(x)
    return ACTIVATIONS[op](x.clamp(-4, 4) if fault == "clamped_argument" else x)


def compute_avg_pool(problem: Problem, inputs: Sequence[torch.Tensor], fault: str) -> torch.Tensor:
    attributes = problem["attributes"]
    x = inputs[0]
    return F.avg_pool2d(
        x,
        attributes["kernel"],
        attributes["stride"],
        attributes["pad"],
        count_include_pad=bool(attributes["include_pad"]) != (fault == "include_pad"),
    )


def compute_max_pool(problem: Problem, inputs: Sequence[torch.Tensor], fault: str) -> torch.Tensor:
    attributes = problem["attributes"]
    x = inputs[0]
    return F.max_pool2d(
        F.pad(x, [attributes["pad"]] * 4, value=0 if fault == "zero_padding" else -math.inf),
        attributes["kernel"],
        attributes["stride"],
    )


def compute_resize(problem: Problem, inputs: Sequence[torch.Tensor], fault: str) -> torch.Tensor:
    attributes = problem["attributes"]
    x = inputs[0]
    if fault in ("asymmetric", "f16_coordinates"):
        for axis, size in zip((2, 3), attributes["size"], strict=True):
            count, index = x.shape[axis], torch.arange(size, dtype=torch.float64)
            exact = (
                index * (count - 1) / max(size - 1, 1)
                if attributes["align"]
                else (index + 0.5) * count / size - 0.5
            )
            position = (
                index * count / size if fault == "asymmetric" else exact.half().double()
            ).clamp(0, count - 1)
            low = position.floor().long()
            weight = (position - low).reshape([-1] + [1] * (3 - axis))
            x = (
                x.index_select(axis, low) * (1 - weight)
                + x.index_select(axis, (low + 1).clamp(max=count - 1)) * weight
            )
        return x
    return F.interpolate(
        x,
        attributes["size"],
        mode="bi" + attributes["mode"],
        align_corners=bool(attributes["align"]) != (fault == "align_corners"),
    )


def compute_reduction(problem: Problem, inputs: Sequence[torch.Tensor], fault: str) -> torch.Tensor:
    op = problem["op"]
    x = inputs[0]
    rows = x if x.ndim == 2 else x[0].flatten(1)
    count = rows.shape[1] - (fault == "count_minus_one")
    rows = {"skip_last": rows[:, :-1], "skip_tail": rows[:, : -max(1, count // 32)]}.get(
        fault, rows
    )
    y = (rows**2).sum(1).sqrt() if op == "l2" else rows.sum(1) / (1 if op == "sum" else count)
    return y.reshape((-1, 1) if x.ndim == 2 else (1, -1, 1, 1))


def compute_attention(problem: Problem, inputs: Sequence[torch.Tensor], fault: str) -> torch.Tensor:
    attributes = problem["attributes"]
    query, key, value = inputs
    depth = query.shape[-1]
    scale = {
        "scale_1/d": 1 / depth,
        "scale_d+1": (depth + 1) ** -0.5,
        "scale_5%": 1.05 * depth**-0.5,
    }.get(fault, depth**-0.5)
    scores = query @ key.transpose(-1, -2) * scale
    visible = torch.ones(scores.shape[-2:], dtype=torch.bool)
    if attributes["causal"]:
        visible = visible.tril(1 if fault == "mask_off_by_one" else 0)
    if fault == "skip_last":
        visible[:, -1] = False
    return scores.masked_fill(~visible, -math.inf).softmax(-1) @ value


def compute_operator(
    problem: Problem, inputs: Sequence[torch.Tensor], fault: str = ""
) -> torch.Tensor:
    """Computes the operator of `problem`, with the named `fault` in its definition."""
    op = problem["op"]
    if op in ("conv", "deconv", "linear"):
        return compute_linear(problem, inputs, fault)
    if op == "softmax":
        return compute_softmax(problem, inputs, fault)
    if op.endswith("_norm"):
        return compute_norm(problem, inputs, fault)
    if op in ACTIVATIONS:
        return compute_activation(problem, inputs, fault)
    if op == "avg_pool":
        return compute_avg_pool(problem, inputs, fault)
    if op == "max_pool":
        return compute_max_pool(problem, inputs, fault)
    if op == "resize":
        return compute_resize(problem, inputs, fault)
    if op in ("mean", "sum", "l2", "global_avg_pool"):
        return compute_reduction(problem, inputs, fault)
    return compute_attention(problem, inputs, fault)


def list_faults(problem: Problem) -> dict[str, tuple[str, ...]]:
    """Maps each fault to the kinds of finding that describe it."""
    op, attributes = problem["op"], problem["attributes"]
    faults: dict[str, tuple[str, ...]] = {
        "scale_1%": ("SCALE",),
        "scale_2%": ("SCALE",),
        "scale_5%_output": ("SCALE",),
        "all_zeros": ("UNWRITTEN", "RANGE"),
        "small_zeroed": ("RANGE", "LOCAL"),
        "lane_stale": ("LOCAL", "UNWRITTEN"),
        "lane_5%": ("LOCAL", "SCALE"),
        "last_zero": ("LOCAL", "UNWRITTEN"),
        "bf16_result": ("PRECISION",),
    }
    if op in ("conv", "deconv", "linear"):
        return {
            "scale_2%": ("SCALE",),
            "lane_5%": faults["lane_5%"],
            "skip_last": ("TERMS", "UNWRITTEN", "OFFSET", "LOCAL"),
            "no_bias": ("TERMS", "OFFSET", "ATTRIBUTE"),
        }
    if op == "softmax":
        faults.update(
            {
                "temperature": ("ATTRIBUTE", "SCALE"),
                "base_2": ("ATTRIBUTE",),
                "skip_last": ("TERMS", "SCALE"),
                "skip_tail": ("TERMS", "SCALE"),
                "sum_plus_one": ("SCALE", "TERMS"),
            }
        )
    elif op.endswith("_norm"):
        faults.update(
            {
                name: ("ATTRIBUTE", "SCALE")
                for name in ("eps_1e-3", "eps_1e-6", "eps_0", "eps_outside", "unbiased")
            }
        )
        faults.update(
            {
                "skip_last": ("TERMS", "SCALE", "OFFSET"),
                "skip_tail": ("TERMS", "SCALE", "OFFSET"),
                "other_centring": ("TERMS", "OFFSET"),
                "no_bias": ("TERMS", "OFFSET"),
            }
        )
    elif op in ACTIVATIONS:
        faults.update(
            {"clamped_argument": ("RANGE",)} if op in ("sigmoid", "tanh", "exp", "elu") else {}
        )
        faults.update({"hard_variant": ("ATTRIBUTE",)} if op not in ("exp", "elu") else {})
        faults.update(
            {"other_gelu": ("ATTRIBUTE",), "quick_gelu": ("ATTRIBUTE",)}
            if op.startswith("gelu")
            else {}
        )
    elif op == "avg_pool":
        faults["include_pad"] = ("ATTRIBUTE",)
    elif op == "max_pool":
        faults["zero_padding"] = ("LOCAL", "RANGE", "ATTRIBUTE")
    elif op == "resize":
        faults["align_corners"] = ("ATTRIBUTE",)
        faults.update({"asymmetric": ("ATTRIBUTE",)} if attributes["mode"] == "linear" else {})
    elif op == "attention":
        faults.update(
            {
                "scale_1/d": ("ATTRIBUTE",),
                "scale_d+1": ("ATTRIBUTE",),
                "scale_5%": ("ATTRIBUTE",),
                "skip_last": ("TERMS", "LOCAL", "UNWRITTEN"),
            }
        )
        faults.update({"mask_off_by_one": ("ATTRIBUTE", "TERMS")} if attributes["causal"] else {})
    else:
        faults.update(
            {
                "skip_last": ("TERMS", "SCALE", "OFFSET"),
                "skip_tail": ("TERMS", "SCALE", "OFFSET"),
                "count_minus_one": ("SCALE",),
                "last_zero": ("LOCAL", "UNWRITTEN", "TERMS"),
            }
        )
    return faults


INT8_FAULTS = {
    "truncation": ("OFFSET", "ATTRIBUTE"),
    "toward_zero": ("OFFSET", "ATTRIBUTE"),
    "output_zero_point+1": ("OFFSET", "ATTRIBUTE"),
    "input_zero_point+1": ("OFFSET", "ATTRIBUTE", "SCALE"),
    "input_zero_point_ignored": ("OFFSET", "ATTRIBUTE", "DTYPE"),
}


def round_to_precision(x: torch.Tensor, precision: str) -> torch.Tensor:
    dtype = {
        "f32": torch.float32,
        "f16": torch.float16,
        "f16_acc32": torch.float16,
        "bf16": torch.bfloat16,
    }[precision]
    return x.to(dtype).double()


def corrupt_output(y: torch.Tensor, fault: str) -> torch.Tensor:
    y = y.contiguous().clone()
    flat = y.view(-1)
    if fault in ("scale_1%", "scale_2%", "scale_5%_output"):
        y *= 1 + int(fault[6]) / 100
    elif fault == "all_zeros":
        y.zero_()
    elif fault == "small_zeroed":
        y[y.abs() < 2.0**-8] = 0
    elif fault == "lane_stale":
        flat[7::8] = flat[6::8][: len(flat[7::8])].clone()
    elif fault == "lane_5%":
        flat[7::8] *= 1.05
    elif fault == "last_zero":
        flat[-1] = 0
    elif fault == "bf16_result":
        y = y.bfloat16().double()
    return y
