"""Lets a callback in this process serve as the --run command of a child process."""

import contextlib
import json
import os
import select
import shlex
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from verifyop._case import Array, Op, Quantization, Tensor
from verifyop._sweep import Backend, Trial, call_backend

_EXIT_STATUSES = {"DONE": 0, "DECLINED": 77, "CRASHED": 1, "HUNG": 1}
_NO_TIMEOUT_SECONDS = 10**9  # The child process cannot interrupt a callback.


def _load_array(directory: Path, entry: Any) -> Array:
    array: Array = np.load(directory / (entry["file"] if isinstance(entry, dict) else entry))
    return array.view(np.uint8) if array.dtype.kind == "V" else array


def _get_quantization(entry: Any) -> Quantization | None:
    has_quantization = isinstance(entry, dict) and "quantization" in entry
    return Quantization(**entry["quantization"]) if has_quantization else None


def _read_op(directory: Path, case: dict[str, Any]) -> Op:
    if "nodes" in case:
        return Op(case["nodes"][-1]["dialect"], "model")
    attributes = {
        name: Tensor(_load_array(directory, value["tensor"]))
        if isinstance(value, dict) and "tensor" in value
        else value
        for name, value in case["attributes"].items()
    }
    return Op(case["dialect"], case["op"], attributes, case.get("opset", 0))


def _run_trial_directory(backend: Backend, directory: Path) -> int:
    """Returns the exit status of a command that has run the trial in `directory`."""
    case, trial_json, submodel = (
        json.loads((directory / f"{name}.json").read_bytes())
        for name in ("case", "trial", "submodel")
    )
    op, outputs = _read_op(directory, case), list(filter(None, case["actual"]))
    model_path = directory / f"model.{op.dialect}"
    trial = Trial(
        op=op,
        inputs=[entry and _load_array(directory, entry) for entry in case["inputs"]],
        outputs=[_load_array(directory, entry) for entry in outputs],
        constant_inputs=trial_json["constant_inputs"],
        input_quantization=[_get_quantization(entry) for entry in case["inputs"]],
        output_quantization=[_get_quantization(entry) for entry in outputs],
        precision=case.get("precision", ""),
        onnx_model=model_path.read_bytes() if op.dialect == "onnx" else b"",
        model_path=model_path,
        node_names=submodel["nodes"],
    )
    result = call_backend(backend, trial)
    for name, output in zip(submodel["outputs"], result.outputs, strict=False):
        if output is not None:
            np.save(directory / f"{name}.npy", output.values)
    (directory / "callback.log").write_bytes((result.log + result.detail).encode(errors="replace"))
    return _EXIT_STATUSES[result.status]


class TrialRelay(contextlib.ExitStack):
    """The command in `flags` writes its directory to one FIFO, and reads a status from another."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        paths = [directory / "requests", directory / "replies"]
        descriptors = []
        for path in paths:
            os.mkfifo(path)
            descriptors.append(os.open(path, os.O_RDWR))  # Does not wait for the other end.
            self.callback(os.close, descriptors[-1])
        self._requests, self._replies = descriptors
        requests, replies = (shlex.quote(str(path)) for path in paths)
        # If this process is killed, the command exits with 125 and so stops the search.
        command = (
            f"kill -0 {os.getpid()} || exit 125;"
            f' {{ printf "%s\\n" "$1" >{requests}; read -r status; }} <{replies} || exit 125;'
            ' cat "$1/callback.log"; exit $status'
        )
        self.flags = [f"--run={command}", f"--run-timeout={_NO_TIMEOUT_SECONDS}"]

    def serve_trials(self, backend: Backend, process: "subprocess.Popen[bytes]") -> None:
        """Runs trials until `process` prints its report or exits."""
        assert process.stdout is not None
        descriptors = [self._requests, process.stdout.fileno()]
        while select.select(descriptors, [], [])[0] == [self._requests]:
            directory = Path(os.fsdecode(os.read(self._requests, select.PIPE_BUF * 8)[:-1]))
            os.write(self._replies, b"%d\n" % _run_trial_directory(backend, directory))
