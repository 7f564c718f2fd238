"""Runs a .tflite model on LiteRT's CPU kernels, and saves its inputs and every node's outputs.

python dump_litert.py MODEL DUMPS.npz INPUT.npy...
verifyop model MODEL DUMPS.npz
"""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def dump_tensors(model_path: str, inputs: Sequence[Any]) -> dict[str, Any]:
    """Returns the tensors by their names in verifyop."""
    interpreter = Interpreter(
        model_path,
        experimental_preserve_all_tensors=True,
        # A delegate does not write the tensors that it fuses or folds. For one, use verifyop expose.
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    input_indices = [details["index"] for details in interpreter.get_input_details()]
    for index, value in zip(input_indices, inputs, strict=True):
        interpreter.resize_tensor_input(index, value.shape)
    interpreter.allocate_tensors()
    for index, value in zip(input_indices, inputs, strict=True):
        interpreter.set_tensor(index, value)
    interpreter.invoke()

    graph = schema.Model.GetRootAs(Path(model_path).read_bytes()).Subgraphs(0)
    names = [(graph.Tensors(i).Name() or b"").decode() for i in range(graph.TensorsLength())]
    name_counts = Counter(["", *names])
    names = [f"{name}#{i}" if name_counts[name] > 1 else name for i, name in enumerate(names)]
    operators = map(graph.Operators, range(graph.OperatorsLength()))
    output_indices = [op.Outputs(i) for op in operators for i in range(op.OutputsLength())]
    return {names[i]: interpreter.get_tensor(i) for i in input_indices + output_indices}


if __name__ == "__main__":
    np.savez(sys.argv[2], **dump_tensors(sys.argv[1], [np.load(path) for path in sys.argv[3:]]))
