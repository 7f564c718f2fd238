import contextlib
import json
import os
import select
import socket
import subprocess
import threading

import pytest
from servers import BUILD, start_server


@contextlib.contextmanager
def start_counting_proxy(server_address):
    """Relays one connection. Yields its address and the size of each chunk from the client."""
    chunk_sizes = []
    host, port = server_address.rsplit(":", 1)

    def relay(listener):
        client, upstream = listener.accept()[0], socket.create_connection((host, port))
        with contextlib.suppress(ConnectionError), client, upstream:
            while True:
                source = select.select([client, upstream], [], [])[0][0]
                if not (chunk := source.recv(1 << 16)):
                    return
                (upstream if source is client else client).sendall(chunk)
                if source is client:
                    chunk_sizes.append(len(chunk))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=[listener], daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", chunk_sizes


@pytest.fixture(scope="session")
def server():
    with start_server() as address:
        yield address


@pytest.fixture(autouse=True)
def _isolate_environment(server, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("VERIFYOP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("VERIFYOP_SERVER", server)
    monkeypatch.chdir(tmp_path)


def run_cli(*arguments):
    command = [BUILD / "bin/verifyop", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def run_check(*arguments):
    """Runs `verifyop check --json` and returns its parsed output lines."""
    process = run_cli("check", "--json", *arguments)
    assert process.stdout, process.stderr
    return [json.loads(line) for line in process.stdout.splitlines()]


def get_verdicts(*arguments):
    """Runs `verifyop check` and returns each case's verdict, or its error if it has none."""
    return [line.get("verdict") or line["error"] for line in run_check(*arguments)]
