"""`verifyop check` on files as the real libraries write them."""

import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from conftest import get_verdicts, run_check
from models import STRIDE_IGNORED, W, X, Y, make_model, write_case
from onnx import helper, numpy_helper


def make_npy_writer(version, convert):
    def write(array):
        with open("y.npy", "wb") as file:
            np.lib.format.write_array(file, convert(array), version)

    return write


def make_text_writer(name, printer):
    return lambda array: Path(name).write_text(printer(array))


def make_printed_writer(printer, **options):
    def print_untruncated(array):
        with np.printoptions(threshold=sys.maxsize, **options):
            return printer(array)

    return make_text_writer("y.txt", print_untruncated)


def make_pb_writer(convert):
    return lambda array: Path("y.pb").write_bytes(convert(array).SerializeToString())


FORMATS = {
    "npy 2, Fortran": ("y.npy", make_npy_writer((2, 0), np.asfortranarray)),
    "npy 3, big-endian": ("y.npy", make_npy_writer((3, 0), lambda a: a.astype(">f4"))),
    "npz": ("y.npz", lambda a: np.savez("y.npz", a)),
    "npz, named": ("y.npz:0", lambda a: np.savez_compressed("y.npz", **{"x": X, "0": a})),
    "safetensors": (
        "y.safetensors:out:0",
        lambda a: safetensors.numpy.save_file({"x": X, "out:0": a}, "y.safetensors", {"k": "v"}),
    ),
    "pb, raw": ("y.pb", make_pb_writer(numpy_helper.from_array)),
    "pb, typed": ("y.pb", make_pb_writer(lambda a: helper.make_tensor("y", 1, a.shape, a.ravel()))),
    "raw": ("y.raw:f32:2x2x12", lambda a: a.tofile("y.raw")),
    "raw, flat": ("y.BIN:float32", lambda a: a.tofile("y.BIN")),
    "raw, padded rows": (
        '{"file": "y.raw", "dtype": "f32", "shape": [2, 2, 12], "strides": [32, 16, 1]}',
        lambda a: np.pad(a, [(0, 0), (0, 0), (0, 4)], constant_values=9).tofile("y.raw"),
    ),
    "C++ loop": (
        "y.log",
        make_text_writer("y.log", lambda a: "".join(f"{v:g}," for v in a.flat) + "\nDone."),
    ),
    "printf": ("y.txt", make_text_writer("y.txt", lambda a: " ".join(f"{v:.4f}" for v in a.flat))),
    "list": ("y.txt", make_text_writer("y.txt", lambda a: str(a.tolist()))),
    "print": ("y.txt", make_printed_writer(str)),
    "repr": ("y.txt", make_printed_writer(repr)),
    "print, 3 digits": ("y.txt", make_printed_writer(str, precision=3, suppress=True)),
    "savetxt": ("y.csv", lambda a: np.savetxt("y.csv", a.reshape(4, 12), delimiter=",")),
}


@pytest.mark.parametrize("name", FORMATS)
def test_file_format_passes_correct_output_and_fails_wrong_one(name):
    flag, write = FORMATS[name]
    onnx.save(make_model(), "model.onnx")
    X.tofile("x.raw")  # The model supplies its dtype and shape.
    one_wrong = Y.copy()
    one_wrong[1, 0, 7] += 0.02
    for output, verdict in ((Y, "MATCH"), (one_wrong, "MISMATCH")):
        write(output)
        assert get_verdicts("model.onnx", "--input", "x.raw", "--actual", flag) == [verdict]


def test_flags_define_case_without_case_json():
    np.savez("in.npz", x=X, w=W, y=Y)
    flags = ["--dialect", "torch", "--op", "conv_transpose1d", "--input", "in.npz:x"]
    flags += ["--input", "in.npz:w", "--input", "none"]
    assert get_verdicts(*flags, "--attr", "stride=(2,)", "--actual", "in.npz:y") == ["MATCH"]
    assert get_verdicts(*flags, "--attr", "stride=2", "--actual", "shape:2x2x11") == ["MISMATCH"]


@pytest.mark.parametrize("printer", [json.dumps, repr])
def test_attributes_file_accepts_full_keras_config(printer):
    initializer = {"module": "keras.initializers", "class_name": "Zeros", "config": {}}
    config = {
        "name": "conv1d_transpose",
        "trainable": True,
        "dtype": {"module": "keras", "class_name": "DTypePolicy", "config": {"name": "float32"}},
        "filters": 2,
        "kernel_size": (4,),
        "strides": (2,),
        "padding": "valid",
        "data_format": "channels_first",
        "dilation_rate": (1,),
        "activation": "linear",
        "use_bias": False,
        "kernel_initializer": initializer,
        "bias_regularizer": None,
    }
    Path("config.txt").write_text(printer(config))
    np.savez("t.npz", x=X, w=W.transpose(2, 1, 0), y=Y)
    flags = ["--dialect", "keras", "--op", "Conv1DTranspose", "--attributes", "config.txt"]
    assert get_verdicts(
        *flags, "--input", "t.npz:x", "--input", "t.npz:w", "--actual", "t.npz:y"
    ) == ["MATCH"]


def test_bfloat16_npy_requires_explicit_dtype():
    np.save("a.npy", np.array([[1.5, 2], [0, 1]], ml_dtypes.bfloat16))
    np.save("b.npy", np.array([[2.25, 5], [0, 1]], ml_dtypes.bfloat16))
    matmul_flags = ["--op", "MatMul", "--input", "a.npy:bf16", "--input", "a.npy:bf16", "--actual"]
    assert run_check(*matmul_flags, "b.npy:bf16")[0]["precision"] == "bf16"
    assert get_verdicts(*matmul_flags, "b.npy:bf16") == ["MATCH"]
    assert "state the dtype" in get_verdicts(*matmul_flags, "b.npy")[0]


def test_onnx_test_directory_reports_worst_data_set():
    for index, output in enumerate([Y, STRIDE_IGNORED, Y]):
        Path(f"t/test_data_set_{index}").mkdir(parents=True)
        onnx.save_tensor(numpy_helper.from_array(X), f"t/test_data_set_{index}/input_0.pb")
        onnx.save_tensor(numpy_helper.from_array(output), f"t/test_data_set_{index}/output_0.pb")
    onnx.save(make_model(), "t/model.onnx")
    [line] = run_check("t")
    assert (line["verdict"], line["data_set"]) == ("MISMATCH", 1)

    Path("t/test_data_set_1").rename("t/test_data_set_3")
    assert "test_data_set_1/input_0.pb: No such file" in get_verdicts("t")[0]

    two_nodes = make_model()
    two_nodes.graph.node.append(helper.make_node("Relu", ["y"], ["z"]))
    onnx.save(two_nodes, "t/model.onnx")
    assert "has 2 operators" in get_verdicts("t")[0]


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"precison": "f16"}, 'unknown key "precison"'),
        ({"precision": "half"}, 'precision "half" is none of'),
        ({"format": 2, "nodes": []}, "format 2"),
        ({"op": None}, "op: missing"),
        ({"opset": "17"}, "opset: expected a 64-bit integer"),
        ({"device": {"name": "x"}}, 'device: unknown key "name"'),
        ({"attributes": {"stride": [2]}}, "stride"),
        ({"inputs": ["x.npy", "v.npy"]}, "inputs[1]: c/v.npy: No such file"),
        ({"actual": [{"file": "y.npy", "dtype": "f16"}]}, "holds f32, not the f16 stated"),
        ({"actual": [{"file": "y.npy", "shape": [5]}]}, "holds 48 values, but shape [5] has 5"),
        ({"actual": [{"file": "y.npy", "strides": [1]}]}, "strides need a shape"),
    ],
)
def test_invalid_case_error_names_cause(members, cause):
    assert cause in get_verdicts(write_case("c", **members))[0]


def test_case_json_accepts_relaxed_syntax_and_rejects_duplicate_keys():
    write_case("c")
    relaxed_json = """\ufeff{ // from the bug report\r
      'dialect': 'onnx', "op": "ConvTranspose", "attributes": {"strides": (2,),},\r
      "inputs": ["x.npy", "w.npy", None], "actual": "y.npy", /* , "atol": 1 */ }"""
    Path("c/case.json").write_text(relaxed_json, encoding="utf-8")
    assert get_verdicts("c") == ["MATCH"]
    Path("c/case.json").write_text(
        relaxed_json.replace("// from", '"op": "Conv", //'), encoding="utf-8"
    )
    assert '"op" is given twice' in get_verdicts("c")[0]


def test_intermediates_are_read_sent_and_saved():
    def make_int8(values):
        return {"values": values, "dtype": "i8", "quantization": {"scales": [1]}}

    add = {"dialect": "tflite", "op": "ADD"}
    case = {
        "nodes": [
            add | {"inputs": ["x", "x"], "outputs": ["sum"]},
            add | {"inputs": ["sum", "z"], "outputs": ["y"]},
        ],
        "input_names": ["x", "z"],
        "inputs": [make_int8([100, 10]), make_int8([-100, 5])],
        "actual": [make_int8([100, 25])],  # The sum of 200 did not saturate.
    }
    Path("case.json").write_text(json.dumps(case))
    assert "intermediates must give" in get_verdicts("case.json")[0]
    case["intermediates"] = [{"name": "sum", "dtype": "i8", "quantization": {"scales": [1]}}]
    Path("case.json").write_text(json.dumps(case))
    assert get_verdicts("case.json", "--save-failures", "saved") == ["MISMATCH"]
    assert get_verdicts("saved") == ["MISMATCH"]


def check_text_case(op, inputs, output, *flags):
    """Returns the verdict or error for `op`. Each tensor is an array, or the text of a dump."""
    arguments = ["--op", op, *flags]
    for index, tensor in enumerate([*inputs, output]):
        path = Path(f"{index}.txt" if isinstance(tensor, str) else f"{index}.npy")
        if isinstance(tensor, str):
            path.write_text(tensor)
        else:
            np.save(path, tensor)
        arguments += ["--input" if index < len(inputs) else "--actual", path]
    return get_verdicts(*arguments)[0]


def format_rows(array, number_format):
    return "\n".join(" ".join(number_format % value for value in row) for row in array)


def draw_normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("number_format", ["%.0f", "%.1f", "%.2f", "%.2g", "%.1e", "%g"])
@pytest.mark.parametrize("shape", [(1, 3), (20, 30)])
def test_output_equal_to_digits_shown_is_not_blamed(number_format, shape):
    x = draw_normal(*shape) + 1
    for op, y in (("Neg", -x), ("Tanh", np.tanh(x))):
        assert check_text_case(op, [x], format_rows(y, number_format)) in ("MATCH", "INCONCLUSIVE")
        assert check_text_case(op, [x], format_rows(-y, number_format)) == "MISMATCH"


def test_short_output_matches_only_if_printing_lost_nothing():
    assert check_text_case("Neg", [np.float32([0, -1, -2])], "0 1 2") == "MATCH"
    assert check_text_case("Neg", [np.float32([-0.1, -0.2])], "0.1,0.2,") == "MATCH"
    rounded = [np.float32([-0.13, -0.24])]
    assert check_text_case("Neg", rounded, "0.1,0.2,") == "INCONCLUSIVE"
    assert check_text_case("Neg", rounded, "0.1,0.2,", "--atol", "1e-5") == "INCONCLUSIVE"


@pytest.mark.parametrize(("scale", "number_format"), [(2e-5, "%.4f"), (1e-7, "%.4f"), (1, "%.1f")])
def test_input_with_too_few_digits_is_inconclusive(scale, number_format):
    x, w = draw_normal(8, 16) * np.float32(scale), draw_normal(16, 8, seed=1)
    assert check_text_case("MatMul", [format_rows(x, number_format), w], x @ w) == "INCONCLUSIVE"
    assert check_text_case("MatMul", [format_rows(x, "%g"), w], x @ w) == "MATCH"


def test_typed_input_is_exact():
    x = np.arange(1, 10, dtype=np.float32) / 10
    assert check_text_case("Exp", [str(x)], np.exp(x)) == "MATCH"
    assert check_text_case("Mul", ["999 998", "999 997"], np.int32([998001, 995006])) == "MATCH"
    assert check_text_case("Mul", ["999 998", "999 997"], np.int32([998001, 995007])) != "MATCH"


@pytest.mark.parametrize("value", [3, 654321, 7654321, 2**24 + 1, 2**40 + 1])
def test_integer_dump_is_compared_exactly(value):
    # A text input of shorter integers is f32.
    for x in [np.int64([-1, -value])] + [f"-1 {-value}"] * (value >= 10**6):
        assert check_text_case("Neg", [x], f"1 {value}") == "MATCH"
        assert check_text_case("Neg", [x], f"1 {value - 1}") == "MISMATCH"


def test_float_output_printed_as_large_integers_matches():
    x = np.float32([-1234566.25, -7654321.5])
    assert check_text_case("Neg", [x], "1234566 7654322") == "MATCH"


def test_flat_dump_with_wrong_count_is_an_error():
    error = check_text_case("Neg", [draw_normal(2, 3)], "0.5 1.5 2.5\n3.5 4.5\n")
    assert "has 5 values and no shape, but the operator gives [2,3], which has 6" in error


def test_utf16_is_read_in_dumps_and_json_files():
    write_case("c", actual=["y.txt"])
    Path("c/y.txt").write_text(str(Y.tolist()) + "\r\n", encoding="utf-16")
    Path("c/case.json").write_text(Path("c/case.json").read_text(), encoding="utf-16")
    Path("known.json").write_text("[]", encoding="utf-16")
    assert get_verdicts("c", "--known", "known.json") == ["MATCH"]
