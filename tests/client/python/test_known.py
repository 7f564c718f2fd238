"""`verifyop check --known` accepts a listed failure, but not a larger or a different one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import run_cli
from models import STRIDE_IGNORED, X, Y, write_case
from servers import ROOT

_RANDOM = np.random.default_rng(1)
NOISE = _RANDOM.standard_normal(Y.shape, np.float32)
OTHER_NOISE = _RANDOM.standard_normal(Y.shape, np.float32)
INDICES = np.arange(Y.size).reshape(Y.shape)
GARBAGE = {
    "random": 1e6 * NOISE,
    "same size as the reference": Y.std() * NOISE,
    "scaled": 1e6 * Y,
    "offset": Y + 1e6,
    "zeros": 0 * Y,
    "all NaN": np.nan * Y,
    "one NaN": np.where(INDICES == 7, np.nan, Y + 0.02 * NOISE),
    "one infinity": np.where(INDICES == 7, np.inf, Y),
    "one huge element": np.where(INDICES == 7, 1e6, Y),
    "wrong shape": NOISE[:1],
}


def check_known(*arguments):
    return run_cli("check", *(arguments or ["lab"]), "--known", "known.json")


def write_entries(*entries):
    Path("known.json").write_text(json.dumps(entries))


def accept_current_failures(*arguments):
    """Writes the entries that the command suggests, and checks that they accept the failures."""
    write_entries()
    process = check_known(*arguments)
    assert process.returncode == 1
    suggestions = [line.partition("To accept it, list ")[2] for line in process.stdout.split("\n")]
    entries = json.loads(f"[{', '.join(filter(None, suggestions))}]")
    write_entries(*entries)
    assert check_known(*arguments).returncode == 0
    return entries


def write_garbage_cases():
    for name, output in GARBAGE.items():
        write_case(f"garbage/{name}/conv", output)


def test_entry_accepts_only_its_case_device_and_finding():
    device = {"model": "S24", "backend": "gpu"}
    write_case("lab/conv", STRIDE_IGNORED, device=device)
    accept_current_failures()
    assert check_known("./lab/conv/").stdout.startswith("MISMATCH (known)")
    assert check_known("lab", "--os-version", "15").returncode == 0
    assert check_known("lab", "--device", "S25").returncode == 1
    assert check_known(write_case("lab2/conv", STRIDE_IGNORED, device=device)).returncode == 1

    write_case("lab/conv", 2 * Y, device=device)
    changed = check_known()
    assert (changed.returncode, "A changed failure" in changed.stdout) == (1, True)
    write_case("lab/conv", Y, device=device)
    assert "matches now" in check_known().stdout


def test_suggested_entries_accept_every_kind_of_failure():
    write_garbage_cases()
    assert len(accept_current_failures("garbage", ROOT / "examples/cases")) == len(GARBAGE) + 7


def test_limits_accept_similar_error_and_reject_larger_one():
    write_case("lab/conv", Y + 0.02 * NOISE)
    (entry,) = accept_current_failures()
    assert entry["limits"]["max_abs_error"] == pytest.approx(0.04 * abs(NOISE).max(), rel=0.01)
    write_case("lab/conv", Y + 0.02 * OTHER_NOISE)
    assert check_known().returncode == 0
    write_case("lab/conv", Y + 0.06 * NOISE)
    process = check_known()
    assert (process.returncode, "max_abs_error is" in process.stdout) == (1, True)

    write_entries({"case": "conv", "verdict": "MISMATCH", "limits": entry["limits"]})
    write_garbage_cases()
    assert "(known)" not in check_known("garbage").stdout


def test_limits_reject_more_wrong_elements():
    write_case("lab/conv", Y + (INDICES == 7))
    (entry,) = accept_current_failures()
    write_entries({"case": "conv", "verdict": "MISMATCH", "limits": entry["limits"]})
    write_case("lab/conv", Y + 0.01 * NOISE)
    assert "outside_allowance is" in check_known().stdout


def test_each_output_has_its_own_entry():
    split = {"op": "Split", "attributes": {"num_outputs": 2}, "inputs": ["x.npy"]}
    write_case("lab/split", X[:1] + 9, **split, actual=["y.npy", "z.npy"])
    np.save("lab/split/z.npy", X[1:] + 0.5)
    entries = accept_current_failures()
    write_entries(*({k: v for k, v in entry.items() if k != "summary"} for entry in entries))
    np.save("lab/split/z.npy", X[1:] + 9)
    assert check_known().returncode == 1


def test_released_file_accepts_its_failures_but_no_garbage():
    shutil.copy(ROOT / "tests/client/samples/known_without_limits.json", "known.json")
    write_case("lab/noisy/conv", Y + 0.02 * NOISE)
    write_case("lab/scaled/conv", 2 * Y)
    write_case("lab/unwritten/conv", np.where(INDICES < 24, Y, 0))
    assert check_known("lab", ROOT / "examples/cases").returncode == 0

    entries = json.loads(Path("known.json").read_text())
    entries += [{"finding": kind} for kind in ("LOCAL", "OFFSET", "SCALE", "UNWRITTEN")]
    write_entries(
        *({**e, "case": "conv", "device": {}} for e in entries if e.get("finding") != "SHAPE")
    )
    write_garbage_cases()
    process = check_known("garbage")
    assert "(known)" not in process.stdout
    assert "its entry has no limits" in process.stdout


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"verdict": None}, "name a finding"),
        ({"limits": {}}, "limits: max_abs_error: missing"),
        ({"limits": {"max_abs_error": "NaN"}}, "must be 0 or more"),
        ({"limits": {"max_abs_error": 1, "rsme": 1}}, 'unknown key "rsme"'),
    ],
)
def test_invalid_entry_is_an_error(members, message):
    write_entries({"case": "*", "verdict": "MISMATCH", **members})
    process = check_known(write_case("conv"))
    assert (process.returncode, message in process.stderr) == (2, True)
