"""run_kernels.py RUNTIME DIRECTORY...: saves each job's outputs as RUNTIME.PRECISION.npy.

It runs on the device's Python, which has only NumPy and the runtimes.
"""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

# Each returns None if the job has no model for its runtime.
Kernel = Callable[[Path, str], Any]


def load_inputs(directory: Path) -> dict[str, Any]:
    return dict(np.load(directory / "inputs.npz"))


def load_output_description(directory: Path) -> Any:
    return json.loads((directory / "output.json").read_text())


def run_ncnn(directory: Path, precision: str, *, vulkan: bool) -> Any:
    import ncnn

    if not (directory / "ncnn.param").exists():
        return None
    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.use_vulkan_compute = vulkan
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = precision == "f16"
    net.opt.use_fp16_arithmetic = precision == "f16"
    net.opt.use_bf16_storage = precision == "bf16"
    if vulkan and ncnn.get_gpu_count() == 0:
        raise RuntimeError("ncnn found no Vulkan device")
    if net.load_param(f"{directory}/ncnn.param") or net.load_model(f"{directory}/ncnn.bin"):
        raise RuntimeError(f"ncnn cannot load the model in {directory}")
    (x,) = load_inputs(directory).values()
    x = x[0] if x.ndim == 4 else x  # ncnn has no batch axis.
    with net.create_extractor() as extractor:
        extractor.input("x", ncnn.Mat(x).clone())
        y = np.array(extractor.extract("y")[1])
    return y.reshape(load_output_description(directory)["shape"])


def run_mnn(directory: Path, precision: str) -> Any:
    from MNN import expr, nn

    path = directory / "model.mnn"
    if not path.exists():
        return None
    config = {"backend": 0, "precision": "low" if precision == "f16" else "high", "numThread": 1}
    manager = nn.create_runtime_manager((config,))
    inputs, output = load_inputs(directory), load_output_description(directory)
    module = nn.load_module_from_file(
        str(path), list(inputs), [output["name"]], runtime_manager=manager
    )
    arrays = [x if x.dtype.kind == "f" else x.astype(np.int32) for x in inputs.values()]
    variables = [
        expr.const(x, list(x.shape), expr.NCHW, expr.float if x.dtype.kind == "f" else expr.int)
        for x in arrays
    ]
    y = expr.convert(module.forward(variables)[0], expr.NCHW)
    return np.array(y.read()).reshape(output["shape"])


def run_onnxruntime(directory: Path, precision: str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(directory / f"{precision}.onnx", options)
    return session.run(None, load_inputs(directory))[0]


def run_xnnpack(directory: Path, precision: str) -> Any:
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.options import CpuOptions, Options

    if not (directory / "tflite").exists():
        return None
    force_f16_flag = 4
    options = CpuOptions(num_threads=1, xnnpack_flags=force_f16_flag * (precision == "f16"))
    path = str(directory / "tflite/model.tflite")
    model = CompiledModel.from_file(path, options=Options(cpu_options=options))
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0].write(np.load(directory / "tflite/input_0.npy"))
    model.run_by_index(0, inputs, outputs)
    shape = np.load(directory / "tflite/actual_0.npy").shape
    return np.array(outputs[0].read(int(np.prod(shape)), np.float32)).reshape(shape)


RUNTIMES: dict[str, tuple[Kernel, list[str]]] = {
    "ncnn": (partial(run_ncnn, vulkan=False), ["f32", "f16", "bf16"]),
    "ncnn_vulkan": (partial(run_ncnn, vulkan=True), ["f32", "f16"]),
    "mnn": (run_mnn, ["f32", "f16"]),
    "onnxruntime": (run_onnxruntime, ["f32", "f16"]),
    "xnnpack": (run_xnnpack, ["f32", "f16"]),
}


def main() -> None:
    runtime, *directories = sys.argv[1:]
    run_kernel, precisions = RUNTIMES[runtime]
    for directory in map(Path, directories):
        for precision in precisions:
            if (y := run_kernel(directory, precision)) is not None:
                np.save(directory / f"{runtime}.{precision}.npy", y)
    os._exit(0)  # Some runtimes crash in their static destructors.


if __name__ == "__main__":
    main()
