"""Runs conv_transpose.onnx on ONNX Runtime and checks the output.

python check_onnxruntime.py [PROVIDER]     such as CoreMLExecutionProvider
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import verifyop

provider = sys.argv[1] if len(sys.argv) > 1 else "CPUExecutionProvider"
options = onnxruntime.SessionOptions()
if provider != "CPUExecutionProvider":
    # Otherwise a node that the provider declines runs on the CPU, and passes.
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
model = Path(__file__).with_name("conv_transpose.onnx")
# The provider converts ConvTranspose only for Core ML's ML Program format.
settings = {"ModelFormat": "MLProgram"} if provider == "CoreMLExecutionProvider" else {}
session = onnxruntime.InferenceSession(
    model, options, [(provider, settings)], enable_fallback=False
)

x = np.random.default_rng(0).standard_normal((1, 1, 4), np.float32)
w = np.array([[[0.9, -0.2, 1.3]]], np.float32)  # The model's constant weight.
outputs = session.run(None, {"x": x})

op = verifyop.Op("onnx", "ConvTranspose", {"strides": [2]})
device = verifyop.Device(runtime="onnxruntime", backend=provider)
verifyop.assert_matches(outputs, op, [x, w], device=device)
print("MATCH")
