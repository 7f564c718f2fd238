"""Simulates a device with ONNX Runtime: runs whole models, optionally with a fault in one node."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime import quantization

Array = NDArray[Any]
Tensors = dict[str, Array]

onnxruntime.set_default_logger_severity(4)


def run_model(model: onnx.ModelProto, feed: Tensors, *, fuse: bool = True) -> Tensors:
    options = onnxruntime.SessionOptions()
    if not fuse:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def add_outputs(model: onnx.ModelProto, names: list[str]) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    existing_names = {output.name for output in copy.graph.output}
    copy.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in names if name not in existing_names
    )
    return copy


def override_tensor(model: onnx.ModelProto, tensor: str, value: Array) -> onnx.ModelProto:
    """Returns a copy of `model` in which `tensor` is replaced by the constant `value`."""
    copy = add_outputs(model, [])
    index = next(i for i, node in enumerate(copy.graph.node) if tensor in node.output)
    outputs = copy.graph.node[index].output
    outputs[list(outputs).index(tensor)] = f"{tensor} (original)"
    fault = helper.make_node("Constant", [], [tensor], value=numpy_helper.from_array(value))
    copy.graph.node.insert(index + 1, fault)
    return copy


def _scale_values(correct: Array) -> Array:
    return np.asarray(correct * (0.98 if correct.dtype.kind == "f" else 0.8))


def _zero_tail(correct: Array) -> Array:
    corrupted = correct.flatten()
    corrupted[correct.size * 7 // 8 :] = 0
    return corrupted


def _corrupt_one_element(correct: Array) -> Array:
    corrupted = correct.flatten()
    largest_index = np.abs(corrupted.astype(np.float64)).argmax()
    corrupted[largest_index] = corrupted[largest_index] / 2 if corrupted[largest_index] else 1
    return corrupted


FAULTS: dict[str, Callable[[Array], Array]] = {
    "scaled": _scale_values,
    "shifted": lambda correct: np.roll(correct, 1),
    "unwritten tail": _zero_tail,
    "one element": _corrupt_one_element,
}


def inject_fault(correct: Array, first_fault_index: int) -> Array:
    """Applies the first of FAULTS, from index `first_fault_index` on, that changes `correct`."""
    faults = list(FAULTS.values())
    for i in range(len(faults)):
        corrupted = faults[(first_fault_index + i) % len(faults)](correct)
        corrupted = corrupted.astype(correct.dtype).reshape(correct.shape)
        if not np.array_equal(corrupted, correct, equal_nan=correct.dtype.kind == "f"):
            return corrupted
    raise ValueError(
        f"no fault in FAULTS changes the {correct.dtype} tensor of shape {correct.shape}"
    )


def quantize(source: Path, target: Path, feed: Tensors, quant_format: str = "QDQ") -> None:
    """Avoids two faults of ONNX Runtime: without VNNI it saturates products of 8-bit weights,
    and its sums overflow where a dead channel's tiny scale makes the bias nearly 2^31."""

    class CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
        feeds = iter([feed])

        def get_next(self) -> Tensors | None:
            return next(self.feeds, None)

    quantization.quantize_static(
        source,
        target,
        CalibrationReader(),
        quant_format=quantization.QuantFormat[quant_format],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
        extra_options={"MinimumRealRange": 1e-3},
    )
