"""`verifyop model` on ML Programs. tests/formats/coreml_models.py records them."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from conftest import run_cli
from networks import get_node_verdicts, run_model_file
from servers import ROOT

ARCHIVE = ROOT / "tests/client/samples/coreml.tar.xz"
with tarfile.open(ARCHIVE) as _archive:
    MODEL_NAMES = [Path(name).stem for name in _archive.getnames() if name.endswith(".npz")]


@pytest.fixture(scope="module")
def load_model(tmp_path_factory):
    """Returns a function from a model's name to its path and its tensors."""
    directory = tmp_path_factory.mktemp("coreml")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(directory, filter="data")
    return lambda name: (directory / f"{name}.mlpackage", dict(np.load(directory / f"{name}.npz")))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_tensors_of_the_source_match_at_every_node(load_model, name):
    report = run_model_file(*load_model(name))
    assert (report["status"], set(get_node_verdicts(report).values())) == (0, {"MATCH"})


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("convnet_f16", "conv2d_2_cast_fp16"),
        ("transformer_dynamic", "gelu"),
        ("palette3", "tanh"),
        ("sparse_int8", "tanh"),
    ],
)
def test_wrong_tensor_is_the_first_wrong_node(load_model, name, tensor):
    model, tensors = load_model(name)
    tensors[tensor] = np.roll(tensors[tensor], 1)
    assert run_model_file(model, tensors)["first_wrong"]["nodes"][-1] == tensor


def test_shapes_are_computed_if_only_the_output_is_dumped(load_model):
    model, tensors = load_model("transformer_dynamic")
    names = list(tensors)
    report = run_model_file(f"{model}/", {name: tensors[name] for name in (names[0], names[-1])})
    assert report["verdict"] == "MATCH"


def test_state_is_a_required_input(load_model):
    model, tensors = load_model("stateful")
    cache = tensors.pop("cache")
    assert 'nothing gives the input "cache"' in run_model_file(model, tensors)["error"]
    # The model overwrites row 3 before it reads rows 0 to 3.
    for changed_row, verdict in ((3, "MATCH"), (2, "MISMATCH")):
        changed = cache.copy()
        changed[changed_row] += 4 * tensors["key"][0]
        assert run_model_file(model, tensors, "--input", {"cache": changed})["verdict"] == verdict


def test_manifest_cannot_name_a_file_outside_the_package(load_model):
    model, tensors = load_model("palette3")
    manifest_path = shutil.copytree(model, Path("model.mlpackage")) / "Manifest.json"
    manifest = json.loads(manifest_path.read_text())
    manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"] = "../../other.mlmodel"
    manifest_path.write_text(json.dumps(manifest))
    assert (
        "must lie in the model's directory" in run_model_file("model.mlpackage", tensors)["error"]
    )


def test_unsupported_uses_are_errors(load_model):
    model, _ = load_model("palette3")
    assert "cannot be added" in run_cli("expose", model, "copy", "--only", "tanh").stderr
    assert ".mlpackage" in run_model_file("compiled.mlmodelc")["error"]
