"""`verifyop model --simulate` predicts a model's error without a device."""

import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import run_cli
from devices import run_model
from networks import (
    FEED,
    make_classifier,
    make_deep_network,
    make_network,
    make_node,
    random_normal,
    run_model_command,
)
from onnx import helper
from servers import start_server

X = random_normal(16, 64) * 8


def simulate(model, feed, *flags, precision="f16"):
    return run_model_command(model, "--input", feed, "--simulate", precision, *flags)


def get_names(entries):
    return [entry["node"].removesuffix(" node") for entry in entries]


def get_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def make_chain(nodes, weights=None, opset=17):
    return make_network(nodes, {"x": None}, {"y": None}, weights, opset)


def make_rms_norm():
    nodes = [
        make_node("Pow", "x two", "square"),
        make_node("Identity", "square", "copy"),
        make_node("Transpose", "copy", "columns"),
        make_node("ReduceMean", "columns", "mean", axes=[0]),
        make_node("Sqrt", "mean", "root"),
        make_node("Transpose", "root", "rms"),
        make_node("Div", "x rms", "normalized"),
        make_node("MatMul", "normalized w", "y"),
    ]
    return make_chain(nodes, {"two": np.float32(2), "w": random_normal(64, 64)})


def test_prediction_is_close_to_the_error_of_rounded_layers():
    weights = [random_normal(64, 64, seed=i) * 1.5 for i in range(6)]
    nodes, exact, rounded = [], X.astype(np.float64), X.astype(np.float16)
    for i, w in enumerate(weights):
        nodes.append(make_node("MatMul", f"{f'r{i - 1}' if i else 'x'} w{i}", f"m{i}"))
        nodes.append(make_node("Relu", f"m{i}", f"r{i}" if i < 5 else "y"))
        exact = np.maximum(exact @ w, 0)
        product = rounded.astype(np.float32) @ w.astype(np.float16).astype(np.float32)
        rounded = np.maximum(product.astype(np.float16), 0)
    model = make_chain(nodes, {f"w{i}": w for i, w in enumerate(weights)})
    report = simulate(model, {"x": X}, {"y": rounded}, precision="f16_acc32")
    measured = get_relative_error(rounded, exact)
    assert (report["status"], report["first_overflow"], report["keep_f32"]) == (0, None, None)
    assert measured / 1.5 < report["relative_error"] < measured * 1.5
    assert report["outputs"][0]["device_relative_error"] == pytest.approx(measured, rel=0.01)


def test_f32_convolution_has_the_error_of_direct_summation():
    x, w = random_normal(1, 16, 12, 12), random_normal(8, 16, 3, 3, seed=1)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
    exact = np.einsum("nchwij,kcij->nkhw", windows.astype(np.float64), w)
    model = make_chain([make_node("Conv", "x w", "y")], {"w": w})
    measured = get_relative_error(run_model(model, {"x": x})["y"], exact)
    predicted = simulate(model, {"x": x}, precision="f32")["relative_error"]
    assert measured / 3 < predicted < measured * 3


@pytest.mark.parametrize("scale", [1, 1000])
def test_nodes_before_a_shape_that_depends_on_data_are_simulated(scale):
    nodes = [
        make_node("Mul", "x x", "square"),
        make_node("ReduceMax", "square", "peak", keepdims=0),
        make_node("Log", "peak", "duration"),
        make_node("Cast", "duration", "length", to=onnx.TensorProto.INT64),
        make_node("Range", "zero length one", "positions"),
        make_node("Gather", "x positions", "rows", axis=1),
        make_node("Tanh", "rows", "y"),
    ]
    model = make_chain(nodes, {"zero": np.int64(0), "one": np.int64(1)})
    report = simulate(model, {"x": X * scale})
    assert [output["name"] for output in report["outputs"]] == ["y", "duration"]
    assert report["status"] == (scale > 1)
    assert get_names(filter(None, [report["first_overflow"]])) == ["square"] * (scale > 1)


def test_error_grows_with_the_roundoff_of_the_precision():
    errors = [
        simulate(make_classifier(), FEED, precision=precision)["relative_error"]
        for precision in ("f64", "f32", "tf32", "f16", "bf16")
    ]
    assert errors == sorted(errors)
    assert errors[0] < 1e-13 < errors[1] < 1e-4 < errors[2]


def test_overflow_is_named_and_cured_by_the_proposed_nodes():
    x = X.copy()
    x[3, 5] = 4000
    report = simulate(make_rms_norm(), {"x": x})
    assert (report["status"], report["first_overflow"]["node"]) == (1, "square node")
    assert report["first_overflow"]["overflow_peak"] == 4000**2
    # The overflow zeroes one row in 16.
    assert 0.15 < report["relative_error"] < 0.35
    proposal = report["keep_f32"]
    assert proposal["nodes"] == [f"{name} node" for name in ("square", "columns", "mean", "root")]

    flags = [word for name in proposal["nodes"] for word in ("--keep-f32", name)]
    cured = simulate(None, {"x": x}, *flags)
    assert (cured["status"], cured["first_overflow"]) == (0, None)
    assert cured["relative_error"] == pytest.approx(proposal["relative_error"])
    assert simulate(None, {"x": x}, "--keep-f32", "Pow")["first_overflow"]["node"] == "mean node"
    assert simulate(None, {"x": x}, precision="bf16")["first_overflow"] is None


def test_squares_inside_a_norm_overflow_only_with_f16_sums():
    norm = make_node("LayerNormalization", "x scale", "y")
    model = make_chain([norm], {"scale": np.ones(64, np.float32)})
    assert simulate(model, {"x": 300 * X})["first_overflow"]["op"] == "LayerNormalization"
    assert simulate(None, {"x": 300 * X}, precision="f16_acc32")["status"] == 0


def test_masks_and_open_bounds_do_not_overflow():
    limits = np.finfo(np.float32)
    nodes = [
        make_node("Clip", "x low high", "clipped"),
        make_node("Add", "clipped mask", "masked"),
        make_node("Softmax", "masked", "y"),
    ]
    mask = np.where(np.arange(64) < 40, 0, limits.min).astype(np.float32)
    report = simulate(
        make_chain(nodes, {"low": limits.min, "high": limits.max, "mask": mask}), {"x": X}
    )
    assert (report["status"], report["first_overflow"]) == (0, None)


def test_cast_that_overflows_in_the_reference_too_is_reported():
    nodes = [
        make_node("Cast", "x", "half", to=onnx.TensorProto.FLOAT16),
        make_node("Tanh", "half", "t"),
        make_node("Cast", "t", "y", to=onnx.TensorProto.FLOAT),
    ]
    report = simulate(make_chain(nodes), {"x": 1e5 * X})
    assert (report["status"], report["first_overflow"]["node"]) == (1, "half node")


def test_flush_is_named_only_where_it_changes_a_result():
    nodes = [
        make_node("Add", "x epsilon", "shifted"),
        make_node("Mul", "shifted small", "tiny"),
        make_node("Mul", "tiny large", "y"),
    ]
    weights = {"epsilon": np.float32(1e-12), "small": np.float32(1e-4), "large": np.float32(1e4)}
    report = simulate(make_chain(nodes, weights), {"x": X})
    assert (report["status"], report["first_flush"]["node"]) == (1, "tiny node")
    assert simulate(None, {"x": X}, precision="bf16")["first_flush"] is None


@pytest.mark.parametrize("layer", [0, 23, 59])
def test_cancellation_is_found_among_many_nodes(layer):
    """Each layer adds and subtracts an offset, which is large in one layer."""
    nodes, weights = [], {}
    for i in range(60):
        nodes.append(make_node("Add", f"{f'd{i - 1}' if i else 'x'} c{i}", f"s{i}"))
        nodes.append(make_node("Sub", f"s{i} c{i}", f"d{i}" if i < 59 else "y"))
        weights[f"c{i}"] = np.float32(500 if i == layer else 0.1 + i / 100)
    report = simulate(make_chain(nodes, weights), {"x": X[:4]})
    pair = {f"s{layer}", f"d{layer}" if layer < 59 else "y"}
    assert set(get_names(report["contributors"][:2])) == pair
    assert {name.removesuffix(" node") for name in report["keep_f32"]["nodes"]} == pair
    assert report["keep_f32"]["relative_error"] < 0.01 < report["relative_error"]


@pytest.mark.parametrize("goal", [1e-3, 1e-5])
def test_proposal_meets_the_stated_goal(goal):
    report = simulate(make_deep_network(4), FEED, "--error-goal", str(goal))
    assert (report["status"], report["error_goal"]) == (1, goal)
    assert report["keep_f32"]["relative_error"] <= goal < report["relative_error"]


def test_output_that_cannot_be_simulated_does_not_pass():
    nodes = [
        make_node("Tanh", "x", "t"),
        make_node("RandomNormalLike", "x", "noise"),
        make_node("Add", "t noise", "y"),
    ]
    model = make_network(nodes, {"x": None}, {"t": None, "y": None})
    report = simulate(model, {"x": X})
    assert (report["status"], report["passed"]) == (2, False)
    assert [output["name"] for output in report["unpredicted_outputs"]] == ["y"]
    assert simulate(None, {"x": X}, {"noise": X})["status"] == 0


def test_indices_count_the_elements_that_differ():
    model = make_chain([make_node("ArgMax", "x", "y", axis=1)])
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.INT64, None))
    x = np.array([[1, 1.0001], [1, 2], [2, 1], [3, 4]], np.float32)
    assert run_model(model, {"x": x})["y"][0] == 1
    assert simulate(model, {"x": x})["relative_error"] == 0.25


def test_reports_show_the_prediction():
    onnx.save(make_rms_norm(), "model.onnx")
    np.save("x.npy", 1000 * X)
    flags = ["--simulate", "f16", "--junit", "junit.xml", "--report", "report.html"]
    process = run_cli("model", "model.onnx", "--input", "x.npy", *flags)
    assert process.returncode == 1
    assert 'First overflow\n  node "square node"  Pow' in process.stdout
    assert "overflows in f16" in ET.parse("junit.xml").find(".//failure").get("message")
    assert "Overflows. Keep in f32." in Path("report.html").read_text()


def test_bad_requests_are_rejected():
    assert "matches no" in simulate(make_rms_norm(), {"x": X}, "--keep-f32", "Pwo")["error"]
    assert "has NaN" in simulate(None, {"x": 0 * X})["error"]
    for flags in ["--simulate f17", "--simulate f16 --error-goal 0", "--error-goal 0.1"]:
        assert run_cli("model", "model.onnx", "--input", "1.npz", *flags.split()).returncode == 2


def test_admission_counts_every_simulated_run():
    model = make_rms_norm()
    with start_server("--max-operations", "1e6") as address:
        dumps = {"x": X} | run_model(model, {"x": X})
        assert run_model_command(model, dumps, "--server", address)["status"] == 0
        assert "--max-operations" in simulate(None, {"x": X}, "--server", address)["error"]
