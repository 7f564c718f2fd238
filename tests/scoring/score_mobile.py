#!/usr/bin/env python3
"""Scores verifyop's verdicts on the outputs of mobile kernels; see docs/allowance.md#measured.

The exit status is 1 if an error rate exceeds its limit.
"""

import argparse
import collections
import sys
import tempfile
from pathlib import Path

from command import CheckResult, check_cases
from mobile_corpus import Case, write_cases

MAX_FALSE_ALARM_RATE = 0
MAX_PASSED_RATE = 0.01
COLUMNS = ("correct", "false alarms", "faults", "passed", "inconclusive", "unnamed", "misnamed")


def classify_result(case: Case, result: CheckResult) -> list[str]:
    """Returns the columns in which `case` counts."""
    if case.label != "faulty":
        accepted_verdicts = ("MATCH", "IMPRECISE") if case.label == "lossy" else ("MATCH",)
        return ["correct"] + ([] if result.verdict in accepted_verdicts else ["false alarms"])
    if result.verdict == "INCONCLUSIVE":
        return ["faults", "inconclusive"]
    if result.verdict not in ("MISMATCH", "IMPRECISE"):
        return ["faults", "passed"]  # Includes errors, so that a refusal cannot improve the score.
    kind = result.first_finding_kind
    if kind in case.expected_kinds:
        return ["faults"]
    if kind in ("UNEXPLAINED", "LOCAL"):
        return ["faults", "unnamed"]
    return ["faults"] + (["misnamed"] if case.expected_kinds or kind == "PRECISION" else [])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verifyop", help="path of the verifyop command")
    parser.add_argument("--verbose", action="store_true", help="list each error")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        cases = list(write_cases(Path(directory)))
        results = check_cases(arguments.verifyop, [case.path for case in cases])

    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for case, result in zip(cases, results, strict=True):
        columns = classify_result(case, result)
        counts[case.precision].update(columns)
        if arguments.verbose and len(columns) > 1:
            print(columns[1], case.path.stem, result.verdict, result.first_finding_kind)
    total = counts["all"] = sum(counts.values(), collections.Counter())
    print(f"{'':10}" + "".join(f"{column:>14}" for column in COLUMNS))
    for precision, row in counts.items():
        print(f"{precision:10}" + "".join(f"{row[column]:14}" for column in COLUMNS))
    within_limits = (
        total["false alarms"] <= MAX_FALSE_ALARM_RATE * total["correct"]
        and total["passed"] + total["inconclusive"] <= MAX_PASSED_RATE * total["faults"]
    )
    return 0 if within_limits else 1


if __name__ == "__main__":
    sys.exit(main())
