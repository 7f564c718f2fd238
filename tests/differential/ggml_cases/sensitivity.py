"""Checks that a small fault in any of ggml's recorded outputs is not a MATCH."""

import json
import tarfile

import numpy as np
import pytest
from harness import RECORDED_DIRECTORY, check_cases


def scale_all(y):
    return 1.02 * y


def change_one_element(y):
    """Adds 3% of the largest magnitude to the middle one of the finite elements."""
    finite = np.flatnonzero(np.isfinite(y))
    y.flat[finite[len(finite) // 2]] += 0.03 * np.abs(y.flat[finite]).max()
    return y


@pytest.mark.parametrize("inject_fault", [scale_all, change_one_element])
def test_small_fault_is_not_a_match(inject_fault, tmp_path):
    with tarfile.open(RECORDED_DIRECTORY / "ggml.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    directories = {}
    for path in sorted(tmp_path.glob("*/actual_0.npy")):
        y = np.load(path)
        if y.dtype.kind == "f" and np.any(y[np.isfinite(y)]):
            np.save(path, inject_fault(y))
            directories[json.loads(path.with_name("case.json").read_text())["op"]] = path.parent
    assert directories
    results = dict(zip(directories, check_cases(list(directories.values())), strict=True))
    assert not [
        op
        for op, result in results.items()
        if result.get("verdict") not in ("MISMATCH", "IMPRECISE")
    ]
