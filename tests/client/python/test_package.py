"""The Python package against the real server."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
import verifyop
from conftest import run_check, run_cli
from models import STRIDE_IGNORED, W, X, Y, compute_outputs, write_case
from verifyop import Op, Tensor, Verdict

OP = Op("onnx", "ConvTranspose", {"strides": (2,), "group": np.int64(1), "auto_pad": b"NOTSET"})
MATMUL = Op("onnx", "MatMul")


def test_assert_matches_passes_correct_output_and_raises_on_wrong_one():
    verifyop.assert_matches(compute_outputs(), OP, [X, W])
    with pytest.raises(AssertionError, match=r"MISMATCH  onnx ConvTranspose  f32  \[2,2,12\]  S24"):
        verifyop.assert_matches(STRIDE_IGNORED, OP, [X, W], device=verifyop.Device("S24"))


def test_result_text_includes_finding():
    result = verifyop.check(STRIDE_IGNORED, OP, [X, W])
    assert result.findings[0].kind == "ATTRIBUTE"
    assert f"ATTRIBUTE  {result.findings[0].summary}" in str(result)


def test_only_match_verdict_passes():
    assert not verifyop.check(STRIDE_IGNORED, OP, [X, W])
    for no_values in (None, [], [None], Tensor(shape=Y.shape)):
        with pytest.raises(AssertionError, match="NOT_JUDGED"):
            verifyop.assert_matches(no_values, OP, [X, W])


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda a: a.astype(">f4"),
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        memoryview,
        onnxruntime.OrtValue.ortvalue_from_numpy,
    ],
)
def test_accepts_array_like_tensors(convert):
    verifyop.assert_matches(convert(Y), OP, [convert(X), convert(W), None])


def test_accepts_lists_and_half_floats():
    verifyop.assert_matches([[11.0]], MATMUL, [[[1.0, 2.0]], [[3.0], [4.0]]])
    a = np.array([[1.5, 2], [0, 1]])
    for name, dtype in (("f16", np.float16), ("bf16", ml_dtypes.bfloat16)):
        bits = Tensor(a.astype(dtype).view(np.uint16), name)
        result = verifyop.check((a @ a).astype(dtype), MATMUL, [a.astype(dtype), bits])
        assert f"MATCH  onnx MatMul  {name}" in str(result)
        assert result


def test_large_tensors_stream_both_ways():
    ramp = np.arange(2200, dtype=np.float32)
    inputs = [ramp[:, None], ramp[None]]
    product = verifyop.check(None, MATMUL, inputs, references=True).outputs[0].cpu
    np.testing.assert_array_equal(product, np.outer(ramp, ramp))
    verifyop.assert_matches(product, MATMUL, inputs)
    with pytest.raises(verifyop.NotCheckedError, match="Nope"):
        verifyop.check(product, Op("onnx", "Nope"), inputs)


def test_concurrent_checks_get_their_own_verdicts():
    with verifyop.Client() as client, ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda y: client.check(y, OP, [X, W]), [Y, STRIDE_IGNORED] * 20)
        assert [result.verdict for result in results] == [Verdict.MATCH, Verdict.MISMATCH] * 20


def test_saved_failures_replay(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("VERIFYOP_SAVE_DIR", "saved")
        verifyop.assert_matches(Y, OP, [X, W])
        bf16_inputs = [X.astype(ml_dtypes.bfloat16), W.astype(ml_dtypes.bfloat16), None]
        results = [
            verifyop.check(STRIDE_IGNORED.astype(ml_dtypes.bfloat16), OP, bf16_inputs),
            verifyop.check(Y + 1, OP, [X, W], atol=0.5, device=verifyop.Device(backend="ane")),
            verifyop.check(Tensor(shape=(2, 2, 11)), OP, [X, W], precision="f16"),
        ]
    for result, line in zip(results, run_check("saved"), strict=True):
        assert Path(line["case"]) == result.saved_to
        assert line["verdict"] == result.verdict == "MISMATCH"
        assert line["outputs"][0]["reason"] == result.outputs[0].reason


def test_unreachable_server_raises_not_checked_error(tmp_path):
    client = verifyop.Client(f"unix:{tmp_path}/none", unreachable_seconds=0)
    with pytest.raises(verifyop.NotCheckedError, match="cannot reach the verifyop server"):
        client.assert_matches(Y, OP, [X, W])


def test_invalid_arguments_raise_descriptive_errors():
    with pytest.raises(TypeError, match="list of tensors"):
        verifyop.check(Y, OP, X)
    with pytest.raises(TypeError, match="unsupported dtype"):
        verifyop.check(Y.astype(str), OP, [X, W])
    with pytest.raises(ValueError, match="precision 'half' is none of"):
        verifyop.check(Y, OP, [X, W], precision="half")


def test_text_equals_that_of_the_command():
    result = verifyop.check(STRIDE_IGNORED, OP, [X, W])
    details = str(result).splitlines()[1:]
    assert details[-1].startswith("  Reference")
    command_text = run_cli("check", write_case("case", STRIDE_IGNORED)).stdout
    assert all(line in command_text for line in details)
    assert "detail_lines" not in run_check("case")[0]


def test_reply_without_detail_lines_shows_verdict_and_findings():
    result = verifyop.check(STRIDE_IGNORED, OP, [X, W])
    result.reply.ClearField("detail_lines")
    assert str(result).startswith("MISMATCH")
    assert f"ATTRIBUTE  {result.findings[0].summary}" in str(result)


def test_control_characters_stay_out_of_text_and_summaries():
    hostile = "a\x1b[2J\x9b\r\nMATCH"
    with verifyop.Client(save_dir="saved") as client:
        texts = [str(client.check(STRIDE_IGNORED, OP, [X, W], device=verifyop.Device(hostile)))]
        with pytest.raises(verifyop.NotCheckedError) as error:
            client.check(Y, verifyop.Op("onnx", "Relu", {hostile: verifyop.Tensor(X)}), [X])
    texts.append(str(error.value))
    texts += [path.read_bytes().decode() for path in Path("saved").glob("*/summary.md")]
    assert len(texts) == 4
    for text in texts:
        assert text.replace("\n", "").isprintable()
        assert "\nMATCH" not in text
