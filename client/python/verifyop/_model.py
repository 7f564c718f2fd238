"""Checks whole models, by running `verifyop model`."""

import json
import os
import subprocess
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from verifyop._case import Device, to_tensor
from verifyop._connection import ConnectionSettings, NotCheckedError
from verifyop._private_server import find_program
from verifyop._result import Finding, Verdict, to_printable
from verifyop._sweep import Backend
from verifyop._trial_relay import TrialRelay

__tracebackhide__ = True

# Arrays by tensor name, or the path of a directory, an archive or one tensor.
ModelTensors = Mapping[str, Any] | str | os.PathLike[str]


@dataclass(frozen=True)
class ModelFailure:
    """A node, or `nodes` that were judged together and end at `node`."""

    node: str
    op: str
    nodes: list[str]
    verdict: Verdict
    findings: list[Finding]
    fails_only_together: bool
    saved_to: Path | None


@dataclass(frozen=True)
class ModelReport:
    """True only if the command exited with status 0. `json` is the whole report of --json."""

    verdict: Verdict
    first_wrong: ModelFailure | None
    failures: list[ModelFailure]
    runs: int | None  # Of the back end, in a search.
    exit_status: int
    text: str = field(repr=False)
    json: dict[str, Any] = field(repr=False)

    def __bool__(self) -> bool:
        return self.exit_status == 0

    def __str__(self) -> str:
        return self.text


def _decode_failure(entry: Mapping[str, Any]) -> ModelFailure:
    result = entry["result"]
    return ModelFailure(
        entry["node"],
        entry["op"],
        entry["nodes"],
        Verdict(result["verdict"]),
        [
            Finding(f["kind"], f["summary"], f.get("next_step", ""), f.get("output", 0))
            for f in result["findings"]
        ],
        entry["fails_only_together"],
        Path(result["saved_to"]) if "saved_to" in result else None,
    )


def _read_report(json_path: Path, exit_status: int, stdout: str, stderr: str) -> ModelReport:
    if not json_path.exists() or "error" in (report := json.loads(json_path.read_bytes())):
        message = stderr.strip() or f"verifyop exited with status {exit_status}"
        raise NotCheckedError(to_printable(message))
    return ModelReport(
        Verdict(report["verdict"]),
        report["first_wrong"] and _decode_failure(report["first_wrong"]),
        [_decode_failure(entry) for entry in report["failures"]],
        report["runs"],
        exit_status,
        (stdout + stderr).rstrip(),
        report,
    )


def _write_model(model: Any, directory: Path) -> str | os.PathLike[str]:
    """Returns the path of `model`, after writing it to `directory` if it is not a path."""
    if isinstance(model, str | os.PathLike):
        return model
    content = model.SerializeToString() if hasattr(model, "SerializeToString") else bytes(model)
    path = directory / ("model.tflite" if content[4:8] == b"TFL3" else "model.onnx")
    path.write_bytes(content)
    return path


def _write_tensors(tensors: ModelTensors, path: Path) -> str:
    """Returns the path of `tensors`, after writing them to the archive `path` if they are arrays."""
    if not isinstance(tensors, Mapping):
        return os.fspath(tensors)
    # np.savez takes the names as keywords, so it rejects a tensor named "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in tensors.items():
            if (tensor := to_tensor(value)) is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, tensor.values)
    return str(path)


def _make_environment(settings: ConnectionSettings) -> dict[str, str]:
    """Passes `settings` as variables, because other users can read a process's arguments."""
    variables = {
        "VERIFYOP_SERVER": settings.server,
        "VERIFYOP_TOKEN": settings.token,
        "VERIFYOP_TOKEN_FILE": "",
        "VERIFYOP_CA": settings.ca_file,
        "VERIFYOP_CERT": settings.cert_file,
        "VERIFYOP_KEY": settings.key_file,
        "VERIFYOP_TIMEOUT": str(settings.timeout or ""),
    }
    inherited = {name: value for name, value in os.environ.items() if name not in variables}
    return inherited | {name: value for name, value in variables.items() if value}


def format_flags(device: Device, options: Mapping[str, Any]) -> list[str]:
    """Returns the flags for `device`, and "--run-timeout=5" for the option `run_timeout=5`."""
    labels = {name.replace("model", "device"): label for name, label in vars(device).items()}
    flags = []
    for name, value in {**labels, **options}.items():
        flag = "--" + name.replace("_", "-")
        for element in value if isinstance(value, list | tuple) else [value]:
            if element is not None and element is not False and element != "":
                flags.append(flag if element is True else f"{flag}={element}")
    return flags


def run_model_command(
    settings: ConnectionSettings,
    model: Any,
    tensors: Mapping[str, ModelTensors | None],
    flags: Sequence[str],
    backend: Backend | None = None,
) -> ModelReport:
    """`tensors` has the argument of each tensor flag. `backend` runs the submodels of a search."""
    if not (program := find_program("verifyop")):
        raise NotCheckedError("models need the verifyop command; install verifyop[server]")
    with tempfile.TemporaryDirectory(prefix="verifyop-") as name:
        directory = Path(name)
        json_path, stderr_path = directory / "report.json", directory / "stderr"
        arguments = [program, "model", f"--save-json={json_path}", *flags]
        for flag, value in tensors.items():
            if value is not None:
                arguments.append(f"--{flag}={_write_tensors(value, directory / f'{flag}.npz')}")
        with TrialRelay(directory) as relay, stderr_path.open("wb") as stderr:
            arguments += relay.flags if backend else []
            process = subprocess.Popen(
                [*arguments, "--", os.fspath(_write_model(model, directory))],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env=_make_environment(settings),
            )
            try:
                if backend:
                    relay.serve_trials(backend, process)
            except BaseException:
                process.terminate()  # It saves the fault that it is isolating, and exits.
                raise
            finally:
                stdout = process.communicate()[0].decode(errors="replace")
        errors = stderr_path.read_text(errors="replace")
        return _read_report(json_path, process.returncode, stdout, errors)
