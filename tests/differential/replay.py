"""Checks each dialect's recorded slice, and that the slice covers the dialect's operators."""

import json
import re
import subprocess
import tarfile

import pytest
from harness import BUILD, RECORDED_DIRECTORY, check_cases

# A framework has no CPU kernel for a few of its operators, or only a faulty one.
MIN_OPERATOR_COVERAGE = 0.95


def list_operators():
    command = [BUILD / "bin" / "verifyop", "ops", "--markdown"]
    table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    sections = re.split(r"^## (\w+)$", table, flags=re.MULTILINE)[1:]
    return {
        dialect: set(re.findall(r"^\| `([^`]+)`", rows, flags=re.MULTILINE))
        for dialect, rows in zip(sections[::2], sections[1::2], strict=True)
    }


OPERATORS = list_operators()


@pytest.fixture(scope="module", params=OPERATORS)
def dialect(request):
    return request.param


@pytest.fixture(scope="module")
def specs(dialect, tmp_path_factory):
    """Maps the directory of each recorded case to its case.json."""
    root = tmp_path_factory.mktemp(dialect)
    with tarfile.open(RECORDED_DIRECTORY / f"{dialect}.tar.xz") as archive:
        archive.extractall(root, filter="data")
    return {path.parent: json.loads(path.read_text()) for path in root.glob("*/case.json")}


def test_recorded_outputs_match(specs):
    failures = {}
    for (directory, spec), result in zip(specs.items(), check_cases(list(specs)), strict=True):
        has_values = any(output and "file" in output for output in spec["actual"])
        if result.get("verdict") != ("MATCH" if has_values else "NOT_JUDGED"):
            failures[directory.name] = result.get("error") or result["verdict"]
    assert not failures


def test_slice_covers_the_operators(dialect, specs):
    missing = OPERATORS[dialect] - {spec["op"] for spec in specs.values()}
    assert len(missing) <= (1 - MIN_OPERATOR_COVERAGE) * len(OPERATORS[dialect]), sorted(missing)
