"""`verifyop model --run`: its flags, and back ends that hang, break or are interrupted."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import run_cli
from networks import (
    make_network,
    make_node,
    random_normal,
    run_model_command,
)
from servers import BUILD, ROOT

X = random_normal(2, 6)


def make_identity_chain():
    nodes = [make_node("Identity", f"t{i}", f"t{i + 1}") for i in range(4)]
    return make_network(nodes, {"t0": [2, 6]}, {"t4": None})


# A back end for make_identity_chain(), all of whose tensors are equal.
COPY_INPUT = 'for file in "$1"/actual_*; do cp "$1/input_0.npy" "$file"; done'
IDENTITY_INPUT = ["--input", {"t0": X}]


def test_hang_is_traced_to_its_node():
    command = f'grep -q "t3 node" "$1/submodel.json" && sleep 60; {COPY_INPUT}'
    flags = ["--run", command, "--run-timeout", "1"]
    report = run_model_command(make_identity_chain(), *IDENTITY_INPUT, *flags)
    assert [failure["node"] for failure in report["failures"]] == ["t3 node"]
    assert report["first_wrong"]["result"]["findings"][0]["kind"] == "HANG"


def test_broken_setup_stops_the_search_and_keeps_the_failure_so_far():
    command = "[ -e started ] && exit 125; touch started #"
    report = run_model_command(make_identity_chain(), *IDENTITY_INPUT, "--run", command)
    assert (report["status"], report["runs"], report["verdict"]) == (2, 2, "MISMATCH")
    assert "exit status 125" in report["problems"][0]
    assert not report["first_wrong"]["fails_only_together"]
    report = run_model_command(None, *IDENTITY_INPUT, "--run", command)
    assert (report["status"], "exit status 125" in report["error"]) == (2, True)


def test_sigterm_stops_the_search():
    onnx.save(make_identity_chain(), "model.onnx")
    np.save("x.npy", X)
    os.mkfifo("started")
    command = [BUILD / "bin/verifyop", "model", "model.onnx", "--input", "x.npy", "--json"]
    with subprocess.Popen(
        [*command, "--run", "echo >started; sleep 60 #"], stdout=subprocess.PIPE
    ) as process:
        Path("started").read_text()
        process.send_signal(signal.SIGTERM)
        assert "interrupted" in json.loads(process.communicate()[0])["error"]


@pytest.mark.parametrize("flags", [["--run", ""], ["--run", "true", "x.npy"], ["--run-timeout=1"]])
def test_conflicting_flags_are_rejected(flags):
    process = run_cli("model", "model.onnx", *flags)
    assert (process.returncode, "--run" in process.stderr) == (2, True)


def test_readme_shows_the_output_of_the_example():
    readme = (ROOT / "README.md").read_text()
    command = next(line for line in readme.splitlines() if line.startswith("$ verifyop model"))
    expected_lines = readme.partition(f"{command}\n")[2].partition("```")[0].splitlines()
    Path("examples").symlink_to(ROOT / "examples")
    arguments = shlex.split(command.replace("'python ", f"'{sys.executable} "))[2:]
    output_lines = run_cli(*arguments).stdout.splitlines()
    assert [line for line in expected_lines if line not in output_lines] == ["    ..."]
