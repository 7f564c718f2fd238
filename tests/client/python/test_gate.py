"""`--junit`, `--known` and `--baseline` make `model` and `sweep` gates for an update."""

import json
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import run_cli
from devices import override_tensor
from networks import (
    FEED,
    dump_tensors,
    make_classifier,
    make_deep_network,
    make_network,
    make_node,
    run_model_command,
)
from onnx import helper

COPY_COMMAND = 'cp "$1/input_0.npy" "$1/actual_0.npy"'
IF_LARGE = '[ "$(wc -c < "$1/input_0.npy")" -gt 140 ] && '


def dump_with_scales(**scales):
    """Returns the dumps of a three-layer network in which each named tensor is scaled."""
    device = make_deep_network(3)
    for name, scale in scales.items():
        device = override_tensor(device, name, dump_tensors(device)[name] * np.float32(scale))
    return dump_tensors(device, ["c0", "r0", "c1", "r1", "c2"])


def run_gate(dumps, *flags):
    return run_model_command(make_deep_network(3), dumps, *flags)


def write_json(path, value):
    Path(path).write_text(json.dumps(value))


def get_suggested_entries(report):
    notes = [case["note"].partition("To accept it, list ")[2] for case in report["gate"]]
    return json.loads(f"[{', '.join(filter(None, notes))}]")


def get_changes(report):
    return {case["case"]: case["change"] for case in report.get("gate", [])}


def read_junit_results():
    """Returns each test case's child element, or "passed"."""
    return {
        case.get("name"): case[0].tag if len(case) else "passed"
        for case in ET.parse("junit.xml").iter("testcase")
    }


def test_model_junit_has_a_case_for_each_check():
    assert run_gate(dump_with_scales(c1=2), "--junit", "junit.xml")["status"] == 1
    results = read_junit_results()
    assert results.pop("model.onnx/c1 node") == "failure"
    assert list(results.values()) == ["passed"] * 5


def test_known_node_failure_passes_until_it_changes():
    write_json("known.json", [])
    flags = ["--known", "known.json", "--junit", "junit.xml"]
    entries = get_suggested_entries(run_gate(dump_with_scales(c1=1.1), *flags))
    assert [(entry["case"], entry["finding"]) for entry in entries] == [
        ("model.onnx/c1 node", "SCALE")
    ]
    del entries[0]["summary"]
    write_json("known.json", entries)
    report = run_gate(dump_with_scales(c1=1.1), *flags)
    assert (report["status"], report["verdict"]) == (0, "MISMATCH")
    assert read_junit_results()["model.onnx/c1 node"] == "skipped"

    report = run_gate(dump_with_scales(c1=3), *flags)
    assert report["status"] == 1
    assert "above the limit" in report["gate"][0]["note"]
    assert run_gate(dump_with_scales(c1=1.1, c2=1.1), *flags)["status"] == 1
    assert "matches now" in run_gate(dump_with_scales(), *flags)["gate"][0]["note"]


def test_model_baseline_reports_what_changed():
    write_json("baseline.json", run_gate(dump_with_scales(c1=1.1)))
    for scales, status, changes in [
        ({"c1": 1.1}, 0, {"c1": None}),
        ({"c1": 3}, 1, {"c1": "CHANGED_FAILURE"}),
        ({"c2": 1.1}, 1, {"c1": "FIXED", "c2": "NEW_FAILURE"}),
        ({}, 0, {"c1": "FIXED"}),
    ]:
        report = run_gate(dump_with_scales(**scales), "--baseline", "baseline.json")
        assert report["status"] == status
        assert get_changes(report) == {f"model.onnx/{k} node": v for k, v in changes.items()}


def test_matching_node_that_became_less_accurate_fails():
    model = make_network([make_node("Tanh", "in:0", "y")], {"in:0": None}, {"y": None})
    dumps = dump_tensors(model)
    write_json("baseline.json", run_model_command(model, dumps, "--precision", "f16"))
    dumps["y"] = dumps["y"].astype(np.float16).astype(np.float32)
    flags = ["--precision", "f16", "--baseline", "baseline.json", "--junit", "junit.xml"]
    report = run_model_command(model, dumps, *flags)
    assert (report["status"], report["verdict"]) == (1, "MATCH")
    assert get_changes(report) == {"model.onnx/y node": "LESS_ACCURATE"}
    assert read_junit_results() == {"model.onnx/y node": "failure"}

    write_json("known.json", [])
    flags += ["--known", "known.json"]
    write_json("known.json", get_suggested_entries(run_model_command(model, dumps, *flags)))
    assert run_model_command(model, dumps, *flags)["status"] == 0


def test_fewer_dumps_are_not_a_loss_of_accuracy():
    model = make_deep_network(14)
    write_json("baseline.json", run_model_command(model, dump_tensors(model)))
    report = run_model_command(model, dump_tensors(model, []), "--baseline", "baseline.json")
    assert (report["status"], report["gate"]) == (0, [])


def test_unjudged_node_passes_only_if_it_is_listed():
    nodes = [make_node("Binarizer", "in:0", "b", domain="ai.onnx.ml"), make_node("Neg", "b", "y")]
    model = make_network(nodes, {"in:0": None}, {"y": None})
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    dumps = dump_tensors(model)
    write_json("baseline.json", run_model_command(model, dumps))
    assert run_model_command(model, dumps, "--baseline", "baseline.json")["status"] == 1
    write_json("known.json", [{"case": "b node", "verdict": "NOT_JUDGED"}])
    assert run_model_command(model, dumps, "--known", "known.json")["status"] == 0

    write_json("known.json", [{"case": "*", "verdict": "NOT_JUDGED"}])
    del dumps["y"]
    assert run_model_command(model, dumps, "--known", "known.json")["status"] == 1


def test_wrong_conversion_fails_whatever_is_listed():
    write_json("known.json", [{"case": "*", "verdict": "MISMATCH"}])
    dumps = dump_with_scales()
    report = run_gate(dumps, "--expect", {"r2": 2 * dumps["r2"]}, "--known", "known.json")
    assert (report["status"], report["runtime"]) == (1, "MATCH")


@pytest.mark.parametrize("content", ["", "[]", '{"model": "a", "error": "b"}', '{"op": "Abs"}'])
def test_unusable_baseline_is_an_error(content):
    Path("baseline.json").write_text(content)
    assert "--json" in run_gate(FEED, "--baseline", "baseline.json")["error"]
    process = run_cli("sweep", "Abs", "--run", "touch ran #", "--baseline", "baseline.json")
    assert (process.returncode, Path("ran").exists()) == (2, False)


def test_baseline_of_another_model_is_an_error():
    write_json("baseline.json", run_gate(dump_with_scales()))
    onnx.save(make_classifier(), "other.onnx")
    np.savez("other.npz", **dump_tensors(make_classifier()))
    process = run_cli("model", "other.onnx", "other.npz", "--baseline", "baseline.json")
    assert (process.returncode, "none of the nodes" in process.stderr) == (2, True)


def test_search_accepts_only_the_listed_or_earlier_crash():
    model = make_network([make_node("Identity", "in:0", "y")], {"in:0": None}, {"y": None})

    def search(command, *flags):
        return run_model_command(model, "--input", FEED, "--run", command, *flags)

    write_json("known.json", [])
    report = search("exit 3 #", "--known", "known.json", "--junit", "junit.xml")
    assert (report["status"], read_junit_results()) == (1, {"model.onnx/y node": "failure"})
    write_json("known.json", get_suggested_entries(report))
    write_json("baseline.json", report)
    for flag in ["known", "baseline"]:
        assert search("exit 3 #", f"--{flag}", f"{flag}.json")["status"] == 0
        assert search("true", f"--{flag}", f"{flag}.json")["status"] == 1


def sweep_identity(command, *flags):
    process = run_cli("sweep", "Identity", "--cases", "3", "--json", "--run", command, *flags)
    return json.loads(process.stdout) | {"status": process.returncode}


@pytest.mark.parametrize("fault", ["exit 0", "exit 3"])
def test_sweep_accepts_only_the_listed_or_earlier_failure(fault):
    faulty = f"{IF_LARGE}{fault}; {COPY_COMMAND}"
    write_json("known.json", [])
    report = sweep_identity(faulty, "--known", "known.json", "--junit", "junit.xml")
    assert report["status"] == 1
    assert read_junit_results()["onnx/Identity/Identity(f32[4])"] == "failure"
    write_json("known.json", get_suggested_entries(report))
    write_json("baseline.json", report)
    for flag in ["known", "baseline"]:
        assert sweep_identity(faulty, f"--{flag}", f"{flag}.json")["status"] == 0
        assert sweep_identity(f"{fault} #", f"--{flag}", f"{flag}.json")["status"] == 1
    report = sweep_identity(COPY_COMMAND, "--baseline", "baseline.json")
    assert (report["status"], get_changes(report)) == (0, {"onnx/Identity": "FIXED"})


def test_sweep_reports_an_operator_that_became_less_accurate():
    Path("negate.py").write_text(
        "import sys, numpy as np\n"
        "y = -np.load(sys.argv[2] + '/input_0.npy')\n"
        "np.save(sys.argv[2] + '/actual_0.npy', (y / 3).astype(sys.argv[1]).astype('f4') * 3)"
    )

    def sweep_neg(dtype, *flags):
        command = f"{sys.executable} negate.py {dtype}"
        flags = ["--cases", "1", "--precision", "f16", "--dtype", "f32", "--json", *flags]
        return run_cli("sweep", "Neg", "--run", command, *flags)

    Path("baseline.json").write_text(sweep_neg("f4").stdout)
    assert sweep_neg("f4", "--baseline", "baseline.json").returncode == 0
    process = sweep_neg("f2", "--baseline", "baseline.json")
    assert process.returncode == 1
    assert get_changes(json.loads(process.stdout)) == {"onnx/Neg": "LESS_ACCURATE"}


def test_sweep_fails_if_the_back_end_now_declines_an_operator():
    flags = ["--cases", "1", "--json", "--dialect", "keras", "--junit", "junit.xml", "--run"]

    def sweep_only(pattern, *more_flags):
        command = f"""grep -qE '"({pattern})"' "$1/case.json" || exit 77; {COPY_COMMAND}"""
        return run_cli("sweep", *flags, command, *more_flags)

    process = sweep_only("Identity|Dropout")
    assert process.returncode == 0
    assert set(read_junit_results().values()) == {"passed", "skipped"}
    Path("baseline.json").write_text(process.stdout)
    assert sweep_only("Identity", "--baseline", "baseline.json").returncode == 1
    assert read_junit_results()["keras/Dropout"] == "failure"


def test_stopped_sweep_is_a_junit_error():
    assert run_cli("sweep", "Abs", "--run", "exit 125 #", "--junit", "junit.xml").returncode == 2
    assert read_junit_results() == {"sweep": "error"}
