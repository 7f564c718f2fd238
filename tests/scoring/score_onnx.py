#!/usr/bin/env python3
"""Scores verifyop on the node tests of the onnx package; see docs/operators.md.

Each test's expected output is judged as if a device had produced it. The exit status is 1 if under
99% of the tests with defined outputs on numeric tensors match, or if a MISMATCH is unexplained.
"""

import argparse
import collections
import json
import subprocess
import sys
import tempfile
import warnings
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from command import CheckResult, check_cases, parse_result
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

MIN_MATCH_FRACTION = 0.99
RANDOM_OPERATORS = {"Bernoulli", "RandomNormal", "RandomUniform", "RandomUniformLike"}
# Why a test is not a MATCH, by a pattern for its name.
EXPLANATIONS = {
    "test_averagepool_2d_ceil_last_window_starts_on_pad": "the expected values have four decimals",
    "test_gridsample_bicubic": "the expected values have four decimals",
    "test_roialign_aligned_*": "the expected values have four decimals",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the expected averages count positions beyond the padding; ONNX Runtime's do not"
    ),
    "test_bitcast_float64_to_int64": "integers from 2^53 up cannot be checked",
    "test_maxunpool_export_with_output_shape": "ONNX does not say which shape the indices refer to",
}


def find_explanation(test: TestCase) -> str | None:
    matches = (text for pattern, text in EXPLANATIONS.items() if fnmatchcase(test.name, pattern))
    return next(matches, None)


def find_exclusion_reason(test: TestCase) -> str | None:
    """Returns why `test` is not an inference test of one operator on numeric tensors."""
    assert test.model is not None
    graph = test.model.graph
    types = [value.type for value in [*graph.input, *graph.output]]
    if "_expanded" in test.name:
        return "repeats another test, with the operator replaced by its function body"
    if "training" in test.name or any(node.domain.endswith(".training") for node in graph.node):
        return "training"
    if any(node.domain for node in graph.node):
        return "an operator of ai.onnx.ml or ai.onnx.preview"
    if not all(value_type.HasField("tensor_type") for value_type in types):
        return "a sequence or optional value"
    if any(value_type.tensor_type.elem_type == onnx.TensorProto.STRING for value_type in types):
        return "strings"
    if any(node.op_type == "ImageDecoder" for node in graph.node):
        return "an encoded image file"
    if any(node.op_type in RANDOM_OPERATORS for node in graph.node):
        return "a random output"
    return None


def write_tensor(value: Any, path: Path) -> None:
    is_proto = isinstance(value, onnx.TensorProto)
    proto = value if is_proto else onnx.numpy_helper.from_array(np.asarray(value))
    path.write_bytes(proto.SerializeToString())


def write_test(test: TestCase, directory: Path) -> None:
    """Writes `test` in the layout of ONNX's test data, which is also a verifyop case."""
    assert test.model is not None
    assert test.data_sets is not None
    inputs, outputs = test.data_sets[0]
    data_directory = directory / "test_data_set_0"
    data_directory.mkdir(parents=True, exist_ok=True)
    (directory / "model.onnx").write_bytes(test.model.SerializeToString())
    for role, values in (("input", inputs), ("output", outputs)):
        for index, value in enumerate(values):
            write_tensor(value, data_directory / f"{role}_{index}.pb")


def has_subgraph(test: TestCase) -> bool:
    assert test.model is not None
    nodes = test.model.graph.node
    return any(attribute.HasField("g") for node in nodes for attribute in node.attribute)


def check_as_model(verifyop: str, test: TestCase, directory: Path) -> CheckResult:
    """Judges a test of control flow, which only `verifyop model` takes."""
    assert test.model is not None
    command = [verifyop, "model", "--json", str(directory / "model.onnx")]
    for role, values in (("input", test.model.graph.input), ("output", test.model.graph.output)):
        for index, value in enumerate(values):
            command.append(f"{value.name}={directory}/test_data_set_0/{role}_{index}.pb")
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    return parse_result(json.loads(process.stdout or "{}") | {"error": process.stderr.strip()})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verifyop", help="path of the verifyop command")
    parser.add_argument("--keep", type=Path, help="output directory for the tests that count")
    arguments = parser.parse_args()

    with warnings.catch_warnings(action="ignore"):  # Some tests overflow on purpose.
        tests = sorted(collect_testcases(), key=lambda test: test.name)
    reasons = {test.name: find_exclusion_reason(test) for test in tests}
    counted = [test for test in tests if reasons[test.name] is None]
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = arguments.keep or Path(temporary_directory)
        for test in counted:
            write_test(test, root / test.name)
        results = check_cases(arguments.verifyop, [root / test.name for test in counted])
        for index, test in enumerate(counted):
            if has_subgraph(test):
                results[index] = check_as_model(arguments.verifyop, test, root / test.name)

    unexplained_count = 0
    for test, result in zip(counted, results, strict=True):
        if result.verdict != "MATCH":
            explanation = find_explanation(test)
            unexplained_count += result.verdict == "MISMATCH" and explanation is None
            print(f"{result.verdict} {test.name}: {explanation or result.error or 'unexplained'}")
    for reason, count in collections.Counter(filter(None, reasons.values())).most_common():
        print(f"Not counted, {count} tests: {reason}")
    match_count = sum(result.verdict == "MATCH" for result in results)
    print(f"onnx {onnx.__version__}: {match_count} of {len(counted)} node tests MATCH")
    return 0 if match_count >= MIN_MATCH_FRACTION * len(counted) and not unexplained_count else 1


if __name__ == "__main__":
    sys.exit(main())
