"""Sub-byte, mini-float and complex tensors, through the files and arrays of the real libraries."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.numpy
import verifyop
from conftest import get_verdicts, run_check, run_cli
from networks import get_node_verdicts, make_node, random_normal, run_model_command
from onnx import helper, numpy_helper
from verifyop import Op, Quantization, Tensor, Verdict

NARROW_DTYPES = """int4 uint4 int2 uint2 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz
float8_e8m0fnu float6_e2m3fn float6_e3m2fn float4_e2m1fn""".split()  # noqa: SIM905
TO_F64 = Op("onnx", "Cast", {"to": onnx.TensorProto.DOUBLE})
INT4 = np.array([[1, -2, 3], [-8, 7, 0], [5, -1, 2]]).astype(ml_dtypes.int4)
PACKED_INT4 = np.array([0xE1, 0x83, 0x07, 0xF5, 0x02], np.uint8)
COMPLEX = (random_normal(2, 3) + 1j * random_normal(2, 3, seed=1)).astype(np.complex64)


def make_all_codes(name):
    """Returns each code of the dtype `name`, and one more, so that packing leaves unused bits."""
    dtype = getattr(ml_dtypes, name)
    bit_width = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(dtype).bits
    return np.array([*range(1 << bit_width), 1], np.uint8).view(dtype)


def write_case(op, inputs, actual, directory="case"):
    """Arrays are saved as .npy files; anything else is an entry of case.json."""
    Path(directory).mkdir()

    def write_entry(name, value):
        if not isinstance(value, np.ndarray):
            return value
        np.save(f"{directory}/{name}.npy", value)
        return f"{name}.npy"

    case = {"dialect": op.dialect, "op": op.name, "attributes": op.attributes}
    case["inputs"] = [write_entry(f"x{i}", x) for i, x in enumerate(inputs)]
    case["actual"] = [write_entry("y", actual)]
    Path(directory, "case.json").write_text(json.dumps(case))
    return directory


def check_input(entry, expected):
    """Returns the verdict, or the error, on the claim that the input `entry` holds `expected`."""
    directory = f"case_{len(list(Path().glob('case_*')))}"
    return get_verdicts(write_case(TO_F64, [entry], np.asarray(expected, "f8"), directory))[0]


@pytest.mark.parametrize("name", NARROW_DTYPES)
def test_all_codes_have_their_ml_dtypes_values(name):
    x = make_all_codes(name)
    values = x.astype(np.float64)
    assert verifyop.check(values, TO_F64, [x])
    np.save("x.npy", x)
    assert check_input({"file": "../x.npy", "dtype": name}, values) == "MATCH"
    inline = [json.dumps(value) for value in values]
    assert check_input({"values": inline, "dtype": name}, values) == "MATCH"

    result = verifyop.Client(save_dir="saved").check(values[::-1], TO_F64, [x])
    assert result.verdict is Verdict.MISMATCH
    np.save(result.saved_to / "actual_0.npy", values)
    assert get_verdicts(result.saved_to) == ["MATCH"]


@pytest.mark.parametrize("name", [name for name in NARROW_DTYPES if "float6" not in name])
def test_tensor_proto_is_read_from_raw_and_typed_fields(name):
    x = make_all_codes(name)
    raw = numpy_helper.from_array(x)
    typed = onnx.TensorProto(data_type=raw.data_type, dims=raw.dims, int32_data=raw.raw_data)
    for proto in (raw, typed):
        onnx.save_tensor(proto, "x.pb")
        assert check_input("../x.pb", x) == "MATCH"
    raw.raw_data = raw.raw_data[:-1]
    onnx.save_tensor(raw, "x.pb")
    assert "bytes, but the data has" in check_input("../x.pb", x)


def test_six_bit_tensor_proto_is_packed_only_in_raw_data():
    raw = onnx.TensorProto(data_type=27, dims=[4], raw_data=b"\xc1\x1f\x84")
    typed = onnx.TensorProto(data_type=27, dims=[4], int32_data=[1, 63, 1, 33])
    for proto in (raw, typed):
        onnx.save_tensor(proto, "x.pb")
        assert check_input("../x.pb", [0.125, -7.5, 0.125, -0.125]) == "MATCH"


@pytest.mark.parametrize("suffix", [".raw", ".npy"])
def test_sub_byte_file_is_packed_or_has_one_byte_per_element(suffix):
    def check_bytes(data, **members):
        data.tofile("x.raw") if suffix == ".raw" else np.save("x.npy", data)
        return check_input({"file": f"../x{suffix}", "dtype": "i4", **members}, INT4)

    for data in (PACKED_INT4, INT4.view(np.uint8), INT4.astype(np.int8)):
        assert check_bytes(data, shape=[3, 3]) == "MATCH"
    assert check_bytes(PACKED_INT4 << 4 | PACKED_INT4 >> 4, shape=[3, 3]) == "MISMATCH"
    assert "shape" in check_bytes(PACKED_INT4)
    assert "needs 5 bytes" in check_bytes(PACKED_INT4[:4], shape=[3, 3])
    assert "the byte 17 is no i4" in check_bytes(np.full(9, 17, np.uint8), shape=[3, 3])


def test_untyped_npy_needs_its_dtype():
    np.save("x.npy", INT4)
    assert "state the dtype" in check_input("../x.npy", INT4)


@pytest.mark.parametrize(("text", "dtype"), [("8", "i4"), ("1.5", "u2"), ("500", "f8e4m3fn")])
def test_text_value_that_does_not_fit_is_an_error(text, dtype):
    Path("x.txt").write_text(f"1 {text} 1\n")
    assert "does not fit" in check_input({"file": "../x.txt", "dtype": dtype}, [1, 1, 1])


def test_safetensors_holds_float8_float4_and_complex():
    def write(dtype, shape, data):
        entry = {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}
        header = json.dumps({"x": entry}).encode()
        Path("x.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)

    for dtype, values in {
        "F8_E4M3": [1, -2],
        "F8_E5M2": [0.5, -2],
        "F8_E4M3FNUZ": [0.5, -1],
    }.items():
        write(dtype, [2], b"\x38\xc0")
        assert check_input("../x.safetensors", values) == "MATCH"
    write("F4", [2, 2], b"\x21\xf7")
    assert check_input("../x.safetensors", [[0.5, 1], [6, -6]]) == "MATCH"
    safetensors.numpy.save_file({"x": COMPLEX}, "x.safetensors")
    case = write_case(Op("onnx", "Identity"), ["../x.safetensors"], COMPLEX)
    assert get_verdicts(case) == ["MATCH"]


def test_python_tensor_takes_bytes_and_blocked_scales():
    for tensor in (Tensor(PACKED_INT4, "i4", shape=(3, 3)), Tensor(INT4.astype("i1"), "i4")):
        assert verifyop.check(INT4.astype("f8"), TO_F64, [tensor])
    with pytest.raises(ValueError, match="which is no i4 element"):
        verifyop.check(None, TO_F64, [Tensor(PACKED_INT4, "i4")])

    scales = np.array([[1, 2], [3, 4], [5, 6]], np.float32)
    x = Tensor(INT4, quantization=Quantization(scales, axis=1, block_size=2))
    y = INT4.astype("f4") * scales[:, [0, 0, 1]]
    assert verifyop.check(y, Op("tflite", "DEQUANTIZE"), [x])
    result = verifyop.Client(save_dir="saved").check(-y, Op("tflite", "DEQUANTIZE"), [x])
    np.save(result.saved_to / "actual_0.npy", y)
    assert get_verdicts(result.saved_to) == ["MATCH"]


@pytest.mark.parametrize("to", [onnx.TensorProto.FLOAT8E4M3FN, onnx.TensorProto.INT4])
def test_ort_value_keeps_its_dtype(to):
    x = np.array([1, -2, 3], np.float32)
    graph = helper.make_graph(
        [make_node("Cast", "x", "y", to=to)],
        "cast",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [3])],
        [helper.make_tensor_value_info("y", to, [3])],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    y = session.run_with_ort_values(None, {"x": onnxruntime.OrtValue.ortvalue_from_numpy(x)})
    assert verifyop.check(y, Op("onnx", "Cast", {"to": to}), [x])


@pytest.mark.parametrize("dtype", ["<c8", ">c8", "<c16"])
def test_complex_movement_is_judged_on_both_parts(dtype):
    x = COMPLEX.astype(dtype)
    for op, inputs, y in [
        (Op("onnx", "Transpose"), [np.asfortranarray(x)], x.T),
        (Op("onnx", "Concat", {"axis": -1}), [x, x[:, :1]], np.hstack([x, x[:, :1]])),
        (Op("onnx", "Gather", {"axis": 1}), [x, np.array(2)], x[:, 2]),
    ]:
        result = verifyop.check(y, op, inputs, references=True)
        assert result, result
        assert result.outputs[0].shape == y.shape
        np.testing.assert_array_equal(result.outputs[0].cpu, y)
        assert verifyop.check(y.conj(), op, inputs).verdict is Verdict.MISMATCH
        assert verifyop.check(Tensor(shape=y.shape), op, inputs).verdict is Verdict.NOT_JUDGED
        assert get_verdicts(write_case(op, inputs, y, op.name)) == ["MATCH"]


def test_complex_arithmetic_is_rejected_where_it_is_not_defined():
    for op, inputs in [
        ("Relu", [COMPLEX]),
        ("Pad", [COMPLEX, np.ones(4, np.int64), np.array(1, np.float32)]),
    ]:
        with pytest.raises(verifyop.NotCheckedError, match="complex"):
            verifyop.check(None, Op("onnx", op), inputs)


def test_complex_file_formats():
    pairs = COMPLEX.view(np.float32).reshape(2, 3, 2)
    COMPLEX.tofile("x.raw")
    onnx.save_tensor(numpy_helper.from_array(COMPLEX), "x.pb")
    onnx.save_tensor(onnx.TensorProto(data_type=14, dims=[2, 3], float_data=pairs.flat), "typed.pb")
    np.savetxt("x.txt", pairs.ravel(), "%.9g")
    entries = [
        {"file": "../x.raw", "dtype": "c64"},
        "../x.pb",
        "../typed.pb",
        {"file": "../x.txt", "dtype": "complex64"},
        {"values": pairs.tolist(), "dtype": "c64"},
        pairs,
    ]
    op = Op("onnx", "Identity")
    cases = [write_case(op, [COMPLEX], y, f"case_{i}") for i, y in enumerate(entries)]
    assert get_verdicts(*cases) == ["MATCH"] * len(cases)

    for i, text in enumerate([repr(COMPLEX), str(COMPLEX)]):
        Path("printed.txt").write_text(text)
        [line] = run_check(write_case(op, [COMPLEX], "../printed.txt", f"printed_{i}"))
        assert "verdict" not in line, line
    run_cli("check", "--report", "report.html", write_case(op, [COMPLEX], COMPLEX.conj(), "wrong"))
    assert "MISMATCH" in Path("report.html").read_text()


def make_qdq_model():
    """A product with blocked int4 weights, whose result is quantized to float8."""
    weights = {
        "w": np.random.default_rng(0).integers(-8, 8, (40, 6)).astype(ml_dtypes.int4),
        "w_scale": np.abs(random_normal(3, 6)),
        "scale": np.float32(0.02),
        "zero": np.zeros((), ml_dtypes.float8_e4m3fn),
    }
    graph = helper.make_graph(
        [
            make_node("DequantizeLinear", "w w_scale", "weights", axis=0, block_size=16),
            make_node("MatMul", "x weights", "product"),
            make_node("QuantizeLinear", "product scale zero", "codes"),
            make_node("DequantizeLinear", "codes scale zero", "y"),
        ],
        "qdq",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [5, 40])],
        [helper.make_empty_tensor_value_info(name) for name in ("product", "codes", "y")],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)])


def dump_qdq_model(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    feed = {"x": random_normal(5, 40)}
    outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    return feed | dict(zip(("product", "codes", "y"), outputs, strict=True))


@pytest.mark.parametrize("code_dtype", [np.uint8, ml_dtypes.float8_e4m3fn])
def test_qdq_model_with_external_int4_weights_matches(code_dtype):
    model = make_qdq_model()
    dumps = dump_qdq_model(model)
    onnx.save(model, "model.onnx", save_as_external_data=True, location="w", size_threshold=0)
    report = run_model_command(None, dumps | {"codes": dumps["codes"].view(code_dtype)})
    assert report["status"] == 0, report
    assert set(get_node_verdicts(report).values()) == {"MATCH"}


def test_qdq_model_with_swapped_nibbles_fails_at_the_product():
    faulty = make_qdq_model()
    packed = np.frombuffer(faulty.graph.initializer[0].raw_data, np.uint8)
    faulty.graph.initializer[0].raw_data = (packed << 4 | packed >> 4).tobytes()
    verdicts = get_node_verdicts(run_model_command(make_qdq_model(), dump_qdq_model(faulty)))
    assert (verdicts["product"], verdicts["codes"], verdicts["y"]) == ("MISMATCH", "MATCH", "MATCH")
