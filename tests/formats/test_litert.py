"""Published .tflite models, as LiteRT runs them."""

import os
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from dump_litert import dump_tensors
from model_command import check_model, list_unmatched_nodes, run_verifyop

WHEEL = zipfile.ZipFile(os.environ["MEDIAPIPE_WHEEL"])
MODELS = {Path(name).stem: name for name in WHEEL.namelist() if name.endswith(".tflite")}


def remove_custom_operators(model_path):
    """LiteRT lacks MediaPipe's kernels, so their outputs become inputs. Returns their count."""
    model = schema.ModelT.InitFromPackedBuf(Path(model_path).read_bytes())
    graph = model.subgraphs[0]
    custom = [op for op in graph.operators if model.operatorCodes[op.opcodeIndex].customCode]
    graph.operators = [op for op in graph.operators if op not in custom]
    graph.inputs = [*graph.inputs, *(index for op in custom for index in op.outputs)]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    Path("runnable.tflite").write_bytes(builder.Output())
    return len(custom)


def make_inputs(model_path):
    rng = np.random.default_rng(0)
    all_details = Interpreter(model_path).get_input_details()
    return [rng.random(details["shape"]).astype(details["dtype"]) for details in all_details]


@pytest.mark.parametrize("name", MODELS)
def test_every_builtin_of_a_mediapipe_model_matches(name):
    model_path = WHEEL.extract(MODELS[name])
    custom_count = remove_custom_operators(model_path)
    tensors = dump_tensors("runnable.tflite", make_inputs("runnable.tflite"))
    report = check_model(model_path, tensors)
    unmatched = list_unmatched_nodes(report)
    assert [node for node in unmatched if "custom operator" not in node.get("reason", "")] == []
    assert (len(unmatched), report["conversion"]) == (custom_count, "NOT_JUDGED")
    print(f"{name}: {len(report['nodes']) - custom_count} MATCH, {custom_count} custom")


@pytest.mark.parametrize("name", ["face_detection_short_range", "face_detection_full_range_sparse"])
def test_exposed_model_matches_on_xnnpack(name):
    model_path = WHEEL.extract(MODELS[name])
    run_verifyop("expose", model_path, "exposed.tflite", "--only", "*CONV_2D", "--only", "ADD")
    interpreter = Interpreter("exposed.tflite")
    interpreter.allocate_tensors()
    (details,), (x,) = interpreter.get_input_details(), make_inputs(model_path)
    interpreter.set_tensor(details["index"], x)
    interpreter.invoke()
    outputs = interpreter.get_output_details()
    tensors = {output["name"]: interpreter.get_tensor(output["index"]) for output in outputs}
    assert len(tensors) > 30
    assert list_unmatched_nodes(check_model(model_path, tensors | {details["name"]: x})) == []
