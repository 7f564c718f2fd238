"""Real processes on loopback, for the tests of deploy/."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"


def find_tool(name):
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def run_tool(name, *arguments, **options):
    process_result = subprocess.run(
        [find_tool(name), *arguments], capture_output=True, text=True, check=False, **options
    )
    assert process_result.returncode == 0, process_result.stdout + process_result.stderr
    return process_result.stdout


def get_free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def is_listening(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextlib.contextmanager
def start_process(name, *arguments, **options):
    with subprocess.Popen([find_tool(name), *arguments], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def start_server(*flags, metrics="127.0.0.1:0"):
    flags = ["--listen=127.0.0.1:0", f"--metrics-listen={metrics}", "--log-level=error", *flags]
    with start_process("verifyop-server", *flags, stdout=subprocess.PIPE) as process:
        process.address = process.stdout.readline().split()[-1]
        process.metrics = process.stdout.readline().split()[-1]
        yield process


def get_metric_series(replica, name):
    """Returns the lines of `replica`'s /metrics that start with `name`."""
    connection = http.client.HTTPConnection(replica.metrics)
    connection.request("GET", "/metrics")
    lines = connection.getresponse().read().decode().splitlines()
    return [line for line in lines if line.startswith(name)]


def make_credentials(directory):
    """Writes the files of the Kubernetes secrets to `directory`."""
    tls = directory / "tls"
    tls.mkdir()
    run_tool(
        *["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"],
        *["-subj", "/CN=verifyop", "-keyout", tls / "tls.key", "-out", tls / "tls.crt"],
        *["-addext", "subjectAltName=IP:127.0.0.1,DNS:verifyop.verifyop.svc"],
    )
    shutil.copy(tls / "tls.crt", tls / "ca.crt")
    (directory / "tokens").mkdir()
    (directory / "tokens/tokens").write_text("0123456789abcdef0123\n")
    (directory / "tokens/store-tokens").write_text("3210fedcba9876543210\n")


def write_store_overlay(directory, base):
    """Writes the overlay of docs/deployment.md, which adds the store to `base`."""
    manifests = os.path.relpath(DEPLOY / "kubernetes", directory)
    patch = [{"op": "replace", "path": "/data/PUBLIC_URL", "value": "https://lab.example"}]
    overlay = {
        "resources": [f"{manifests}/{base}"],
        "components": [f"{manifests}/store"],
        "patches": [
            {"target": {"kind": "ConfigMap", "name": "verifyop-store"}, "patch": json.dumps(patch)}
        ],
    }
    (directory / "kustomization.yaml").write_text(json.dumps(overlay))
    return directory
