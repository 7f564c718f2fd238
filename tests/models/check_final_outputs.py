"""Judges published models by their final output alone; see docs/models.md#stretches.

Correct runs on ARM64 kernels must be a MATCH, and a fault in any one node a MISMATCH.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from devices import FAULTS, Array, Tensors, add_outputs, override_tensor, run_model
from emulators import run_jobs
from harness import BUILD
from image_classifiers import build_mobilenet_v3, build_resnet18, make_image
from model_files import write_onnx_job
from zoo import ModelWithInputs, load_minilm

IMAGE_SIZE = 64  # Small, because emulated kernels are slow.
FAULTY_OPS = {"Conv", "Gemm", "MatMul", "MaxPool", "Relu", "HardSwish", "Softmax", "Erf"}
PRECISIONS = ("f32", "f16")
RUNTIME_FLAGS = {"onnxruntime": [], "mnn": ["--approximations", "polynomial_exp"]}
# The runs that are wrong, with a part of the expected finding. The rounding of f16 hides this one.
KNOWN_FAULTS = {("minilm", "mnn", "f32"): "the tanh formula of gelu in place of erf"}


def load_short_minilm() -> ModelWithInputs:
    model, feed = load_minilm("model")
    return model, {name: x[:1, :16] for name, x in feed.items()}


MODELS: dict[str, Callable[[], ModelWithInputs]] = {
    "resnet18": lambda: (build_resnet18(IMAGE_SIZE), make_image(IMAGE_SIZE)),
    "mobilenet": lambda: (build_mobilenet_v3(IMAGE_SIZE), make_image(IMAGE_SIZE)),
    "minilm": load_short_minilm,
}


def judge_output(directory: Path, y: Array, precision: str, *flags: str) -> tuple[str, str]:
    """Returns the verdict and the findings for the final output `y` of the job in `directory`."""
    name = json.loads((directory / "output.json").read_text())["name"]
    np.savez(directory / "dumps.npz", **np.load(directory / "inputs.npz"), **{name: y})  # type: ignore[arg-type]
    command: list[str | Path] = [BUILD / "bin/verifyop", "model", "--json", *flags]
    command += ["--precision", precision, directory / "f32.onnx", directory / "dumps.npz"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    findings = report["first_wrong"]["result"].get("findings", []) if report["first_wrong"] else []
    return report["verdict"], " ".join(finding["summary"] for finding in findings)


def shift_padding(model: onnx.ModelProto, node_name: str) -> onnx.ModelProto:
    """Returns a copy of `model` in which the node has all its padding at the end of each axis."""
    copy = add_outputs(model, [])
    node = next(node for node in copy.graph.node if node.name == node_name)
    pads = next(attribute for attribute in node.attribute if attribute.name == "pads").ints
    pads[:] = [0, 0, pads[0] + pads[2], pads[1] + pads[3]]
    return copy


def generate_faulty_outputs(
    model: onnx.ModelProto, feed: Tensors, count: int
) -> Iterator[tuple[str, Array]]:
    """Yields the descriptions and final outputs of `count` runs, each with one faulty node."""
    nodes = [node for node in model.graph.node if node.op_type in FAULTY_OPS]
    tensors = run_model(add_outputs(model, [node.output[0] for node in nodes]), feed, fuse=False)
    # An unwritten eighth of zeros is no fault where the correct values are zeros.
    zero_tail = FAULTS["unwritten tail"]
    nodes = [node for node in nodes if (zero_tail(y := tensors[node.output[0]]) != y.flat).any()]
    for index, node in enumerate(random.Random(0).sample(nodes, min(count, len(nodes)))):
        is_padded = any(a.name == "pads" and any(a.ints) for a in node.attribute)
        if is_padded and index % 2 == 0:
            fault, faulty = "wrong padding", shift_padding(model, node.name)
        else:
            correct = tensors[node.output[0]]
            corrupted = zero_tail(correct).reshape(correct.shape)
            fault, faulty = "unwritten eighth", override_tensor(model, node.output[0], corrupted)
        yield f"{fault} in {node.name}", next(iter(run_model(faulty, feed, fuse=False).values()))


def check_model(name: str, prefix: Path, fault_count: int, directory: Path) -> bool:
    model, feed = MODELS[name]()
    if not directory.exists():
        write_onnx_job(model, feed, directory)
    reference = next(iter(run_model(model, feed).values()))

    def measure_error(y: Array) -> float:
        return float(np.linalg.norm(y - reference) / np.linalg.norm(reference))

    passed = True
    for runtime, flags in RUNTIME_FLAGS.items():
        paths = {precision: directory / f"{runtime}.{precision}.npy" for precision in PRECISIONS}
        if not all(path.exists() for path in paths.values()):
            run_jobs(prefix, runtime, [directory])
        for precision, path in paths.items():
            y = np.load(path)
            verdict, findings = judge_output(directory, y, precision, *flags)
            error = measure_error(y)
            print(f"{name}, {runtime} in {precision}, {error:.2g} off: {verdict}", findings)
            fault = KNOWN_FAULTS.get((name, runtime, precision), "")
            passed &= verdict == ("MISMATCH" if fault else "MATCH") and fault in findings

    verdicts = {precision: Counter[str]() for precision in PRECISIONS}
    for fault, y in generate_faulty_outputs(model, feed, fault_count):
        for precision, counts in verdicts.items():
            stored = y.astype(np.float16).astype(np.float32) if precision == "f16" else y
            verdict, _ = judge_output(directory, stored, precision)
            counts[verdict] += 1
            if verdict != "MISMATCH":
                print(f"{name}, {fault} in {precision}, {measure_error(y):.2g} off: {verdict}")
                passed = False
    for precision, counts in verdicts.items():
        print(f"{name}, faults in {precision}: {dict(counts)}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the directory that kernels/install.sh filled")
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; by default all")
    parser.add_argument("--faults", type=int, default=20, help="faults to inject per model")
    parser.add_argument("--keep", type=Path, help="a directory that caches the emulated outputs")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        results = [
            check_model(name, flags.prefix, flags.faults, Path(flags.keep or root, name))
            for name in flags.models or MODELS
        ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
