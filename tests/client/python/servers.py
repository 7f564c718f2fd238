"""Starts real servers for tests."""

import contextlib
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[3]
BUILD = Path(os.environ.get("VERIFYOP_BUILD", ROOT / "build"))


@contextlib.contextmanager
def start_server_process(*flags, metrics_address="off", address="127.0.0.1:0"):
    command = [BUILD / "bin/verifyop-server", "--listen", address]
    command += [
        "--metrics-listen",
        metrics_address,
        "--log-level",
        "error",
        "--exit-with-stdin",
        *flags,
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        yield child


def read_address(process, prefix):
    """Returns the address that the server announces after `prefix`, such as "http on"."""
    return next(line.split()[-1] for line in process.stdout if line.startswith(prefix))


@contextlib.contextmanager
def start_server(*flags, metrics_address="off"):
    with start_server_process(*flags, metrics_address=metrics_address) as process:
        yield read_address(process, "listening on")


@contextlib.contextmanager
def start_http_server(*flags):
    with start_server_process("--http-listen", "127.0.0.1:0", *flags) as process:
        yield read_address(process, "http on")


def write_certificate(name):
    """Writes a self-signed certificate for 127.0.0.1 to `name`.pem, and its key to `name`.key."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    command += f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    command += f" -keyout {name}.key -out {name}.pem"
    subprocess.run(command.split(), check=True, capture_output=True)
