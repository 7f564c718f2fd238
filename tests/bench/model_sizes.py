"""Times checks at the sizes of current models, through the Python client.

The judged outputs are PyTorch's, from CUDA kernels if there is a GPU. The baseline is PyTorch
computing in float64 on the same device from host tensors, followed by assert_close. The exit
status is 1 if a correct output is not a MATCH, or if one that is 5% too large is.
"""

import argparse
import contextlib
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import verifyop
from fixtures import start_server
from timing import Columns, Measurements, measure_interleaved, measure_once_ms, print_table

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32
ATTENTION = "scaled_dot_product_attention"


@dataclass(frozen=True)
class ModelWorkload:
    op: str
    dtype: torch.dtype
    shapes: list[tuple[int, ...]]
    attributes: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.op} {list(self.shapes[0])} {str(self.dtype).removeprefix('torch.')}"

    def make_check(self) -> tuple[verifyop.Op, list[torch.Tensor], torch.Tensor]:
        """Returns the operator, seeded inputs and PyTorch's output for them."""
        torch.manual_seed(0)
        inputs = [torch.randn(shape).to(self.dtype) for shape in self.shapes]
        # 16-bit arithmetic is slow on most CPUs, so there the kernel runs in f32.
        output = self.compute_output(inputs, self.dtype if DEVICE == "cuda" else F32)
        return verifyop.Op("torch", self.op, self.attributes), inputs, output.to(self.dtype).cpu()

    def compute_output(self, inputs: list[torch.Tensor], dtype: torch.dtype) -> torch.Tensor:
        function: Callable[..., torch.Tensor]
        function = getattr(torch.nn.functional, self.op, None) or getattr(torch, self.op)
        return function(*(x.to(DEVICE).to(dtype) for x in inputs), **self.attributes)


WORKLOADS = [
    ModelWorkload("linear", F16, [(512, 4096), (11008, 4096)]),
    ModelWorkload("linear", BF16, [(1, 4096), (32000, 4096)]),
    ModelWorkload("matmul", F32, [(4096, 4096)] * 2),
    ModelWorkload(ATTENTION, F16, [(1, 32, 1024, 128)] * 3, {"is_causal": True}),
    ModelWorkload(ATTENTION, BF16, [(1, 6, 1500, 64)] * 3),
    ModelWorkload(ATTENTION, F16, [(1, 10, 4096, 64)] * 3),
    ModelWorkload(ATTENTION, F16, [(1, 8, 1, 128), (1, 8, 8192, 128), (1, 8, 8192, 128)]),
    ModelWorkload("conv2d", F16, [(1, 256, 256, 256), (256, 256, 3, 3)], {"padding": 1}),
    ModelWorkload(
        "conv_transpose1d", F32, [(1, 512, 800), (512, 256, 16)], {"stride": 8, "padding": 4}
    ),
    ModelWorkload("group_norm", F16, [(1, 256, 256, 256)], {"num_groups": 32}),
    ModelWorkload("layer_norm", BF16, [(2048, 4096)], {"normalized_shape": [4096]}),
    ModelWorkload("softmax", F16, [(64, 151936)], {"dim": -1}),
    ModelWorkload("gelu", F16, [(2048, 8192)]),
    ModelWorkload(
        "interpolate", F16, [(1, 64, 256, 256)], {"scale_factor": 2.0, "mode": "bilinear"}
    ),
]


def measure_workload(
    workload: ModelWorkload, clients: dict[str, verifyop.Client], errors: list[str]
) -> Measurements:
    """Returns milliseconds by column, and appends each wrong verdict to `errors`."""
    op, inputs, output = workload.make_check()
    faulty_output = (output.float() * 1.05).to(workload.dtype)
    failing_times = {}
    for label, client in clients.items():
        result = client.check(output, op, inputs)
        if not result or result.reply.gpu.disagrees:
            errors.append(f"{workload}, {label}: {result}")
        start = time.perf_counter()
        if client.check(faulty_output, op, inputs):
            errors.append(f"{workload}, {label}: an output that is 5% too large is a MATCH")
        failing_times[f"{label} failing"] = 1000 * (time.perf_counter() - start)

    def compare_in_torch() -> None:
        expected = workload.compute_output(inputs, torch.float64)
        torch.testing.assert_close(output.to(DEVICE).double(), expected, atol=1e3, rtol=1)

    def measure_round() -> Measurements:
        calls = {
            label: functools.partial(client.check, output, op, inputs)
            for label, client in clients.items()
        }
        return {
            label: measure_once_ms(call)
            for label, call in (calls | {"torch": compare_in_torch}).items()
        }

    return failing_times | measure_interleaved(measure_round)


def print_model_size_table(bin_directory: Path) -> None:
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    server_flags = {"cpu": "--no-gpu"}
    columns: Columns = {"CPU alone": lambda t: t["cpu"]}
    if DEVICE == "cuda":
        server_flags["gpu"] = "--require-gpu"
        columns["With the GPU"] = lambda t: t["gpu"]
    columns[f"PyTorch f64 on {DEVICE}"] = lambda t: t["torch"]
    columns["PyTorch f64 / CPU alone"] = lambda t: t["torch"] / t["cpu"]
    columns["Failing, CPU alone"] = lambda t: t["cpu failing"]

    rows = {}
    errors: list[str] = []
    with contextlib.ExitStack() as stack:
        clients = {}
        for label, flag in server_flags.items():
            server = stack.enter_context(start_server(bin_directory, 0, flag))
            clients[label] = stack.enter_context(verifyop.Client(server.address, timeout=60))
        for workload in WORKLOADS:
            try:
                rows[str(workload)] = measure_workload(workload, clients, errors)
            except verifyop.NotCheckedError as error:
                errors.append(f"{workload}: {error}")
    print_table("Workload", columns, rows)
    if errors:
        raise SystemExit("\n".join(errors))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin_directory", type=Path, help="the directory of verifyop-server")
    print_model_size_table(parser.parse_args().bin_directory)
