"""Saves a case directory in the same format as the C++ recorder."""

import itertools
import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from verifyop._case import Case, Op, Stretch, Tensor, quantization_to_dict
from verifyop._dtypes import is_sub_byte
from verifyop._result import to_printable


def _reserve_directory(root: Path, label: str) -> Path:
    """Creates and returns `root`/NNNN-`label`.partial, whose final name is also unused."""
    root.mkdir(parents=True, exist_ok=True)
    numbers = (re.match(r"\d{1,9}", entry.name) for entry in root.iterdir())
    last_number = max((int(number[0]) for number in numbers if number), default=0)
    name = re.sub(r"[^A-Za-z0-9-]", "_", label[:100])
    for number in itertools.count(last_number + 1):
        directory = root / f"{number:04}-{name}.partial"
        try:
            directory.mkdir()
        except FileExistsError:
            continue
        if not directory.with_suffix("").exists():
            break
        directory.rmdir()
    return directory


def _write_tensor(path: Path, tensor: Tensor | None) -> Any:
    """Writes the values of `tensor`, if any, to `path`. Returns its case.json entry."""
    if tensor is None:
        return None
    if tensor.values is None:
        return {"shape": [int(size) for size in tensor.shape]}
    np.save(path, tensor.values.view("V1") if is_sub_byte(tensor.dtype) else tensor.values)
    entry: dict[str, Any] = {"file": path.name, "dtype": tensor.dtype}
    if tensor.quantization:
        entry["quantization"] = quantization_to_dict(tensor.quantization)
    return entry


def _write_op(op: Op, path_prefix: Path) -> dict[str, Any]:
    """Writes the tensors among the attributes of `op`. Returns its case.json members."""
    attributes = dict(op.attributes)
    for index, (name, value) in enumerate(op.attributes.items()):
        if isinstance(value, Tensor):
            attributes[name] = {"tensor": _write_tensor(Path(f"{path_prefix}_{index}.npy"), value)}
    opset = {"opset": op.opset} if op.opset else {}
    return {"dialect": op.dialect, "op": op.name, **opset, "attributes": attributes}


def _write_stretch(stretch: Stretch, directory: Path) -> dict[str, Any]:
    nodes = [
        vars(node) | _write_op(node.op, directory / f"node_{index}_attribute")
        for index, node in enumerate(stretch.nodes)
    ]
    intermediates = [
        {"name": name, "dtype": tensor.dtype or "f32"}
        | ({"quantization": quantization_to_dict(q)} if (q := tensor.quantization) else {})
        for name, tensor in stretch.intermediates.items()
    ]
    return {"nodes": nodes, "input_names": stretch.input_names, "intermediates": intermediates}


def _format_code_block(text: str) -> str:
    return "\n".join(f"    {to_printable(line)}" for line in text.split("\n"))


def save_case(
    case: Case, summary: str, root: Path, suffix: str = "", attachments: Mapping[str, bytes] = {}
) -> Path:
    directory = _reserve_directory(root, case.op.name + suffix)
    for name, content in attachments.items():
        if content:
            (directory / name).write_bytes(content)
    atol, rtol = case.tolerance or (None, None)
    members = {
        **(
            _write_op(case.op, directory / "attribute")
            if isinstance(case.op, Op)
            else _write_stretch(case.op, directory)
        ),
        "inputs": [
            _write_tensor(directory / f"input_{i}.npy", t) for i, t in enumerate(case.inputs)
        ],
        "actual": [
            _write_tensor(directory / f"actual_{i}.npy", t) for i, t in enumerate(case.actual)
        ],
        "precision": case.precision and case.precision.lower(),
        "approximations": [name.lower() for name in case.approximations] or None,
        "atol": atol,
        "rtol": rtol,
        "device": {name: label for name, label in asdict(case.device).items() if label},
    }
    text = json.dumps({k: v for k, v in members.items() if v is not None}, indent=2, default=str)
    (directory / "case.json").write_text(text + "\n")
    if test_id := os.environ.get("PYTEST_CURRENT_TEST"):
        summary += f"\n  In {test_id}"
    replay_command = f"verifyop check {directory.stem}"
    blocks = (_format_code_block(block) for block in (summary, text, replay_command))
    markdown = "{}\n\nThe case:\n\n{}\n\nTo judge it again:\n\n{}\n".format(*blocks)
    (directory / "summary.md").write_text(markdown, encoding="utf-8")
    return directory.rename(directory.with_suffix(""))
