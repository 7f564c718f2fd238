"""How `verifyop model` finds a model's weights and a device's dumps."""

import shutil
from pathlib import Path
from urllib.parse import quote

import numpy as np
import onnx
import pytest
import safetensors.numpy
from conftest import run_cli
from networks import (
    FEED,
    dump_tensors,
    make_classifier,
    make_network,
    make_node,
    run_model_command,
    write_dump_directory,
)
from onnx import helper, numpy_helper

DUMPS = dump_tensors(make_classifier())


def write_dumps(form):
    if form in (".npy", ".raw"):
        return write_dump_directory(DUMPS, form)
    if form == "safetensors":
        safetensors.numpy.save_file(DUMPS, "dumps.safetensors")
        return "dumps.safetensors"
    for i, (name, value) in enumerate(DUMPS.items()):
        file = {"nested": name.strip("/").removesuffix(":0"), "pb": str(i)}.get(form)
        path = Path("dumps", file or quote(name, safe=""))
        path.parent.mkdir(parents=True, exist_ok=True)
        if form == "pb":
            onnx.save_tensor(numpy_helper.from_array(value, name), f"{path}.pb")
        elif form == "text":
            np.savetxt(f"{path}.txt", value.ravel(), "%.9g")
        else:
            np.save(f"{path}.npy", value)
    return "dumps"


@pytest.mark.parametrize("form", [".npy", ".raw", "safetensors", "nested", "pb", "text"])
def test_all_dump_formats_match(form):
    report = run_model_command(make_classifier(), write_dumps(form))
    assert (report["status"], report["unused"]) == (0, []), report
    assert all("judged_at" not in entry for entry in report["nodes"])


def test_dumps_bind_by_data_set_position_or_name():
    model = make_network(
        [make_node("Relu", "in:0", "a"), make_node("Neg", "a", "b")], {"in:0": None}, {"b": None}
    )
    x, y = dump_tensors(model, []).values()
    Path("set").mkdir()
    onnx.save_tensor(numpy_helper.from_array(x), "set/input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(y), "set/output_0.pb")
    x.tofile("first.bin")
    y.astype(np.float16).tofile("second.raw")
    assert run_model_command(model, "set")["status"] == 0
    assert "state its shape" in run_model_command(None, "--input", "first.bin")["error"]
    x_flag = ["--input", "first.bin:2x3x8x8"]
    assert (
        run_model_command(None, *x_flag, "--actual", "second.raw", "--precision", "f16")["status"]
        == 0
    )
    assert run_model_command(None, *x_flag, "--actual", "b=second.raw:f16")["status"] == 0
    assert run_model_command(None, *x_flag, "--actual", "a=second.raw:f16")["verdict"] == "MISMATCH"
    assert (
        'no tensor named "c"'
        in run_model_command(None, *x_flag, "--actual", "c=second.raw")["error"]
    )


def test_reports_unmatched_and_unreadable_dumps():
    write_dump_directory(DUMPS | {"layout_transpose": np.ones(3)})
    Path("dumps/flat.json").write_text("{}")
    report = run_model_command(make_classifier(), "dumps")
    assert (report["status"], report["unused"]) == (
        0,
        ["dumps/flat.json", "dumps/layout_transpose.npy"],
    )
    assert "layout_transpose" in run_cli("model", "model.onnx", "dumps").stdout
    shutil.copy("dumps/pool_1.npy", "dumps/pool.1.npy")
    Path("dumps/flat.npy").write_bytes(Path("dumps/flat.npy").read_bytes()[:-4])
    report = run_model_command(None, "dumps")
    assert (report["status"], report["verdict"]) == (2, "INCONCLUSIVE")
    assert "both stand for" in report["problems"][0]
    assert "flat.npy" in report["problems"][1]


@pytest.mark.parametrize("other", ["a:b", "a_b"])
def test_ambiguous_dump_name_is_rejected(other):
    nodes = [
        make_node("Relu", "in:0", "a/b"),
        make_node("Neg", "a/b", other),
        make_node("Abs", other, "y"),
    ]
    model = make_network(nodes, {"in:0": None}, {"y": None})
    report = run_model_command(model, write_dump_directory(dump_tensors(model, ["a/b"])))
    assert report["status"] == 2
    assert all(name in report["problems"][0] for name in ("a/b", other))
    assert run_model_command(model, dump_tensors(model, [other]))["status"] == 0


def test_missing_or_mismatched_inputs_are_rejected():
    outputs = {"logits:0": DUMPS["logits:0"]}
    assert (
        'nothing gives the input "in:0"' in run_model_command(make_classifier(), outputs)["error"]
    )
    channels_last = {"in:0": FEED["in:0"].transpose(0, 2, 3, 1)}
    assert "declares [?,3,8,8]" in run_model_command(None, channels_last)["error"]
    assert "is f64" in run_model_command(None, {"in:0": FEED["in:0"].astype(np.float64)})["error"]


def test_input_with_initializer_is_optional():
    model = make_classifier()
    model.graph.input.append(helper.make_tensor_value_info("b1", onnx.TensorProto.FLOAT, [8]))
    assert run_model_command(model, DUMPS)["status"] == 0
    assert (
        run_model_command(model, dump_tensors(model, feed=FEED | {"b1": np.ones(8, np.float32)}))[
            "status"
        ]
        == 0
    )


def test_unordered_nodes_are_sorted_and_cycles_are_rejected():
    model = make_classifier()
    model.graph.node.reverse()
    assert run_model_command(model, DUMPS)["status"] == 0
    model.graph.node[-1].input[0] = "block::sum"
    assert "cycle" in run_model_command(model, DUMPS)["error"]


def run_with_weights_location(location):
    model = onnx.load("model.onnx", load_external_data=False)
    for weight in model.graph.initializer:
        for entry in weight.external_data:
            entry.value = location if entry.key == "location" else entry.value
    Path("model.onnx").write_bytes(model.SerializeToString())
    return run_model_command(None, DUMPS)


def test_external_weights_outside_model_directory_are_rejected(tmp_path, monkeypatch):
    Path("model/sub").mkdir(parents=True)
    monkeypatch.chdir("model")
    onnx.save(
        make_classifier(), "model.onnx", save_as_external_data=True, location="w", size_threshold=99
    )
    assert run_model_command(None, DUMPS)["status"] == 0
    assert "beside it" in run_cli("expose", "model.onnx", "sub/copy.onnx").stderr
    shutil.copy("w", "sub/w")
    assert run_with_weights_location("sub/w")["status"] == 0
    shutil.copy("w", tmp_path / "outside")
    Path("link").symlink_to(tmp_path / "outside")
    Path("up").symlink_to(tmp_path)
    for location in [
        "../outside",
        "sub/../../outside",
        str(tmp_path / "outside"),
        "link",
        "up/outside",
    ]:
        assert "must lie in the model's directory" in run_with_weights_location(location)["error"]
    Path("short").write_bytes(Path("w").read_bytes()[:-1])
    assert "too few" in run_with_weights_location("short")["error"]


def test_model_and_weights_symlinked_into_one_directory_are_accepted():
    Path("blobs").mkdir()
    onnx.save(
        make_classifier(), "blobs/1", save_as_external_data=True, location="w", size_threshold=99
    )
    Path("blobs/w").rename("blobs/2")
    Path("snapshot").mkdir()
    Path("snapshot/model.onnx").symlink_to("../blobs/1")
    Path("snapshot/w").symlink_to("../blobs/2")
    assert run_cli("model", "snapshot/model.onnx", write_dump_directory(DUMPS)).returncode == 0
