"""Checks ONNX Runtime's tensors for published models, with and without injected faults."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
from devices import Array, Tensors, add_outputs, inject_fault, override_tensor, run_model
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator, IterationResult, RunResults
from polygraphy.json import save_json
from polygraphy.logger import G_LOGGER
from zoo import MODELS

Report = dict[str, Any]

RANDOM_OP = "RandomNormalLike"
SUBGRAPH_OUTPUT_OPS = {"Add", "QuantizeLinear", "Softmax", "NonZero", RANDOM_OP}


class ModelHarness:
    def __init__(self, command: Path, name: str, directory: Path) -> None:
        self.command, self.name, self.directory = command, name, directory
        self.model, self.feed = MODELS[name](directory)
        self.path, self.dumps = directory / "model.onnx", directory / "dumps.safetensors"
        onnx.save(self.model, self.path)
        expose: list[str | Path] = [command, "expose", self.path, directory / "exposed.onnx"]
        subprocess.run(expose, check=True, capture_output=True)
        self.exposed = onnx.load(directory / "exposed.onnx")
        self.clean_tensors = run_model(self.exposed, self.feed)
        self.producers = {name: node for node in self.model.graph.node for name in node.output}
        self.failures: list[str] = []

    def run_model_check(self, dumps: Tensors | None = None) -> Report:
        if dumps is not None:
            safetensors.numpy.save_file(self.feed | dumps, self.dumps)
        command: list[str | Path] = [self.command, "model", "--json", self.path, self.dumps]
        process_result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        report: Report = json.loads(process_result.stdout)
        return report

    def expect(self, condition: bool, failure: str) -> None:
        if not condition:
            self.failures.append(failure)
            print(f"FAILED  {self.name}: {failure}", flush=True)

    def check_all_nodes(self) -> str:
        nodes = self.run_model_check(self.clean_tensors)["nodes"]
        for node in nodes:
            expected = "GIVEN" if node["op"] == RANDOM_OP else "MATCH"
            self.expect(node["verdict"] == expected, str(node))
        return format_counts(Counter(node["verdict"] for node in nodes))

    def pick_fault_targets(self, candidates: Tensors, count: int) -> list[str]:
        usable = [
            name
            for name, value in candidates.items()
            if value.size and self.producers[name].op_type not in {"Constant", "NonZero", RANDOM_OP}
        ]
        return random.Random(0).sample(usable, min(count, len(usable)))

    def run_with_fault(
        self, model: onnx.ModelProto, tensor: str, corrupted: Array
    ) -> Tensors | None:
        """Replaces `tensor` with `corrupted`. Returns None if that makes ONNX Runtime fail."""
        try:
            return run_model(override_tensor(model, tensor, corrupted), self.feed, fuse=False)
        except Exception as error:
            if "ONNXRuntimeError" not in str(error):
                raise
            return None

    def check_injected_faults(self, count: int) -> str:
        initial_failure_count, targets = (
            len(self.failures),
            self.pick_fault_targets(self.clean_tensors, count),
        )
        for kind, tensor in enumerate(targets):
            corrupted = inject_fault(self.clean_tensors[tensor], kind)
            dumps = self.run_with_fault(self.exposed, tensor, corrupted)
            report = self.run_model_check(dumps or self.clean_tensors | {tensor: corrupted})
            reported_nodes = [failure["nodes"][-1] for failure in report["failures"]]
            node = self.producers[tensor].name
            traced = report["runtime"] == "MISMATCH" and report["first_wrong"]["nodes"][-1] == node
            is_only_failure = reported_nodes == [node] or dumps is None
            self.expect(
                traced and is_only_failure,
                f"a fault in {tensor}: {report['runtime']} at {reported_nodes}",
            )
        return (
            f"{len(targets) - len(self.failures) + initial_failure_count} of {len(targets)} traced"
        )

    def expose_subgraph_outputs(self) -> onnx.ModelProto:
        ends = [
            name
            for name in self.clean_tensors
            if self.producers[name].op_type in SUBGRAPH_OUTPUT_OPS
        ]
        return add_outputs(self.model, ends)

    def check_subgraphs(self) -> str:
        """Checks the subgraphs between sparse dumps, with ONNX Runtime's fusions enabled."""
        report = self.run_model_check(run_model(self.expose_subgraph_outputs(), self.feed))
        verdicts = Counter(node["verdict"] for node in report["nodes"])
        self.expect(report["first_wrong"] is None, f"false alarm: {report['first_wrong']}")
        self.expect("ERROR" not in verdicts, "a subgraph check returned ERROR")
        return format_counts(verdicts)

    def check_faults_in_subgraphs(self, count: int) -> str:
        sparse, outcomes = self.expose_subgraph_outputs(), Counter[str]()
        clean = run_model(sparse, self.feed, fuse=False)
        all_tensors = run_model(
            add_outputs(self.model, list(self.producers)), self.feed, fuse=False
        )
        inner = {k: v for k, v in all_tensors.items() if k not in clean and v.dtype.kind == "f"}
        for kind, tensor in enumerate(self.pick_fault_targets(inner, count)):
            dumps = self.run_with_fault(sparse, tensor, inject_fault(inner[tensor], kind))
            if dumps is None or all(is_close(dumps[name], clean[name]) for name in clean):
                outcomes["no effect"] += 1
                continue
            report, name = self.run_model_check(dumps), self.producers[tensor].name
            found = [f["result"] for f in report["failures"] if name in f["nodes"]]
            verdict = (found or [node for node in report["nodes"] if node["name"] == name])[0]
            outcomes[verdict["verdict"]] += 1
            self.expect(verdict["verdict"] != "MATCH", f"a fault in {tensor} passed")
        return format_counts(outcomes)

    def measure_timings(self) -> str:
        """Times both CLIs from files to verdict, and Polygraphy's library on in-memory data."""
        inputs, outputs = self.directory / "inputs.json", self.directory / "outputs.json"
        device = RunResults()
        device.append(("device", [IterationResult(self.clean_tensors)]))
        device.save(outputs)
        save_json([self.feed], inputs)
        exposed = self.directory / "exposed.onnx"
        command: list[str | Path] = [Path(sys.executable).with_name("polygraphy"), "run", exposed]
        command += ["--onnxrt", "--load-inputs", inputs, "--load-outputs", outputs]

        def run_polygraphy_library() -> None:
            runner = OnnxrtRunner(SessionFromOnnx(str(exposed)))
            results = Comparator.run([runner], data_loader=[self.feed])
            results.extend(device)
            self.expect(bool(Comparator.compare_accuracy(results)), "Polygraphy disagrees")

        self.run_model_check(self.clean_tensors)
        candidates: dict[str, Callable[[], object]] = {
            "verifyop": self.run_model_check,
            "polygraphy run": lambda: subprocess.run(command, capture_output=True, check=True),
            "Polygraphy's library": run_polygraphy_library,
        }
        return ", ".join(
            f"{name} {format_median_seconds(function)}" for name, function in candidates.items()
        )


def is_close(a: Array, b: Array) -> bool:
    """Returns whether `a` is within one quantization step or 0.1% of the RMS of `b`."""
    if a.shape != b.shape or a.size == 0:
        return a.shape == b.shape
    b_f64 = b.astype(np.float64)
    tolerance = 1 if b.dtype == np.uint8 else 1e-3 * np.sqrt(np.mean(b_f64 * b_f64))
    return bool(np.abs(a - b_f64).max() <= tolerance)


def format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def format_median_seconds(function: Callable[[], object]) -> str:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times):.2f} s"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; by default all")
    parser.add_argument("--faults", type=int, default=20, help="faults to inject per model")
    parser.add_argument("--time", action="store_true", help="only compare timings with Polygraphy")
    flags = parser.parse_args()
    G_LOGGER.module_severity = G_LOGGER.ERROR
    failed = False
    for name in flags.models or MODELS:
        with tempfile.TemporaryDirectory() as directory:
            harness = ModelHarness(flags.build / "bin/verifyop", name, Path(directory))
            if flags.time:
                print(f"{name}: {harness.measure_timings()}", flush=True)
                continue
            print(f"{name}\n  every tensor dumped: {harness.check_all_nodes()}", flush=True)
            print(f"  planted faults: {harness.check_injected_faults(flags.faults)}", flush=True)
            print(f"  few tensors dumped: {harness.check_subgraphs()}", flush=True)
            print(
                f"  faults between those: {harness.check_faults_in_subgraphs(flags.faults)}",
                flush=True,
            )
            failed |= bool(harness.failures)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
