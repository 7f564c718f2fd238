"""Replays the operator tests that are installed with coremltools.

On a Mac, each test builds a MIL program, runs it on Core ML and compares the outputs with expected
values. Here the program and those values become a case instead, so that verifyop's definitions are
compared with what Apple expects of its kernels.
"""

import argparse
import contextlib
import io
import logging
import os
import random
import subprocess
import sys
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import coremltools
import numpy as np
import pytest
from coremltools.converters.mil.mil import Function, Var, types
from harness import BUILD, Array, Case, UnsupportedCaseError, judge_cases

# Many expected values are written with four digits.
TOLERANCES = {"float16": 1e-2, "float32": 2e-3}
PARAMETRIZE = pytest.mark.parametrize
# MIL's names of inputs that verifyop's table names differently.
INPUT_ALIASES = {"roi": "boxes"}


def list_operator_inputs() -> dict[str, list[str]]:
    """Returns the input names of each operator in verifyop's table."""
    command = [str(BUILD / "bin" / "verifyop"), "ops", "coreml", "--markdown"]
    table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [line.split("|")[1:3] for line in table.splitlines() if line.startswith("| `")]
    return {
        op.strip("` "): [name.strip("` ?.") for name in inputs.split(",") if name.strip()]
        for op, inputs in rows
    }


class SubgraphBuilder:
    """Converts the operations that a MIL variable depends on to the nodes of a case."""

    def __init__(self, signatures: Mapping[str, list[str]], values: Mapping[str, Any]) -> None:
        self.signatures, self.values = signatures, values
        self.nodes: list[dict[str, Any]] = []
        self.inputs: dict[str, Array] = {}

    def get_value(self, var: Var) -> Array:
        if var.op is None and types.is_state(var.sym_type):
            if any(child.op_type == "coreml_update_state" for child in var.child_ops[:-1]):
                raise UnsupportedCaseError("a state is used again after an update")
            return np.zeros(var.shape, types.nptype_from_builtin(var.dtype))
        value = self.values[var.name] if var.op is None else var.val
        if value is None:
            raise UnsupportedCaseError("a parameter is computed at run time")
        if var.dtype == types.str:
            return np.asarray(value)
        return np.asarray(value).astype(np.dtype(types.nptype_from_builtin(var.dtype)).name)

    def add_tensor(self, var: Var) -> str:
        if var.op is None or var.op.op_type == "const":
            self.inputs[var.name] = self.get_value(var)
        elif not any(var.name in node["outputs"] for node in self.nodes):
            self.add_operation(var.op)
        return var.name

    def add_operation(self, operation: Any) -> None:
        if operation.op_type not in self.signatures:
            raise UnsupportedCaseError(f"{operation.op_type} is not supported")
        arguments = {INPUT_ALIASES.get(name, name): x for name, x in operation.inputs.items()}
        inputs = []
        for name in self.signatures[operation.op_type]:
            argument = arguments.pop(name, None)
            variables = argument if isinstance(argument, tuple | list) else [argument]
            inputs += ["" if var is None else self.add_tensor(var) for var in variables]
        attributes = {
            name: [self.get_value(var).item() for var in argument]
            if isinstance(argument, tuple | list)
            else self.convert_attribute(self.get_value(argument))
            for name, argument in arguments.items()
        }
        outputs = [output.name for output in operation.outputs]
        node = {"dialect": "coreml", "op": operation.op_type, "attributes": attributes}
        self.nodes.append({**node, "inputs": inputs, "outputs": outputs})

    @staticmethod
    def convert_attribute(value: Array) -> Any:
        return (value.ravel() if value.ndim > 1 else value).tolist()


class CaseCollector:
    """A pytest plugin that runs a sample of each test's parameters, and collects their cases."""

    def __init__(self, sample_size: int, seed: int) -> None:
        self.sample_size, self.seed = sample_size, seed
        self.signatures = list_operator_inputs()
        self.cases: list[tuple[str, Case]] = []
        self.skip_reasons: set[str] = set()
        self.test_name = ""

    def parametrize_sample(self, argnames: Any, argvalues: Any, **options: Any) -> Any:
        """Replaces pytest.mark.parametrize, because collecting all the tests takes gigabytes."""
        values = list(argvalues)
        sample = random.Random(self.seed).sample(values, min(len(values), self.sample_size))
        return PARAMETRIZE(argnames, sample, **options)

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        """Keeps the tests that run a model, unless they expect it to fail."""
        items[:] = [
            item
            for item in items
            if "compute_unit" in item.fixturenames
            and not item.get_closest_marker("xfail")
            and "invalid_indices" not in item.name
        ]

    def pytest_runtest_setup(self, item: Any) -> None:
        self.test_name = f"{item.path.parent.name}.{item.parent.name}.{item.originalname}"
        np.random.seed(self.seed + len(self.cases))

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self) -> Generator[None, object, object]:
        """Discards failures. A test that goes on to inspect the converted model has none."""
        with contextlib.suppress(Exception):
            yield
        return True

    def run_compare_builder(
        self,
        build: Any,
        input_placeholders: Any,
        input_values: Any = None,
        expected_output_types: Any = None,
        expected_outputs: Any = None,
        **options: Any,
    ) -> None:
        """Replaces the function that the tests call to run and compare a program."""
        with Function(
            input_placeholders, opset_version=options["backend"].opset_version
        ) as function:
            outputs = build(**function.inputs)
        if expected_outputs is not None:
            outputs = outputs if isinstance(outputs, tuple | list) else [outputs]
            expected = (
                expected_outputs if isinstance(expected_outputs, list) else [expected_outputs]
            )
            if options.get("pred_iters", 1) > 1:
                expected = expected[0]
            for case in self.make_cases(dict(zip(outputs, expected, strict=True)), input_values):
                self.cases.append((f"{self.test_name}-{len(self.cases)}", case))

    def make_cases(self, expected: Mapping[Var, Any], values: Mapping[str, Any]) -> Iterator[Case]:
        """Yields a case for each operation that computes outputs of the program."""
        for operation in dict.fromkeys(var.op for var in expected if var.op is not None):
            builder = SubgraphBuilder(self.signatures, values)
            try:
                builder.add_operation(operation)
            except UnsupportedCaseError as error:
                self.skip_reasons.add(str(error))
                continue
            actual = [
                np.asarray(expected[var]).astype(types.nptype_from_builtin(var.dtype))
                if var in expected
                else None
                for var in operation.outputs
            ]
            arrays = [*builder.inputs.values(), *(y for y in actual if y is not None)]
            tolerance = max((TOLERANCES.get(x.dtype.name, 0) for x in arrays), default=0)
            spec = {"nodes": builder.nodes, "input_names": list(builder.inputs)}
            yield Case(
                {**spec, "atol": tolerance, "rtol": tolerance},
                list(builder.inputs.values()),
                actual,
            )


def collect_cases(sample_size: int, seed: int) -> CaseCollector:
    os.environ["PYMIL_TEST_TARGETS"] = "mlprogram"
    collector = CaseCollector(sample_size, seed)
    package = "coremltools.converters.mil.mil.ops.tests"
    directory = Path(coremltools.__file__).parents[1].joinpath(*package.split("."))
    # The tests' own outcomes mean nothing, because no model runs.
    with (
        mock.patch(f"{package}.testing_utils.run_compare_builder", collector.run_compare_builder),
        mock.patch.object(pytest.mark, "parametrize", collector.parametrize_sample),
        mock.patch("coremltools.convert", side_effect=NotImplementedError),
        contextlib.redirect_stdout(io.StringIO()) as log,
    ):
        options = ["--assert=plain", "--tb=line", "--disable-warnings", "-p", "no:cacheprovider"]
        status = pytest.main([*options, f"--rootdir={directory}", str(directory)], [collector])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(log.getvalue())
    return collector


def main() -> int:
    parser = argparse.ArgumentParser(
        description="Judges the expected values of coremltools' tests."
    )
    parser.add_argument("--samples", type=int, default=8, help="parameter sets for each test")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="output directory for cases that are not a MATCH")
    arguments, _ = parser.parse_known_args()
    logging.disable(logging.WARNING)
    collector = collect_cases(arguments.samples, arguments.seed)
    counts = judge_cases(iter(collector.cases), arguments.keep)
    replayed = {node["op"] for _, case in collector.cases for node in case.spec["nodes"]}
    print(counts)
    print(f"Skipped: {'; '.join(sorted(collector.skip_reasons))}")
    print(
        f"{len(replayed)} operators replayed. No test of:",
        *sorted(set(collector.signatures) - replayed),
    )
    return 0 if counts.passed else 1


if __name__ == "__main__":
    sys.exit(main())
