"""Random ONNX operators, computed by ONNX Runtime on the CPU."""
