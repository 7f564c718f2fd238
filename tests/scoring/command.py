"""Runs `verifyop check --json` on case directories."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Keeps each command line below the operating system's length limit.
MAX_CASES_PER_COMMAND = 1000


@dataclass(frozen=True)
class CheckResult:
    verdict: str  # "ERROR" if the command gave no verdict for the case.
    first_finding_kind: str | None
    error: str


def parse_result(record: dict[str, Any]) -> CheckResult:
    findings = record.get("findings")
    return CheckResult(
        verdict=record.get("verdict", "ERROR"),
        first_finding_kind=findings[0]["kind"] if findings else None,
        error=record.get("error", ""),
    )


def check_cases(verifyop: str, directories: Sequence[Path]) -> list[CheckResult]:
    """Runs the program `verifyop`, and returns one result for each of `directories`, in order."""
    paths = [str(directory) for directory in directories]
    records: dict[str, dict[str, Any]] = {}
    for start in range(0, len(paths), MAX_CASES_PER_COMMAND):
        command = [verifyop, "check", "--json", *paths[start : start + MAX_CASES_PER_COMMAND]]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
        records |= {record["case"]: record for record in map(json.loads, output.splitlines())}
    return [parse_result(records.get(path, {})) for path in paths]
