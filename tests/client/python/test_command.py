"""`verifyop check`: its output, exit status and reports."""

import os
import pty
import subprocess
import xml.etree.ElementTree as ET
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from conftest import get_verdicts, run_check, run_cli
from models import STRIDE_IGNORED, Y, write_case
from servers import BUILD, ROOT

UNSAFE_TEXT = '<script>alert("x")</script> & \x1b[2J `$(ls)`'


def test_example_cases_get_expected_verdicts_on_private_server(monkeypatch, tmp_path):
    monkeypatch.delenv("VERIFYOP_SERVER")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    verdicts = {
        Path(line["case"]).name: line["verdict"] for line in run_check(ROOT / "examples/cases")
    }
    assert verdicts == {
        "coreml-crop-ambiguous": "INCONCLUSIVE",
        "coreml-crop-shifted": "MISMATCH",
        "coreml-pad-dropped": "MISMATCH",
        "coreml-pad-right": "MATCH",
        "coreml-pad-undeclared-f16": "IMPRECISE",
        "ggml-im2col-unwritten": "MISMATCH",
        "qnn-stride-ignored": "MISMATCH",
        "tf2onnx-wrong-shape": "MISMATCH",
    }
    assert not list(tmp_path.iterdir())


def test_exit_status_distinguishes_match_failure_and_error():
    good, bad = write_case("good"), write_case("bad", STRIDE_IGNORED)
    Path("empty").mkdir()
    assert run_cli("check", good).returncode == 0
    assert run_cli("check", good, bad).returncode == 1
    assert run_cli("check", write_case("unjudged", actual=[])).returncode == 1
    for arguments in (["missing", bad], ["empty"], [], [good, "--report", "good/x.npy/r.html"]):
        assert run_cli("check", *arguments).returncode == 2


def test_results_preserve_argument_order_and_paths():
    names = [write_case("good") + "/", "missing", "./" + write_case("bad", STRIDE_IGNORED)] * 15
    lines = run_check("--jobs", "8", *names)
    assert [line["case"] for line in lines] == names
    assert [line.get("verdict") for line in lines] == ["MATCH", None, "MISMATCH"] * 15


def test_long_recording_is_checked_in_graph_order():
    names = [write_case(f"run/{name}") for name in ("0002-b", "9999-c", "10000-a", "add")]
    assert [line["case"] for line in run_check("run")] == names


def test_directory_scan_reports_partial_cases():
    write_case("pulled/a/0001-ok")
    write_case("pulled/a/0002-crashed.partial")
    Path("pulled/b").symlink_to(".")
    first, second = get_verdicts("pulled")
    assert first == "MATCH"
    assert "cut short" in second


def test_flags_override_case_json():
    lossy = write_case("c", Y.astype(np.float16).astype(np.float32), device={"model": "a"})
    assert get_verdicts(lossy) == ["IMPRECISE"]
    assert get_verdicts(lossy, "--precision", "f16") == ["MATCH"]
    [line] = run_check(lossy, "--atol", "0.1", "--backend", "b")
    assert (line["verdict"], line["outputs"][0]["rule"]) == ("MATCH", "TOLERANCE")
    assert line["device"] == {"model": "a", "backend": "b"}


def test_color_and_progress_require_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    cases = [write_case("good"), write_case("bad", STRIDE_IGNORED, device={"model": UNSAFE_TEXT})]
    piped = run_cli("check", *cases)
    assert "\x1b" not in piped.stdout + piped.stderr
    assert piped.stdout.endswith("2 cases: 1 MATCH, 1 MISMATCH\n")

    reader, terminal = pty.openpty()
    subprocess.run(
        [BUILD / "bin/verifyop", "check", *cases], stdout=terminal, stderr=terminal, check=False
    )
    terminal_output = ""
    while "2 cases" not in terminal_output:
        terminal_output += os.read(reader, 4096).decode()
    assert "\x1b[1;31mMISMATCH" in terminal_output
    assert "1 of 2" in terminal_output
    assert "\x1b[2J" not in terminal_output


def test_save_reference_writes_one_directory_per_case():
    run_cli("check", write_case("a/c"), "--save-reference", "one")
    np.testing.assert_allclose(np.load("one/reference_0.npy"), Y, atol=1e-5)
    run_cli("check", "a/c", write_case("b/c"), "--save-reference", "two")
    assert sorted(path.parent.name for path in Path("two").glob("*/reference_0.npy")) == [
        "c",
        "c-2",
    ]


@pytest.mark.parametrize("by_variable", [False, True])
def test_saved_failure_replays_with_same_findings(by_variable, monkeypatch):
    cases = [write_case("good"), write_case("bad", STRIDE_IGNORED, device={"model": UNSAFE_TEXT})]
    with monkeypatch.context() as patch:
        patch.setenv("VERIFYOP_SAVE_DIR", "saved" if by_variable else "")
        original = run_check(*cases, *([] if by_variable else ["--save-failures", "saved"]))[1]
    [replayed] = run_check("saved")
    assert replayed["case"] == original["saved_to"] == "saved/0001-bad"
    for key in ("verdict", "findings", "device"):
        assert replayed[key] == original[key]
    np.testing.assert_allclose(np.load("saved/0001-bad/reference_0.npy"), Y, atol=1e-5)
    title = Path("saved/0001-bad/summary.md").read_text().splitlines()[0]
    assert title.startswith("# MISMATCH: onnx ConvTranspose on \\<script\\>")


def test_junit_report_counts_outcomes_and_escapes_text():
    write_case("good")
    write_case(UNSAFE_TEXT.replace("/", ""), STRIDE_IGNORED, device={"model": UNSAFE_TEXT})
    write_case("known", STRIDE_IGNORED)
    write_case("broken", op="Nope")
    Path("known.json").write_text('[{"case": "known", "verdict": "MISMATCH"}]')
    run_cli("check", ".", "--junit", "out/junit.xml", "--known", "known.json")
    suite = ET.parse("out/junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == [
        "4",
        "1",
        "1",
        "1",
    ]
    assert suite.find("testcase[failure]").get("classname") == UNSAFE_TEXT.replace("\x1b", " ")


class ReportParser(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.sources += [value for key, value in attrs if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_html_report_draws_plots_and_escapes_text():
    signal = write_case("signal", STRIDE_IGNORED, device={"model": UNSAFE_TEXT})
    run_cli("check", signal, "--report", "signal.html")
    page = ReportParser("signal.html")
    assert (page.tags.count("svg"), page.tags.count("figure")) == (3, 4)
    assert "script" not in page.tags
    assert '<script>alert("x")</script> &' in page.text

    run_cli("check", ROOT / "examples/cases/coreml-crop-shifted", "--report", "image.html")
    page = ReportParser("image.html")
    assert "svg" not in page.tags
    assert page.sources
    assert all(source.startswith("data:image/") for source in page.sources)


def test_ops_command_lists_operators_by_dialect():
    assert "onnx ConvTranspose(X, W, B?)" in run_cli("ops", "onnx").stdout
    assert "torch " not in run_cli("ops", "onnx").stdout
    assert "## torch\n\n| Operator |" in run_cli("ops", "--markdown").stdout
    assert run_cli("ops", "caffe").returncode == 2
