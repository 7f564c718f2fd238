import logging
import sys
from typing import Any

import numpy as np
from coremltools import target
from coremltools.converters.mil import Builder
from coremltools.converters.mil.mil import Function, types
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry
from harness import Case, CaseRandom, ShapeOnly, TensorEntry, UnsupportedCaseError, main
from nodes import Node, collect_generators

from coreml_cases import operators

# Input names by operator. Other operators use the order of their input_spec.
INPUTS = {"layer_norm": ["x", "gamma", "beta"], "quantize": ["input", "scale", "zero_point"]}
INPUTS["dequantize"] = INPUTS["quantize"]


def cast_constant(value: Any, rng: CaseRandom) -> Any:
    return np.dtype(rng.dtype).type(value) if isinstance(value, float) else value


def set_sub_byte_dtypes(arguments: dict[str, Any]) -> None:
    """Gives the masks and palette indices of an iOS 18 constexpr operator their bit widths."""
    for name, value in arguments.items():
        if name.endswith("mask"):
            arguments[name] = value.astype(types.np_uint1_dtype)
        elif name.startswith("indices"):
            dtype = types.string_to_builtin(f"uint{arguments['lut'].shape[-2].bit_length() - 1}")
            arguments[name] = value.astype(types.nptype_from_builtin(dtype))


def make_arguments(rng: CaseRandom, node: Node, version: target) -> dict[str, Any]:
    arguments = {name: cast_constant(value, rng) for name, value in node.attributes.items()}
    for name in {"downscale_factor", "resized_dims"} & set(arguments):
        arguments[name] = np.uint32(arguments[name])
    for name in {"scale_factor_height", "scale_factor_width"} & set(arguments):
        arguments[name] = np.float32(node.attributes[name])
    if node.op in ("concat", "stack", "einsum"):
        return arguments | {"values": node.inputs}
    if node.op == "reshape_like":
        return arguments | {"x": node.inputs[0], "ref_tensors": node.inputs[1:]}
    names = INPUTS.get(node.op) or SSAOpRegistry.core_ops[node.op][version].input_spec.input_types
    arguments |= {k: x for k, x in zip(names, node.inputs, strict=False) if x is not None}
    if version == target.iOS16:
        arguments["shape"] = np.uint32(arguments["shape"])
    elif node.op.startswith("constexpr"):
        set_sub_byte_dtypes(arguments)
    return arguments


def infer_outputs(operation: Any) -> list[TensorEntry]:
    values = [output.val for output in operation.outputs]
    if operation.op_type.startswith("constexpr"):
        inferred = operation.materialized_val_inference()
        values = inferred if isinstance(inferred, tuple) else [inferred]
    # Naming the dtype drops the bit width, which .npy cannot store.
    return [
        ShapeOnly(output.shape)
        if value is None
        else np.array(value).view(np.asarray(value).dtype.name)
        for output, value in zip(operation.outputs, values, strict=True)
    ]


def run_node(rng: CaseRandom, node: Node) -> Case:
    is_packed = node.op.startswith("constexpr") and "shape" in node.attributes
    version = target.iOS16 if is_packed else target.iOS18
    arguments = make_arguments(rng, node, version)
    try:
        with Function({}, opset_version=version):
            y = getattr(Builder, node.op)(**arguments)
        outputs = infer_outputs((y[0] if isinstance(y, list | tuple) else y).op)
    except (ValueError, AssertionError, IndexError, TypeError, AttributeError) as error:
        raise UnsupportedCaseError(str(error)) from error
    return node.make_case("coreml", outputs)


logging.disable(logging.WARNING)
sys.exit(main(collect_generators(run_node, operators), 5000))
