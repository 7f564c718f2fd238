"""ONNX Runtime's own fused activations, products and normalisations."""

from functools import partial
from typing import Any

import numpy as np
from harness import Array, Case, CaseGenerator, CaseRandom

from onnx_cases.conv_matmul import random_window
from onnx_cases.runtime import run_vendor_node


def make_gelu_case(op: str, rng: CaseRandom) -> Case:
    x = rng.next_float_array(rng.next_shape())
    has_bias = op == "BiasGelu" or (op == "FastGelu" and rng.next_bool())
    inputs = [x, rng.next_float_array(x.shape[-1:])] if has_bias else [x]
    return run_vendor_node(
        op, inputs, {"alpha": rng.choice([None, 1.0])} if op == "QuickGelu" else {}
    )


def make_fused_conv_case(rng: CaseRandom) -> Case:
    axes = rng.randint(1, 2)
    groups, in_channels, out_channels = rng.next_ints(3, 1, 4)
    inputs: list[Array | None] = [
        rng.next_float_array(
            [rng.randint(1, 2), groups * in_channels, *rng.next_ints(axes, 7, 12)]
        ),
        rng.next_float_array([groups * out_channels, in_channels, *rng.next_ints(axes, 1, 3)]),
        rng.next_float_array([groups * out_channels]) if rng.next_bool() else None,
    ]
    parameters = {"LeakyRelu": [0.1], "Clip": [-1.0, 6.0], "HardSigmoid": [0.25, 0.5]}
    activation = rng.choice([None, "Relu", "Tanh", "Sigmoid", "HardSwish", *parameters])
    attributes = random_window(rng, axes) | {
        "group": groups,
        "activation": activation,
        "activation_params": parameters.get(activation or ""),
    }
    case = run_vendor_node("FusedConv", inputs, attributes)
    if rng.next_bool(0.7):
        return case
    (output,) = case.actual
    assert isinstance(output, np.ndarray)
    return run_vendor_node("FusedConv", [*inputs, rng.next_float_array(output.shape)], attributes)


def make_fused_product_case(op: str, rng: CaseRandom) -> Case:
    rows, depth, columns = rng.next_shape(3, 3)
    attributes: dict[str, Any] = {name: rng.randint(0, 1) for name in ("transA", "transB")}
    attributes["alpha"] = rng.choice([None, 0.3])
    a = [depth, rows] if attributes["transA"] else [rows, depth]
    b = [columns, depth] if attributes["transB"] else [depth, columns]
    if op == "FusedGemm":
        parameters = {"Elu": 1, "HardSigmoid": 2, "LeakyRelu": 1, "Relu": 0, "Sigmoid": 0}
        parameters |= {"Softplus": 0, "Softsign": 0, "Tanh": 0}
        attributes["activation"], count = rng.choice(list(parameters.items()))
        attributes |= dict.fromkeys(["activation_alpha", "activation_beta"][:count], 0.25)
        shapes = [a, b, [columns]]
    else:
        batch = rng.next_ints(rng.randint(0, 2), 1, 3)
        shapes = []
        for name, shape in (("transBatchA", a), ("transBatchB", b)):
            attributes[name] = int(bool(batch) and rng.next_bool(0.3))
            shapes.append([shape[0], *batch, shape[1]] if attributes[name] else batch + shape)
    return run_vendor_node(op, [rng.next_float_array(shape) for shape in shapes], attributes)


def make_layer_norm_case(op: str, rng: CaseRandom) -> Case:
    shape = [*rng.next_ints(2, 1, 5), rng.choice([8, 33, 384])]
    attributes = {"epsilon": rng.choice([1e-5, 1e-2])}
    x, gamma = rng.next_float_array(shape), rng.next_float_array(shape[-1:])
    if op == "SimplifiedLayerNormalization":
        return run_vendor_node(op, [x, gamma], attributes, rng.randint(1, 2))
    biases = [
        rng.next_float_array(shape[-1:]) if rng.next_bool() else None
        for _ in range(1 if "Simplified" in op else 2)
    ]
    skip = rng.next_float_array(rng.choice([shape, shape[1:], [1, *shape[1:]]]))
    return run_vendor_node(op, [x, skip, gamma, *biases], attributes, rng.choice([1, 4]))


def make_embed_layer_norm_case(rng: CaseRandom) -> Case:
    batch, length = rng.next_ints(2, 1, 6)
    width = rng.choice([8, 33, 384])
    has_segments = rng.next_bool()
    lengths = rng.next_int_array([batch, 1], np.int32, 0, length)
    inputs = [
        rng.next_int_array([batch, length], np.int32, 0, 9),
        rng.next_int_array([batch, length], np.int32, 0, 1) if has_segments else None,
        rng.next_float_array([10, width]),
        rng.next_float_array([8, width]),
        rng.next_float_array([2, width]) if has_segments else None,
        rng.next_float_array([width]),
        rng.next_float_array([width]),
        (np.arange(length) < lengths).astype(np.int32) if rng.next_bool() else None,
        rng.next_int_array([rng.choice([1, batch]), length], np.int32, 0, 7)
        if rng.next_bool()
        else None,
    ]
    return run_vendor_node("EmbedLayerNormalization", inputs, {}, rng.randint(2, 3))


GENERATORS: dict[str, CaseGenerator] = {
    "com.microsoft.Gelu": partial(make_gelu_case, "Gelu"),
    **{op: partial(make_gelu_case, op) for op in ("BiasGelu", "FastGelu", "QuickGelu")},
    **{op: partial(make_fused_product_case, op) for op in ("FusedGemm", "FusedMatMul")},
    **{
        f"{kind}LayerNormalization": partial(make_layer_norm_case, f"{kind}LayerNormalization")
        for kind in ("Simplified", "Skip", "SkipSimplified")
    },
    "EmbedLayerNormalization": make_embed_layer_norm_case,
    "FusedConv": make_fused_conv_case,
}
