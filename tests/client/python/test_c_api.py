import subprocess
import sys

import pytest
from conftest import get_verdicts
from servers import BUILD, start_http_server


def test_c_program_passes_and_its_saved_cases_replay():
    subprocess.run([BUILD / "bin/c_api_test", "recorded"], check=True)
    assert get_verdicts("recorded", "swept") == ["MISMATCH"] * 2


def test_c_program_passes_over_http(monkeypatch):
    with start_http_server() as address:
        monkeypatch.setenv("VERIFYOP_SERVER", address)
        subprocess.run([BUILD / "bin/c_api_test_http", "recorded"], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF library")
def test_library_exports_only_verifyop_symbols():
    command = ["nm", "--dynamic", "--defined-only", BUILD / "lib/libverifyop.so"]
    names = [line.split()[-1] for line in subprocess.check_output(command, text=True).splitlines()]
    assert "verifyop_check" in names
    assert [name for name in names if not name.startswith("verifyop_")] == []
