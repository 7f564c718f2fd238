"""The verdicts of `verifyop model`."""

import socket
import urllib.request
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import run_check, run_cli
from devices import FAULTS, inject_fault, override_tensor, quantize, run_model
from networks import (
    FEED,
    dump_tensors,
    get_node_outputs,
    get_node_verdicts,
    make_classifier,
    make_deep_network,
    make_network,
    make_node,
    random_normal,
    run_model_command,
)
from onnx import helper, numpy_helper
from servers import start_server

FLOAT_TENSORS = [
    "/stem/conv",
    "/stem/relu",
    "block::conv",
    "block::sum",
    "pool.1",
    "flat",
    "logits:0",
]


def test_correct_run_matches_at_every_node():
    report = run_model_command(make_classifier(), dump_tensors(make_classifier()))
    assert (report["status"], report["verdict"], report["first_wrong"]) == (0, "MATCH", None)
    assert list(get_node_verdicts(report).values()) == ["MATCH"] * 10


@pytest.mark.parametrize("tensor", FLOAT_TENSORS)
def test_fault_is_attributed_only_to_its_node(tensor):
    wrong = inject_fault(dump_tensors(make_classifier())[tensor], FLOAT_TENSORS.index(tensor))
    report = run_model_command(
        make_classifier(),
        dump_tensors(override_tensor(make_classifier(), tensor, wrong), FLOAT_TENSORS),
    )
    assert (report["status"], report["runtime"]) == (1, "MISMATCH")
    assert [failure["node"] for failure in report["failures"]] == [f"{tensor} node"]


def test_fault_in_fused_subgraph_is_diagnosed_saved_and_plotted():
    device = make_classifier()
    flipped = random_normal(8, 8, 3, 3)[:, :, ::-1, ::-1]
    device.graph.initializer[2].CopyFrom(numpy_helper.from_array(flipped, "w2"))
    dumps = dump_tensors(device, ["/stem/relu", "block::sum"])
    report = run_model_command(
        make_classifier(), dumps, "--save-failures", "saved", "--html", "report.html"
    )
    first = report["first_wrong"]
    assert first["nodes"] == ["block::conv node", "block::sum node"]
    assert '"w2" (W of node "block::conv node")' in first["result"]["findings"][0]["summary"]
    assert (
        get_node_verdicts(report)["flat_shape"]
        == get_node_verdicts(report)["/stem/conv"]
        == "MATCH"
    )
    assert run_check("saved")[0]["findings"] == first["result"]["findings"]
    assert Path(first["result"]["saved_to"], "reference_0.npy").exists()
    assert "Reference, worst channels" in Path("report.html").read_text()


@pytest.mark.parametrize("layers", [1, 2, 3, 5, 14])
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_fault_inside_subgraph_never_matches(layers, precision):
    model = make_deep_network(layers)
    correct = dump_tensors(model)
    model_verdict = run_model_command(model, dump_tensors(model, []), "--precision", precision)[
        "verdict"
    ]
    assert model_verdict == "MATCH"
    for fault_index in range(
        precision == "f16", len(FAULTS)
    ):  # f16 rounding can hide the 2% fault.
        tensor = f"r{fault_index % layers}" if layers > 1 else "c0"
        device = override_tensor(
            model, tensor, inject_fault(np.maximum(correct[tensor], 0), fault_index)
        )
        assert (
            run_model_command(None, dump_tensors(device, []), "--precision", precision)["verdict"]
            != "MATCH"
        )


def test_f16_device_matches_only_at_f16_precision():
    half = onnx.TensorProto.FLOAT16
    device = make_classifier()
    for weight in device.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT:
            value = numpy_helper.to_array(weight).astype(np.float16)
            weight.CopyFrom(numpy_helper.from_array(value, weight.name))
    for value_info in [*device.graph.input, *device.graph.output]:
        value_info.type.tensor_type.elem_type = half
    dumps = dump_tensors(device, FLOAT_TENSORS, {"in:0": FEED["in:0"].astype(np.float16)})
    assert run_model_command(device, dumps)["verdict"] == "MATCH"
    widened = {name: value.astype(np.float32) for name, value in dumps.items()} | FEED
    assert run_model_command(make_classifier(), widened)["verdict"] == "IMPRECISE"
    assert run_model_command(make_classifier(), widened, "--precision", "f16")["verdict"] == "MATCH"


def test_unsupported_nodes_are_listed_and_successors_are_checked():
    nodes = [
        make_node("Scaler", "in:0", "noise", domain="ai.onnx.ml", offset=[1.0], scale=[2.0]),
        make_node("Add", "in:0 noise", "noisy"),
        make_node("Relu", "noisy", "relu"),
        make_node("Binarizer", "relu", "chosen", domain="ai.onnx.ml"),
        make_node("Abs", "chosen", "y"),
    ]
    model = make_network(nodes, {"in:0": None}, {"y": None})
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    dumps = dump_tensors(model)
    report = run_model_command(model, dumps)
    assert (report["status"], report["verdict"]) == (1, "INCONCLUSIVE")
    assert list(get_node_verdicts(report).values()) == [
        "UNSUPPORTED",
        "MATCH",
        "MATCH",
        "UNSUPPORTED",
        "MATCH",
    ]
    del dumps["noise"], dumps["relu"]
    node_verdicts = get_node_verdicts(run_model_command(model, dumps))
    assert (node_verdicts["noisy"], node_verdicts["relu"], node_verdicts["y"]) == (
        "NOT_JUDGED",
        "NOT_JUDGED",
        "MATCH",
    )


@pytest.mark.parametrize("opset", [9, 11, 17])
def test_dropout_size_and_cast_nodes_are_checked(opset):
    nodes = [make_node("Dropout", "in:0", "kept mask"), make_node("Size", "kept", "size")]
    to_float = (
        make_node("Cast", "size", "count", to=1)
        if opset < 15
        else make_node("CastLike", "size kept", "count")
    )
    model = make_network(
        [*nodes, to_float, make_node("Div", "kept count", "y")],
        {"in:0": None},
        {"y": None},
        opset=opset,
    )
    assert (
        run_model_command(model, dump_tensors(model))["status"]
        == run_model_command(model, dump_tensors(model, []))["status"]
        == 0
    )
    dumps = dump_tensors(model) | {"kept": FEED["in:0"] * 2}
    assert run_model_command(model, dumps)["first_wrong"]["op"] == "Dropout"


def test_missing_output_dumps_do_not_pass():
    report = run_model_command(make_classifier(), FEED)
    assert (report["status"], report["verdict"]) == (1, "NOT_JUDGED")
    dumps = dump_tensors(make_classifier(), ["shape"])
    del dumps["logits:0"]
    report = run_model_command(None, dumps)
    assert (report["status"], report["missing_outputs"]) == (1, ["logits:0"])
    assert [name for name, verdict in get_node_verdicts(report).items() if verdict == "MATCH"] == [
        "shape"
    ]


def test_wrong_dump_shape_is_mismatch_not_error():
    dumps = dump_tensors(make_classifier())
    dumps["block::conv"] = dumps["block::conv"][..., :7]
    report = run_model_command(make_classifier(), dumps)
    assert (report["status"], report["first_wrong"]["node"]) == (1, "block::conv node")
    assert report["first_wrong"]["result"]["findings"][0]["kind"] == "SHAPE"


def make_quantized_model(form):
    onnx.save(make_deep_network(3), "float.onnx")
    quantize(Path("float.onnx"), Path("model.onnx"), FEED, form)
    assert run_cli("expose", "model.onnx", "exposed.onnx").returncode == 0
    return onnx.load("model.onnx"), FEED | run_model(onnx.load("exposed.onnx"), FEED)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_quantized_group_tolerates_exactly_one_step(form):
    model, dumps = make_quantized_model(form)
    assert {value.dtype.name for value in list(dumps.values())[2:]} == {"uint8"}
    assert run_model_command(model, dumps)["verdict"] == "MATCH"
    name = next(name for name in dumps if name.startswith(("r1", "c1")))
    for steps, verdict in [(1, "MATCH"), (2, "MISMATCH")]:
        perturbed = dumps[name].copy()
        perturbed.flat[np.flatnonzero(perturbed > 9)[::5]] -= steps
        report = run_model_command(
            model, dump_tensors(override_tensor(model, name, perturbed), list(dumps)[1:])
        )
        assert report["verdict"] == verdict
    assert "c1 node" in report["first_wrong"]["node"]
    assert run_model_command(model, dump_tensors(model, []))["verdict"] == "MATCH"


def test_quantized_dumps_are_accepted_under_alias_names():
    model, _ = make_quantized_model("QDQ")
    all_dumps = dump_tensors(model, fuse=False)
    assert run_model_command(model, all_dumps)["verdict"] == "MATCH"
    real, integers, rounded = "r1", "r1_QuantizeLinear_Output", "r1_DequantizeLinear_Output"
    others = {k: v for k, v in all_dumps.items() if k not in (real, integers, rounded)}
    for name, value_name in [(real, integers), (real, rounded), (integers, rounded)]:
        assert (
            run_model_command(model, others | {name: all_dumps[value_name]})["verdict"] == "MATCH"
        )
        assert (
            run_model_command(model, others | {name: np.roll(all_dumps[value_name], 1)})["verdict"]
            == "MISMATCH"
        )
    assert (
        run_model_command(model, others | {real: all_dumps[real] * np.float32(1.002)})["verdict"]
        != "MATCH"
    )


def test_node_that_overflows_f16_fails_the_model():
    nodes = [make_node("Mul", "x x", "square"), make_node("Reciprocal", "square", "y")]
    model = make_network(nodes, {"x": None}, {"y": None})
    x = np.array([3, 300], np.float32)
    square = np.array([9, np.inf], np.float16)
    report = run_model_command(model, {"x": x, "square": square, "y": 1 / square})
    assert (report["status"], report["verdict"]) == (1, "MISMATCH")
    assert "square" in report["first_wrong"]["node"]
    assert report["first_wrong"]["result"]["findings"][0]["kind"] == "RANGE"


def test_expose_adds_selected_tensors_as_outputs():
    onnx.save(make_classifier(), "model.onnx")
    assert "can change fusion" in run_cli("expose", "model.onnx", "all.onnx").stdout
    assert sorted(run_model(onnx.load("all.onnx"), FEED)) == sorted(
        get_node_outputs(make_classifier())
    )
    run_cli("expose", "model.onnx", "some.onnx", "--only", "Conv", "--only", "pool*")
    some = run_model(onnx.load("some.onnx"), FEED)
    assert list(some) == ["logits:0", "/stem/conv", "block::conv", "pool.1"]
    assert "would replace" in run_cli("expose", "model.onnx", "./model.onnx").stderr
    assert "Cnov" in run_cli("expose", "model.onnx", "some.onnx", "--only", "Cnov").stderr


@pytest.mark.parametrize("dumped", ["real", "real and integers"])
def test_only_reported_checks_count_toward_alerts(dumped):
    scale = np.float32(0.05)
    nodes = [
        make_node("Tanh", "in:0", "real"),
        make_node("QuantizeLinear", "real scale zero", "integers"),
        make_node("DequantizeLinear", "integers scale zero", "y"),
    ]
    model = make_network(nodes, {"in:0": None}, {"y": None}, {"scale": scale, "zero": np.int8(0)})
    real = np.tanh(FEED["in:0"])
    integers = np.rint(real / scale).astype(np.int8)
    if dumped == "real":  # A tool wrote the group's result under the operator's name.
        dumps = {"real": integers * scale, "y": integers * scale}
    else:  # A fixed-point kernel is one step away from quantizing the dumped floats.
        integers.flat[0] += 1 if real.flat[0] / scale > integers.flat[0] else -1
        dumps = {"real": real, "integers": integers, "y": integers * scale}

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        metrics_address = f"127.0.0.1:{probe.getsockname()[1]}"

    def count_failures():
        with urllib.request.urlopen(f"http://{metrics_address}/metrics") as response:
            lines = response.read().decode().splitlines()
        return sum(
            float(line.split()[-1])
            for line in lines
            if line.startswith("verifyop_verifications_total")
            and 'purpose="test"' in line
            and 'verdict="MATCH"' not in line
        )

    with start_server(metrics_address=metrics_address) as address:
        assert run_model_command(model, FEED | dumps, "--server", address)["status"] == 0
        assert count_failures() == 0
        dumps["real"] = np.roll(dumps["real"], 1)
        report = run_model_command(model, FEED | dumps, "--server", address)
        assert count_failures() == len(report["failures"]) > 0


def test_dump_that_was_rejected_does_not_pass_through_other_output():
    nodes = [make_node("Split", "in:0", "left right", axis=2), make_node("Neg", "right", "y")]
    model = make_network(nodes, {"in:0": None}, {"y": None})
    dumps = dump_tensors(model, ["left"])
    assert run_model_command(model, dumps)["status"] == 0
    np.save("left.npy", dumps.pop("left"))
    invalid_dump = 'left={"file": "left.npy", "quantization": {"scales": [1]}}'
    report = run_model_command(model, dumps, invalid_dump)
    assert (report["status"], get_node_verdicts(report)["y"]) == (1, "MATCH")
