"""Sweeps ONNX Runtime, ggml and LiteRT on the CPU through the adapters of examples/sweep.

It fails if an operator fails whose fault is not in docs/runtime-faults.md. Flags go to `verifyop sweep`.
"""

import json
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
ADAPTERS = ROOT / "build/adapters"
LITERT = shlex.join([sys.executable, "-B", str(ROOT / "examples/sweep/run_litert.py"), "CPU"])
ONNX_RUNTIME = shlex.quote(str(ADAPTERS / "run_onnxruntime"))
GGML = shlex.join([str(ADAPTERS / "run_ggml"), "CPU"])

# The LiteRT adapter starts a Python process per case, so it runs fewer cases by default.
CASE_COUNT_FLAGS = [] if "--cases" in sys.argv else ["--cases", "10"]

SWEEPS = {
    "ONNX Runtime": ["--dialect", "onnx", "--run", ONNX_RUNTIME],
    "ggml": ["--dialect", "ggml", "--run", GGML],
    "LiteRT": ["--dialect", "tflite", *CASE_COUNT_FLAGS, "--run", LITERT],
    "LiteRT, int8": ["--dialect", "tflite", "--dtype", "i8", *CASE_COUNT_FLAGS, "--run", LITERT],
}
OUTCOMES = ("passed", "failed", "declined", "inconclusive")


def run_sweep(name, flags):
    """Runs one sweep and returns the operators whose failures are not in docs/runtime-faults.md."""
    documented = (ROOT / "docs/runtime-faults.md").read_text()
    with tempfile.TemporaryDirectory() as directory:
        command = [ROOT / "build/bin/verifyop", "sweep", "--json", "--save-failures", directory]
        process_result = subprocess.run(
            [*command, *flags], stdout=subprocess.PIPE, text=True, check=False
        )
    if process_result.returncode not in (0, 1):
        sys.exit(f"{name}: the sweep did not finish")
    totals, undocumented_ops = Counter(), []
    for op in map(json.loads, process_result.stdout.splitlines()):
        totals.update({outcome: op[outcome] for outcome in OUTCOMES})
        for failure in op["failures"]:
            print(f"  {failure['kind']}  {failure['smallest_case']}\n    {failure['summary']}")
            if f"`{op['op']}(" not in documented:
                undocumented_ops.append(op["op"])
    print(f"{name}:", ", ".join(f"{totals[outcome]} {outcome}" for outcome in OUTCOMES), flush=True)
    return undocumented_ops


if undocumented_ops := [
    op for name, flags in SWEEPS.items() for op in run_sweep(name, flags + sys.argv[1:])
]:
    sys.exit(f"Not in docs/runtime-faults.md: {', '.join(undocumented_ops)}")
