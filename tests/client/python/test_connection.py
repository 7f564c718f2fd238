"""Runs the connection cases on each client but Kotlin and Swift, which ../http_clients has."""

import functools
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import verifyop
from conftest import get_verdicts
from connection_cases import TOKEN, ConnectionServers, select_cases
from servers import BUILD, start_server


def check_with_probe(program, element_count):
    return subprocess.check_output([BUILD / "bin" / program, str(element_count)], text=True)


def check_with_command(element_count):
    np.save("zeros.npy", np.zeros(element_count, np.float32))
    return get_verdicts("--op", "Neg", "--input", "zeros.npy", "--actual", "zeros.npy")[0]


def check_with_package(element_count):
    zeros = np.zeros(element_count, np.float32)
    try:
        with verifyop.Client(unreachable_seconds=0.2) as client:
            return client.check(zeros, verifyop.Op("onnx", "Neg"), [zeros]).verdict.value
    except (verifyop.NotCheckedError, ValueError, OSError) as error:
        return str(error)


GRPC_FEATURES = "grpc environment certificate"
HTTP_FEATURES = "http environment certificate"
CLIENTS = {
    "cpp": (GRPC_FEATURES, functools.partial(check_with_probe, "connection_probe")),
    "cpp_http": (HTTP_FEATURES, functools.partial(check_with_probe, "connection_probe_http")),
    "c": (GRPC_FEATURES, functools.partial(check_with_probe, "connection_probe_c")),
    "command": (GRPC_FEATURES, check_with_command),
    "python": (GRPC_FEATURES, check_with_package),
}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with ConnectionServers(tmp_path_factory.mktemp("servers")) as connection_servers:
        yield connection_servers


@pytest.mark.parametrize(
    ("client", "case"),
    [
        pytest.param(client, case, id=f"{client}-{case.name}")
        for client, (features, _) in CLIENTS.items()
        for case in select_cases(features)
    ],
)
def test_connection_case(client, case, servers):
    servers.assert_case_passes(case, *CLIENTS[client])


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + TOKEN.encode(),
        b"\n \t\n  # Z\xfcrich\rlab\n\t" + TOKEN.encode() + b" \x0c\n\n",
        f"{TOKEN}\n{TOKEN.upper()}\n# retired\n".encode(),
    ],
)
def test_clients_read_each_token_file_that_server_accepts(content, monkeypatch):
    Path("tokens").write_bytes(content)
    with start_server("--token-file", "tokens") as address:
        monkeypatch.setenv("VERIFYOP_SERVER", address)
        for name, value in {"TOKEN_FILE": "tokens", "TOKEN": os.fsdecode(content)}.items():
            with monkeypatch.context() as patch:
                patch.setenv(f"VERIFYOP_{name}", value)
                assert (check_with_command(1), check_with_package(1)) == ("MATCH", "MATCH")
