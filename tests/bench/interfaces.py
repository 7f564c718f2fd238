"""Times one passing check through each interface. It needs kotlinc, swift and curl."""

import json
import os
import shutil
import subprocess
import tempfile
from operator import itemgetter
from pathlib import Path

import numpy as np
import torch
import verifyop
from fixtures import BenchmarkServer, write_temporary_cases
from timing import Measurements, measure_median_ms, print_table
from verifyop.torch import assert_operators_match
from workloads import RandomInput, Sample, Workload

ROOT = Path(__file__).parents[2]
KOTLIN_PREFIX = ROOT / ".cache/kotlin"
ELEMENT_COUNTS = [100, 10_000, 1_000_000, 16_000_000]

Command = list[str | Path]


def build_kotlin_timer(directory: Path) -> Command:
    java_home, jar = KOTLIN_PREFIX / "lib/jvm", directory / "timer.jar"
    sources = [ROOT / "client/kotlin/src", ROOT / "tests/bench/kotlin"]
    subprocess.run(
        [KOTLIN_PREFIX / "bin/kotlinc", *sources, "-include-runtime", "-d", jar],
        env=os.environ | {"CONDA_PREFIX": str(KOTLIN_PREFIX), "JAVA_HOME": str(java_home)},
        check=True,
    )
    return [java_home / "bin/java", "-cp", jar, "TimeChecksKt"]


def build_swift_timer(directory: Path) -> Command:
    shutil.copytree(ROOT / "client/swift", directory / "verifyop")
    package = shutil.copytree(ROOT / "tests/bench/swift", directory / "timer")
    flags: Command = ["--configuration", "release", "--package-path", package]
    subprocess.check_output(["swift", "build", *flags])
    return ["swift", "run", "--skip-build", *flags, "TimeChecks"]


def time_curl(server: BenchmarkServer, sample: Sample, directory: Path) -> float:
    tensor = {
        "dtype": "DATA_TYPE_F32",
        "shape": sample.output.shape,
        "streamedBytes": sample.output.nbytes,
    }
    op = {"dialect": "onnx", "op": "Sqrt"}
    request = {"op": op, "inputs": [tensor], "actual": [tensor], "omitReferences": True}
    command = ["curl", "--silent", "--noproxy", "*", f"{server.http_url}/v1/verify"]
    command += ["--form-string", f"request={json.dumps(request)}"]
    for name, array in (("x", sample.inputs[0]), ("y", sample.output)):
        array.tofile(directory / name)
        command += ["--form", f"{name}=@{directory / name}"]

    def run_check() -> None:
        assert json.loads(subprocess.check_output(command))["verdict"] == "VERDICT_MATCH"

    return measure_median_ms(run_check, server.seconds)


def time_python_interfaces(server: BenchmarkServer, sample: Sample) -> Measurements:
    op = verifyop.Op("onnx", "Sqrt")
    with verifyop.Client(server.address) as client:

        def run_in_context() -> None:
            with assert_operators_match(client=client):
                torch.from_numpy(sample.inputs[0]).sqrt()

        calls = {
            "Python": lambda: client.assert_matches(sample.output, op, sample.inputs),
            "PyTorch context": run_in_context,
        }
        return {name: measure_median_ms(call, server.seconds) for name, call in calls.items()}


def print_interface_table(server: BenchmarkServer) -> None:
    rows = {}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        timers = {"Kotlin": build_kotlin_timer(directory), "Swift": build_swift_timer(directory)}
        for count in ELEMENT_COUNTS:
            workload = Workload("", "Sqrt", [RandomInput((count,), low=0)])
            inputs = workload.generate_inputs(np.random.default_rng(0))
            sample = Sample(inputs, np.sqrt(inputs[0]))
            with write_temporary_cases(workload, [sample]) as cases:
                times = {"C++": server.time_checks("cpp", cases)}
            times |= time_python_interfaces(server, sample)
            times["curl"] = time_curl(server, sample, directory)
            arguments = [server.http_url, str(4 * server.seconds), str(count)]
            for language, command in timers.items():
                times[language] = float(subprocess.check_output([*command, *arguments]))
            rows[f"{count:,}"] = times
    print_table("Elements", {name: itemgetter(name) for name in times}, rows)
