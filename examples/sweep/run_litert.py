"""Runs one trial of a `tflite` sweep on LiteRT, on a device that has Python.

python run_litert.py CPU|GPU|NPU DIRECTORY
"""

import os
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel, HardwareAccelerator
from tflite_model import build_model

EXIT_DECLINED = 77


def run_trial(accelerator: str, directory: Path) -> None:
    # Enable only `accelerator`, so that an unsupported node is an error instead of falling back to
    # the CPU.
    model = CompiledModel.from_buffer(build_model(directory), HardwareAccelerator[accelerator])
    if accelerator != "CPU" and not model.is_fully_accelerated():
        raise RuntimeError(f"the {accelerator} does not take this node")
    signature = model.get_signature_by_index(0)
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    files = [directory / f"{name}.npy" for name in signature["inputs"] + signature["outputs"]]
    for buffer, file in zip(inputs + outputs, files, strict=True):
        buffer.write(np.load(file))
    model.run_by_index(0, inputs, outputs)
    for buffer, file in zip(outputs, files[len(inputs) :], strict=True):
        prefilled = np.load(file)
        np.save(file, buffer.read(prefilled.size, prefilled.dtype).reshape(prefilled.shape))


if __name__ == "__main__":
    try:
        run_trial(sys.argv[1], Path(sys.argv[2]))
    except (RuntimeError, ValueError) as error:  # ValueError: an unsupported dtype.
        print(error, flush=True)
        # Skip cleanup: LiteRT logs as it unloads, and the last line is taken as the reason.
        os._exit(EXIT_DECLINED)
