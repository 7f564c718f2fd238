"""With no server named, the package uses the one at the default address or starts its own."""

import os
import socket
from pathlib import Path

import pytest
import verifyop
from servers import BUILD
from verifyop import _client

RELU = ([0.0, 2.0], verifyop.Op("onnx", "Relu"), [[-1.0, 2.0]])


@pytest.fixture(autouse=True)
def _remove_servers(_isolate_environment, monkeypatch):
    monkeypatch.delenv("VERIFYOP_SERVER")
    monkeypatch.setenv("PATH", str(BUILD / "bin"))
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed_socket.getsockname()[1]}"
        monkeypatch.setattr(_client, "DEFAULT_ADDRESS", address)
        yield


def get_socket_path(client):
    return Path(client._connection.settings.server.removeprefix("unix:"))


def test_private_server_ignores_credentials_and_ends_with_its_client(monkeypatch):
    monkeypatch.setenv("VERIFYOP_CA", "missing.pem")
    with verifyop.Client() as client:
        assert client.check(*RELU)
        assert get_socket_path(client).parent.stat().st_mode & 0o077 == 0
    assert not get_socket_path(client).parent.exists()


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_forked_child_leaves_the_server_running():
    with verifyop.Client() as client:
        if (child := os.fork()) == 0:
            client._private_server.stop()
            os._exit(0)
        os.waitpid(child, 0)
        assert get_socket_path(client).exists()


def test_server_at_default_address_is_preferred(server, monkeypatch):
    monkeypatch.setattr(_client, "DEFAULT_ADDRESS", server)
    with verifyop.Client() as client:
        assert client.check(*RELU).reply.request_id.split("-")[0] == get_process_id(server)


def get_process_id(address):
    with verifyop.Client(address) as client:
        return client.check(*RELU).reply.request_id.split("-")[0]


def test_named_server_is_never_replaced():
    client = verifyop.Client(_client.DEFAULT_ADDRESS, unreachable_seconds=0)
    with pytest.raises(verifyop.NotCheckedError, match="cannot reach"):
        client.check(*RELU)


def test_missing_program_names_the_wheel(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(verifyop.NotCheckedError, match=r"verifyop\[server\]"):
        verifyop.Client(unreachable_seconds=0).check(*RELU)
