"""Declaring approximations through the Python package, case files and each command."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import verifyop
from conftest import get_verdicts, run_cli
from networks import make_network, make_node
from verifyop import Op, Verdict

EXP = Op("onnx", "Exp")
X = np.linspace(-3, 3, 500, dtype=np.float32)


def compute_polynomial_exp(x):
    exponent = np.rint(x.astype(np.float64) / np.log(2))
    r = x - exponent * np.log(2)
    return (2**exponent * (1 + r + r**2 / 2 + r**3 / 6 + r**4 / 24)).astype(np.float32)


Y = compute_polynomial_exp(X)


def test_package_and_command_declare_approximation(monkeypatch):
    monkeypatch.setenv("VERIFYOP_SAVE_DIR", "saved")
    undeclared = verifyop.check(Y, EXP, [X], approximations="winograd")
    assert undeclared.verdict is Verdict.IMPRECISE
    assert '"approximations": ["winograd", "polynomial_exp"]' in undeclared.findings[0].next_step
    declared = verifyop.check(Y, EXP, [X], approximations=["polynomial_exp"])
    assert declared
    assert 0 < declared.outputs[0].detection_limit < 1e-3

    monkeypatch.delenv("VERIFYOP_SAVE_DIR")
    path = undeclared.saved_to / "case.json"
    spec = json.loads(path.read_text())
    assert spec["approximations"] == ["winograd"]
    assert get_verdicts(path) == ["IMPRECISE"]
    assert get_verdicts("--approximations", "winograd,polynomial_exp", path) == ["MATCH"]
    path.write_text(json.dumps(spec | {"approximations": ["polynomial_exp"]}))
    assert get_verdicts(path) == ["MATCH"]


def test_unknown_approximation_lists_the_valid_names():
    with pytest.raises(ValueError, match="'fft' is none of winograd"):
        verifyop.check(Y, EXP, [X], approximations="fft")
    assert '"fft" is none of winograd' in run_cli("check", "--approximations", "fft", ".").stderr


def test_model_command_declares_approximation():
    onnx.save(make_network([make_node("Exp", "x", "y")], {"x": None}, {"y": None}), "model.onnx")
    np.savez("dumps.npz", x=X, y=Y)
    command = ["model", "model.onnx", "dumps.npz"]
    assert run_cli(*command).returncode == 1
    assert run_cli(*command, "--approximations", "polynomial_exp").returncode == 0


def test_sweep_declares_approximation_and_saves_it():
    def sweep_exp(scale, **options):
        def run_trial(trial):
            return compute_polynomial_exp(trial.inputs[0]) * np.float32(scale)

        return verifyop.sweep(run_trial, "onnx", "Exp", cases=10, **options)

    assert not sweep_exp(1, save_dir="undeclared")
    assert sweep_exp(1, approximations="polynomial_exp")
    assert not sweep_exp(1.01, approximations="polynomial_exp", save_dir="declared")
    spec = json.loads(next(Path("declared").rglob("case.json")).read_text())
    assert spec["approximations"] == ["polynomial_exp"]
