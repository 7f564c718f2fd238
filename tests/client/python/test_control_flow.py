"""Branches, loops, local functions and random operators in `verifyop model` and `check`."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import run_cli
from devices import run_model
from networks import get_node_verdicts, random_normal, run_model_command
from onnx import numpy_helper, parser

X = random_normal(3, 4) * 2


def parse_model(text, opset=18):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "local": 1]>\n{text}')


def dump_exposed(model, feed):
    onnx.save(model, "source.onnx")
    assert run_cli("expose", "source.onnx", "exposed.onnx").returncode == 0
    return feed | run_model(onnx.load("exposed.onnx"), feed)


def get_failed_nodes(report):
    return [failure["node"] for failure in report["failures"]]


NESTED_IF = """
main (float[3,4] x, float limit) => (float[3,4] y) {
    peak = ReduceMax <keepdims = 0> (x)
    large = Greater(peak, limit)
    y = If (large) <
        then_branch = scale () => (float[3,4] out) <float two = {2}> {
            a = Mul(x, two)
            huge = Greater(peak, two)
            out = If (huge) <
                then_branch = first () => (float[3,4] c) { b = Exp(a)  c = Neg(b) },
                else_branch = second () => (float[3,4] c) { b = Tanh(a)  c = Abs(b) }>
        },
        else_branch = rectify () => (float[3,4] out) { a = Relu(x)  out = Sqrt(a) }>
}"""


@pytest.mark.parametrize(
    ("limit", "tensor", "node_count"),
    [(-9, "y/then_branch/out/else_branch/b", 6), (9, "y/else_branch/a", 4)],
)
def test_fault_is_traced_to_its_node_in_the_taken_branch(limit, tensor, node_count):
    model = parse_model(NESTED_IF)
    dumps = dump_exposed(model, {"x": np.tanh(X), "limit": np.array(limit, np.float32)})
    report = run_model_command(model, dumps)
    assert (report["status"], report["unused"]) == (0, [])
    assert list(get_node_verdicts(report).values()) == ["MATCH"] * node_count
    report = run_model_command(model, dumps | {tensor: dumps[tensor] * np.float32(1.01)})
    assert report["first_wrong"]["node"] == tensor


def test_condition_without_a_dump_is_computed_unless_rounding_could_change_it():
    model = parse_model(NESTED_IF.replace("ReduceMax", "ReduceSum"))
    feed = {"x": X, "limit": np.array(99, np.float32)}
    assert run_model_command(model, feed | run_model(model, feed))["status"] == 0
    feed["limit"] = np.array(X.astype(np.float64).sum(), np.float32)
    report = run_model_command(model, feed | run_model(model, feed))
    assert get_node_verdicts(report)["y"] == "UNSUPPORTED"
    assert 'rounding could change the condition "large"' in report["nodes"][-1]["reason"]


LOOP = """
main (float[3,4] x, int64 trips, bool start) => (float[3,4] last, float[?,3,4] history) {
    last, history = Loop (trips, start, x) <
        body = step (int64 i, bool go, float[3,4] state) =>
                (bool more, float[3,4] next, float[3,4] item) <float limit = {30}> {
            offset = Cast <to = 1> (i)
            grown = Add(state, offset)
            next = Add(grown, x)
            item = Sin(next)
            CONDITION
        }>
}"""
UNTIL_LARGE = "peak = ReduceMax <keepdims = 0> (next)  more = Less(peak, limit)"
SCAN = """
main (float[3] start, float[3,4] x) => (float[3] last, float[3,4] history) {
    last, history = Scan (start, x) <
        num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [-1], scan_output_directions = [1],
        body = step (float[3] state, float[3] column) => (float[3] next, float[3] item) {
            next = Add(state, column)
            item = Mul(next, column)
        }>
}"""
BATCHED_SCAN = """
main (float[3,1] start, float[3,4,1] x) => (float[3,1] last, float[3,4,1] history) {
    last, history = Scan (, start, x) <num_scan_inputs = 1, directions = [1],
        body = step (float[1] state, float[1] column) => (float[1] next, float[1] item) {
            next = Add(state, column)
            item = Mul(next, column)
        }>
}"""
FUNCTIONS = """
main (float[3,4] x) => (float[3,4] last) { last = local.Twice <slope = 0.5> (x) }
<domain: "local", opset_import: ["": 18, "local": 1]>
Twice <slope> (a) => (b) {
    t = local.Layer <alpha: float = @slope> (a)
    b = local.Layer (t)
}
<domain: "local", opset_import: ["": 18]>
Layer <alpha: float = 0.25> (a) => (b) { t = Sin(a)  b = LeakyRelu <alpha: float = @alpha> (t) }
"""


def make_loop_feed(trips, start=True):
    return {"x": X, "trips": np.array(trips), "start": np.array(start)}


COUNTED_LOOP = LOOP.replace("CONDITION", "more = Identity(go)")
COMPOSITE_MODELS = {
    "Loop": (COUNTED_LOOP, 18, make_loop_feed(5)),
    "Loop without iterations": (COUNTED_LOOP, 18, make_loop_feed(5, start=False)),
    "Scan": (SCAN, 18, {"start": X[:, 0], "x": X}),
    "Scan with a batch": (BATCHED_SCAN, 8, {"start": X[:, :1], "x": X[..., None]}),
    "Twice": (FUNCTIONS, 18, {"x": X}),
}


@pytest.mark.parametrize("name", COMPOSITE_MODELS)
def test_every_output_is_judged_in_a_model_and_as_a_case(name):
    text, opset, feed = COMPOSITE_MODELS[name]
    model = parse_model(text, opset)
    outputs = run_model(model, feed)
    report = run_model_command(model, feed | outputs)
    assert (report["status"], set(get_node_verdicts(report).values())) == (0, {"MATCH"})
    Path("test_data_set_0").mkdir()

    def check_case(actual):
        for role, tensors in (("input", feed), ("output", actual)):
            for index, value in enumerate(tensors.values()):
                path = f"test_data_set_0/{role}_{index}.pb"
                onnx.save_tensor(numpy_helper.from_array(value), path)
        return run_cli("check", ".").stdout.split()

    assert {"MATCH", name.split()[0]} <= set(check_case(outputs))
    for output, value in outputs.items():
        if value.size:
            scaled = outputs | {output: value * np.float32(1.01)}
            assert run_model_command(model, feed | scaled)["verdict"] == "MISMATCH"
            assert "MISMATCH" in check_case(scaled)


def test_loop_ends_when_its_computed_condition_is_false():
    model = parse_model(LOOP.replace("CONDITION", UNTIL_LARGE))
    feed = make_loop_feed(2**62)
    outputs = run_model(model, feed)
    assert 2 < len(outputs["history"]) < 20
    assert run_model_command(model, feed | outputs)["status"] == 0
    truncated = outputs | {"history": outputs["history"][:-1]}
    assert get_failed_nodes(run_model_command(model, feed | truncated)) == ["history"]


def test_loop_beyond_the_node_limit_is_unsupported():
    dumps = make_loop_feed(2**62) | {"last": X}
    (node,) = run_model_command(parse_model(COUNTED_LOOP), dumps)["nodes"]
    assert (node["op"], node["verdict"]) == ("Loop", "UNSUPPORTED")
    assert "more than 20000 nodes" in node["reason"]


def test_fault_is_traced_to_its_node_in_a_function():
    model = parse_model(FUNCTIONS)
    dumps = dump_exposed(model, {"x": X})
    assert list(get_node_verdicts(run_model_command(model, dumps)).values()) == ["MATCH"] * 4
    report = run_model_command(model, dumps | {"last/t/t": -dumps["last/t/t"]})
    assert (report["first_wrong"]["node"], report["first_wrong"]["op"]) == ("last/t/t", "Sin")


def test_recursive_function_is_rejected():
    model = parse_model(FUNCTIONS.replace("Sin(a)", "local.Twice(a)"))
    report = run_model_command(model, {"x": X})
    assert report["status"] == 2
    assert "is recursive" in report["error"]


def test_random_dump_is_given_and_later_nodes_are_judged_on_it():
    model = parse_model("""
        main (float[3,4] x) => (float[3,4] y) { noise = RandomNormalLike(x)  y = Add(x, noise) }""")
    dumps = dump_exposed(model, {"x": X})
    report = run_model_command(model, dumps)
    assert (report["status"], get_node_verdicts(report)) == (0, {"noise": "GIVEN", "y": "MATCH"})
    assert 'taken as given\n  "noise"' in run_cli("model", "model.onnx", "0.npz").stdout
    assert get_failed_nodes(run_model_command(model, dumps | {"y": X})) == ["y"]
    report = run_model_command(model, {"x": X, "y": dumps["y"]})
    assert get_node_verdicts(report) == {"noise": "UNSUPPORTED", "y": "NOT_JUDGED"}
    assert report["status"] == 1
