"""Turns a node into a builtin, runs it in f32, and perhaps again with quantized tensors."""

import re

import numpy as np
from harness import AnnotatedArray, Case, CaseRandom, UnsupportedCaseError
from nodes import Node, pick_name

from tflite_cases.faults import mark_recurrent_faults
from tflite_cases.model import KERNELS, OpResolverType, invoke_model
from tflite_cases.quantization import (
    FILTER_CHANNEL_AXES,
    TensorTemplates,
    calibrate_range,
    quantize_array,
    quantize_node,
)

BUILTIN_NAMES = {
    "AddV2": "ADD",
    "BatchMatMulV2": "BATCH_MATMUL",
    "ConcatV2": "CONCATENATION",
    "GatherV2": "GATHER",
    "PadV2": "PADV2",
    "Sigmoid": "LOGISTIC",
    "TopKV2": "TOPK_V2",
    **{kind: f"REDUCE_{kind.upper()}" for kind in ("Max", "Min", "Prod", "Any", "All")},
}
FUSED_ACTIVATION_OPS = {
    *FILTER_CHANNEL_AXES,
    "ADD",
    "SUB",
    "MUL",
    "DIV",
    "AVERAGE_POOL_2D",
    "MAX_POOL_2D",
    "CONV_3D",
}
PREDICATES = re.compile("(NOT_)?EQUAL|LESS.*|GREATER.*|LOGICAL.*")
DTYPE_OPTIONS = ("output_type", "out_type", "out_data_type", "type")
# The dtypes of outputs that do not have that of the first input, which "" stands for.
OUTPUT_DTYPES = {
    **dict.fromkeys(FILTER_CHANNEL_AXES, ("float32",)),
    **dict.fromkeys(["CONV_3D_TRANSPOSE", "SELECT", "SELECT_V2", "ONE_HOT"], ("float32",)),
    **dict.fromkeys(["SPLIT", "FILL", "SCATTER_ND", "SPARSE_TO_DENSE"], ("float32",)),
    **dict.fromkeys(["EMBEDDING_LOOKUP", "EMBEDDING_LOOKUP_SPARSE"], ("float32",)),
    **dict.fromkeys(["REAL", "IMAG", "COMPLEX_ABS"], ("float32",)),
    **dict.fromkeys(["RANK", "BUCKETIZE"], ("int32",)),
    **dict.fromkeys(["TOPK_V2", "UNIQUE"], ("", "int32")),
    "HASHTABLE_LOOKUP": ("float32", "uint8"),
    "NON_MAX_SUPPRESSION_V4": ("int32", "int32"),
    "NON_MAX_SUPPRESSION_V5": ("int32", "float32", "int32"),
    "RFFT2D": ("complex64",),
    "WHERE": ("int64",),
}


def _convert_to_builtin(rng: CaseRandom, node: Node) -> None:
    node.op = BUILTIN_NAMES.get(node.op) or re.sub("(?<=[a-z])(?=[A-Z])", "_", node.op).upper()
    node.inputs = [
        x if x is None or x.dtype.kind != "f" else np.asarray(x, "f4") for x in node.inputs
    ]
    if node.op in ("CONCATENATION", "GATHER"):
        node.attributes["axis"] = int(node.inputs.pop())
    if node.op == "PACK":
        node.attributes["values_count"] = len(node.inputs)
    if "num_split" in node.attributes:
        node.attributes["num_splits"] = node.attributes.pop("num_split")
    if node.op in FUSED_ACTIVATION_OPS and rng.next_bool():
        node.attributes["fused_activation_function"] = pick_name(rng, "RELU RELU6 RELU_N1_TO_1")


def _get_output_dtypes(node: Node) -> list[str]:
    count = node.attributes.get("num_splits") or node.attributes.get("num", 1)
    if node.attributes.get("kernel_type") == "BASIC":
        count = 4
    if node.attributes.get("merge_outputs") is False:
        count = 2
    named = next((value for name, value in node.attributes.items() if name in DTYPE_OPTIONS), None)
    dtype = "bool" if PREDICATES.fullmatch(node.op) else named or node.inputs[0].dtype.name
    return [listed or dtype for listed in OUTPUT_DTYPES.get(node.op, [""])] * count


def _prepare_conversion(rng: CaseRandom, node: Node) -> TensorTemplates:
    x = node.inputs[0]
    quantized = quantize_array(x, *calibrate_range(x, dtype=pick_name(rng, "int8 int16")))
    if node.op == "QUANTIZE":
        return TensorTemplates([quantized])
    node.inputs[0] = quantized
    return TensorTemplates([x])


def _prepare_tensors(rng: CaseRandom, node: Node) -> TensorTemplates:
    if node.op.endswith("QUANTIZE"):
        return _prepare_conversion(rng, node)
    # XNNPACK needs the outputs' shapes beforehand.
    shape = []
    if node.op == "STABLEHLO_GATHER":  # Its kernel takes the rank from the output tensor.
        shape = [1] * (len(node.attributes["offset_dims"]) + node.inputs[1].ndim - 1)
    placeholders = [np.zeros(shape, dtype) for dtype in _get_output_dtypes(node)]
    outputs = invoke_model(node, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, placeholders)
    if outputs[0].dtype.kind == "f" and rng.next_bool():
        return quantize_node(rng, node, outputs)
    return TensorTemplates(list(outputs))


def run_node(rng: CaseRandom, node: Node) -> Case:
    _convert_to_builtin(rng, node)
    templates = _prepare_tensors(rng, node)
    kernels = rng.choice(KERNELS)
    outputs = invoke_model(node, kernels, templates.outputs, templates.intermediates)
    actual = [
        AnnotatedArray(y, template.metadata) if isinstance(template, AnnotatedArray) else y
        for y, template in zip(outputs, templates.outputs, strict=True)
    ]
    if node.attributes.get("kernel_type") == "BASIC":
        del actual[2:]  # Scratch tensors.
    if node.op.startswith("SELECT") and actual[0].size == 1:
        raise UnsupportedCaseError(
            "with one element, the output keeps the shape that the model gave it"
        )
    node.mark_known_fault(
        "the reference LOCAL_RESPONSE_NORMALIZATION leaves out each window's last channel",
        node.op == "LOCAL_RESPONSE_NORMALIZATION" and kernels == OpResolverType.BUILTIN_REF,
    )
    node.mark_known_fault(
        "XNNPACK's STRIDED_SLICE takes an end of 0 for the axis's end",
        node.op == "STRIDED_SLICE" and kernels == OpResolverType.AUTO and 0 in node.inputs[2],
    )
    mark_recurrent_faults(node)
    case = node.make_case("tflite", actual)
    case.spec["device"] = {"runtime": "litert", "backend": kernels.name}
    return case
