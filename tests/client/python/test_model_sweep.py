"""`verifyop sweep --model` takes its operators, shapes and attributes from a model."""

import contextlib
import json
import os
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import backends
import numpy as np
import onnx
from conftest import get_verdicts, run_cli
from networks import FEED, make_classifier, make_network, make_node, random_normal

# Starting Python for each run would take most of the test's time, so the command passes each
# directory to one long-lived process.
RELAY_COMMAND = 'echo "$1" > requests; exit "$(cat replies)"'


def sweep_model(model, feed, backend, *flags):
    """Returns the process and each operator's result. `backend(case, inputs, outputs)` may change
    ONNX Runtime's outputs, and returns the exit status."""
    onnx.save(model, "model.onnx")
    np.savez("inputs.npz", **feed)
    with serve_runs(backend):
        flags = ["--model", "model.onnx", "--input", "inputs.npz", "--json", *flags]
        process = run_cli("sweep", "--run", RELAY_COMMAND, *flags)
    return process, {op["op"]: op for op in map(json.loads, process.stdout.splitlines())}


@contextlib.contextmanager
def serve_runs(backend):
    def run_case(directory):
        case = json.loads((directory / "case.json").read_text())
        model = onnx.load(directory / "model.onnx")
        inputs = [np.load(path) for path in sorted(directory.glob("input_*.npy"))]
        feeds = {x.name: np.load(directory / f"{x.name}.npy") for x in model.graph.input}
        outputs = backends.run_model(model.SerializeToString(), feeds)
        status = backend(case, inputs, outputs)
        for index, output in enumerate(outputs):
            np.save(directory / f"actual_{index}.npy", output)
        return status or 0

    def serve():
        while directory := Path("requests").read_text().strip():
            status = 125
            try:
                status = run_case(Path(directory))
            finally:
                Path("replies").write_text(str(status))

    for name in ("requests", "replies"):
        Path(name).unlink(missing_ok=True)
        os.mkfifo(name)
    with ThreadPoolExecutor(1) as executor:
        server = executor.submit(serve)
        try:
            yield
        finally:
            # Opening for both reading and writing does not block if the server has ended.
            while not wait([server], timeout=0.02).done:
                os.close(os.open("requests", os.O_RDWR))
    server.result()


def test_cases_have_the_shapes_and_attributes_of_the_nodes():
    seen = []

    def record(case, inputs, _outputs):
        seen.append((case["op"], [x.shape for x in inputs], case["attributes"]))

    process, ops = sweep_model(make_classifier(), FEED, record)
    assert process.returncode == 0, process.stderr
    # The nodes that compute a shape are constant, so a runtime folds them.
    assert {name: op["passed"] for name, op in ops.items()} == {
        "Conv": 6,
        "Relu": 3,
        "Add": 3,
        "MaxPool": 3,
        "Reshape": 3,
        "Gemm": 3,
    }
    assert ("Conv", [(2, 3, 8, 8), (8, 3, 3, 3), (8,)], {"pads": [1] * 4}) in seen
    assert ("Gemm", [(2, 128), (10, 128)], {"transB": 1}) in seen


def test_fault_at_a_size_of_the_model_is_found_and_shrunk():
    def zero_channel_tail(case, _inputs, outputs):
        if case["op"] == "Conv":
            outputs[0][:, 40:] = 0

    nodes = [
        make_node("Conv", "x w1", "c1", pads=[1] * 4, kernel_shape=[3, 3]),
        make_node("Conv", "c1 w2", "y", pads=[1] * 4, strides=[2, 2]),
    ]
    weights = {"w1": random_normal(6, 4, 3, 3), "w2": random_normal(48, 6, 3, 3)}
    model = make_network(nodes, {"x": None}, {"y": None}, weights)
    process, ops = sweep_model(model, {"x": random_normal(1, 4, 9, 9)}, zero_channel_tail)
    (failure,) = ops["Conv"]["failures"]
    assert (process.returncode, ops["Conv"]["passed"], ops["Conv"]["failed"]) == (1, 3, 3)
    # A single wrong element would have another finding.
    assert failure["smallest_case"] == "Conv(f32[1,1,1,1], f32[42,1,1,1])"
    assert failure["needs"] == ["W axis 0 = 42 (40 passes)"]
    assert get_verdicts(failure["saved_to"]) == ["MISMATCH"]


def test_values_stay_in_the_domain_of_each_node():
    def assert_finite(_case, _inputs, outputs):
        assert np.isfinite(outputs[0]).all()

    nodes = [
        make_node("Gather", "table ids", "rows"),
        make_node("Pow", "rows two", "squares"),
        make_node("Mul", "squares third", "scaled"),
        make_node("Log", "scaled", "y"),
    ]
    weights = {"table": random_normal(50, 6), "two": np.float32(2), "third": np.float32(1 / 3)}
    model = make_network(nodes, {"ids": None}, {"y": None}, weights)
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    process, ops = sweep_model(model, {"ids": np.arange(-9, 30)}, assert_finite, "--cases", "6")
    assert process.returncode == 0, process.stderr
    assert [op["passed"] for op in ops.values()] == [6] * 4


def test_node_that_is_too_large_is_swept_with_reduced_sizes():
    model = make_network([make_node("Neg", "x", "y")], {"x": None}, {"y": None})
    feed = {"x": np.ones((2, 2_000_000), np.float32)}
    process, ops = sweep_model(model, feed, lambda *_: 0, "--cases", "1")
    assert (process.returncode, ops["Neg"]["passed"], ops["Neg"]["reduced"]) == (0, 1, 1)


def test_indices_stay_within_a_table_of_reduced_size():
    weights = {"table": np.ones((40_000, 100), np.float32)}
    model = make_network(
        [make_node("Gather", "table ids", "y")], {"ids": None}, {"y": None}, weights
    )
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    process, ops = sweep_model(
        model, {"ids": np.arange(39_000, 39_020)}, lambda *_: 0, "--cases", "1"
    )
    assert (process.returncode, ops["Gather"]["passed"], ops["Gather"]["reduced"]) == (0, 1, 1)


def test_sweep_does_not_pass_if_a_node_is_never_judged():
    def decline_bias(_case, inputs, _outputs):
        return 77 if len(inputs) == 3 else 0

    process, ops = sweep_model(make_classifier(), FEED, decline_bias, "Conv")
    assert (process.returncode, list(ops), ops["Conv"]["passed"]) == (2, ["Conv"], 3)
    assert "no case of 1 of the 2 distinct Conv nodes" in process.stderr
    assert sweep_model(make_classifier(), FEED, decline_bias, "Relu", "Cnov")[0].returncode == 2


def test_unsupported_node_fails_the_sweep_unless_it_is_listed():
    nodes = [make_node("RandomNormalLike", "in:0", "noise"), make_node("Add", "in:0 noise", "y")]
    model = make_network(nodes, {"in:0": None}, {"y": None})
    np.savez("noise.npz", noise=FEED["in:0"])
    flags = ["--given", "noise.npz"]
    process, ops = sweep_model(model, FEED, lambda *_: 0, *flags)
    assert (process.returncode, ops["Add"]["passed"]) == (1, 3)
    assert "Not swept: onnx/RandomNormalLike" in process.stderr
    Path("known.json").write_text('[{"case": "RandomNormalLike", "verdict": "NOT_JUDGED"}]')
    assert (
        sweep_model(model, FEED, lambda *_: 0, *flags, "--known", "known.json")[0].returncode == 0
    )
