"""Adds model.tflite to the trial directory of a `tflite` sweep. Runs on the host.

python tflite_model.py DIRECTORY
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

ENUM_TYPES = {
    "padding": schema.Padding,
    "fused_activation_function": schema.ActivationFunctionType,
    "mode": schema.MirrorPadMode,
    "combiner": schema.CombinerType,
    "kernel_type": schema.LSTMKernelType,
    "reduce_function": schema.ReduceWindowFunction,
    **dict.fromkeys(
        ["output_type", "out_type", "out_data_type", "idx_out_type"], schema.TensorType
    ),
}
# The builtins whose options table is not named after them.
OPTIONS_TABLES = {
    **dict.fromkeys(["SUM", "MEAN"], "Reducer"),
    **{f"REDUCE_{kind}": "Reducer" for kind in ("MAX", "MIN", "PROD", "ANY", "ALL")},
    **{f"{kind}_POOL_2D": "Pool2D" for kind in ("MAX", "AVERAGE", "L2")},
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}
# The inputs that are variable tensors.
STATE_INPUTS = {
    **dict.fromkeys(["RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "SVDF"], (4,)),
    **dict.fromkeys(["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"], (18, 19)),
    "BIDIRECTIONAL_SEQUENCE_RNN": (4, 8),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (35, 36, 37, 38),
}
# A case omits the last inputs if they are absent, but these kernels require an index for each.
INPUT_COUNTS = {"BIDIRECTIONAL_SEQUENCE_RNN": 12, "BIDIRECTIONAL_SEQUENCE_LSTM": 48}
# A case omits attributes at their default values. These defaults differ from the schema's 0.
ATTRIBUTE_DEFAULTS = {
    **{f"stride_{letter}": 1 for letter in "dhw"},
    "output_type": "int64",
    "out_type": "int32",
}


def set_options(operator: Any, op: str, attributes: dict[str, Any]) -> None:
    """Sets the options table of `operator`, which is in one of the schema's two unions."""
    expected_name = OPTIONS_TABLES.get(op, op).replace("_", "").lower() + "options"
    for suffix in ("", "2"):
        codes = vars(getattr(schema, "BuiltinOptions" + suffix))
        table = next((name for name in codes if name.lower() == expected_name), None)
        if table is None:
            continue
        options = getattr(schema, table + "T")()
        fields = {name.lower(): name for name in vars(options)}
        for name, value in attributes.items():
            if field := fields.get(name.replace("_", "")):
                number = getattr(ENUM_TYPES[name], value.upper()) if name in ENUM_TYPES else value
                setattr(options, field, number)
        setattr(operator, f"builtinOptions{suffix}", options)
        setattr(operator, f"builtinOptions{suffix}Type", codes[table])


def set_sparsity(tensor: Any, attributes: dict[str, Any], metadata: Iterator[Any]) -> None:
    """Makes `tensor` sparse. `metadata` yields the inputs of DENSIFY after the first."""
    tensor.shape, tensor.sparsity = attributes["shape"], schema.SparsityParametersT()
    tensor.sparsity.traversalOrder = attributes["traversal_order"]
    tensor.sparsity.blockMap, tensor.sparsity.dimMetadata = attributes.get("block_map"), []
    for size in attributes["dense_size"]:
        level = schema.DimensionMetadataT()
        level.denseSize = size
        if size == 0:
            level.format = schema.DimensionType.SPARSE_CSR
            level.arraySegmentsType = level.arrayIndicesType = schema.SparseIndexVector.Int32Vector
            level.arraySegments, level.arrayIndices = schema.Int32VectorT(), schema.Int32VectorT()
            level.arraySegments.values, level.arrayIndices.values = next(metadata), next(metadata)
        tensor.sparsity.dimMetadata.append(level)


def add_tensor(model: Any, directory: Path, entry: Any, constant: bool) -> int:
    """Adds the tensor that a case.json `entry` describes to `model`, and returns its index."""
    entry = {"file": entry} if isinstance(entry, str) else entry
    file = Path(entry["file"])
    tensor, array = schema.TensorT(), np.load(directory / file)
    tensor.name, tensor.shape = file.stem, list(array.shape)
    if quantization := entry.get("quantization"):
        tensor.quantization = schema.QuantizationParametersT()
        tensor.quantization.scale = quantization["scales"]
        tensor.quantization.zeroPoint = quantization["zero_points"]
        tensor.quantization.quantizedDimension = quantization["axis"]
    dtype = "bfloat16" if entry.get("dtype") == "bf16" else array.dtype.name
    tensor.type = getattr(schema.TensorType, dtype.upper())
    if constant:
        tensor.buffer = len(model.buffers)
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
    model.subgraphs[0].tensors.append(tensor)
    return len(model.subgraphs[0].tensors) - 1


def build_model(directory: Path) -> bytes:
    """Serializes the trial's model. Inputs and outputs are named after their files."""
    if (directory / "submodel.json").exists():  # The search of a model supplies the file.
        return (directory / "model.tflite").read_bytes()
    case = json.loads((directory / "case.json").read_text())
    constants = json.loads((directory / "trial.json").read_text())["constant_inputs"]
    model, graph, operator = schema.ModelT(), schema.SubGraphT(), schema.OperatorT()
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, case["op"])
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    code.version = 2 if case["op"] == "BROADCAST_TO" else 1  # The oldest that is registered.
    model.version, model.operatorCodes, model.subgraphs = 3, [code], [graph]
    model.buffers, graph.tensors, graph.operators = [schema.BufferT()], [], [operator]

    operator.inputs = [
        -1 if entry is None else add_tensor(model, directory, entry, i in constants)
        for i, entry in enumerate(case["inputs"])
    ]
    operator.inputs += [-1] * (INPUT_COUNTS.get(case["op"], 0) - len(operator.inputs))
    for index in STATE_INPUTS.get(case["op"], ()):
        graph.tensors[operator.inputs[index]].isVariable = True
    if case["op"] == "DENSIFY":
        metadata = (np.load(directory / f"{tensor.name}.npy") for tensor in graph.tensors[1:])
        set_sparsity(graph.tensors[0], case["attributes"], metadata)
        del operator.inputs[1:]
    operator.outputs = [add_tensor(model, directory, entry, False) for entry in case["actual"]]
    graph.inputs = [i for i in operator.inputs if i >= 0 and not graph.tensors[i].buffer]
    graph.outputs = operator.outputs

    implied = {"values_count": len(operator.inputs), "num": len(operator.outputs)}
    if case["op"] == "DEPTHWISE_CONV_2D":
        implied["depth_multiplier"] = graph.tensors[1].shape[-1] // graph.tensors[0].shape[-1]
    attributes = ATTRIBUTE_DEFAULTS | implied | case["attributes"]
    set_options(operator, case["op"], attributes)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


if __name__ == "__main__":
    Path(sys.argv[1], "model.tflite").write_bytes(build_model(Path(sys.argv[1])))
