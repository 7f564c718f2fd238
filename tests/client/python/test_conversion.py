"""`verifyop model --expect` tells a wrong conversion from a wrong runtime."""

from pathlib import Path

import pytest
from conftest import start_counting_proxy
from devices import run_model
from networks import (
    FEED,
    dump_tensors,
    make_deep_network,
    make_network,
    make_node,
    random_normal,
    run_model_command,
    write_dump_directory,
)
from onnx import helper

CHANNELS_FIRST = {"axes": [2, 3, 4], "starts": [0, 1, 1], "ends": [5, 17, 17]}
TF2ONNX = {"axes": [1, 2, 3], "starts": [0, 0, 1], "ends": [6, 5, 17]}


def make_decoder(crop, declared=None):
    """A channels-first Conv3DTranspose, which tf2onnx cropped as if it were channels-last."""
    nodes = [
        make_node("ConvTranspose", "x w", "full", strides=[1, 2, 2]),
        make_node("Slice", "full starts ends axes", "y"),
    ]
    weights = {"w": random_normal(2, 6, 1, 4, 4)} | crop
    return make_network(nodes, {"x": [1, 2, "depth", 8, 8]}, {"y": declared}, weights)


@pytest.mark.parametrize("intermediates", [["full"], []])
@pytest.mark.parametrize("evidence", ["declared", "expected"])
def test_tf2onnx_crop_bug_is_attributed_to_conversion(evidence, intermediates):
    feed = {"x": random_normal(1, 2, 5, 8, 8)}
    source, dumps = (
        run_model(make_decoder(CHANNELS_FIRST), feed),
        dump_tensors(make_decoder(TF2ONNX), intermediates, feed),
    )
    assert dumps["y"].shape == (1, 6, 5, 16, 18)
    declared = [1, 6, "depth", 16, 16] if evidence == "declared" else None
    flags = ["--expect", source] if evidence == "expected" else []
    report = run_model_command(make_decoder(TF2ONNX, declared), dumps, *flags)
    assert (report["status"], report["runtime"], report["conversion"]) == (1, "MATCH", "MISMATCH")
    assert report["summary"] == "The runtime is right; the conversion is wrong."
    assert "Axis 4" in report["comparisons"][0]["findings"][0]["summary"]
    summary = run_model_command(None, feed, "--actual", "shape:1x6x5x16x18", *flags)["summary"]
    assert "right shapes" in summary
    assert "conversion is wrong" in summary
    assert (
        run_model_command(make_decoder(CHANNELS_FIRST, declared), feed | source, *flags)["status"]
        == 0
    )


def test_source_outputs_separate_runtime_and_conversion_faults_in_deep_model():
    model, other = make_deep_network(), make_deep_network(last="Abs")
    correct, wrong = run_model(model, FEED), run_model(other, FEED)

    def get_attribution(dumps, source):
        report = run_model_command(model, dumps, "--expect", source)
        return report["runtime"], report["conversion"], report["status"]

    assert get_attribution(dump_tensors(model), correct) == ("MATCH", "MATCH", 0)
    assert get_attribution(dump_tensors(model), wrong) == ("MATCH", "MISMATCH", 1)
    assert get_attribution(FEED | correct, wrong) == ("MATCH", "MISMATCH", 1)
    assert get_attribution(FEED | wrong, correct) == ("MISMATCH", "MATCH", 1)
    assert get_attribution(FEED, correct) == ("NOT_JUDGED", "MATCH", 1)
    assert get_attribution(FEED, wrong) == ("NOT_JUDGED", "MISMATCH", 1)


def make_chain(length):
    nodes = [make_node("Neg", "in:0" if i == 0 else f"t{i - 1}", f"t{i}") for i in range(length)]
    model = make_network(nodes, {"in:0": None}, {f"t{length - 1}": None})
    return model, {f"t{i}": FEED["in:0"] * (-1) ** (i + 1) for i in range(length)}


def test_every_expected_tensor_is_compared_and_first_wrong_is_diagnosed():
    model, tensors = make_chain(40)
    report = run_model_command(model, FEED | tensors, "--expect", tensors)
    assert (report["status"], len(report["comparisons"])) == (0, 40)
    source = {name: value * (2 if int(name[1:]) >= 17 else 1) for name, value in tensors.items()}
    comparisons = run_model_command(model, FEED | tensors, "--expect", source)["comparisons"]
    assert [entry["verdict"] for entry in comparisons] == ["MATCH"] * 17 + ["MISMATCH"] * 23
    assert comparisons[17]["findings"]


def test_rejected_node_does_not_prevent_earlier_comparisons():
    model, tensors = make_chain(40)
    model.graph.node[29].attribute.append(helper.make_attribute("unknown", 1))
    report = run_model_command(model, FEED, "--expect", tensors)
    assert [entry["verdict"] for entry in report["comparisons"]] == ["MATCH"] * 29 + ["ERROR"] * 11
    assert report["status"] == 2


@pytest.mark.parametrize("suffix", [".npy", ".raw"])
def test_expect_sends_data_in_proportion_to_model(suffix, server):
    def count_sent_bytes(length):
        model, tensors = make_chain(length)
        directory = write_dump_directory(tensors, suffix, f"source{length}")
        with start_counting_proxy(server) as (address, chunk_sizes):
            report = run_model_command(model, FEED, "--expect", directory, "--server", address)
        assert report["conversion"] == "MATCH"
        return sum(chunk_sizes)

    assert count_sent_bytes(800) < 5 * count_sent_bytes(200)


def test_expected_tensor_that_was_not_compared_does_not_pass():
    model, tensors = make_chain(2)
    directory = write_dump_directory(FEED | tensors)
    Path(directory, "notes.md").write_text("Not a tensor.")
    assert run_model_command(model, FEED | tensors, "--expect", directory)["status"] == 0
    report = run_model_command(model, FEED | tensors, "--expect", tensors | {"t11": FEED["in:0"]})
    assert (report["status"], report["conversion"]) == (1, "INCONCLUSIVE")
    assert "t11" in report["comparisons"][-1]["summary"]
