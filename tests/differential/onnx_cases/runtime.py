"""Runs one node on ONNX Runtime, or on ONNX's reference evaluator if its opset is newer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from harness import Array, Case, CaseRandom, UnsupportedCaseError
from onnx import defs, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

NEWEST_OPSET = 27  # The newest opset that ONNX Runtime supports.
VENDOR_DOMAIN = "com.microsoft"

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1
OPTIONS.log_severity_level = 4
onnxruntime.set_default_logger_severity(4)


def i64(values: int | Sequence[int]) -> Array:
    return np.array(values, np.int64)


def pick_opset(rng: CaseRandom, first: int = 11) -> int:
    return rng.randint(first, NEWEST_OPSET)


def run_node(
    op: str,
    opset: int,
    inputs: Sequence[Array | None],
    attributes: Mapping[str, Any] | None = None,
    outputs: int = 1,
    known_fault: str | None = None,
) -> Case:
    """Attributes that are None, or that `opset` does not have yet, are left out."""
    if not defs.has(op, opset):
        raise UnsupportedCaseError(f"{op} is not in opset {opset}")
    known = defs.get_schema(op, opset).attributes
    kept = {k: v for k, v in (attributes or {}).items() if v is not None and k in known}
    return run_in_domain("", op, opset, inputs, kept, outputs, known_fault)


def run_vendor_node(
    op: str,
    inputs: Sequence[Array | None],
    attributes: Mapping[str, Any] | None = None,
    outputs: int = 1,
    known_fault: str | None = None,
) -> Case:
    """Runs one of ONNX Runtime's own operators. Attributes that are None are left out."""
    kept = {name: value for name, value in (attributes or {}).items() if value is not None}
    domain = "" if op == "SimplifiedLayerNormalization" else VENDOR_DOMAIN
    case = run_in_domain(domain, op, 21, inputs, kept, outputs, known_fault)
    case.spec["op"] = f"{VENDOR_DOMAIN}.{op}"
    return case


def run_in_domain(
    domain: str,
    op: str,
    opset: int,
    inputs: Sequence[Array | None],
    kept: Mapping[str, Any],
    outputs: int,
    known_fault: str | None,
) -> Case:
    feeds = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    names = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(op, ["" if x is None else f"x{i}" for i, x in enumerate(inputs)], names)
    node.domain = domain
    for key, value in kept.items():
        given = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        node.attribute.append(helper.make_attribute(key, given))
    # ONNX Runtime's 8-bit MatMulNBits kernels need constant weights.
    constant_names = list(feeds)[1:] if op == "MatMulNBits" else []
    constants = [numpy_helper.from_array(feeds.pop(name), name) for name in constant_names]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in names]
    model = helper.make_model_gen_version(
        helper.make_graph([node], op, declared, results, constants),
        opset_imports=[helper.make_opsetid("", opset)],
    )
    model.opset_import.append(helper.make_opsetid(VENDOR_DOMAIN, 1))
    try:
        session: Any = (
            ReferenceEvaluator(model)
            if opset > NEWEST_OPSET
            else onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS)
        )
        actual = session.run(None, feeds)
    except Exception as error:  # ONNX Runtime's exceptions have no common base class.
        raise UnsupportedCaseError(str(error)) from error
    encoded = {key: encode_attribute(value) for key, value in kept.items()}
    spec = {"dialect": "onnx", "op": op, "opset": opset, "attributes": encoded}
    return Case(spec, inputs, actual, known_fault)


def encode_attribute(value: Any) -> Any:
    """Returns the attribute `value` in case.json format."""
    if isinstance(value, np.ndarray):
        values = value.ravel().tolist()
        return {"tensor": {"values": values, "dtype": value.dtype.name, "shape": value.shape}}
    return float(np.float32(value)) if isinstance(value, float) else value
