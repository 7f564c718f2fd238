"""Searches published models for injected faults; see docs/search.md#measured."""

import argparse
import itertools
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol
from unittest import mock

import numpy as np
import onnx
import verifyop
from devices import FAULTS, Array, Tensors, add_outputs, run_model
from image_classifiers import build_mobilenet_v3, make_image
from language_model import build_smollm
from node_faults import can_fuse_nodes, multiply_node_outputs
from polygraphy.json import save_json
from polygraphy.tools.args import OnnxSaveArgs
from polygraphy.tools.debug.subtool.iterative_debug_args import CheckCmdArgs
from polygraphy.tools.debug.subtool.reduce import Reduce
from tflite_classifier import (
    ClassifierConverter,
    multiply_operator_outputs,
    run_tflite_model,
    to_channels_last,
)
from zoo import load_minilm

IMAGE_SIZE = 64
FAULT_KINDS = ["scaled", "unwritten tail", "one element"]
# A fault may pass only if it changes the final output by less than this relative RMS error.
MAX_UNDETECTED_ERROR = 1e-4


class Target(Protocol):
    """A model on a runtime."""

    path: Path
    feed: Tensors
    node_outputs: Tensors  # The correct first output of each node, by the node's name.

    def run_trial(self, trial: verifyop.Trial, factors: Tensors) -> list[Array]: ...


class OnnxTarget:
    def __init__(self, model: onnx.ModelProto, feed: Tensors, directory: Path) -> None:
        self.model, self.feed, self.path = model, feed, directory / "model.onnx"
        onnx.save(model, self.path)
        nodes = [node for node in model.graph.node if node.op_type != "Constant"]
        values = run_model(add_outputs(model, [node.output[0] for node in nodes]), feed, fuse=False)
        self.node_outputs = {node.name: values[node.output[0]] for node in nodes}

    def run_trial(self, trial: verifyop.Trial, factors: Tensors) -> list[Array]:
        model = onnx.load_from_string(trial.onnx_model)
        multiply_node_outputs(model, factors)
        return list(run_model(model, trial.feeds).values())


class TfliteTarget:
    def __init__(self, model: onnx.ModelProto, feed: Tensors, directory: Path) -> None:
        converter = ClassifierConverter(model, feed)
        self.feed = {name: to_channels_last(x) for name, x in feed.items()}
        self.path = directory / "model.tflite"
        self.path.write_bytes(converter.serialize())
        values = run_tflite_model(self.path.read_bytes(), self.feed, returns_all=True)
        names = [converter.graph.tensors[op.outputs[0]].name for op in converter.graph.operators]
        self.node_outputs = {name: values[name] for name in names}

    def run_trial(self, trial: verifyop.Trial, factors: Tensors) -> list[Array]:
        assert trial.model_path is not None
        by_index = {i: factors[name] for i, name in enumerate(trial.node_names) if name in factors}
        content = multiply_operator_outputs(trial.model_path.read_bytes(), by_index)
        return list(run_tflite_model(content, trial.feeds).values())


def load_target(name: str, layer_count: int, directory: Path) -> Target:
    if name == "smollm":
        return OnnxTarget(*build_smollm(layer_count), directory)
    if name == "minilm":
        model, feed = load_minilm("model")
        return OnnxTarget(model, {name: x[:1, :8] for name, x in feed.items()}, directory)
    target_type = TfliteTarget if name == "mobilenet-tflite" else OnnxTarget
    return target_type(build_mobilenet_v3(IMAGE_SIZE), make_image(IMAGE_SIZE), directory)


def count_polygraphy_runs(target: OnnxTarget, node_name: str) -> int:
    """Returns the iterations of `polygraphy debug reduce`, with a check that is never wrong."""
    submodel_fails: list[bool] = []

    def record_submodel(_: Any, model: onnx.ModelProto, path: str | None = None) -> None:
        if path:
            submodel_fails.append(any(node.name == node_name for node in model.graph.node))

    inputs_path = target.path.with_name("inputs.json")
    save_json([target.feed], str(inputs_path))
    shapes = [f"{name}:{list(x.shape)}".replace(" ", "") for name, x in target.feed.items()]
    arguments = [
        str(target.path),
        "--output",
        "unused.onnx",
        "--silent",
        "--no-remove-intermediate",
    ]
    arguments += ["--save-debug-replay", str(target.path.with_name("replay.json"))]
    arguments += ["--load-inputs", str(inputs_path), "--model-input-shapes", *shapes]
    tool = Reduce()
    flags = tool.setup_parser().parse_args([*arguments, "--check", "true"])
    tool.parse(flags)
    with (
        mock.patch.object(OnnxSaveArgs, "save_onnx", record_submodel),
        mock.patch.object(
            CheckCmdArgs, "run_check", side_effect=lambda *_: not submodel_fails[-1]
        ) as check,
    ):
        tool.run(flags)
    return check.call_count


class SearchHarness:
    def __init__(self, name: str, target: Target, client: verifyop.Client) -> None:
        self.name, self.target, self.client = name, target, client
        self.final_outputs: list[Array] = []  # Of the first run of each search.
        self.last_search_seconds = 0.0
        self.passed = True

    def print_result(self, text: str, *, is_expected: bool = True) -> None:
        self.passed &= is_expected
        print(f"{'' if is_expected else 'FAILED  '}{self.name}: {text}", flush=True)

    def search(self, get_factors: Callable[[verifyop.Trial], Tensors]) -> verifyop.ModelReport:
        search_count = len(self.final_outputs)

        def run_trial(trial: verifyop.Trial) -> list[Array]:
            outputs = self.target.run_trial(trial, get_factors(trial))
            if len(self.final_outputs) == search_count:
                self.final_outputs.append(outputs[0])
            return outputs

        start = time.perf_counter()
        report = self.client.search_model(run_trial, self.target.path, self.target.feed)
        self.last_search_seconds = time.perf_counter() - start
        return report

    def check_correct_backend(self) -> None:
        report = self.search(lambda _: {})
        self.print_result(
            f"{len(report.json['nodes'])} nodes, {report.verdict.value} in {report.runs} run,"
            f" {self.last_search_seconds:.1f} s",
            is_expected=bool(report) and report.runs == 1,
        )

    def make_faults(self, count: int) -> list[tuple[str, str, Array]]:
        """Returns the node, kind and factor of faults in `count` random nodes with float outputs."""
        outputs = {n: y for n, y in self.target.node_outputs.items() if y.dtype.kind == "f"}
        faults = []
        for index, node in enumerate(random.Random(0).sample(list(outputs), count)):
            kind, correct = FAULT_KINDS[index % len(FAULT_KINDS)], outputs[node]
            corrupted = FAULTS[kind](correct).reshape(correct.shape)
            factor = np.divide(corrupted, correct, out=np.ones_like(correct), where=correct != 0)
            faults.append((node, kind, factor))
        return faults

    def check_faults(self, count: int, *, runs_polygraphy: bool) -> None:
        run_counts, polygraphy_counts, undetected_count = [], [], 0
        for node, kind, factor in self.make_faults(count):
            report = self.search(lambda _: {node: factor})  # noqa: B023 - called before the next.
            if report:
                correct, faulty = self.final_outputs[0], self.final_outputs[-1]
                error = np.linalg.norm(faulty - correct) / np.linalg.norm(correct)
                text = f"{kind} in {node} passes; it changes the output by {error:.2g}"
                self.print_result(text, is_expected=bool(error < MAX_UNDETECTED_ERROR))
                undetected_count += 1
                continue
            if [failure.nodes for failure in report.failures] != [[node]]:
                self.print_result(f"{kind} in {node}: {report}", is_expected=False)
                continue
            run_counts.append(report.runs or 0)
            if runs_polygraphy and isinstance(self.target, OnnxTarget):
                polygraphy_counts.append(count_polygraphy_runs(self.target, node))
            self.print_result(
                f"{kind} in {node}: traced in {report.runs} runs, {self.last_search_seconds:.1f} s"
            )
        self.print_result(
            f"{len(run_counts)} of {count} faults traced, {undetected_count} too small to show;"
            f" runs {run_counts}, Polygraphy's {polygraphy_counts}",
            is_expected=all(map(int.__le__, run_counts, polygraphy_counts)),
        )

    def check_fusion_fault(self, model: onnx.ModelProto) -> None:
        """Injects a fault that needs a random node with weights to be fused with the next node."""
        pairs = [
            [producer.name, consumer.name]
            for producer, consumer in itertools.pairwise(model.graph.node)
            if producer.op_type in {"Conv", "MatMul"}
            and can_fuse_nodes(model, producer.name, consumer.name)
        ]
        pair = random.Random(0).choice(pairs)

        def get_factors(trial: verifyop.Trial) -> Tensors:
            is_fused = can_fuse_nodes(onnx.load_from_string(trial.onnx_model), *pair)
            return {pair[1]: np.array(0.98, np.float32)} if is_fused else {}

        report = self.search(get_factors)
        groups = [failure.nodes for failure in report.failures if failure.fails_only_together]
        self.print_result(
            f"a fault in the fusion of {pair} ends as {groups} in {report.runs} runs",
            is_expected=groups == [pair] and len(report.failures) == 1,
        )


def main() -> int:
    names = ["mobilenet", "mobilenet-tflite", "minilm", "smollm"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(names)}; by default all")
    parser.add_argument("--faults", type=int, default=20, help="faults to inject per model")
    parser.add_argument("--layers", type=int, default=30, help="of SmolLM2")
    parser.add_argument("--no-polygraphy", action="store_true")
    flags = parser.parse_args()
    if unknown_names := set(flags.models) - set(names):
        parser.error(f"unknown models: {', '.join(unknown_names)}")
    passed = True
    for name in flags.models or names:
        with (
            tempfile.TemporaryDirectory() as directory,
            verifyop.Client(save_dir=directory) as client,
        ):
            target = load_target(name, flags.layers, Path(directory))
            harness = SearchHarness(name, target, client)
            harness.check_correct_backend()
            harness.check_faults(flags.faults, runs_polygraphy=not flags.no_polygraphy)
            if isinstance(target, OnnxTarget):
                harness.check_fusion_fault(target.model)
        passed &= harness.passed
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
