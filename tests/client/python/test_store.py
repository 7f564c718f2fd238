"""The server stores failing cases that replay, within its limits, and fails no check over it."""

import json
import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import verifyop
from conftest import get_verdicts, run_check, run_cli
from models import STRIDE_IGNORED, W, X, Y
from servers import BUILD, ROOT
from stores import download_case, fetch_url, get_case_id, start_store_server
from test_http import post_json
from verifyop import Device, Node, Op, Quantization, Stretch, Tensor

CONV_TRANSPOSE = Op("onnx", "ConvTranspose", {"strides": [2]})
MIB = 1 << 20


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with start_store_server(directory=tmp_path_factory.mktemp("server") / "store") as server:
        yield server


def measure_disk_usage(directory="store"):
    return sum(path.lstat().st_blocks * 512 for path in Path(directory).rglob("*"))


def list_entry_names():
    return {path.name for path in Path("store").glob("[!.]*")}


def make_quantized(values, scale):
    return Tensor(np.int8(values), quantization=Quantization([scale], [0]))


def test_server_without_a_store_gives_no_link():
    result = verifyop.check(STRIDE_IGNORED, CONV_TRANSPOSE, [X, W])
    assert not result.reply.HasField("failure_url")
    assert "Report" not in str(result)


def test_only_failures_are_stored_and_the_reply_gains_only_the_link():
    with start_store_server() as server:
        assert server.client.check(Y, CONV_TRANSPOSE, [X, W])
        server.client.check(None, CONV_TRANSPOSE, [X, W])
        assert not list_entry_names()
        with pytest.raises(AssertionError, match=f"Report and case: {server.list_url}/Conv"):
            server.client.assert_matches(STRIDE_IGNORED, CONV_TRANSPOSE, [X, W])
        reply = server.client.check(STRIDE_IGNORED, CONV_TRANSPOSE, [X, W]).reply
    plain_reply = verifyop.check(STRIDE_IGNORED, CONV_TRANSPOSE, [X, W]).reply
    assert reply.detail_lines[:-1] == plain_reply.detail_lines
    assert reply.outputs == plain_reply.outputs
    (name,) = list_entry_names()
    assert Path("store", name).stat().st_mode & 0o007 == 0
    assert get_verdicts("store") == ["MISMATCH"]


VECTOR = np.linspace(1, 2, 256, dtype=np.float32)
LARGE_VECTOR = np.arange(5 * MIB // 2, dtype=np.float32)
FAILING_CHECKS = {
    "attribute": (STRIDE_IGNORED, CONV_TRANSPOSE, [X, W], {}),
    "strided": (STRIDE_IGNORED, CONV_TRANSPOSE, [np.asfortranarray(X), W], {}),
    "shape only": (Tensor(shape=[2, 2, 8]), CONV_TRANSPOSE, [X, W], {}),
    "skipped input": (VECTOR, Op("onnx", "Clip", opset=13), [VECTOR, None, np.float32(1.5)], {}),
    "skipped output": (
        [None, VECTOR[:128]],
        Op("onnx", "Split", {"num_outputs": 2}),
        [VECTOR],
        {},
    ),
    "imprecise": (np.float32(np.float16(np.exp(VECTOR))), Op("onnx", "Exp"), [VECTOR], {}),
    "tolerance": (VECTOR + 0.5, Op("onnx", "Relu"), [VECTOR], {"atol": 0.25}),
    "precision": (
        VECTOR,
        Op("onnx", "Tanh"),
        [VECTOR],
        {"precision": "f16", "approximations": "table_activations"},
    ),
    "bf16": (
        Tensor(np.uint16([0x3F80]), "bf16"),
        Op("onnx", "Neg"),
        [Tensor(np.uint16([0x3F80]), "bf16")],
        {},
    ),
    "complex": (VECTOR * 1j, Op("torch", "fft_fft"), [VECTOR * 1j], {}),
    "empty": (VECTOR, Op("onnx", "Neg"), [VECTOR[:0]], {}),
    "streamed": (LARGE_VECTOR, Op("onnx", "Neg"), [LARGE_VECTOR], {}),
    "json attribute": (
        VECTOR,
        Op("coreml", "slice_by_index", {"begin": [1], "end": [0], "end_mask": [True]}),
        [VECTOR],
        {},
    ),
    "tensor attribute": (
        VECTOR,
        Stretch(
            [
                Node(Op("onnx", "Constant", {"value": Tensor(VECTOR)}), [], ["bias"]),
                Node(Op("onnx", "Sub"), ["z", "bias"], ["difference"], name="subtract"),
                Node(Op("onnx", "Div"), ["difference", "a"], ["y"]),
            ],
            ["z", "a"],
        ),
        [VECTOR**2, VECTOR + 1],
        {},
    ),
    "quantized stretch": (
        make_quantized([76, 3], 4),
        Stretch(
            [
                Node(Op("tflite", "ADD"), ["x", "x"], ["sum"]),
                Node(Op("tflite", "ADD"), ["sum", "x"], ["y"]),
            ],
            ["x"],
            {"sum": Tensor(dtype="i8", quantization=Quantization([1], [0]))},
        ),
        [make_quantized([101, 4], 1)],
        {},
    ),
}


@pytest.mark.parametrize("name", FAILING_CHECKS)
def test_downloaded_case_replays_with_the_same_report(store, name):
    actual, op, inputs, options = FAILING_CHECKS[name]
    device = Device("Pixel", "15", "litert", "2.5", "gpu")
    reply = store.client.check(actual, op, inputs, device=device, **options).reply
    assert fetch_url(reply.failure_url)[0] == 200
    output = run_cli("check", download_case(reply.failure_url)).stdout
    for line in [str(device), *reply.detail_lines[:-1]]:
        assert line in output


def test_command_links_to_cases_that_replay_as_the_originals(store):
    lines = run_check("--server", store.address, ROOT / "examples/cases")
    failures = [line for line in lines if line["verdict"] != "MATCH"]
    assert failures
    for line in failures:
        (replayed,) = run_check(download_case(line["failure_url"]))
        for key in ("verdict", "findings", "outputs", "device"):
            assert replayed[key] == line[key]


def test_sweep_stores_its_smallest_failing_case(store):
    def run_wrong_relu(trial):
        return np.abs(trial.inputs[0])

    (failure,) = store.client.sweep(run_wrong_relu, "onnx", "Relu", cases=3).failures
    directories = [download_case(f"{store.list_url}/{x}") for x in store.list_ids(purpose="sweep")]
    assert set(get_verdicts("downloads")) == {"MISMATCH"}

    def read_tensor_files(directory):
        return [np.load(directory / f"{role}_0.npy").tobytes() for role in ("input", "actual")]

    assert read_tensor_files(failure.saved_to) in map(read_tensor_files, directories)


@pytest.mark.parametrize("text", ['{"tensor": "../other.npy"}', '1}, "node_name": {"a": 1'])
def test_json_attribute_cannot_name_a_file_or_add_a_key(store, text):
    tensor = {"dtype": "DATA_TYPE_F32", "shape": [1, 1], "data": "AACAPw=="}
    attributes = {"units": {"intValue": 1}, "use_bias": {"boolValue": False}}
    attributes["kernel_initializer"] = {"json": text}
    request = {
        "op": {"dialect": "keras", "op": "Dense", "attributes": attributes},
        "inputs": [tensor, tensor],
        "actual": [{"shape": [3]}],
    }
    directory = download_case(post_json(store.http_address, "/v1/verify", request)[1]["failureUrl"])
    case = json.loads((directory / "case.json").read_text())
    assert case["attributes"]["kernel_initializer"] == text
    assert get_verdicts(directory) == ["MISMATCH"]


def test_replicas_share_cases_and_one_size_limit():
    flags = ["--store-max-size", "1MiB"]
    with start_store_server(*flags) as first, start_store_server(*flags) as second:

        def check_on_replica(index):
            # Both replicas receive each case, at about the same time.
            return get_case_id((first, second)[index % 2].check_wrong_neg(index // 2, 2000))

        with ThreadPoolExecutor(4) as executor:
            case_ids = list(executor.map(check_on_replica, range(120)))
        assert all(case_ids) and case_ids[::2] == case_ids[1::2]
        assert first.list_ids() == second.list_ids()
        assert set(first.list_ids()) == list_entry_names() < set(case_ids)
        assert 0.6 * MIB < measure_disk_usage() <= MIB
        download_case(f"{second.list_url}/{case_ids[-2]}")
    with start_store_server(*flags) as restarted:
        assert set(restarted.list_ids()) == list_entry_names()


def test_eviction_keeps_rare_and_repeated_failures_and_files_of_others():
    with start_store_server("--store-max-size", "1MiB") as server:
        rare_id = get_case_id(server.check_wrong_neg(device=Device("rare")))
        annotated, edited, repeated, plain = (
            Path("store", get_case_id(server.check_wrong_neg(seed))) for seed in range(4)
        )
        (annotated / "notes.txt").write_text("notes")
        (edited / "case.json").write_text("{}")
        shutil.copytree(plain, "store/copy")
        shutil.copytree(ROOT / "examples/cases/qnn-stride-ignored", "store/0001-recorded")
        Path("store/weights.npy").write_bytes(bytes(2 * MIB))
        Path("store/link").symlink_to("copy")
        foreign_files = [
            *Path("store/copy").iterdir(),
            *Path("store/0001-recorded").iterdir(),
            *(annotated / "notes.txt", edited / "case.json"),
            *(Path("store/weights.npy"), Path("store/link")),
        ]
        for seed in range(4, 24):
            server.check_wrong_neg(seed, 10_000)
            server.check_wrong_neg(2)

        case_ids = set(server.list_ids())
        assert {rare_id, repeated.name} <= case_ids
        assert not {annotated.name, edited.name, plain.name, "copy", "link"} & case_ids
        assert all(path.exists() for path in foreign_files)
        assert not plain.exists()
        assert os.listdir(annotated) == ["notes.txt"]
        # The remaining directory does not prevent the same case from being stored again.
        assert get_verdicts(download_case(server.check_wrong_neg(0).reply.failure_url)) == [
            "MISMATCH"
        ]


def test_case_beyond_a_quarter_of_the_limit_evicts_nothing():
    with start_store_server("--store-max-size", "1MiB") as server:
        case_id = get_case_id(server.check_wrong_neg())
        result = server.check_wrong_neg(size=40_000)
        assert result.verdict.value == "MISMATCH"
        assert "Not stored on the server" in str(result) and "--store-max-size" in str(result)
        assert server.list_ids() == [case_id]


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit()")
def test_write_that_stops_midway_keeps_the_verdict_and_leaves_no_file():
    with start_store_server() as server:
        limits = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (10_000, limits[1]))
        result = server.check_wrong_neg(size=10_000)
        assert result.verdict.value == "MISMATCH"
        assert result.reply.detail_lines[-1].startswith("Not stored on the server")
        assert not [path for path in Path("store").rglob("*") if path.is_file()]
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, limits)
        assert get_case_id(server.check_wrong_neg(size=10_000))


def test_unusable_directory_keeps_the_verdict_and_is_recreated():
    with start_store_server() as server:
        Path("store").rmdir()
        Path("store").touch()
        assert server.check_wrong_neg().verdict.value == "MISMATCH"
        assert server.list_ids() == []
        Path("store").unlink()
        assert [get_case_id(server.check_wrong_neg())] == server.list_ids()


def test_abandoned_write_is_removed_but_not_one_in_progress():
    abandoned, in_progress = (Path("store/.verifyop-staging", name) for name in "ab")
    for directory in (abandoned, in_progress):
        (directory / "case.partial").mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    with start_store_server() as server:
        server.check_wrong_neg()
    assert (abandoned.exists(), in_progress.exists()) == (False, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--store-dir s --http-listen 127.0.0.1:0", "--store-token-file or --token-file"),
        ("--store-dir s --token-file tokens", "--http-listen"),
        ("--store-dir tokens --token-file tokens --http-listen 127.0.0.1:0", "cannot write"),
        ("--store-dir s --store-max-size 1kB", "--store-max-size"),
        ("--store-token-file tokens", "--store-dir"),
        ("--public-url javascript:alert(1)", "--public-url"),
        (
            (
                "--store-dir s --store-token-file tokens --http-listen 0.0.0.0:0 "
                "--allow-unauthenticated"
            ),
            "--allow-plaintext-tokens",
        ),
    ],
)
def test_invalid_store_flags_are_refused(flags, message):
    Path("tokens").write_text("0123456789abcdef")
    command = [BUILD / "bin/verifyop-server", "--listen", "127.0.0.1:0", "--metrics-listen", "off"]
    process = subprocess.run(
        [*command, *flags.split()], capture_output=True, text=True, timeout=60, check=False
    )
    assert (process.returncode, message in process.stderr) == (2, True), process.stderr
