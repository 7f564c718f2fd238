"""Prints the tables of docs/performance.md."""

import argparse
import statistics
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import verifyop
from baselines import compute_sample, time_baselines
from fixtures import SAMPLE_COUNT, BenchmarkServer, start_server, write_temporary_cases
from interfaces import print_interface_table
from model_sizes import print_model_size_table
from peak_memory import print_peak_memory_table
from timing import Columns, Measurements, measure_interleaved, measure_median_ms, print_table
from workloads import HEADLINE_WORKLOADS, OPSET, Sample, Workload, make_family_workloads

MIB = 1 << 20


def generate_samples(workload: Workload, count: int = SAMPLE_COUNT) -> list[Sample]:
    rng = np.random.default_rng(0)
    return [compute_sample(workload, workload.generate_inputs(rng)) for _ in range(count)]


def corrupt_sample(sample: Sample) -> Sample:
    return Sample(sample.inputs, np.roll(sample.output, 1))


def time_with_baselines(server: BenchmarkServer, workload: Workload) -> Measurements:
    samples = generate_samples(workload)
    with write_temporary_cases(workload, samples) as cases:
        return measure_interleaved(
            lambda: (
                {mode: server.time_checks(mode, cases) for mode in ("cpp", "wire")}
                | time_baselines(workload, samples[0], server.seconds)
            )
        )


def print_headline_table(server: BenchmarkServer) -> None:
    server = replace(server, seconds=server.seconds / 2)
    rows = {workload.name: time_with_baselines(server, workload) for workload in HEADLINE_WORKLOADS}
    columns: Columns = {
        "Kernel": lambda t: t["kernel"],
        "Wire": lambda t: t["wire"],
        "PyTorch f64": lambda t: t["torch"],
        "Polygraphy": lambda t: t["polygraphy"],
        "verifyop": lambda t: t["cpp"],
        "Polygraphy / verifyop": lambda t: t["polygraphy"] / t["cpp"],
        "PyTorch f64 / verifyop": lambda t: t["torch"] / t["cpp"],
        "verifyop / (kernel + wire)": lambda t: t["cpp"] / (t["kernel"] + t["wire"]),
    }
    print_table("Workload", columns, rows)
    _, *large = rows.values()
    ratio = statistics.geometric_mean(map(columns["PyTorch f64 / verifyop"], large))
    print(f"\nPyTorch f64 / verifyop without the first row: {ratio:.2f}")


def print_small_check_timings(server: BenchmarkServer) -> None:
    workload = HEADLINE_WORKLOADS[0]
    with write_temporary_cases(workload, generate_samples(workload)) as cases:
        measurements = measure_interleaved(
            lambda: {
                "rate": server.time_checks("rate", cases),
                "cold": server.time_command(cases[0]),
            }
        )
    print(f"\nSmall checks a second: {measurements['rate']:.0f}")
    print(f"A small check by the command, cold: {measurements['cold']:.0f} ms")


def time_python(server: BenchmarkServer, workload: Workload, sample: Sample) -> float:
    op = verifyop.Op("onnx", workload.op, workload.attributes, OPSET)
    with verifyop.Client(server.address) as client:
        return measure_median_ms(
            lambda: client.assert_matches(sample.output, op, sample.inputs), server.seconds
        )


def time_all_clients(server: BenchmarkServer, workload: Workload) -> Measurements:
    samples = generate_samples(workload)
    with write_temporary_cases(workload, samples) as cases:
        times = {mode: server.time_checks(mode, cases) for mode in ("first", "cpp", "c")}
        times["command"] = server.time_command(cases[0])
    with write_temporary_cases(workload, [corrupt_sample(samples[0])]) as cases:
        times["failing"] = server.time_checks("failing", cases)
    times["python"] = time_python(server, workload, samples[0])
    return times | time_baselines(workload, samples[0], server.seconds)


def print_family_tables(server: BenchmarkServer) -> None:
    server = replace(server, seconds=server.seconds / 5)  # There are hundreds of timings.
    columns: Columns = {
        "C++": lambda t: t["cpp"],
        "C": lambda t: t["c"],
        "Python": lambda t: t["python"],
        "Command, cold": lambda t: t["command"],
        "First seen": lambda t: t["first"],
        "Failing": lambda t: t["failing"],
        "Polygraphy": lambda t: t["polygraphy"],
        "Polygraphy / C++": lambda t: t["polygraphy"] / t["cpp"],
    }
    for title, side in (("Small inputs", 9), ("Large inputs", 120)):
        workloads = make_family_workloads(side)
        rows = {workload.name: time_all_clients(server, workload) for workload in workloads}
        print_table(title, columns, rows)


def measure_on_fresh_server(server: BenchmarkServer, workload: Workload) -> Measurements:
    [sample] = generate_samples(workload, 1)
    with (
        start_server(server.bin_directory, server.seconds) as fresh_server,
        write_temporary_cases(workload, [sample]) as cases,
    ):
        idle = fresh_server.read_peak_memory_bytes()
        time = fresh_server.time_checks("cpp", cases)
        tensors = sum(array.nbytes for array in (*sample.inputs, sample.output))
        return {
            "time": time,
            "tensors": tensors,
            "idle": idle,
            "peak": fresh_server.read_peak_memory_bytes(),
        }


def print_batch_scaling_table(server: BenchmarkServer) -> None:
    if sys.platform == "linux":
        rows = {}
        for workload in HEADLINE_WORKLOADS[1:]:
            single_batch = {
                f"{name} once": value
                for name, value in measure_on_fresh_server(server, workload).items()
            }
            rows[workload.name] = single_batch | measure_on_fresh_server(
                server, workload.scale_batch(10)
            )
        columns: Columns = {
            "Tensors, MiB": lambda t: t["tensors"] / MIB,
            "Idle server, MiB": lambda t: t["idle"] / MIB,
            "Peak, MiB": lambda t: t["peak"] / MIB,
            "Peak / tensors": lambda t: t["peak"] / t["tensors"],
            "(Peak - idle) / tensors": lambda t: (t["peak"] - t["idle"]) / t["tensors"],
            "The same at batch 1": lambda t: (t["peak once"] - t["idle once"]) / t["tensors once"],
            "Time / time at batch 1": lambda t: t["time"] / t["time once"],
        }
        print_table("Ten times the batch", columns, rows)


TABLES = {
    "headline": print_headline_table,
    "small": print_small_check_timings,
    "growth": print_batch_scaling_table,
    "wide": print_family_tables,
    "models": lambda server: print_model_size_table(server.bin_directory),
    "memory": print_peak_memory_table,
}
OPTIONAL_TABLES = {"interfaces": print_interface_table}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument(
        "seconds", type=float, nargs="?", default=0.5, help="duration of each timing"
    )
    parser.add_argument("--only", nargs="+", choices=TABLES | OPTIONAL_TABLES, default=TABLES)
    arguments = parser.parse_args()
    np.seterr(invalid="ignore")  # Polygraphy divides zero by zero.
    for name in arguments.only:
        with start_server(arguments.build / "bin", arguments.seconds) as server:
            (TABLES | OPTIONAL_TABLES)[name](server)


if __name__ == "__main__":
    main()
