"""Compares `verifyop model --simulate f16` with ARM64 kernels; see docs/prediction.md#measured."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from check_final_outputs import MODELS
from emulators import run_jobs
from harness import BUILD
from model_files import write_onnx_job

MAX_ERROR_RATIO = 3


def predict_error(directory: Path) -> float:
    command: list[str | Path] = [BUILD / "bin/verifyop", "model", directory / "f32.onnx", "--json"]
    command += ["--input", directory / "inputs.npz", "--simulate", "f16"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    return float(report["relative_error"])


def measure_error(runtime: str, prefix: Path, directory: Path) -> float:
    """Compares with the runtime's own f32 output, because MNN replaces GELU's formula in both."""
    paths = [directory / f"{runtime}.{precision}.npy" for precision in ("f16", "f32")]
    if not all(path.exists() for path in paths):
        run_jobs(prefix, runtime, [directory])
    actual, expected = map(np.load, paths)
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def check_model(name: str, prefix: Path, directory: Path) -> bool:
    """A runtime may compute nodes in f32, so only the less accurate one must be near the prediction."""
    if not directory.exists():
        write_onnx_job(*MODELS[name](), directory)
    predicted = predict_error(directory)
    errors = {r: measure_error(r, prefix, directory) for r in ("mnn", "onnxruntime")}
    measured = ", ".join(f"{runtime} {error:.2%}" for runtime, error in errors.items())
    print(f"{name}: predicted {predicted:.2%}; {measured}", flush=True)
    return 1 / MAX_ERROR_RATIO <= predicted / max(errors.values()) <= MAX_ERROR_RATIO


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the directory that kernels/install.sh filled")
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; by default all")
    parser.add_argument("--cache", type=Path, help="a directory that keeps the kernels' outputs")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        results = [
            check_model(name, flags.prefix, Path(flags.cache or root, name))
            for name in flags.models or MODELS
        ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
