"""Output flags overwrite only earlier output, and never leave an earlier passing report."""

import os
import socket
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import run_cli
from models import STRIDE_IGNORED, W, X, Y, make_model, write_case
from servers import BUILD

REPORT_FLAGS = ["--junit", "junit.xml", "--report", "report.html"]


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_model():
    onnx.save(make_model(), "model.onnx")
    np.savez("dumps.npz", x=X, y=Y)


@pytest.mark.parametrize(
    "arguments",
    [
        "check --report a/case.json b/case.json",
        "check --junit a/y.npy a",
        "check a --known known.json --junit known.json",
        "check a --junit pytest.xml",
        "check a --report index.html",
        "check a --report link.html",
        "check --report a b",
        "model model.onnx dumps.npz --report model.onnx",
        "model model.onnx --html dumps.npz",
        "expose model.onnx dumps.npz",
        "expose model.onnx other.onnx",
        "expose exposed.onnx model.onnx",
    ],
)
def test_output_flag_does_not_overwrite_other_file(arguments):
    write_case("a")
    write_case("b")
    write_model()
    onnx.save(make_model(stride=1), "other.onnx")
    run_cli("expose", "model.onnx", "exposed.onnx")
    Path("known.json").write_text("[]")
    Path("pytest.xml").write_text('<testsuites><testsuite name="pytest"/></testsuites>')
    Path("index.html").write_text("<!doctype html><title>Lab</title>")
    Path("link.html").symlink_to("a/case.json")
    before = read_all_files()
    assert run_cli(*arguments.split()).returncode == 2
    assert read_all_files() == before


def test_output_flags_replace_earlier_output_and_empty_files():
    Path("junit.xml").touch()
    write_model()
    for output, failure_count in [(STRIDE_IGNORED, 1), (Y, 0)]:
        process = run_cli("check", write_case("a", output), *REPORT_FLAGS, "--save-reference", "r")
        assert (process.returncode, process.stderr) == (failure_count, "")
        assert len(ET.parse("junit.xml").findall(".//failure")) == failure_count
    assert run_cli("model", "model.onnx", "dumps.npz", "--report", "report.html").returncode == 0
    for stride in (1, 2):
        onnx.save(make_model(stride), "model.onnx")
        assert run_cli("expose", "model.onnx", "copy.onnx").returncode == 0
        assert onnx.load("copy.onnx").graph == make_model(stride).graph


def test_expose_replaces_unmarked_copy_of_same_model():
    write_model()
    copy = make_model()
    copy.graph.output.add(name="x")
    onnx.save(copy, "copy.onnx")
    assert run_cli("expose", "model.onnx", "copy.onnx").returncode == 0
    onnx.checker.check_model(onnx.shape_inference.infer_shapes(onnx.load("copy.onnx")))


def test_two_reports_cannot_share_a_file():
    assert run_cli("check", write_case("a"), "--junit", "out", "--report", "out").returncode == 2


def test_pipe_receives_one_report():
    assert run_cli("check", write_case("a"), "--junit", "/dev/stdout").stdout.count("<?xml") == 1


def write_passing_reports():
    assert run_cli("check", write_case("a"), *REPORT_FLAGS).returncode == 0


def assert_reports_show_error():
    assert ET.parse("junit.xml").find("testsuite").get("errors") == "1"
    assert "1 case: 1 ERROR" in Path("report.html").read_text()


@pytest.mark.parametrize(
    "flags", ["a --known missing.json", "a --precision half", "a --no-such-flag", "a --jobs", ""]
)
def test_aborted_run_replaces_passing_reports(flags):
    write_passing_reports()
    assert run_cli("check", *REPORT_FLAGS, *flags.split()).returncode == 2
    assert_reports_show_error()


def test_aborted_model_run_replaces_passing_report():
    write_passing_reports()
    assert run_cli("model", "missing.onnx", "--report", "report.html").returncode == 2
    assert "1 case: 1 ERROR" in Path("report.html").read_text()


def test_killed_run_replaces_passing_reports():
    write_passing_reports()
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        address = f"127.0.0.1:{silent_server.getsockname()[1]}"
        command = [BUILD / "bin/verifyop", "check", "a", *REPORT_FLAGS, "--server", address]
        with subprocess.Popen(command) as process, silent_server.accept()[0]:
            process.kill()
    assert_reports_show_error()


def test_help_leaves_reports_unchanged():
    write_passing_reports()
    before = read_all_files()
    assert run_cli("check", *REPORT_FLAGS, "--help").returncode == 0
    assert read_all_files() == before


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("a --save-reference golden", "was not written by verifyop"),
        ("a --save-reference saved/0001-bad", "belongs to another case"),
        ("chained --save-reference r", "is an input of this run"),
        ("--op Neg --input r/reference_0.npy:f32 --save-reference r", "is an input of this run"),
    ],
)
def test_save_reference_does_not_overwrite_other_tensor(arguments, reason):
    run_cli("check", write_case("a"), "--save-reference", "r")
    run_cli("check", write_case("bad", STRIDE_IGNORED), "--save-failures", "saved")
    write_case("chained", -Y, op="Neg", attributes={}, inputs=["../r/reference_0.npy"])
    Path("golden").mkdir()
    np.save("golden/reference_0.npy", W)
    before = read_all_files()
    process = run_cli("check", *arguments.split())
    assert (process.returncode, reason in process.stdout) == (2, True)
    assert read_all_files() == before


def test_save_reference_does_not_write_through_link():
    run_cli("check", write_case("a"), "--save-reference", "r")
    os.link("r/reference_0.npy", "kept.npy")
    write_case("neg", -X, op="Neg", attributes={}, inputs=["x.npy"])
    assert run_cli("check", "neg", "--save-reference", "r").returncode == 0
    assert (np.load("kept.npy").shape, np.load("r/reference_0.npy").shape) == (Y.shape, X.shape)


def test_unsaved_reference_is_junit_error():
    run_cli("check", write_case("a"), "--save-reference", "a/x.npy", "--junit", "junit.xml")
    assert "Not saved" in ET.parse("junit.xml").find(".//error").text
