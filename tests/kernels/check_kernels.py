"""Judges the live outputs of mobile runtimes on random problems; see docs/allowance.md#measured.

A correct kernel must be a MATCH, or become one once the approximations that verifyop names are
declared. The same output times FAULT_SCALE must not be a MATCH.
"""

import argparse
import dataclasses
import math
import secrets
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from emulators import run_jobs
from harness import Case, CaseRandom, check_cases, write_archive, write_case
from model_files import get_opset, write_problem_job
from problems import GENERATORS, Problem
from run_kernels import RUNTIMES

FAULT_SCALE = 1.02
MAX_PASSED_FRACTION = 0.01
MAX_IMPRECISE_FRACTION = 0.02
RECORDED_PATH = Path(__file__).with_name("recorded.tar.xz")
RECORDED_PROBLEM_BYTES = 6000
COLUMNS = ("outputs", "MATCH", "declared", "IMPRECISE", "false alarms", "faults passed")


def collect_cases(problem: Problem, directory: Path) -> Iterator[tuple[str, Case]]:
    """Yields each kernel's name, and the case of its output in `directory`."""
    for path in sorted(directory.glob("*.*.npy")):
        runtime, precision = path.stem.split(".")
        dialect = "tflite" if runtime == "xnnpack" else "onnx"
        operator = getattr(problem, dialect)
        spec = {"dialect": dialect, "op": operator.name, "attributes": operator.attributes}
        spec |= {"precision": precision} | (
            {"opset": get_opset(operator)} if dialect == "onnx" else {}
        )
        yield path.stem, Case(spec, operator.inputs, [np.load(path)])


def run_problems(problems: Mapping[str, Problem], prefix: Path) -> dict[str, Case]:
    """Returns the cases by name, which ends with @RUNTIME.PRECISION."""
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor() as pool:
        directories = [Path(root, name) for name in problems]
        for problem, directory in zip(problems.values(), directories, strict=True):
            write_problem_job(problem, directory)
        list(pool.map(lambda runtime: run_jobs(prefix, runtime, directories), RUNTIMES))
        return {
            f"{name}@{kernel}": case
            for name, problem in problems.items()
            for kernel, case in collect_cases(problem, Path(root, name))
        }


def judge_cases(cases: Mapping[str, Case]) -> dict[str, dict[str, Any]]:
    """Returns the result of the only output of each case."""
    with tempfile.TemporaryDirectory() as root:
        for name, case in cases.items():
            write_case(case, Path(root, name))
        lines = check_cases([Path(root, name) for name in cases]) if cases else []
    return {
        name: line.get("outputs", [{"verdict": "ERROR", "reason": line.get("error")}])[0]
        for name, line in zip(cases, lines, strict=True)
    }


def scale_output(case: Case) -> Case:
    return dataclasses.replace(case, actual=[np.asarray(case.actual[0]) * np.float32(FAULT_SCALE)])


def classify_cases(cases: Mapping[str, Case]) -> dict[str, list[str]]:
    """Returns the COLUMNS in which each case counts. Declares the approximations that it needs."""
    results = judge_cases(cases)
    declared = {}
    for name, result in results.items():
        if result.get("fitting_approximations") and not result.get("fitting_precision"):
            cases[name].spec["approximations"] = result["fitting_approximations"]
            declared[name] = cases[name]
    results |= judge_cases(declared)
    faults = judge_cases({name: scale_output(case) for name, case in cases.items()})

    columns = {}
    for name, result in results.items():
        outcome = "declared" if name in declared else "MATCH"
        if result["verdict"] != "MATCH":
            is_lossy = result["verdict"] == "IMPRECISE" and name not in declared
            outcome = "IMPRECISE" if is_lossy else "false alarms"
            print(result["verdict"], name, result["reason"])
        columns[name] = ["outputs", outcome]
        if faults[name]["verdict"] == "MATCH":
            columns[name].append("faults passed")
            print("MATCH", name, "times", FAULT_SCALE)
    return columns


def select_recorded_problems(problems: Mapping[str, Problem]) -> dict[str, Problem]:
    """Selects one problem of each kind by size alone, so that no verdict influences the corpus."""

    def rank_problem(name: str) -> float:
        size = Case({}, problems[name].onnx.inputs, []).count_bytes()
        return abs(math.log(size / RECORDED_PROBLEM_BYTES))

    by_kind = {name.split("-")[0]: name for name in sorted(problems, key=rank_problem)[::-1]}
    return {name: problems[name] for name in sorted(by_kind.values())}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the directory that install.sh filled")
    parser.add_argument("--problems", type=int, default=5, help="problems of each kind")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: fresh")
    parser.add_argument("--keep", type=Path, help="output directory for every case")
    parser.add_argument("--record", action="store_true", help="rewrite the recorded corpus")
    flags = parser.parse_args()
    print("Seed", flags.seed, flush=True)
    problems = {
        f"{kind}-{index}": generate(CaseRandom(f"{flags.seed}/{kind}/{index}"))
        for kind, generate in GENERATORS.items()
        for index in range(flags.problems)
    }
    cases = run_problems(
        select_recorded_problems(problems) if flags.record else problems, flags.prefix
    )
    columns = classify_cases(cases)
    if flags.keep:
        for name, case in cases.items():
            write_case(case, flags.keep / name)
    if flags.record:
        write_archive(cases, RECORDED_PATH)

    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name in sorted(cases, key=lambda name: name.split("@")[1]):
        counts[name.split("@")[1]].update(columns[name])
    total = counts["all"] = sum(counts.values(), Counter())
    print(f"{'':16}" + "".join(f"{column:>14}" for column in COLUMNS))
    for kernel, row in counts.items():
        print(f"{kernel:16}" + "".join(f"{row[column]:14}" for column in COLUMNS))
    return int(
        total["false alarms"] > 0
        or total["IMPRECISE"] > MAX_IMPRECISE_FRACTION * total["outputs"]
        or total["faults passed"] > MAX_PASSED_FRACTION * total["outputs"]
    )


if __name__ == "__main__":
    sys.exit(main())
