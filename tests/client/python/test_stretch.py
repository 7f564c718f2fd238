"""The Python package checks a stretch, and saves one that the command can replay."""

import numpy as np
import verifyop
from conftest import get_verdicts
from verifyop import Node, Op, Quantization, Stretch, Tensor


def test_wrong_stretch_is_saved_with_its_tensor_attributes():
    constant = Op("onnx", "Constant", {"value": Tensor(np.float32([1, 2, 3]))}, opset=17)
    nodes = [
        Node(constant, [], ["bias"]),
        Node(Op("onnx", "Add"), ["x", "bias"], ["sum"], name="add"),
        Node(Op("onnx", "LeakyRelu", {"alpha": np.float32(0.5)}), ["sum"], ["y"]),
    ]
    stretch, x = Stretch(nodes, ["x"]), np.float32([-3, 0, -7])
    with verifyop.Client(save_dir="failures") as client:
        client.assert_matches(np.float32([-1, 2, -2]), stretch, [x])
        result = client.check(np.float32([-2, 2, -4]), stretch, [x])
    assert str(result).startswith("MISMATCH  onnx Constant+Add+LeakyRelu")
    assert get_verdicts(result.saved_to) == ["MISMATCH"]


def test_intermediate_saturates_as_on_the_device():
    def make_tensor(values, scale):
        return Tensor(np.int8(values), quantization=Quantization([scale], [0]))

    nodes = [
        Node(Op("tflite", "ADD"), ["x", "x"], ["sum"]),
        Node(Op("tflite", "ADD"), ["sum", "x"], ["y"]),
    ]
    stretch = Stretch(
        nodes, ["x"], {"sum": Tensor(dtype="i8", quantization=Quantization([1], [0]))}
    )
    x = make_tensor([101, 4], 1)
    with verifyop.Client(save_dir="failures") as client:
        assert client.check(make_tensor([57, 3], 4), stretch, [x])
        result = client.check(make_tensor([76, 3], 4), stretch, [x])
    assert get_verdicts(result.saved_to) == [result.verdict.value] == ["MISMATCH"]
