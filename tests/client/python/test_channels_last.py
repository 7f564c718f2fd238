"""`verifyop model --channels-last`."""

import numpy as np
import pytest
from devices import override_tensor
from networks import (
    FEED,
    dump_tensors,
    get_node_outputs,
    make_classifier,
    run_model_command,
    write_dump_directory,
)


def dump_faulty_run(tensor, make_wrong_value):
    model = make_classifier()
    wrong = make_wrong_value(dump_tensors(model)[tensor])
    return dump_tensors(override_tensor(model, tensor, wrong), get_node_outputs(model))


def move_channels_last(tensors, except_names=()):
    return {
        name: np.moveaxis(value, 1, -1).copy()
        if value.ndim == 4 and name not in except_names
        else value
        for name, value in tensors.items()
    }


@pytest.mark.parametrize("suffix", [".npy", ".raw"])
@pytest.mark.parametrize("channels_first_names", [(), ("block::conv",)])
def test_correct_run_matches_with_the_flag(suffix, channels_first_names):
    tensors = move_channels_last(dump_tensors(make_classifier()), channels_first_names)
    dumps = write_dump_directory(tensors, suffix)
    assert run_model_command(make_classifier(), dumps, "--channels-last")["verdict"] == "MATCH"


@pytest.mark.parametrize("suffix", [".npy", ".raw"])
@pytest.mark.parametrize("channels_first_names", [(), tuple(FEED)])
def test_correct_run_is_told_of_the_flag(suffix, channels_first_names):
    tensors = move_channels_last(dump_tensors(make_classifier()), channels_first_names)
    report = run_model_command(make_classifier(), write_dump_directory(tensors, suffix))
    assert report["status"] == 2
    assert "pass --channels-last" in report["error"]


def test_fault_is_attributed_to_its_node_with_the_flag():
    tensors = dump_faulty_run("block::conv", lambda y: y * np.float32(0.9))
    dumps = write_dump_directory(move_channels_last(tensors), ".raw")
    report = run_model_command(make_classifier(), dumps, "--channels-last")
    assert [failure["node"] for failure in report["failures"]] == ["block::conv node"]


@pytest.mark.parametrize("flags", [(), ("--channels-last",)])
def test_layout_fault_of_one_node_is_a_mismatch(flags):
    tensors = dump_faulty_run("/stem/relu", lambda y: np.moveaxis(y, 1, -1).reshape(y.shape))
    dumps = write_dump_directory(move_channels_last(tensors) if flags else tensors, ".raw")
    assert run_model_command(make_classifier(), dumps, *flags)["runtime"] == "MISMATCH"
