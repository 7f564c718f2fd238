import contextlib
import functools
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import backends
import numpy as np
import pytest
import verifyop
from conftest import get_verdicts, run_check, run_cli
from servers import BUILD, ROOT, start_server

STRIDE_SUMMARY = (
    "The output is what strides=[1] gives, followed by zeros. The spec says strides=[2]."
)


def sweep_with_faults(backend, dialect, op, **faults):
    return verifyop.sweep(functools.partial(backend, **faults), dialect, op)


def replay_summaries(failure):
    (line,) = run_check(failure.saved_to)
    return [finding["summary"] for finding in line["findings"]]


def test_ignored_stride_is_shrunk_and_saved():
    (failure,) = sweep_with_faults(
        backends.conv_transpose, "onnx", "ConvTranspose", ignore_stride=True
    ).failures
    assert (failure.kind, failure.summary) == ("ATTRIBUTE", STRIDE_SUMMARY)
    assert failure.smallest_case.startswith("ConvTranspose(f32[1,1,2], f32[1,1,1], ")
    assert STRIDE_SUMMARY in replay_summaries(failure)
    x = np.load(failure.saved_to / "input_0.npy")
    (y,) = backends.run_model(failure.saved_to / "model.onnx", {"input_0": x})
    assert np.array_equal(y, np.load(failure.saved_to / "reference_0.npy"))


def test_dropped_leading_pad_reports_trigger_condition():
    report = sweep_with_faults(
        backends.conv_transpose, "onnx", "ConvTranspose", drop_leading_pad=True
    )
    (failure,) = report.failures
    assert "what pads=[0,0] gives" in failure.summary
    assert failure.needs == ["leading pad[0] = 1 (0 passes)"]
    assert failure.cases == report.count("failed") > 20


def test_im2col_thread_limit_is_found_exactly():
    (failure,) = sweep_with_faults(backends.im2col, "ggml", "im2col", max_threads=1024).failures
    assert failure.summary == "Nothing was written: the whole output still holds the marker."
    assert failure.needs == ["batch x kernel = 1025 (1024 passes)"]
    kernel, x = (np.load(failure.saved_to / f"input_{i}.npy") for i in (0, 1))
    assert len(x) * kernel.size == 1025


def test_two_faults_are_reported_separately():
    backend_with_both_faults = functools.partial(
        backends.conv_transpose, ignore_stride=True, drop_leading_pad=True
    )
    report = verifyop.sweep(backend_with_both_faults, "onnx", "ConvTranspose", cases=40)
    assert sorted(f.needs[0].split("[")[0] for f in report.failures) == ["leading pad", "stride"]


def test_onnxruntime_has_no_false_positives():
    report = verifyop.sweep(backends.run_onnxruntime, "onnx", cases=6)
    # The operators with known ONNX Runtime faults, listed in docs/runtime-faults.md.
    known_faulty_ops = {"AveragePool", "MaxPool", "Col2Im", "DFT", "LRN", "Resize"}
    known_faulty_ops |= {"com.microsoft.DynamicQuantizeMatMul", "com.microsoft.NhwcMaxPool"}
    assert {op.op for op in report.ops if op.failed} <= known_faulty_ops, report
    # Generators of constants have no cases, and the CPU provider lacks the newest operators.
    judged_op_count = sum(op.passed > 0 for op in report.ops)
    assert judged_op_count > 0.8 * len(report.ops)
    assert report.count("passed") > 0.9 * 6 * judged_op_count


@pytest.mark.parametrize("opset", [13, 25])
def test_generated_models_are_valid_onnx(opset):
    report = verifyop.sweep(backends.check_model, "onnx", cases=3, opset=opset)
    assert not report.failures
    assert report.count("declined") > 250
    assert not report


def test_bf16_and_quantized_trials_keep_their_metadata():
    def reshape_input(trial):
        assert trial.input_quantization[0] == trial.output_quantization[0]
        return trial.inputs[0].reshape(trial.outputs[0].shape)

    assert verifyop.sweep(reshape_input, "torch", "reshape", cases=5, precision="bf16")
    assert verifyop.sweep(reshape_input, "tflite", "RESHAPE", cases=5, dtype="i8")
    with pytest.raises(verifyop.NotCheckedError, match="i8 for tflite"):
        verifyop.sweep(reshape_input, "onnx", dtype="i8")


def test_scalar_result_counts_as_one_output():
    def sum_input(trial):
        if len(trial.inputs) > 1 or trial.op.attributes:
            raise verifyop.DeclinedError
        return [trial.inputs[0].sum(dtype=np.float64).astype(np.float32)]

    assert verifyop.sweep(sum_input, "torch", "sum", cases=10)


def test_sweep_fails_if_named_operator_is_never_judged():
    def run_only_neg(trial):
        if trial.op.name != "Neg":
            raise verifyop.DeclinedError
        return -trial.inputs[0]

    report = verifyop.sweep(run_only_neg, "onnx", ["Neg", "Conv"], cases=2)
    assert (bool(report), report.error) == (False, "the sweep judged no case of Conv")
    assert report.error in str(report)
    assert verifyop.sweep(run_only_neg, "onnx", cases=1)

    command = f'grep -q Identity "$1/case.json" || exit 77; {COPY_COMMAND}'
    process = run_cli("sweep", "Identity", "Conv", "--cases", "2", "--run", command)
    assert (process.returncode, process.stderr) == (2, f"verifyop: {report.error}\n")


def make_failing_backend(run_limit, stop):
    """Returns a back end that writes no output in `run_limit` runs, and then calls `stop`."""
    run_numbers = itertools.count(1)
    return lambda _trial: stop() if next(run_numbers) > run_limit else None


@pytest.mark.parametrize("run_limit", [1, 2, 8])
def test_interrupted_sweep_reports_failures_so_far(run_limit):
    backend = make_failing_backend(run_limit, lambda: signal.raise_signal(signal.SIGINT))
    ops = []
    with pytest.raises(KeyboardInterrupt) as interrupt:
        verifyop.sweep(backend, "onnx", "Neg", on_op=ops.append)
    (op,) = ops
    assert op.failures[0].fully_shrunk == (run_limit == 8)
    assert str(op.failures[0]) in interrupt.value.__notes__[0]
    saved = [Path(line["case"]) for line in run_check("verifyop-failures")]
    assert saved == [failure.saved_to for failure in op.failures]


def test_sweep_keeps_failures_if_server_exits():
    with contextlib.ExitStack() as server:
        client = verifyop.Client(server.enter_context(start_server()), unreachable_seconds=0)
        with pytest.raises(verifyop.SweepStoppedError, match=r"(?s)UNWRITTEN.*ERROR") as stopped:
            client.sweep(make_failing_backend(1, server.close), "onnx", "Neg")
    (failure,) = stopped.value.report.failures
    assert get_verdicts(failure.saved_to) == ["MISMATCH"]


def test_killed_sweep_leaves_failure_on_disk():
    script = "import os, verifyop; runs = iter([0, 1]); "
    script += "verifyop.sweep(lambda _: os._exit(9) if next(runs) else None, 'onnx', 'Neg')"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    assert get_verdicts("verifyop-failures/unfinished") == ["MISMATCH"]

    command = '[ -e ran ] && { rm -r "$(dirname "$1")"; kill -KILL $PPID; }; touch ran'
    process, _ = sweep_identity(command, "--save-failures", "killed")
    assert process.returncode == -signal.SIGKILL
    assert get_verdicts("killed/unfinished") == ["MISMATCH"]


@pytest.mark.parametrize("stop", ["exit 125", "{ kill -TERM $PPID; sleep 60; }"])
def test_stopped_command_reports_failures_so_far(stop):
    process, op = sweep_identity(f"[ -e ran ] && {stop}; touch ran #")
    (failure,) = op["failures"]
    assert (process.returncode, op["failed"], failure["fully_shrunk"]) == (2, 1, False)
    assert [line["case"] for line in run_check("verifyop-failures")] == [failure["saved_to"]]


def test_saved_summaries_have_no_control_characters():
    text = "a\x1b[2J\x07\r\x7f\x9b\u00e9"

    def raise_error(_trial):
        raise RuntimeError(text)

    device = verifyop.Device(model=text)
    verifyop.sweep(raise_error, "onnx", "Neg", cases=1, device=device)
    with verifyop.Client(save_dir="verifyop-failures", device=device) as client:
        client.check(np.ones(4), verifyop.Op("onnx", "Neg"), [np.ones(4)])
    sweep_identity(f"echo '{text}'; exit 1 #", "--device", text)
    paths = [*Path().glob("*/*/summary.md"), *Path().glob("*/*/sweep.txt")]
    assert len(paths) == 4
    for path in paths:
        content = path.read_bytes().decode()
        assert content.replace("\n", "").isprintable(), content
        assert "\u00e9" in content


def sweep_identity(command, *flags):
    process = run_cli("sweep", "Identity", "--cases", "8", "--json", "--run", command, *flags)
    return process, process.stdout and json.loads(process.stdout)


COPY_COMMAND = 'cp "$1/input_0.npy" "$1/actual_0.npy"'
IF_LARGE = '[ "$(wc -c < "$1/input_0.npy")" -gt 528 ] && '


def test_correct_command_passes_all_cases():
    process, op = sweep_identity('test -f "$1/model.onnx" -a -f "$1/trial.json" && ' + COPY_COMMAND)
    assert (process.returncode, op["passed"], op["failures"]) == (0, 8, [])
    assert not Path("verifyop-failures").exists()


@pytest.mark.parametrize(
    ("fault", "kind", "summary"),
    [
        ("exit 0", "UNWRITTEN", "the whole output still holds the marker"),
        ("kill -SEGV $$", "CRASH", "signal 11"),
        ("{ printf 'no \\033[31mmemory'; exit 3; }", "CRASH", "status 3: no "),
        (': > "$1/actual_0.npy" && exit', "CRASH", "left no output that can be read"),
        ("sleep 60", "HANG", "had not ended after 0.5 s"),
    ],
)
def test_command_failure_shrinks_to_size_threshold(fault, kind, summary):
    timeout_flags = ["--run-timeout", "0.5"] if kind == "HANG" else []
    process, op = sweep_identity(f"{IF_LARGE}{fault}; {COPY_COMMAND}", *timeout_flags)
    (failure,) = op["failures"]
    assert (process.returncode, failure["kind"]) == (1, kind)
    assert summary in failure["summary"]
    assert failure["smallest_case"] == "Identity(f32[101])"
    assert op["passed"] > 0
    assert np.load(Path(failure["saved_to"], "input_0.npy")).shape == (101,)


def test_declining_or_missing_command_exits_with_error():
    process, op = sweep_identity("echo unsupported; exit 77 #")
    assert (process.returncode, op["declined"], op["why_declined"]) == (2, 8, "unsupported")
    assert "judged no case" in process.stderr
    process, _ = sweep_identity("./no-such-adapter")
    assert process.returncode == 2
    assert "could not run" in process.stderr


def test_sigterm_removes_temporary_files_and_child_process(tmp_path, monkeypatch):
    scratch = tmp_path / "a b; $(exit)"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    blocking_command = 'test -d "$1" && echo $$ > pid.part && mv pid.part pid && exec sleep 60'
    with subprocess.Popen(
        [BUILD / "bin/verifyop", "sweep", "Abs", "--run", blocking_command]
    ) as sweep:
        while not Path("pid").exists() and sweep.poll() is None:
            time.sleep(0.01)
        sweep.send_signal(signal.SIGTERM)
    assert (sweep.returncode, list(scratch.iterdir())) == (2, [])
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


def test_adb_script_runs_trials_and_cleans_up(tmp_path, monkeypatch):
    adb = tmp_path / "bin/adb"
    adb.parent.mkdir()
    adb.write_text('#!/bin/sh\nif [ "$1" = shell ]; then sh -c "$2"; else cp -r "$2" "$3"; fi\n')
    adb.chmod(0o755)
    (tmp_path / "phone").mkdir()
    Path("copy.py").write_text(
        "import shutil, sys\nshutil.copy(sys.argv[1] + '/input_0.npy', sys.argv[1] + '/actual_0.npy')"
    )
    monkeypatch.setenv("PATH", f"{adb.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("VERIFYOP_REMOTE_DIR", str(tmp_path / "phone"))
    process, op = sweep_identity(f"{ROOT}/examples/sweep/adb.sh '{sys.executable} copy.py'")
    assert (process.returncode, op["passed"]) == (0, 8)
    assert not list((tmp_path / "phone").iterdir())
