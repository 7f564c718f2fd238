"""Checks the outputs of mobile kernels that `./dev kernels --record` stored."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from harness import check_cases

LOSSY_CASES = (
    "instance_norm-0@ncnn.f32",  # About 35 roundoffs off in some channels.
    "resize-0@ncnn_vulkan.f16",  # Computes its coordinates in f16.
)


@pytest.fixture
def directories(tmp_path):
    with tarfile.open(Path(__file__).with_name("recorded.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return sorted(tmp_path.iterdir())


def judge_directories(directories):
    results = check_cases(directories)
    return {directory.name: result for directory, result in zip(directories, results, strict=True)}


def test_every_kernel_matches_unless_it_is_lossy(directories):
    results = judge_directories(directories)
    assert len({name.split("@")[1] for name in results}) == 11
    failures = {
        name: result.get("verdict")
        for name, result in results.items()
        if result.get("verdict") != "MATCH"
    }
    assert failures == dict.fromkeys(LOSSY_CASES, "IMPRECISE")


def test_two_percent_scale_fails(directories):
    for path in (directory / "actual_0.npy" for directory in directories):
        np.save(path, np.load(path) * np.float32(1.02))
    results = judge_directories(directories)
    assert not [name for name, result in results.items() if result["verdict"] == "MATCH"]


def test_undeclared_approximation_is_named(directories):
    declared = {}
    for directory in directories:
        spec = json.loads((directory / "case.json").read_text())
        if approximations := spec.pop("approximations", None):
            declared[directory] = approximations
            (directory / "case.json").write_text(json.dumps(spec))
    assert declared
    for result, expected in zip(check_cases(list(declared)), declared.values(), strict=True):
        assert result["verdict"] == "IMPRECISE"
        assert result["outputs"][0]["fitting_approximations"] == expected
        assert json.dumps(expected) in result["findings"][0]["next_step"]
