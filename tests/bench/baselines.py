"""In-process baselines for the benchmarks: PyTorch, ONNX Runtime and Polygraphy."""

from collections.abc import Callable

import onnxruntime
import torch
from onnx import helper
from polygraphy.backend.onnxrt import OnnxrtRunner
from polygraphy.comparator import Comparator, IterationResult, SimpleCompareFunc
from polygraphy.logger import G_LOGGER
from timing import measure_median_ms
from workloads import OPSET, Array, Sample, Workload

G_LOGGER.module_severity = G_LOGGER.ERROR


def _make_feed(inputs: list[Array]) -> dict[str, Array]:
    return {f"input_{i}": array for i, array in enumerate(inputs)}


def _make_session(workload: Workload, inputs: list[Array]) -> onnxruntime.InferenceSession:
    feed = _make_feed(inputs)
    outputs = ["y", "indices"] if workload.op == "TopK" else ["y"]  # Both are required.
    graph = helper.make_graph(
        [helper.make_node(workload.op, list(feed), outputs, **workload.attributes)],
        "workload",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info("y")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString())


def compute_sample(workload: Workload, inputs: list[Array]) -> Sample:
    """Computes the simulated device output with PyTorch if possible, else ONNX Runtime."""
    if workload.torch_function:
        return workload.compute_torch_sample(inputs)
    return Sample(inputs, _make_session(workload, inputs).run(None, _make_feed(inputs))[0])


def time_baselines(workload: Workload, sample: Sample, seconds: float) -> dict[str, float]:
    times = _time_torch(workload.torch_function, sample, seconds) if workload.torch_function else {}
    session, feed = _make_session(workload, sample.inputs), _make_feed(sample.inputs)

    def run_polygraphy() -> None:
        results = Comparator.run([OnnxrtRunner(session)], data_loader=[feed])
        results.append(("device", [IterationResult({"y": sample.output})]))
        compare_func = SimpleCompareFunc(atol=1e-3, rtol=1e-3)
        assert Comparator.compare_accuracy(results, compare_func=compare_func)

    kernel = measure_median_ms(lambda: session.run(None, feed), seconds)
    times["kernel"] = min(kernel, times.get("kernel", kernel))
    return times | {"polygraphy": measure_median_ms(run_polygraphy, seconds)}


def _time_torch(
    operator: Callable[..., torch.Tensor], sample: Sample, seconds: float
) -> dict[str, float]:
    tensors = [torch.from_numpy(array) for array in sample.inputs]

    def assert_close() -> None:
        reference = operator(*(tensor.double() for tensor in tensors)).float()
        torch.testing.assert_close(torch.from_numpy(sample.output), reference, atol=1e-3, rtol=1e-3)

    return {
        "torch": measure_median_ms(assert_close, seconds),
        "kernel": measure_median_ms(lambda: operator(*tensors), seconds),
    }
