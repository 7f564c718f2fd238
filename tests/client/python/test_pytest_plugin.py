"""The pytest plugin, in a pytest process of its own."""

import json
import platform
import subprocess
import sys
from pathlib import Path

USER_TESTS = """
import verifyop

def check_relu(output):
    verifyop.assert_matches(output, verifyop.Op("onnx", "Relu"), [[-1.0, 2.0]])

def test_correct():
    check_relu([0.0, 2.0])
    check_relu([0.0, 2.0])

def test_wrong():
    check_relu([0.0, 4.0])

def test_unknown_operator():
    verifyop.assert_matches([1.0], verifyop.Op("onnx", "Relux"), [[1.0]])
"""


def test_run_is_summed_up_without_our_frames_and_saved_failure_names_its_test(monkeypatch):
    Path("test_user.py").write_text(USER_TESTS)
    monkeypatch.setenv("VERIFYOP_SAVE_DIR", "failures")
    command = [sys.executable, "-m", "pytest", "-p", "verifyop._pytest_plugin", "test_user.py"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout

    summary = output.split("= verifyop =")[1]
    assert "Checks: 2 MATCH, 1 MISMATCH" in summary
    assert "in test_user.py::test_wrong" in summary
    assert "2 failed, 1 passed" in summary
    assert "_client.py" not in output and "_connection.py" not in output
    case_directory = Path("failures/0001-Relu")
    assert "test_user.py::test_wrong" in (case_directory / "summary.md").read_text()
    device = json.loads((case_directory / "case.json").read_text())["device"]
    assert device["model"] and device["os_version"]
    assert platform.node() not in device.values()
