"""A benchmark server process and methods that time checks against it."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from timing import measure_median_ms
from workloads import OPSET, Sample, Workload

SAMPLE_COUNT = 3  # Used round-robin, so that no check reads its data from a cache.
# Makes malloc retain freed buffers, like the server; otherwise the no-op RPC is 3 times slower.
MALLOC_TUNING_ENV = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


def write_case(directory: Path, workload: Workload, sample: Sample) -> str:
    directory.mkdir()
    names = [f"input_{i}.npy" for i in range(len(sample.inputs))]
    for name, array in zip([*names, "y.npy"], [*sample.inputs, sample.output], strict=True):
        np.save(directory / name, array)
    spec = {"dialect": "onnx", "op": workload.op, "opset": OPSET, "attributes": workload.attributes}
    (directory / "case.json").write_text(json.dumps(spec | {"inputs": names, "actual": ["y.npy"]}))
    return str(directory)


@contextmanager
def write_temporary_cases(workload: Workload, samples: list[Sample]) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as root:
        yield [write_case(Path(root, str(i)), workload, sample) for i, sample in enumerate(samples)]


@dataclass(frozen=True)
class BenchmarkServer:
    bin_directory: Path
    seconds: float  # Duration of each timing.
    address: str
    http_url: str
    pid: int

    def time_checks(self, mode: str, cases: list[str]) -> float:
        command = [
            self.bin_directory / "time_checks",
            mode,
            self.address,
            str(self.seconds),
            *cases,
        ]
        return float(subprocess.check_output(command, env=os.environ | MALLOC_TUNING_ENV))

    def time_command(self, case: str) -> float:
        command = [str(self.bin_directory / "verifyop"), "check", case]
        return measure_median_ms(lambda: subprocess.check_output(command), self.seconds)

    def read_peak_memory_bytes(self) -> int:
        """Returns the server's peak resident memory (VmHWM). Linux only."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


@contextmanager
def start_server(
    bin_directory: Path, seconds: float, *extra_flags: str
) -> Iterator[BenchmarkServer]:
    """Starts a server with the default per-call logging and metrics enabled."""
    flags = [
        "--listen=127.0.0.1:0",
        "--metrics-listen=127.0.0.1:0",
        "--http-listen=127.0.0.1:0",
        "--exit-with-stdin",
    ]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [bin_directory / "verifyop-server", *flags, *extra_flags],
            stdin=pipe,
            stdout=pipe,
            stderr=log,
        ) as process,
    ):
        assert process.stdout is not None
        listening = process.stdout.readline().decode().split()
        if not listening:
            log.seek(0)
            raise SystemExit(log.read().decode())
        process.stdout.readline()  # The address of the metrics.
        http_url = f"http://{process.stdout.readline().decode().split()[-1]}"
        yield BenchmarkServer(bin_directory, seconds, listening[-1], http_url, process.pid)
