"""Judges PyTorch's outputs for the samples of its own operator tests (OpInfo).

Every output is presumed correct, so any verdict but MATCH is a false alarm or a fault of PyTorch.
The exit status is 1 if a reference disagrees with the float64 definition, or if the MISMATCH and
IMPRECISE verdicts exceed 0.5% of the matches.
"""

import argparse
import inspect
import itertools
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import verifyop
from fixtures import start_server

warnings.simplefilter("ignore")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

# Importing OpInfo freezes the flags above.
from torch.testing._internal.common_methods_invocations import op_db

DTYPES = (torch.float32, torch.float16, torch.bfloat16)
SUPPORT_TABLE = Path(__file__).parents[2] / "docs/support.md"
# OpInfo entries that share a name with a different operator of the dialect, or take no tensor.
EXCLUDED_OPS = {"arange", "unfold", "linalg.norm"}
MAX_SAMPLES_PER_OP = 1000
MAX_FALSE_ALARM_FRACTION = 0.005

Signature = list[tuple[str, bool | None]]  # Each parameter's name, and whether it takes a tensor.
Arguments = tuple[list[torch.Tensor | None], dict[str, Any]]  # Inputs and attributes.


def read_input_names() -> dict[str, list[str]]:
    """Maps each operator of the torch dialect to the names of its inputs."""
    section = SUPPORT_TABLE.read_text().split("## torch")[1].split("\n## ")[0]
    rows = (line.split("|") for line in section.splitlines() if line.startswith("| `"))
    return {
        row[1].strip(" `"): [name.rstrip("?") for name in re.findall(r"`(.+?)`", row[2])]
        for row in rows
    }


def list_signatures(op_info: Any, name: str) -> Iterator[Signature]:
    """Yields the positional parameters of each overload."""
    if inspect.isfunction(op_info.op) and op_info.op.__name__ == name:
        parameters = inspect.signature(op_info.op).parameters.values()
        if not any(p.kind == p.VAR_POSITIONAL for p in parameters):
            yield [(p.name, None) for p in parameters]
    packet = getattr(torch.ops.aten, "linalg_vector_norm" if name == "vector_norm" else name, None)
    for overload in packet.overloads() if packet else ():
        arguments = getattr(packet, overload)._schema.arguments
        yield [(a.name, "Tensor" in str(a.type)) for a in arguments if not a.kwarg_only]


def holds_tensor(value: object) -> bool:
    return any(map(torch.is_tensor, value if isinstance(value, list | tuple) else [value]))


def format_attribute(value: object) -> object:
    is_enum = isinstance(value, torch.dtype | torch.memory_format)
    return str(value).removeprefix("torch.") if is_enum else value


def bind_arguments(
    op_info: Any, name: str, input_names: list[str], sample: Any
) -> Arguments | None:
    """Returns None if no overload fits `sample`."""
    positional = [sample.input, *sample.args]
    for signature in list_signatures(op_info, name):
        pairs = list(zip(signature, positional, strict=False))
        if len(signature) < len(positional) or any(
            takes_tensor is not None and value is not None and takes_tensor != holds_tensor(value)
            for (_, takes_tensor), value in pairs
        ):
            continue
        named = {key: value for (key, _), value in pairs[1:]} | sample.kwargs
        if input_names and input_names[0].endswith("..."):
            inputs = list(sample.input)
        else:
            inputs = [sample.input] + [
                named.pop(key) if holds_tensor(named.get(key)) else None for key in input_names[1:]
            ]
        if any(map(holds_tensor, named.values())):
            continue
        while inputs and inputs[-1] is None:
            inputs.pop()
        attributes = {k: format_attribute(v) for k, v in named.items() if v is not None}
        # Some operators modify their inputs.
        return [None if x is None else x.clone() for x in inputs], attributes
    return None


def run_samples(device: str) -> Iterator[tuple[str, Arguments, Any]]:
    """Yields the operator name, the arguments and PyTorch's output of each expressible sample."""
    input_names = read_input_names()
    for op_info, dtype in itertools.product(op_db, DTYPES):
        name = op_info.name.removeprefix("nn.functional.").removeprefix("linalg.")
        if name not in input_names or op_info.name in EXCLUDED_OPS:
            continue
        if dtype not in op_info.supported_dtypes(device):
            continue
        torch.manual_seed(0)
        for sample in itertools.islice(op_info.sample_inputs(device, dtype), MAX_SAMPLES_PER_OP):
            arguments = bind_arguments(op_info, name, input_names[name], sample)
            if arguments is None or arguments[1].get("dropout_p") or arguments[1].get("max_norm"):
                continue
            try:
                output = op_info.op(sample.input, *sample.args, **sample.kwargs)
            except RuntimeError:  # PyTorch has no kernel for this sample on `device`.
                continue
            yield name, arguments, list(output) if isinstance(output, tuple | list) else output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin_directory", type=Path, help="the directory of verifyop-server")
    parser.add_argument("--device", default="cuda", help="PyTorch's device")
    arguments = parser.parse_args()
    totals: Counter[str] = Counter()
    failures: dict[tuple[str, str], list[str]] = {}
    with (
        start_server(arguments.bin_directory, 0) as server,
        verifyop.Client(server.address) as client,
    ):
        for name, (inputs, attributes), output in run_samples(arguments.device):
            try:
                result = client.check(output, verifyop.Op("torch", name, attributes), inputs)
            except (verifyop.NotCheckedError, TypeError, ValueError) as error:
                status, detail = "refused", str(error)
            else:
                status, detail = result.verdict.value, str(result)
                cpu, gpu = result.reply.cpu, result.reply.gpu
                totals["with a GPU result"] += bool(gpu.computed_by)
                totals["references disagree"] += cpu.disagrees or gpu.disagrees
            totals[status] += 1
            if status != "MATCH":
                shapes = [None if x is None else list(x.shape) for x in inputs]
                failures.setdefault((status, name), []).append(f"{shapes} {attributes} {detail}")
    for (status, name), details in sorted(failures.items()):
        print(f"{len(details)} {status} {name}, such as", " ".join(details[0].split())[:300])
    print(", ".join(f"{count} {status}" for status, count in totals.most_common()))
    false_alarm_count = totals["MISMATCH"] + totals["IMPRECISE"]
    has_false_alarms = false_alarm_count > MAX_FALSE_ALARM_FRACTION * totals["MATCH"]
    return int(has_false_alarms or totals["references disagree"] > 0)


if __name__ == "__main__":
    sys.exit(main())
