"""`verifyop check` judges or reports everything under a directory that may be a case."""

import json
import shutil
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import get_verdicts, run_check, run_cli
from models import STRIDE_IGNORED, W, X, Y, write_case
from onnx import helper, numpy_helper


def get_results_by_path(*arguments):
    return {line["case"]: line.get("verdict", "ERROR") for line in run_check(*arguments)}


@pytest.mark.parametrize("name", ["Case.json", "CASE.JSON", "conv.json"])
def test_spec_is_judged_under_any_name(name):
    write_case("lab/good")
    Path(write_case("lab/bad", STRIDE_IGNORED), "case.json").rename(f"lab/bad/{name}")
    assert get_verdicts("lab") == ["MISMATCH", "MATCH"]
    assert get_verdicts("lab/bad") == ["MISMATCH"]


def test_nested_and_sibling_cases_are_judged():
    write_case("lab/a")
    write_case("lab/a/runs/b", STRIDE_IGNORED)
    Path("lab/a/other.json").write_text(Path("lab/a/case.json").read_text().replace("[2]", "[3]"))
    expected = {"lab/a": "MATCH", "lab/a/other.json": "MISMATCH", "lab/a/runs/b": "MISMATCH"}
    assert get_results_by_path("lab") == get_results_by_path("lab/a") == expected


@pytest.mark.parametrize(
    "files",
    [
        {"x.npy": "", "y.npy": ""},
        {"y.raw": ""},
        {"x.txt": "1.5, -2", "y.csv": "1.5,0"},
        {"case.json.txt": "{}", "y.txt": "1"},
        {"conv.json": '{"dialect": "onnx", "inputs": ["x.txt"', "x.txt": "1"},
        {"conv.json": '{"op": "Neg", "inputs": ["x.txt"]}', "x.txt": "1"},
        {"model.onnx": ""},
        {"conv.onnx": "", "test_data_set_0/input_0.pb": ""},
        {"model.onnx": "", "test_data_set_1/input_0.pb": ""},
    ],
)
def test_incomplete_case_is_an_error(files):
    write_case("lab/good")
    for name, content in files.items():
        Path("lab/bad", name).parent.mkdir(parents=True, exist_ok=True)
        Path("lab/bad", name).write_text(content)
    assert get_results_by_path("lab").popitem() == ("lab/good", "MATCH")
    process = run_cli("check", "lab")
    assert (process.returncode, process.stdout[:14]) == (2, "ERROR  lab/bad")


def test_broken_symlink_is_an_error():
    write_case("lab/good")
    Path("lab/remote").symlink_to("unmounted")
    assert get_results_by_path("lab") == {"lab/remote": "ERROR", "lab/good": "MATCH"}


def test_shared_tensors_attachments_and_results_are_not_cases():
    write_case("lab/a", inputs=["data/input_0.npy", "../shared/w.npy"])
    write_case("lab/b")
    for path, array in {"a/data/input_0": X, "shared/w": W, "b/debug/z": X, "unused": X}.items():
        Path("lab", path).parent.mkdir(exist_ok=True)
        np.save(f"lab/{path}.npy", array)
    Path("lab/logs").mkdir()
    Path("lab/logs/run.log").write_text("started")
    Path("lab/logs/notes.txt").write_text("Run on 3 phones.")
    Path("lab/logs/known.json").write_text("[]")
    Path("lab/logs/one.json").write_text(run_cli("check", "lab/a", "--json").stdout)
    process = run_cli("check", "lab", "--json", "--save-reference", "lab/references")
    Path("lab/logs/all.json").write_text(process.stdout)
    assert get_results_by_path("lab") == {"lab/a": "MATCH", "lab/b": "MATCH"}


def write_split_test():
    """Writes an ONNX test whose node has two outputs."""
    x, *outputs = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in "xab")
    graph = helper.make_graph([helper.make_node("Split", ["x"], ["a", "b"])], "g", [x], outputs)
    Path("t/test_data_set_0").mkdir(parents=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), "t/model.onnx")
    for name, array in {"input_0": Y, "output_0": Y[:1], "output_1": Y[1:]}.items():
        onnx.save_tensor(numpy_helper.from_array(array), f"t/test_data_set_0/{name}.pb")
    return Path("t/test_data_set_0")


def test_onnx_test_needs_exactly_its_output_files():
    data_set = write_split_test()
    assert get_verdicts("t") == ["MATCH"]
    shutil.copy(data_set / "output_1.pb", data_set / "output_2.pb")
    assert "output_2.pb matches no output" in get_verdicts("t")[0]
    for index in (2, 1):
        (data_set / f"output_{index}.pb").unlink()
    assert "output_1.pb is missing" in get_verdicts("t")[0]
    (data_set / "output_0.pb").unlink()
    assert get_verdicts("t") == ["NOT_JUDGED"]


def test_onnx_file_needs_each_output_given_or_skipped():
    data_set = write_split_test()
    flags = ["t/model.onnx", "--input", data_set / "input_0.pb"]
    flags += ["--actual", data_set / "output_0.pb"]
    assert "but 1 was given" in get_verdicts(*flags)[0]
    assert get_verdicts(*flags, "--actual", "none") == ["MATCH"]


def test_output_that_case_omits_is_named():
    split = {"op": "Split", "attributes": {"num_outputs": 2}, "inputs": ["x.npy"]}
    write_case("lab/omitted", X[:1], **split)
    write_case("lab/skipped", X[:1], **split, actual=["y.npy", None])
    assert [line.get("omitted_outputs") for line in run_check("lab")] == [[1], None]
    assert run_cli("check", "lab").stdout.count("Output 1: not judged") == 1


def test_node_that_recorder_skipped_fails_until_it_is_known():
    reason = "input 0 has the unsupported type q4_K"
    write_case("lab/0001-conv")
    Path("lab/0002-mul_mat").mkdir()
    spec = {"dialect": "ggml", "op": "mul_mat", "inputs": [], "device": {"backend": "CPU"}}
    Path("lab/0002-mul_mat/case.json").write_text(json.dumps(spec))
    Path("lab/0002-mul_mat/skipped.txt").write_text(reason + "\n")

    process = run_cli("check", "lab", "--junit", "junit.xml", "--report", "report.html")
    assert process.returncode == 1
    assert process.stdout.endswith(f"{reason}\n\n2 cases: 1 MATCH, 1 NOT_JUDGED\n")
    assert reason in ET.parse("junit.xml").find(".//failure").get("message")
    assert reason in Path("report.html").read_text()
    line = run_check("lab")[1]
    assert (line["verdict"], line["skipped"]) == ("NOT_JUDGED", reason)

    for summary, status in [("q4_K", 0), ("q6_K", 1)]:
        entry = {"case": "*", "verdict": "NOT_JUDGED", "summary": summary}
        Path("known.json").write_text(json.dumps([entry]))
        process = run_cli("check", "lab", "--known", "known.json")
        assert (process.returncode, "matches now" in process.stdout) == (status, False)
