import subprocess
import sys

from conftest import get_verdicts
from servers import BUILD, ROOT


def test_gtest_example_passes_correct_kernel_and_diagnoses_faulty_one():
    process = subprocess.run(
        BUILD / "bin/gtest_example", capture_output=True, text=True, check=False
    )
    assert "[       OK ] ConvTranspose.RightKernel" in process.stdout
    assert "MISMATCH  onnx ConvTranspose" in process.stdout
    assert "ATTRIBUTE  " in process.stdout


def test_recorder_example_writes_matching_case():
    subprocess.run([BUILD / "bin/recorder_example", "cases"], check=True)
    assert get_verdicts("cases") == ["MATCH"]


def test_onnxruntime_example_matches_and_rejects_cpu_fallback():
    command = [sys.executable, ROOT / "examples/onnxruntime/check_onnxruntime.py"]
    assert subprocess.check_output(command, text=True) == "MATCH\n"
    missing_provider = subprocess.run(
        [*command, "QNNExecutionProvider"], capture_output=True, check=False
    )
    assert b"fallback" in missing_provider.stderr.lower().splitlines()[-1]
