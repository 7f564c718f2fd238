"""Starts a server for one client, if no other is available."""

import importlib.metadata
import os
import shutil
import socket
import subprocess
import tempfile
import weakref
from pathlib import Path

from verifyop._connection import ConnectionSettings, NotCheckedError


def is_listening(address: str) -> bool:
    host, port = address.split(":")
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((host, int(port))) == 0


def find_program(name: str) -> str | None:
    """Returns the path of the program that the server's wheel installed, or else of one on PATH."""
    # The environment need not be activated, so its bin directory may not be on PATH.
    for wheel in importlib.metadata.distributions(name="verifyop-server"):
        for file in wheel.files or ():
            if file.parts[-2:] == ("bin", name):
                return str(file.locate())
    return shutil.which(name)


def _stop_server(process: "subprocess.Popen[str]", directory: str, owner_process_id: int) -> None:
    if os.getpid() == owner_process_id:  # A forked child must leave its parent's server running.
        process.kill()
        process.communicate()
        shutil.rmtree(directory)


class PrivateServer:
    """Runs `program` on a Unix socket that only this user can reach, until `stop` or exit."""

    def __init__(self, program: str) -> None:
        # Not TMPDIR, which may be too long for a socket's path.
        directory = tempfile.mkdtemp(prefix="verifyop-", dir="/tmp")
        self._address = f"unix:{Path(directory, 'socket')}"
        command = [program, "--listen", self._address, "--metrics-listen", "off"]
        process = subprocess.Popen(
            [*command, "--log-level", "error", "--exit-with-stdin"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C in a REPL or a notebook must not stop it.
        )
        self.stop = weakref.finalize(self, _stop_server, process, directory, os.getpid())
        assert process.stdout is not None
        if not process.stdout.readline():
            self.stop()
            raise NotCheckedError(f"{program} exited before it started listening")

    def make_settings(self, timeout: float) -> ConnectionSettings:
        """The credentials are empty, because those of the environment are for remote servers."""
        return ConnectionSettings(
            self._address, "", "", "", "", timeout or 3600, unreachable_seconds=0, busy_seconds=3600
        )
