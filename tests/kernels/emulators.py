"""Starts run_kernels.py on the emulated devices that install.sh unpacked."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


def run_jobs(prefix: Path, runtime: str, directories: Sequence[Path]) -> None:
    """Runs ncnn's Vulkan shaders on lavapipe, and every other runtime under qemu."""
    host, arm64 = prefix.resolve() / "host", prefix.resolve() / "arm64"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    python: list[str | Path] = [sys.executable]
    if runtime == "ncnn_vulkan":
        environment["LD_LIBRARY_PATH"] = f"{host}/usr/lib/x86_64-linux-gnu"
        environment["VK_ICD_FILENAMES"] = f"{host}/usr/share/vulkan/icd.d/lvp_icd.x86_64.json"
    else:
        environment |= {"PYTHONHOME": f"{arm64}/usr", "PYTHONPATH": f"{arm64}/site"}
        # This CPU has the instructions of a Cortex-A76, which include f16 arithmetic.
        python = [host / "usr/bin/qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", arm64]
        python.append(arm64 / "usr/bin/python3.11")
    command = [*python, Path(__file__).with_name("run_kernels.py"), runtime, *directories]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise RuntimeError(f"{runtime} exited with {process.returncode}:\n{process.stderr[-2000:]}")
