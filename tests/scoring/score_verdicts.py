#!/usr/bin/env python3
"""Scores verifyop's verdicts and findings on the corpus; see docs/allowance.md#measured.

The exit status is 1 if an error rate exceeds its limit.
"""

import argparse
import collections
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from command import CheckResult, check_cases
from corpus import Case, Label, generate_cases

# The kinds of first finding that name each injected fault correctly.
EXPECTED_FINDING_KINDS = {
    "shifted": {"SHIFTED", "ATTRIBUTE"},
    "tail_unwritten": {"UNWRITTEN"},
    "one_element": {"LOCAL"},
    "last_column": {"LOCAL"},
    "scaled": {"SCALE"},
    "offset": {"OFFSET"},
    "channel_dropped": {"TERMS", "UNWRITTEN"},
    "kernel_flipped": {"LAYOUT"},
    "channels_last": {"LAYOUT"},
    "term_dropped": {"TERMS"},
}


@dataclass(frozen=True)
class Metric:
    name: str
    applies_to: Callable[[Case], bool]
    is_error: Callable[[Case, CheckResult], bool]
    max_error_rate: float


METRICS = [
    Metric(
        "false alarms",
        lambda case: case.label == Label.CORRECT,
        lambda _, result: result.verdict != "MATCH",
        max_error_rate=0,
    ),
    Metric(
        "faults passed",
        lambda case: case.label == Label.FAULTY,
        lambda _, result: result.verdict in ("MATCH", "ERROR"),
        max_error_rate=0.005,
    ),
    Metric(
        "faults not MISMATCH",
        lambda case: case.label == Label.FAULTY,
        lambda _, result: result.verdict != "MISMATCH",
        max_error_rate=0.05,
    ),
    Metric(
        "faults misnamed",
        # Different faults give the same output on constant inputs.
        lambda case: case.label == Label.FAULTY and case.distribution != "constant",
        lambda case, result: result.first_finding_kind not in EXPECTED_FINDING_KINDS[case.fault],
        max_error_rate=0.10,
    ),
    Metric(
        "lossy outputs rejected",
        lambda case: case.label == Label.LOSSY,
        lambda _, result: result.verdict not in ("MATCH", "IMPRECISE"),
        max_error_rate=0.10,
    ),
    Metric(
        "undeclared f16 passed",
        lambda case: case.source == "undeclared_f16_acc32",
        lambda _, result: result.verdict in ("MATCH", "ERROR"),
        max_error_rate=0,
    ),
]


def write_case(case: Case, directory: Path) -> None:
    """Writes `case` to `directory`. Cases of one problem share input files, in its parent."""
    problem = case.problem
    directory.mkdir()
    for name, values in (("x.npy", problem.x), ("w.npy", problem.w)):
        shared_path = directory.with_name(f"{case.operator_name}.{case.distribution}.{name}")
        if not shared_path.exists():
            np.save(shared_path, values)
        (directory / name).hardlink_to(shared_path)
    np.save(directory / "y.npy", case.actual)
    spec = {
        "dialect": "onnx",
        "op": problem.operator.op_type,
        "attributes": problem.operator.attributes,
        "precision": case.precision,
        "inputs": ["x.npy", "w.npy"],
        "actual": ["y.npy"],
    }
    (directory / "case.json").write_text(json.dumps(spec))


def report_metric(metric: Metric, results: list[tuple[Case, CheckResult]]) -> bool:
    """Prints `metric` and its most frequent errors. Returns whether it is within its limit."""
    selected = [(case, result) for case, result in results if metric.applies_to(case)]
    errors = [case for case, result in selected if metric.is_error(case, result)]
    print(
        f"{metric.name}: {len(errors)} of {len(selected)}, {len(errors) / len(selected):.2%}"
        f" (limit {metric.max_error_rate:.1%})"
    )
    error_counts = collections.Counter(
        f"{case.precision} {case.fault or case.source}" for case in errors
    )
    for description, count in error_counts.most_common(5):
        print(f"    {description}: {count}")
    return len(errors) <= metric.max_error_rate * len(selected)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verifyop", help="path of the verifyop command")
    arguments = parser.parse_args()

    cases = list(generate_cases())
    with tempfile.TemporaryDirectory() as root:
        directories = [Path(root, str(index)) for index in range(len(cases))]
        for case, directory in zip(cases, directories, strict=True):
            write_case(case, directory)
        results = list(zip(cases, check_cases(arguments.verifyop, directories), strict=True))

    for label in Label:
        verdicts = collections.Counter(
            result.verdict for case, result in results if case.label == label
        )
        summary = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
        print(f"{verdicts.total()} {label.name.lower()} outputs: {summary}")
    within_limits = [report_metric(metric, results) for metric in METRICS]
    return 0 if all(within_limits) else 1


if __name__ == "__main__":
    sys.exit(main())
