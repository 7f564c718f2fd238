"""The verdict corpus: recorded outputs of correct kernels, and copies with one injected fault.

Each array in the corpus files is named OPERATOR/DISTRIBUTION/PRECISION/SOURCE. The sources are:

  h100.npz  cuDNN with a forced algorithm, cuBLAS and PyTorch, on an NVIDIA H100
  cpu.npz   ONNX Runtime and PyTorch on a CPU, and an emulated shader that adds sequentially

The cases are model-labelled: a language model wrote the rules below, which assign each label.
"""

import collections
import enum
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from problems import Array, Problem, compute_reference, get_problem

CORPUS_FILES = ("h100.npz", "cpu.npz")
# The relative error that rounding both operands and the result can cause, by precision.
ROUNDING_ERRORS = {
    "f32": 1e-6,
    "tf32": 2**-10,
    "f16_acc32": 3 * 2**-11,
    "f16": 3 * 2**-11,
    "bf16": 3 * 2**-8,
}
# An output with a larger relative L2 error is not required to MATCH, even from a correct f16 sum.
MAX_CORRECT_ERROR = 0.045


class Label(enum.Enum):
    CORRECT = enum.auto()  # A correct kernel at its claimed precision. Must be a MATCH.
    LOSSY = enum.auto()  # A correct kernel that is coarser than claimed. Must not be a MISMATCH.
    FAULTY = enum.auto()  # Over 4 times the error of any correct kernel. Must not be a MATCH.


@dataclass(frozen=True)
class Case:
    operator_name: str
    distribution: str
    precision: str
    source: str
    actual: Array
    label: Label = Label.CORRECT
    fault: str = ""

    @property
    def problem(self) -> Problem:
        return get_problem(self.operator_name, self.distribution)


def replace_elements(array: Array, index: Any, value: Any) -> Array:
    result = array.copy()
    result[index] = value
    return result


# Faults that move or erase output values, and therefore their rounding errors too.
DATA_MOVEMENT_FAULTS: dict[str, Callable[[Array], Array]] = {
    "shifted": lambda y: np.concatenate([y[..., 1:], np.zeros_like(y[..., :1])], -1),
    "tail_unwritten": lambda y: replace_elements(y.ravel(), slice(-y.size // 8, None), 0).reshape(
        y.shape
    ),
    "channels_last": lambda y: np.moveaxis(y, 1, -1).reshape(y.shape),
}


@functools.cache
def compute_faulty_outputs(operator_name: str, distribution: str) -> dict[str, Array]:
    """Returns the float64 output of each faulty kernel, by the fault's name."""
    problem = get_problem(operator_name, distribution)
    operator, x, w, y = problem.operator, problem.x, problem.w, problem.reference
    flat = y.ravel()
    middle = flat.size // 2 + 3
    outputs = {
        "shifted": DATA_MOVEMENT_FAULTS["shifted"](y),
        "tail_unwritten": DATA_MOVEMENT_FAULTS["tail_unwritten"](y),
        "one_element": replace_elements(flat, middle, flat[middle - 1]).reshape(y.shape),
        "last_column": replace_elements(y, (..., -1), y[..., -2]),
        "scaled": y * (63 / 64),
        "offset": y + 0.02 * np.sqrt(np.mean(y * y)),
        "channel_dropped": compute_reference(operator, replace_elements(x, np.s_[:, -1], 0), w),
    }
    if operator.op_type != "MatMul":
        last_channel = (slice(None), -1) if operator.op_type == "Conv" else (-1, slice(None))
        last_term = last_channel + (-1,) * (w.ndim - 2)
        outputs |= {
            "kernel_flipped": compute_reference(operator, x, np.flip(w, tuple(range(2, w.ndim)))),
            "channels_last": DATA_MOVEMENT_FAULTS["channels_last"](y),
            "term_dropped": compute_reference(operator, x, replace_elements(w, last_term, 0)),
        }
    return outputs


def round_to_output_format(values: Array, case: Case) -> Array:
    """Rounds `values` as `case.actual` is stored. bf16 values are held in f32."""
    if case.precision != "bf16":
        return values.astype(case.actual.dtype)
    bits = values.astype(np.float32).view(np.uint32)
    rounded: Array = (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000  # To nearest, ties to even.
    return rounded.view(np.float32)


def uses_lossy_winograd(case: Case) -> bool:
    """Returns whether cuDNN's non-fused Winograd made `case` coarser than its precision.

    That algorithm was either forced, or chosen by PyTorch for a 5x5 kernel in f16.
    """
    operator = case.problem.operator
    is_5x5 = operator.op_type == "Conv" and operator.w_shape[2:] == (5, 5)
    if case.source == "h100_winograd_nonfused":
        return case.precision != "f32" or is_5x5
    return is_5x5 and (case.precision, case.source) == ("f16_acc32", "h100_torch")


def load_recorded_cases() -> Iterator[Case]:
    for file_name in CORPUS_FILES:
        with np.load(Path(__file__).with_name(file_name)) as archive:
            for key, actual in archive.items():
                operator_name, distribution, precision, source = key.split("/")
                yield Case(operator_name, distribution, precision, source, actual)


def inject_faults(case: Case, max_correct_error: float) -> Iterator[Case]:
    """Yields a copy of `case` for each fault that exceeds 4 times `max_correct_error`."""
    reference = case.problem.reference
    rounding_error = case.actual - reference
    min_fault_error = max(4 * max_correct_error, 1e-6 * np.abs(reference).max())
    rounding_bound = ROUNDING_ERRORS[case.precision] * np.abs(reference)
    for fault, output in compute_faulty_outputs(case.operator_name, case.distribution).items():
        fault_error = np.abs(output - reference)
        if fault_error.max() > min_fault_error and (fault_error > rounding_bound).any():
            move = DATA_MOVEMENT_FAULTS.get(fault)
            noise = move(rounding_error) if move else rounding_error
            actual = round_to_output_format(output + noise, case)
            yield replace(case, actual=actual, label=Label.FAULTY, fault=fault)


def generate_cases() -> Iterator[Case]:
    """Yields each recorded output with its label, and the cases that are derived from it."""
    recorded = list(load_recorded_cases())
    max_errors: dict[tuple[str, str, str], float] = collections.defaultdict(float)
    for case in recorded:
        if not uses_lossy_winograd(case):
            key = case.operator_name, case.distribution, case.precision
            max_errors[key] = max(
                max_errors[key], np.abs(case.actual - case.problem.reference).max()
            )

    for case in recorded:
        if uses_lossy_winograd(case):
            yield replace(case, label=Label.LOSSY)
            continue
        reference = case.problem.reference
        error_norm = np.linalg.norm(case.actual - reference)
        is_lossy = error_norm > MAX_CORRECT_ERROR * np.linalg.norm(reference)
        yield replace(case, label=Label.LOSSY) if is_lossy else case
        if (
            case.precision in ("tf32", "f16_acc32")
            and case.source == "h100_torch"
            and case.distribution != "small"
        ):
            yield replace(
                case,
                precision="f32",
                source=f"undeclared_{case.precision}",
                actual=case.actual.astype(np.float32),
                label=Label.LOSSY,
            )
        yield from inject_faults(
            case, max_errors[case.operator_name, case.distribution, case.precision]
        )
