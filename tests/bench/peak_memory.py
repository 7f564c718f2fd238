"""Measures the server's peak memory for large passing checks in 16 bits and below."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import verifyop
from fixtures import BenchmarkServer, start_server
from model_sizes import ATTENTION, BF16, F16, ModelWorkload
from timing import Columns, Measurements, print_table

MIB = 1 << 20
FLOAT_WORKLOADS = [
    ModelWorkload("add", F16, [(8192, 4096)] * 2),
    ModelWorkload("gelu", F16, [(8192, 8192)]),
    ModelWorkload("layer_norm", F16, [(16384, 4096)], {"normalized_shape": [4096]}),
    ModelWorkload("rms_norm", F16, [(16384, 4096)], {"normalized_shape": [4096]}),
    ModelWorkload("softmax", BF16, [(16384, 4096)], {"dim": -1}),
    ModelWorkload(ATTENTION, F16, [(20, 32, 512, 64)] * 3, {"is_causal": True}),
    ModelWorkload("linear", BF16, [(1, 4096), (32000, 4096)]),
    ModelWorkload("linear", F16, [(20480, 2048), (2048, 2048)]),
    ModelWorkload("conv2d", F16, [(5, 128, 256, 256), (128, 128, 3, 3)], {"padding": 1}),
    ModelWorkload(
        "interpolate", F16, [(4, 64, 256, 256)], {"scale_factor": 2.0, "mode": "bilinear"}
    ),
]

Check = tuple[verifyop.Op, list[Any], Any]  # The operator, its inputs and its output.


def make_quantized_checks(client: verifyop.Client) -> Iterator[tuple[str, Check]]:
    """The outputs are the server's own references."""
    rng = np.random.default_rng(0)

    def add_output(op: verifyop.Op, inputs: list[Any]) -> Check:
        return op, inputs, client.check(None, op, inputs, references=True).outputs[0].cpu

    blocks = rng.integers(0, 256, (65536, 16, 144), np.uint8)
    blocks[..., [1, 3]] = 0x14  # The exponents of each block's two f16 scales.
    q4_k = verifyop.Quantization(block_format="q4_k")
    weights = verifyop.Tensor(blocks.reshape(65536, -1), quantization=q4_k)
    row = rng.standard_normal((1, 4096), np.float32)
    yield "mul_mat [65536, 4096] q4_k", add_output(verifyop.Op("ggml", "mul_mat"), [weights, row])

    x, w = (rng.integers(-99, 99, shape, np.int8) for shape in [(8, 64, 256, 256), (64, 64, 3, 3)])
    scale, zero = np.float32(0.1), np.int8(0)
    inputs = [x, scale, zero, w, scale, zero, np.float32(9), zero]
    conv = verifyop.Op("onnx", "QLinearConv", {"pads": [1] * 4})
    yield "QLinearConv [8, 64, 256, 256] int8", add_output(conv, inputs)


def measure_peak_memory(server: BenchmarkServer, check: Check) -> Measurements:
    op, inputs, output = check
    with (
        start_server(server.bin_directory, 0) as fresh_server,
        verifyop.Client(fresh_server.address) as client,
    ):
        client.assert_matches(output, op, inputs)
        arrays = [x.values if isinstance(x, verifyop.Tensor) else x for x in (*inputs, output)]
        return {
            "tensors": sum(array.nbytes for array in arrays),
            "peak": fresh_server.read_peak_memory_bytes(),
        }


def print_peak_memory_table(server: BenchmarkServer) -> None:
    if sys.platform != "linux":
        return
    rows = {str(w): measure_peak_memory(server, w.make_check()) for w in FLOAT_WORKLOADS}
    with verifyop.Client(server.address) as client:
        for name, check in make_quantized_checks(client):
            rows[name] = measure_peak_memory(server, check)
    columns: Columns = {
        "Tensors, MiB": lambda t: t["tensors"] / MIB,
        "Peak, MiB": lambda t: t["peak"] / MIB,
        "Peak / tensors": lambda t: t["peak"] / t["tensors"],
    }
    print_table("Workload", columns, rows)
