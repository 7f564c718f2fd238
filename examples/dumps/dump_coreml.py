"""Runs an ML Program on a Mac, and saves its inputs and every tensor that Core ML can return.

python dump_coreml.py MODEL.mlpackage INPUTS.npz DUMPS.npz [CPU_ONLY|CPU_AND_GPU|CPU_AND_NE]
verifyop model MODEL.mlpackage DUMPS.npz
"""

import asyncio
import sys
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.models.ml_program.experimental.debugging_utils import MLModelInspector


def dump_tensors(model_path: str, inputs: dict[str, Any], compute_units: str) -> dict[str, Any]:
    model = ct.models.MLModel(model_path, compute_units=ct.ComputeUnit[compute_units])
    inspector = MLModelInspector(model)
    names = [
        name
        for name, operation in inspector.output_name_to_op_map.items()
        if not operation.type.startswith("const")
    ]
    outputs = asyncio.run(inspector.retrieve_outputs(inputs, names))
    # A tensor whose dtype cannot be a model output, such as bool, is None.
    return inputs | {name: value for name, value in outputs.items() if value is not None}


if __name__ == "__main__":
    units = sys.argv[4] if len(sys.argv) > 4 else "ALL"
    np.savez(sys.argv[3], **dump_tensors(sys.argv[1], dict(np.load(sys.argv[2])), units))
