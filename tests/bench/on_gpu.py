"""Measures the latency that the GPU engine adds. Requires only NumPy and PyTorch with CUDA."""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
import torch
from fixtures import SAMPLE_COUNT, BenchmarkServer, start_server, write_temporary_cases
from timing import Columns, Measurements, measure_interleaved, measure_median_ms, print_table
from workloads import HEADLINE_WORKLOADS, Sample, Workload

COLUMNS: Columns = {
    "CPU alone": lambda t: t["alone"],
    "With the GPU": lambda t: t["both"],
    "PyTorch on both": lambda t: t["torch"],
    "With / alone": lambda t: t["both"] / t["alone"],
    "PyTorch / with": lambda t: t["torch"] / t["both"],
}


def compare_in_torch(workload: Workload, sample: Sample, device: str) -> None:
    assert workload.torch_function is not None
    for target_device in (device, "cpu"):
        reference = workload.torch_function(
            *(torch.from_numpy(x).to(target_device) for x in sample.inputs)
        ).cpu()
        torch.testing.assert_close(torch.from_numpy(sample.output), reference, atol=1e-3, rtol=1e-3)


def require_gpu_result(server: BenchmarkServer, case: str) -> None:
    command = [
        str(server.bin_directory / "verifyop"),
        "check",
        "--json",
        "--server",
        server.address,
        case,
    ]
    gpu = json.loads(subprocess.check_output(command))["gpu"]
    if gpu["status"] != "COMPUTED":
        raise SystemExit(f"the GPU gave no result: {gpu}")


def measure_workload(
    cpu_server: BenchmarkServer, gpu_server: BenchmarkServer, workload: Workload, device: str
) -> Measurements:
    rng = np.random.default_rng(0)
    samples = [
        workload.compute_torch_sample(workload.generate_inputs(rng)) for _ in range(SAMPLE_COUNT)
    ]
    with write_temporary_cases(workload, samples) as cases:
        require_gpu_result(gpu_server, cases[0])
        return measure_interleaved(
            lambda: {
                "alone": cpu_server.time_checks("cpp", cases),
                "both": gpu_server.time_checks("cpp", cases),
                "torch": measure_median_ms(
                    lambda: compare_in_torch(workload, samples[0], device), gpu_server.seconds
                ),
            }
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the server.")
    parser.add_argument(
        "bin_directory", type=Path, help="directory with time_checks and the verifyop binaries"
    )
    parser.add_argument("--device", default="cuda", help="PyTorch device")
    parser.add_argument("--seconds", type=float, default=0.25, help="duration of each timing")
    arguments, flags = parser.parse_known_args()
    torch.backends.cudnn.allow_tf32 = False
    with (
        start_server(arguments.bin_directory, arguments.seconds, "--no-gpu") as cpu_server,
        start_server(
            arguments.bin_directory, arguments.seconds, "--require-gpu", *flags
        ) as gpu_server,
    ):
        rows = {
            workload.name: measure_workload(cpu_server, gpu_server, workload, arguments.device)
            for workload in HEADLINE_WORKLOADS
        }
    print_table("Workload", COLUMNS, rows)


if __name__ == "__main__":
    main()
