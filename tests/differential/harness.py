"""Differential test harness: verifyop checks a framework's outputs for random operators.

Each framework's module passes `main` its generators, which make one case from a `CaseRandom`.
"""

import argparse
import itertools
import json
import math
import os
import random
import subprocess
import tarfile
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

BUILD = Path(os.environ.get("VERIFYOP_BUILD", Path(__file__).parents[2] / "build"))
BATCH_SIZE = 500
MAX_UNCERTAIN_FRACTION = 0.01  # Limit on IMPRECISE plus INCONCLUSIVE verdicts.
RECORDED_DIRECTORY = Path(__file__).parent / "recorded"
RECORDED_CASES_PER_OPERATOR = 2
RECORDED_CASE_BYTES = 1000  # Cases closest to this size are recorded: small, but not trivial.


class UnsupportedCaseError(Exception):
    """The framework rejected this case; the harness generates another."""


@dataclass
class AnnotatedArray:
    """An array with case.json metadata that .npy cannot store, such as `quantization`."""

    array: Array
    metadata: Mapping[str, Any]


@dataclass
class ShapeOnly:
    """An output whose values the framework does not give."""

    shape: Sequence[int]


TensorEntry = Array | AnnotatedArray | ShapeOnly | None


@dataclass
class Case:
    spec: dict[str, Any]  # case.json, without its tensors.
    inputs: Sequence[TensorEntry]
    actual: Sequence[TensorEntry]
    # A documented framework bug that this case can trigger.
    known_fault: str | None = None

    def count_bytes(self) -> int:
        entries = [*self.inputs, *self.actual]
        arrays = [entry.array if isinstance(entry, AnnotatedArray) else entry for entry in entries]
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray | np.generic))


class CaseRandom(random.Random):
    """Seeded random generator for one case. `dtype` is the case's floating-point type."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.numpy = np.random.default_rng(self.getrandbits(64))
        self.dtype: DTypeLike = self.choice([np.float32, np.float32, np.float16])

    def next_bool(self, probability: float = 0.5) -> bool:
        return self.random() < probability

    def next_ints(self, count: int, min_value: int, max_value: int) -> list[int]:
        return [self.randint(min_value, max_value) for _ in range(count)]

    def next_shape(self, min_rank: int = 1, max_rank: int = 4) -> list[int]:
        """Returns small dimensions, sometimes with one that exceeds vector and block sizes."""
        shape = self.next_ints(self.randint(min_rank, max_rank), 1, 6)
        if shape and self.next_bool(0.3):
            shape[self.randrange(len(shape))] = self.choice([17, 33, 130, 1100])
        return shape

    def next_axis(self, rank: int) -> int:
        return self.randrange(-rank, rank)

    def next_axes(self, rank: int, min_count: int = 1) -> list[int]:
        picked = self.sample(range(rank), self.randint(min(min_count, rank), rank))
        return [axis - rank * self.next_bool() for axis in picked]

    def next_broadcastable_shape(self, shape: Sequence[int]) -> list[int]:
        """Returns a random shape that broadcasts to `shape`."""
        kept = shape[self.randint(0, len(shape)) * self.next_bool() :]
        return [1 if self.next_bool(0.3) else size for size in kept]

    def next_uniform_array(self, shape: Sequence[int], low: float, high: float) -> Array:
        return np.asarray(self.numpy.uniform(low, high, shape), self.dtype)

    def next_float_array(self, shape: Sequence[int]) -> Array:
        """Returns centred, offset, rectified or discrete activations at one of several scales."""
        values = self.numpy.standard_normal(shape)
        kind = self.random()
        if kind < 0.15:
            values = values + self.uniform(-3, 3)
        elif kind < 0.3:
            values = np.maximum(values, 0)
        elif kind < 0.4:
            values = np.round(2 * values) / 2
        return np.asarray(values * self.choice([0.05, 1, 1, 1, 6]), self.dtype)

    def next_int_array(self, shape: Sequence[int], dtype: DTypeLike, *limits: int) -> Array:
        """Returns integers within the inclusive `limits`, by default the range of `dtype`."""
        info = np.iinfo(np.dtype(dtype).name)
        low, high = limits or (info.min, info.max)
        return np.asarray(self.numpy.integers(low, high, shape, endpoint=True)).astype(dtype)

    def next_bool_array(self, shape: Sequence[int], probability: float = 0.5) -> Array:
        return np.asarray(self.numpy.random(shape) < probability)


CaseGenerator = Callable[[CaseRandom], Case]


def write_case(case: Case, directory: Path) -> None:
    def write_entry(value: TensorEntry, name: str) -> dict[str, Any] | None:
        if value is None:
            return None
        if isinstance(value, ShapeOnly):
            return {"shape": [int(size) for size in value.shape]}
        annotated = value if isinstance(value, AnnotatedArray) else AnnotatedArray(value, {})
        np.save(directory / name, annotated.array)
        return {"file": name, **annotated.metadata}

    def write_entries(values: Sequence[TensorEntry], stem: str) -> list[dict[str, Any] | None]:
        return [write_entry(value, f"{stem}_{i}.npy") for i, value in enumerate(values)]

    directory.mkdir(parents=True)
    tensors = {
        "inputs": write_entries(case.inputs, "input"),
        "actual": write_entries(case.actual, "actual"),
    }
    (directory / "case.json").write_text(json.dumps({**case.spec, **tensors}))


def check_cases(directories: Sequence[Path]) -> list[dict[str, Any]]:
    """Runs `verifyop check --json` and returns the result for each of `directories`."""
    command = [str(BUILD / "bin" / "verifyop"), "check", "--json", *map(str, directories)]
    process_result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    lines = {line["case"]: line for line in map(json.loads, process_result.stdout.splitlines())}
    return [
        lines.get(str(directory), {"error": "verifyop printed no result for this case"})
        for directory in directories
    ]


def generate_case(name: str, generator: CaseGenerator, seed: str) -> Case:
    last_error = None
    for attempt in range(200):
        try:
            return generator(CaseRandom(f"{seed}/{name}/{attempt}"))
        except UnsupportedCaseError as error:
            last_error = error
    raise RuntimeError(f"the framework rejected every case of {name}: {last_error}")


@dataclass
class VerdictCounts:
    verdicts: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    shape_only_count: int = 0  # Shape-only cases with the correct shape.
    failure_messages: list[str] = field(default_factory=list)  # One per unexpected non-MATCH case.

    def add(self, name: str, case: Case, line: Mapping[str, Any]) -> None:
        verdict = line.get("verdict", "ERROR")
        if verdict == "NOT_JUDGED" and all(isinstance(output, ShapeOnly) for output in case.actual):
            self.shape_only_count += 1
            return
        if verdict != "MATCH" and case.known_fault is not None:
            self.faults[case.known_fault] += 1
            return
        self.verdicts[verdict] += 1
        if verdict != "MATCH":
            outputs = [
                output for output in line.get("outputs", []) if output.get("verdict") == verdict
            ]
            reason = line.get("error") or next((output.get("reason") for output in outputs), "")
            self.failure_messages.append(f"{verdict} {name} {json.dumps(case.spec)}: {reason}")

    @property
    def passed(self) -> bool:
        uncertain_count = self.verdicts["IMPRECISE"] + self.verdicts["INCONCLUSIVE"]
        total = self.verdicts.total()
        return (
            self.verdicts["MATCH"] + uncertain_count == total
            and uncertain_count < MAX_UNCERTAIN_FRACTION * total
        )

    def __str__(self) -> str:
        faults = [f"Known fault, {count} cases: {name}" for name, count in self.faults.items()]
        counts = ", ".join(f"{count} {name}" for name, count in self.verdicts.most_common())
        shapes = f", {self.shape_only_count} right in shape" if self.shape_only_count else ""
        return "\n".join([*sorted(self.failure_messages), *faults, counts + shapes])


def generate_cases(
    generators: Mapping[str, CaseGenerator], count: int, seed: int
) -> Iterator[tuple[str, Case]]:
    """Yields `count` named cases, from the generators in round-robin order."""
    names = list(generators)
    for case_index in range(count):
        iteration, generator_index = divmod(case_index, len(names))
        name = names[generator_index]
        case = generate_case(name, generators[name], f"{seed}/{iteration}")
        yield f"{name}-{seed}-{iteration}", case


def judge_cases(
    named_cases: Iterator[tuple[str, Case]], keep_directory: Path | None
) -> VerdictCounts:
    """Checks the cases in batches, and saves those that are not a MATCH to `keep_directory`."""
    counts = VerdictCounts()
    while cases := dict(itertools.islice(named_cases, BATCH_SIZE)):
        with tempfile.TemporaryDirectory() as root:
            for name, case in cases.items():
                write_case(case, Path(root, name))
            lines = check_cases([Path(root, name) for name in cases])
        for (name, case), line in zip(cases.items(), lines, strict=True):
            counts.add(name, case, line)
            if (
                keep_directory
                and line.get("verdict") != "MATCH"
                and not (keep_directory / name).exists()
            ):
                write_case(case, keep_directory / name)
    return counts


def select_recorded_cases(named_cases: Iterator[tuple[str, Case]]) -> dict[str, Case]:
    """Selects each operator's cases by size alone, so that no verdict influences the slice."""

    def rank_case(named_case: tuple[str, Case]) -> tuple[bool, float]:
        case = named_case[1]
        lacks_values = any(isinstance(output, ShapeOnly) for output in case.actual)
        return lacks_values, abs(math.log((case.count_bytes() + 1) / RECORDED_CASE_BYTES))

    selected: defaultdict[str, list[tuple[str, Case]]] = defaultdict(list)
    for name, case in named_cases:
        if case.known_fault is None:
            candidates = sorted([*selected[case.spec["op"]], (name, case)], key=rank_case)
            selected[case.spec["op"]] = candidates[:RECORDED_CASES_PER_OPERATOR]
    return dict(itertools.chain.from_iterable(selected.values()))


def write_archive(cases: Mapping[str, Case], path: Path) -> None:
    """Writes a directory for each case to the .tar.xz file `path`."""

    def clear_metadata(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mtime = member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    with tempfile.TemporaryDirectory() as root, tarfile.open(path, "w:xz") as archive:
        for name in sorted(cases):
            write_case(cases[name], Path(root, name))
            archive.add(Path(root, name), name, filter=clear_metadata)


def write_slice(cases: Mapping[str, Case]) -> None:
    """Writes recorded/DIALECT.tar.xz, which replay.py checks without the framework."""
    (dialect,) = {case.spec["dialect"] for case in cases.values()}
    RECORDED_DIRECTORY.mkdir(exist_ok=True)
    write_archive(cases, RECORDED_DIRECTORY / f"{dialect}.tar.xz")


def main(generators: Mapping[str, CaseGenerator], count: int) -> int:
    """Parses the command line and judges the cases. Returns the exit status."""
    parser = argparse.ArgumentParser(description="Judges a framework's results on random cases.")
    parser.add_argument("names", nargs="*", help="only these generators")
    parser.add_argument("--cases", type=int, default=count)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="output directory for cases that are not a MATCH")
    parser.add_argument("--record", action="store_true", help="rewrite the recorded slice")
    arguments = parser.parse_args()
    if arguments.record and arguments.names:
        parser.error("--record needs every generator, so it takes no names")
    if unknown := set(arguments.names) - set(generators):
        parser.error(f"no generator is named {', '.join(sorted(unknown))}")
    chosen = {name: generators[name] for name in arguments.names or generators}
    named_cases = generate_cases(chosen, arguments.cases, arguments.seed)
    if arguments.record:
        selected_cases = select_recorded_cases(named_cases)
        write_slice(selected_cases)
        named_cases = iter(selected_cases.items())
    counts = judge_cases(named_cases, arguments.keep)
    print(counts)
    return 0 if counts.passed else 1
