"""`verifyop model --run` and the Python calls that drive it, with ONNX Runtime as the device."""

import math
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
import verifyop
from conftest import get_verdicts
from devices import quantize, run_model
from networks import (
    FEED,
    dump_tensors,
    get_node_verdicts,
    make_classifier,
    make_deep_network,
    make_network,
    make_node,
    random_normal,
    run_model_command,
)
from node_faults import can_fuse_nodes, multiply_node_outputs
from onnx import helper, numpy_helper, parser
from servers import BUILD
from tflite_models import TfliteBuilder, read_tflite

SCALE = np.array(0.9, np.float32)
DEEP_NETWORK = make_deep_network(20)
CHAIN_FEED = {"x": random_normal(2, 6)}


@pytest.fixture(autouse=True)
def _add_command_to_path(monkeypatch):
    monkeypatch.setenv("PATH", str(BUILD / "bin"), prepend=os.pathsep)


def make_backend(factors=None, edit_model=None):
    """Returns a back end that multiplies the outputs of the nodes in `factors`."""

    def run_trial(trial):
        model = onnx.load_from_string(trial.onnx_model)
        assert [node.name for node in model.graph.node] == trial.node_names
        if edit_model:
            edit_model(model)
        multiply_node_outputs(model, factors or {})
        return list(run_model(model, trial.feeds).values())

    return run_trial


def make_chain(length):
    """Alternates Neg and Tanh. The output of node i is named "t{i}"."""
    names = ["x", *(f"t{i}" for i in range(length))]
    nodes = [make_node(("Neg", "Tanh")[i % 2], names[i], names[i + 1]) for i in range(length)]
    return make_network(nodes, {"x": [2, 6]}, {names[-1]: None})


def get_failed_nodes(report):
    return [failure.nodes for failure in report.failures]


def get_unmatched_nodes(report):
    verdicts = get_node_verdicts(report.json)
    return {name: verdict for name, verdict in verdicts.items() if verdict != "MATCH"}


def test_correct_backend_is_cleared_in_one_run():
    report = verifyop.search_model(make_backend(), make_classifier(), FEED)
    assert report, str(report)
    assert (report.runs, report.first_wrong, len(report.json["nodes"])) == (1, None, 10)
    assert not Path("verifyop-failures").exists()


@pytest.mark.parametrize("node", ["c0 node", "r2 node", "c3 node", "c11 node", "r19 node"])
def test_fault_is_traced_to_its_node(node):
    report = verifyop.search_model(make_backend({node: SCALE}), DEEP_NETWORK, FEED)
    assert get_failed_nodes(report) == [[node]]
    assert get_unmatched_nodes(report) == {node.removesuffix(" node"): "MISMATCH"}
    assert report.first_wrong.findings[0].kind == "SCALE"
    assert not report.first_wrong.fails_only_together
    assert report.runs <= 5


def test_saved_fault_is_a_case_and_a_one_node_model():
    backend = make_backend({"block::conv node": SCALE})
    report = verifyop.search_model(backend, make_classifier(), FEED, save_dir="saved")
    directory = report.first_wrong.saved_to
    assert get_verdicts("saved") == ["MISMATCH"]
    model = onnx.load(directory / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert [node.name for node in model.graph.node] == ["block::conv node"]
    outputs = run_model(model, {"input_0": np.load(directory / "input_0.npy")})
    reference = np.load(directory / "reference_0.npy")
    np.testing.assert_allclose(outputs["actual_0"], reference, atol=1e-4)
    np.testing.assert_allclose(np.load(directory / "actual_0.npy"), SCALE * reference, atol=1e-4)


def test_further_faults_are_found():
    nodes = ["t3 node", "t4 node", "t30 node"]
    backend = make_backend(dict.fromkeys(nodes, SCALE))
    report = verifyop.search_model(backend, make_chain(40), CHAIN_FEED)
    assert get_failed_nodes(report) == [[node] for node in nodes]
    assert len(get_unmatched_nodes(report)) == 3
    assert get_verdicts("verifyop-failures") == ["MISMATCH"] * 3


def test_search_ends_after_twelve_faults_without_clearing_the_rest():
    backend = make_backend({f"t{i} node": SCALE for i in range(14)})
    report = verifyop.search_model(backend, make_chain(14), CHAIN_FEED)
    assert list(get_node_verdicts(report.json).values()) == ["MISMATCH"] * 12 + ["NOT_JUDGED"] * 2
    assert "the search ends after 12 faults" in str(report)


@pytest.mark.parametrize("first_index", [0, 2, 3, 38])
def test_fusion_fault_ends_as_its_group(first_index):
    group = [f"t{first_index} node", f"t{first_index + 1} node"]

    def fuse_wrongly(model):
        if can_fuse_nodes(model, *group):
            multiply_node_outputs(model, {group[1]: SCALE})

    backend = make_backend(edit_model=fuse_wrongly)
    report = verifyop.search_model(backend, make_chain(40), CHAIN_FEED)
    assert get_failed_nodes(report) == [group]
    assert len(get_unmatched_nodes(report)) == 2
    assert report.first_wrong.fails_only_together
    assert "fail only together" in str(report)
    assert report.runs <= math.log2(40) + 4
    saved_model = onnx.load(report.first_wrong.saved_to / "model.onnx")
    assert [node.name for node in saved_model.graph.node] == group


def test_group_excludes_unrelated_node_between_its_nodes():
    nodes = [
        make_node("Neg", "x", "a"),
        make_node("Abs", "x", "unrelated"),
        make_node("Add", "a unrelated", "y"),
    ]

    def fuse_wrongly(model):
        if can_fuse_nodes(model, "a node", "y node"):
            multiply_node_outputs(model, {"y node": SCALE})

    model = make_network(nodes, {"x": [2, 6]}, {"y": None})
    report = verifyop.search_model(make_backend(edit_model=fuse_wrongly), model, CHAIN_FEED)
    assert get_failed_nodes(report) == [["a node", "y node"]]


def test_error_that_segments_hide_is_traced_to_its_node():
    def show_alone_or_amplified(trial):
        is_amplified = len(trial.outputs) == 1 and "t30 node" in trial.node_names
        is_visible = is_amplified or len(trial.node_names) == 1
        return make_backend({"t1 node": SCALE} if is_visible else {})(trial)

    report = verifyop.search_model(show_alone_or_amplified, make_chain(40), CHAIN_FEED)
    assert get_failed_nodes(report) == [["t1 node"]]


def test_failure_that_does_not_recur_is_called_intermittent():
    backends = iter([make_backend({"t1 node": SCALE})])
    report = verifyop.search_model(
        lambda trial: next(backends, make_backend())(trial), make_chain(4), CHAIN_FEED
    )
    assert "intermittent" in str(report)
    assert (report.exit_status, report.first_wrong.fails_only_together) == (1, False)


def test_crash_is_traced_to_its_node():
    def crash(model):
        if any(node.name == "t13 node" for node in model.graph.node):
            raise RuntimeError("out of registers")

    report = verifyop.search_model(make_backend(edit_model=crash), make_chain(32), CHAIN_FEED)
    assert get_unmatched_nodes(report) == {"t13": "MISMATCH"}
    (finding,) = report.first_wrong.findings
    assert (finding.kind, "out of registers" in finding.summary) == ("CRASH", True)
    assert "Traceback" in (report.first_wrong.saved_to / "device.log").read_text()
    assert report.runs <= math.log2(32) + 4


def test_crash_from_wrong_shape_value_is_traced_to_the_wrong_node():
    backend = make_backend({"batch node": np.array(7)})
    report = verifyop.search_model(backend, make_classifier(), FEED)
    assert get_failed_nodes(report) == [["batch node"]]
    assert report.first_wrong.findings[0].kind != "CRASH"


def test_declined_nodes_are_listed_and_the_others_are_searched():
    def decline_neg(model):
        if any(node.op_type == "Neg" for node in model.graph.node):
            raise verifyop.DeclinedError("no Neg kernel")

    backend = make_backend({"t9 node": SCALE}, decline_neg)
    report = verifyop.search_model(backend, make_chain(12), CHAIN_FEED)
    declined = {f"t{i}": "UNSUPPORTED" for i in range(0, 12, 2)}
    assert get_unmatched_nodes(report) == declined | {"t9": "MISMATCH"}
    assert "the back end declined it: no Neg kernel" in str(report)


def test_backend_that_declines_everything_is_an_error():
    report = run_model_command(make_chain(2), "--input", CHAIN_FEED, "--run", "echo no; exit 77")
    assert report["status"] == 2
    assert report["error"] == "the search judged no node: the back end declined it: no"


def test_coarser_precision_is_imprecise_until_it_is_declared():
    def round_outputs(trial):
        return [y.astype(np.float16).astype(np.float32) for y in make_backend()(trial)]

    report = verifyop.search_model(round_outputs, make_deep_network(4), FEED)
    assert [failure.verdict for failure in report.failures] == ["IMPRECISE"] * 3
    assert "declare the device's --precision" in str(report)
    assert verifyop.search_model(round_outputs, make_deep_network(4), FEED, precision="f16")


def test_quantized_group_stays_whole():
    onnx.save(make_deep_network(3), "float.onnx")
    quantize(Path("float.onnx"), Path("quantized.onnx"), FEED)
    report = verifyop.search_model(make_backend({"c1 node": SCALE}), "quantized.onnx", FEED)
    assert [failure.node for failure in report.failures] == ["c1 node"]
    assert not report.first_wrong.fails_only_together
    model = onnx.load(report.first_wrong.saved_to / "model.onnx")
    ops = [node.op_type for node in model.graph.node]
    assert ops == ["DequantizeLinear", "DequantizeLinear", "Conv", "QuantizeLinear"]


def parse_model(text):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": 18, "local": 1]>\n{text}')


def test_random_node_is_taken_from_the_device():
    model = parse_model("""main (float[2,6] x) => (float[2,6] y) {
        a = Neg(x)  noise = RandomNormalLike(a)  b = Add(a, noise)  y = Tanh(b) }""")
    report = verifyop.search_model(make_backend(), model, CHAIN_FEED)
    assert (report.exit_status, get_unmatched_nodes(report)) == (0, {"noise": "GIVEN"})
    report = verifyop.search_model(make_backend({"b": SCALE}), model, CHAIN_FEED)
    assert get_failed_nodes(report) == [["b"]]


def test_unsupported_node_is_taken_from_the_device():
    scaler = helper.make_node(
        "Scaler", ["a"], ["b"], "b node", domain="ai.onnx.ml", scale=[2.0], offset=[0.0]
    )
    nodes = [make_node("Neg", "x", "a"), scaler, make_node("Tanh", "b", "y")]
    model = make_network(nodes, {"x": [2, 6]}, {"y": None})
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    report = verifyop.search_model(make_backend({"y node": SCALE}), model, CHAIN_FEED)
    assert get_unmatched_nodes(report) == {"b": "UNSUPPORTED", "y": "MISMATCH"}


def test_branch_is_one_unit_and_function_is_inlined():
    model = parse_model("""main (float[2,6] x) => (float[2,6] y) {
        a = local.square(x)
        peak = ReduceMax <keepdims = 0> (a)
        zero = Constant <value = float {0}> ()
        positive = Greater(peak, zero)
        b = If (positive) <
            then_branch = first () => (float[2,6] out) { c = Exp(a)  out = Neg(c) },
            else_branch = second () => (float[2,6] out) { out = Abs(a) }>
        y = Tanh(b) }
        <domain: "local", opset_import: ["": 18]>
        square (p) => (q) { q = Mul(p, p) }""")
    assert verifyop.search_model(make_backend(), model, CHAIN_FEED).runs == 1
    report = verifyop.search_model(make_backend({"b": SCALE}), model, CHAIN_FEED)
    assert get_failed_nodes(report) == [["b/then_branch/c", "b/then_branch/out"]]
    square = report.json["nodes"][0]["name"]
    report = verifyop.search_model(make_backend({square: SCALE}), model, CHAIN_FEED)
    assert get_failed_nodes(report) == [[square]]


def test_fault_in_a_loop_is_traced_to_the_node_of_its_iteration():
    model = parse_model("""main (float[2,6] x) => (float[2,2,6] y) <int64 count = {2}> {
        last, y = Loop (count, , x) <body = step (int64 i, bool go, float[2,6] state) =>
            (bool keep, float[2,6] next, float[2,6] slice) {
            keep = Identity(go)
            a = LeakyRelu <alpha = 0.5> (state)  next = Neg(a)  slice = Tanh(a) }> }""")

    def ignore_alpha(graph):
        for node in graph.node:
            if node.op_type == "LeakyRelu":
                del node.attribute[:]
            for attribute in node.attribute:
                ignore_alpha(attribute.g)

    backend = make_backend(edit_model=lambda submodel: ignore_alpha(submodel.graph))
    report = verifyop.search_model(backend, model, CHAIN_FEED)
    assert get_failed_nodes(report) == [["last/0/a"], ["last/1/a"]]
    assert len(get_unmatched_nodes(report)) == 2


def test_tensors_named_like_ports_and_external_weights_are_supported():
    nodes = [
        make_node("Mul", "actual_0 input_0", "input_1"),
        make_node("Split", "input_1", "left actual_1", axis=1),
        make_node("Tanh", "actual_1", "y"),
    ]
    weights = {"input_0": random_normal(2, 6, seed=1)}
    model = make_network(nodes, {"actual_0": [2, 6]}, {"y": None, "left": None}, weights)
    onnx.save(model, "external.onnx", save_as_external_data=True, size_threshold=0)
    for node in nodes:
        backend = make_backend({node.name: SCALE})
        report = verifyop.search_model(backend, "external.onnx", {"actual_0": CHAIN_FEED["x"]})
        assert get_failed_nodes(report) == [[node.name]]


def test_inputs_and_references_have_the_declared_dtypes():
    model = parse_model("""main (float16[2,6] x, int64[2] rows) => (float16[2,6] y) {
        a = Tanh(x)  b = Gather(a, rows)  y = Neg(b) }""")
    feed = CHAIN_FEED | {"rows": np.array([1, 0], np.int32)}
    report = verifyop.search_model(make_backend({"b": SCALE.astype(np.float16)}), model, feed)
    assert get_failed_nodes(report) == [["b"]]


def test_input_that_overrides_a_weight_stays_an_input():
    model = make_network([make_node("Add", "x w", "y")], {"x": [2, 6], "w": [2, 6]}, {"y": None})
    model.graph.initializer.append(numpy_helper.from_array(np.zeros((2, 6), np.float32), "w"))
    assert verifyop.search_model(make_backend(), model, CHAIN_FEED)
    assert verifyop.search_model(make_backend(), model, CHAIN_FEED | {"w": random_normal(2, 6)})


def test_check_model_takes_arrays_and_reports_like_the_command():
    model, dumps = make_classifier(), dump_tensors(make_classifier())
    report = verifyop.check_model(model, FEED, dumps, expected={"logits:0": dumps["logits:0"]})
    assert (bool(report), report.runs, report.json["conversion"]) == (True, None, "MATCH")
    report = verifyop.check_model(model, FEED, dumps | {"logits:0": dumps["logits:0"] * SCALE})
    assert (report.verdict, report.first_wrong.op) == ("MISMATCH", "Gemm")
    assert 'node "logits:0 node"' in str(report)
    with pytest.raises(verifyop.NotCheckedError, match='nothing gives the input "in:0"'):
        verifyop.check_model(model, {}, {"logits:0": dumps["logits:0"]})
    with pytest.raises(verifyop.NotCheckedError, match="--no-such-flag"):
        verifyop.check_model(model, FEED, dumps, no_such_flag=True)


def test_keyboard_interrupt_in_callback_propagates_and_saves_the_fault():
    backends = iter([make_backend({"t5 node": SCALE})] * 2)

    def interrupt_third_run(trial):
        if backend := next(backends, None):
            return backend(trial)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        verifyop.search_model(interrupt_third_run, make_chain(40), CHAIN_FEED)
    assert get_verdicts("verifyop-failures") == ["MISMATCH"]


def test_quantized_tflite_model_is_searched_with_a_callback_for_single_operators():
    builder, x = TfliteBuilder(), np.arange(-24, 24, dtype=np.int8).reshape(4, 12)
    tensor = builder.add_input("x", x, scale=0.5)
    for name, scale in {"a": 1.0, "b": 2.0, "c": 4.0}.items():
        output = builder.add_tensor(name, x, scale=scale, zero_point=3)
        tensor = builder.add_operator("ADD", [tensor, tensor], output, "AddOptions")

    def add_with_wrong_zero_point(trial):
        if trial.op.name != "ADD":
            raise verifyop.DeclinedError
        assert len(read_tflite(trial.model_path)["subgraphs"][0]["operators"]) == 1
        (x,) = trial.feeds.values()
        zero_point = 0 if trial.node_names == ["b"] else trial.output_quantization[0].zero_points[0]
        trial.outputs[0][...] = x - trial.input_quantization[0].zero_points[0] + zero_point

    report = verifyop.search_model(add_with_wrong_zero_point, builder.write(), {"x": x})
    assert get_node_verdicts(report.json) == {"a": "MATCH", "b": "MISMATCH", "c": "MATCH"}
    assert (report.first_wrong.saved_to / "model.tflite").exists()
