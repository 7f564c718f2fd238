"""`verifyop model` and `verifyop expose` on .tflite files."""

from pathlib import Path

import numpy as np
import pytest
from conftest import run_cli
from networks import get_node_verdicts, run_model_file, write_dump_directory
from tflite_models import SCHEMA, TfliteBuilder, read_tflite

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2, 8)).astype("f4")
W = RNG.normal(size=(4, 8)).astype("f2").astype("f4")
Y = X @ W.T


def add_product(builder, weight, y=Y):
    x = builder.add_input("x", X)
    return builder.add_operator("FULLY_CONNECTED", [x, weight, -1], builder.add_tensor("y", y))


def make_float_model():
    """Has f16 weights, and a convolution with unequal strides and a fused activation."""
    builder = TfliteBuilder()
    x = RNG.normal(size=(1, 4, 6, 8)).astype("f4")
    w = W.reshape(4, 1, 1, 8)
    tensors = {"x": x, "conv;relu6": np.clip(x[:, ::2, ::3] @ W.T, 0, 6)}
    tensors["y:0"] = tensors["conv;relu6"].mean((1, 2))
    stored = builder.add_tensor("w16", w.astype("f2"), constant=True)
    weight = builder.add_operator("DEQUANTIZE", [stored], builder.add_tensor("w", w))
    conv = builder.add_operator(
        "CONV_2D",
        [builder.add_input("x", x, shape_signature=[-1, 4, 6, 8]), weight],
        builder.add_tensor("conv;relu6", tensors["conv;relu6"]),
        "Conv2DOptions",
        stride_h=2,
        stride_w=3,
        padding="VALID",
        fused_activation_function="RELU6",
    )
    axes = builder.add_tensor("axes", np.int32([1, 2]), constant=True)
    builder.add_operator("MEAN", [conv, axes], builder.add_tensor("y:0", tensors["y:0"]))
    return builder.write(), tensors


def test_correct_run_matches_and_a_fault_is_attributed_to_its_node():
    model, tensors = make_float_model()
    report = run_model_file(model, tensors)
    assert get_node_verdicts(report) == dict.fromkeys(["w", "conv;relu6", "y:0"], "MATCH")
    tensors["y:0"] = tensors["conv;relu6"].sum((1, 2))
    assert [failure["node"] for failure in run_model_file(model, tensors)["failures"]] == ["y:0"]


def test_f16_weights_do_not_permit_f16_arithmetic():
    model, tensors = make_float_model()
    rounded = tensors["y:0"].astype("f2").astype("f4")
    assert run_model_file(model, {"x": tensors["x"], "y:0": rounded})["verdict"] == "IMPRECISE"


@pytest.mark.parametrize("dtype", ["i1", "i2"])
@pytest.mark.parametrize("form", ["integers", "raw", "dequantized", "dequantized raw"])
def test_quantized_dumps_take_the_declared_quantization(dtype, form):
    x, w = RNG.integers(-99, 99, (2, 8)).astype(dtype), RNG.integers(-99, 99, (4, 8)).astype("i1")
    weight_scales, zero_point = np.float32([1, 2, 3, 4]) / 512, 5 if dtype == "i1" else 0
    real = (x - float(zero_point)) / 8 @ (w * weight_scales[:, None]).T
    y = np.round(real * 2).clip(-128, 127).astype(dtype)
    z = np.round(y / 3).astype("i1")
    builder = TfliteBuilder()
    inputs = [
        builder.add_input("x", x, scale=1 / 8, zero_point=zero_point),
        builder.add_tensor("w", w, constant=True, scale=weight_scales),
    ]
    product = builder.add_operator("FULLY_CONNECTED", inputs, builder.add_tensor("y", y, scale=0.5))
    builder.add_operator("QUANTIZE", [product], builder.add_tensor("z", z, scale=1.5))
    model = builder.write()

    def check(product_values, directory):
        tensors = {"x": x, "y": product_values, "z": z}
        if "dequantized" in form:
            tensors |= {"y": product_values * np.float32(0.5), "z": z * np.float32(1.5)}
        suffix = ".raw" if "raw" in form else ".npy"
        return run_model_file(model, write_dump_directory(tensors, suffix, directory))

    assert get_node_verdicts(check(y, "correct")) == {"y": "MATCH", "z": "MATCH"}
    assert check(np.roll(y, 1), "wrong")["first_wrong"]["node"] == "y"


def test_blockwise_int4_weights_are_dequantized():
    codes = RNG.integers(-8, 8, (4, 8)).astype("i1")
    scales = RNG.uniform(0.1, 1, (4, 2)).astype("f2")
    builder = TfliteBuilder()
    details = {"scales": builder.add_tensor("s", scales, constant=True), "zero_points": -1}
    weight = builder.add_tensor(
        "w",
        (codes[:, ::2] & 15) | (codes[:, 1::2] << 4),
        constant=True,
        type="INT4",
        shape=[4, 8],
        quantization={
            "details_type": "BlockwiseQuantization",
            "details": details | {"block_size": 4},
        },
    )
    add_product(builder, weight)
    model, weights = builder.write(), codes * scales.astype("f4").repeat(4, 1)
    assert run_model_file(model, {"x": X, "y": X @ weights.T})["verdict"] == "MATCH"
    assert run_model_file(model, {"x": X, "y": X @ (codes * W).T})["verdict"] == "MISMATCH"


@pytest.mark.parametrize("has_densify", [False, True])
def test_sparse_weights_are_expanded(has_densify):
    dense = np.where(W > 0, W, 0)
    segments = np.cumsum([0, *(dense != 0).sum(1)])
    columns = {"format": "SPARSE_CSR"}
    for field, values in (("array_segments", segments), ("array_indices", dense.nonzero()[1])):
        columns |= {f"{field}_type": "Uint8Vector", field: {"values": values.tolist()}}
    sparsity = {"traversal_order": [0, 1], "dim_metadata": [{"dense_size": 4}, columns]}
    builder = TfliteBuilder()
    weight = builder.add_tensor(
        "stored", dense[dense != 0], constant=True, shape=[4, 8], sparsity=sparsity
    )
    if has_densify:
        weight = builder.add_operator("DENSIFY", [weight], builder.add_tensor("w", dense))
    add_product(builder, weight)
    assert run_model_file(builder.write(), {"x": X, "y": X @ dense.T})["verdict"] == "MATCH"


def test_weights_after_the_flatbuffer_are_read():
    builder = TfliteBuilder()
    builder.model["buffers"].append({"offset": 4096, "size": W.nbytes})
    add_product(builder, builder.add_tensor("w", W, buffer=1))
    model = Path(builder.write())
    model.write_bytes(model.read_bytes().ljust(4096, b"\0") + W.tobytes())
    assert run_model_file(model, {"x": X, "y": Y})["verdict"] == "MATCH"
    model.write_bytes(model.read_bytes()[:-1])
    assert "too few for 128 at offset 4096" in run_model_file(model, {"x": X})["error"]


@pytest.mark.parametrize("location", ["weights.bin", "../weights.bin"])
def test_external_weights_must_be_in_the_model_directory(location):
    builder = TfliteBuilder()
    builder.model["external_buffer_groups"] = [{"name": location}]
    builder.model["external_buffers"] = [{"id": 7, "offset": 3, "length": W.nbytes}]
    add_product(builder, builder.add_tensor("w", W, external_buffer=7))
    Path("weights.bin").write_bytes(b"pad" + W.tobytes())
    report = run_model_file(builder.write(), {"x": X, "y": Y})
    if location == "weights.bin":
        assert report["verdict"] == "MATCH"
    else:
        assert "must lie in the model's directory" in report["error"]


def test_node_after_a_custom_operator_is_checked_and_names_are_made_unique():
    builder = TfliteBuilder()
    custom = builder.add_operator(
        "CUSTOM", [builder.add_input("", X)], builder.add_tensor("t", X), custom_code="Warp"
    )
    builder.add_operator("CAST", [custom], builder.add_tensor("t", X.astype("i4")), "CastOptions")
    report = run_model_file(builder.write(), {"#0": X, "t#1": 5 * X, "t#2": (5 * X).astype("i4")})
    assert get_node_verdicts(report) == {"t#1": "UNSUPPORTED", "t#2": "MATCH"}
    assert report["nodes"][0]["reason"] == "Warp is a custom operator"


def test_option_from_a_newer_schema_is_not_ignored():
    newer_schema = SCHEMA.read_text().replace("{ beta: float; }", "{ beta: float; axis: int; }")
    Path("newer.fbs").write_text(newer_schema)
    builder = TfliteBuilder()
    inputs, y = [builder.add_input("x", X)], np.exp(X) / np.exp(X).sum(1, keepdims=True)
    builder.add_operator("SOFTMAX", inputs, builder.add_tensor("y", y), "SoftmaxOptions", beta=1)
    assert run_model_file(builder.write("newer.fbs"), {"x": X, "y": y})["verdict"] == "MATCH"
    builder.graph["operators"][0]["builtin_options"]["axis"] = 1
    report = run_model_file(builder.write("newer.fbs"), {"x": X, "y": y})
    assert get_node_verdicts(report) == {"y": "UNSUPPORTED"}


def test_variable_starts_at_zero_unless_it_is_an_input():
    builder = TfliteBuilder()
    constants = {"w": W, "recurrent": np.eye(4, dtype="f4"), "bias": np.zeros(4, "f4")}
    inputs = [builder.add_tensor(name, value, constant=True) for name, value in constants.items()]
    inputs = [builder.add_input("x", X), *inputs, builder.add_tensor("state", Y, is_variable=True)]
    builder.add_operator("RNN", inputs, builder.add_tensor("y", Y), "RNNOptions")
    model = builder.write()
    # A dump of the variable holds the state after the run.
    assert run_model_file(model, {"x": X, "y": Y, "state": Y})["verdict"] == "MATCH"
    second_run = run_model_file(model, {"x": X, "y": 2 * Y}, "--input", {"state": Y})
    assert second_run["verdict"] == "MATCH"


def test_expose_appends_outputs_and_overwrites_only_its_own_copy():
    model, _ = make_float_model()
    original = read_tflite(model)
    for _ in range(2):
        assert run_cli("expose", model, "copy.tflite").returncode == 0
    copy = read_tflite("copy.tflite")
    graph = copy["subgraphs"][0]
    assert [graph["tensors"][i]["name"] for i in graph["outputs"]] == ["y:0", "conv;relu6"]
    graph["outputs"].pop()
    assert copy == original
    assert "is not overwritten" in run_cli("expose", model, model).stderr


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [("inputs", [9], "tensor index 9 is out of range"), ("opcode_index", 3, "opcode_index 3")],
)
def test_index_out_of_range_is_an_error(field, value, message):
    builder = TfliteBuilder()
    add_product(builder, builder.add_tensor("w", W, constant=True))
    builder.graph["operators"][0][field] = value
    report = run_model_file(builder.write(), {"x": X})
    assert report["status"] == 2
    assert report["error"].startswith(f"model.tflite: {message}")


def test_mean_may_round_its_zero_point_and_then_its_ties_up():
    x = np.random.default_rng(1).integers(-128, 0, (1, 2, 2, 288)).astype("i1")
    ratio = 132.52 / 128
    builder = TfliteBuilder()
    inputs = [
        builder.add_input("x", x, scale=ratio, zero_point=-128),
        builder.add_tensor("axes", np.int32([1, 2]), constant=True),
    ]
    sums = np.round(x.sum((1, 2)) * ratio / 2)
    y = (np.floor(sums / 2 + 0.5) + 133 - 100).astype("i1")
    builder.add_operator("MEAN", inputs, builder.add_tensor("y", y, scale=1, zero_point=-100))
    assert run_model_file(builder.write(), {"x": x, "y": y})["verdict"] == "MATCH"
    assert run_model_file("model.tflite", {"x": x, "y": y + 1})["verdict"] == "MISMATCH"


def test_dynamic_range_convolution_may_round_a_flat_channel_in_one_direction():
    rng = np.random.default_rng(2)
    x, w = rng.random((1, 16, 16, 8), "f4"), rng.integers(-127, 128, (8, 8)).astype("i1")
    x[..., 0], x[..., 1] = 1, 20.4 / 255
    builder = TfliteBuilder()
    weight = builder.add_tensor("w", w.reshape(8, 1, 1, 8), constant=True, scale=1 / 128)
    y = (np.round(x * 255) / 255 @ w.T / 128).astype("f4")
    inputs, output = [builder.add_input("x", x), weight], builder.add_tensor("y", y)
    builder.add_operator("CONV_2D", inputs, output, "Conv2DOptions", stride_h=1, stride_w=1)
    assert run_model_file(builder.write(), {"x": x, "y": y})["verdict"] == "MATCH"
    assert run_model_file("model.tflite", {"x": x, "y": 0.98 * y})["verdict"] != "MATCH"


@pytest.mark.parametrize("subgraph_index", [1, 0, 2])
def test_composite_is_judged_by_its_decomposition(subgraph_index):
    builder, first = TfliteBuilder(), np.tanh(X) * X
    tensor = builder.add_input("x", X)
    for name in ("first", "second"):
        builder.add_operator("STABLEHLO_COMPOSITE", [tensor], tensor := builder.add_tensor(name, X))
        builder.graph["operators"][-1] |= {
            "builtin_options_2_type": "StableHLOCompositeOptions",
            "builtin_options_2": {"name": "gate", "decomposition_subgraph_index": subgraph_index},
        }
    builder.start_subgraph()
    argument = builder.add_input("x", X)
    gate = builder.add_operator("TANH", [argument], builder.add_tensor("gate", X))
    builder.add_operator("MUL", [gate, argument], builder.add_tensor("result", X))
    report = run_model_file(builder.write(), {"x": X, "first": first, "second": first})
    if subgraph_index != 1:
        assert ("nested" if subgraph_index == 0 else "out of range") in report["error"]
        return
    assert get_node_verdicts(report) == {
        **dict.fromkeys(["first/decomposition/gate", "first"], "MATCH"),
        **dict.fromkeys(["second/decomposition/gate", "second"], "MISMATCH"),
    }
