"""Builds image classifiers as ONNX models from timm's weights."""

import numpy as np
import onnx
import safetensors.numpy
from devices import Tensors
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper


class ClassifierBuilder:
    """Folds each batch norm into its convolution."""

    def __init__(self, repository: str) -> None:
        self.trained = safetensors.numpy.load_file(hf_hub_download(repository, "model.safetensors"))
        self.weights: Tensors = {}
        self.nodes: list[onnx.NodeProto] = []

    def add_node(
        self, op: str, scope: str, inputs: list[str], **attributes: float | list[int]
    ) -> str:
        name = f"/{scope}/{op}"
        node = helper.make_node(op, inputs, [f"{name}_output_0"], name)
        node.attribute.extend(helper.make_attribute(*attribute) for attribute in attributes.items())
        self.nodes.append(node)
        return f"{name}_output_0"

    def add_conv(self, x: str, conv: str, norm: str = "", stride: int = 1) -> str:
        w, b = self.trained[f"{conv}.weight"], self.trained.get(f"{conv}.bias")
        if norm:
            deviation = np.sqrt(self.trained[f"{norm}.running_var"] + 1e-5)
            gain = self.trained[f"{norm}.weight"] / deviation
            w = w * gain[:, None, None, None]
            b = self.trained[f"{norm}.bias"] - gain * self.trained[f"{norm}.running_mean"]
        self.weights |= {f"{conv}.weight": w, f"{conv}.bias": np.asarray(b)}
        return self.add_node(
            "Conv",
            conv,
            [x, f"{conv}.weight", f"{conv}.bias"],
            group=len(w) if w.shape[1] == 1 else 1,
            kernel_shape=list(w.shape[2:]),
            pads=[w.shape[-1] // 2] * 4,
            strides=[stride] * 2,
        )

    def finish_model(self, features: str, linear: str, image_size: int) -> onnx.ModelProto:
        names = [f"{linear}.weight", f"{linear}.bias"]
        self.weights |= {name: self.trained[name] for name in names}
        x = self.add_node("Flatten", "head", [features])
        y = self.add_node("Gemm", linear, [x, *names], transB=1)
        shape: list[str | int] = ["batch", 3, image_size, image_size]
        graph = helper.make_graph(
            self.nodes,
            "classifier",
            [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, ["batch", 1000])],
            [numpy_helper.from_array(value, name) for name, value in self.weights.items()],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def _add_residual_block(net: ClassifierBuilder, x: str, name: str) -> str:
    downsamples = f"{name}.downsample.0.weight" in net.trained
    y = net.add_conv(x, f"{name}.conv1", f"{name}.bn1", 2 if downsamples else 1)
    y = net.add_conv(net.add_node("Relu", f"{name}.act1", [y]), f"{name}.conv2", f"{name}.bn2")
    if downsamples:
        x = net.add_conv(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
    return net.add_node("Relu", f"{name}.act2", [net.add_node("Add", name, [y, x])])


def build_resnet18(image_size: int) -> onnx.ModelProto:
    net = ClassifierBuilder("timm/resnet18.a1_in1k")
    x = net.add_node("Relu", "act1", [net.add_conv("image", "conv1", "bn1", 2)])
    x = net.add_node("MaxPool", "pool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer in range(1, 5):
        for block in range(2):
            x = _add_residual_block(net, x, f"layer{layer}.{block}")
    return net.finish_model(net.add_node("GlobalAveragePool", "head", [x]), "fc", image_size)


def _add_squeeze_excitation(net: ClassifierBuilder, x: str, name: str) -> str:
    y = net.add_conv(net.add_node("GlobalAveragePool", name, [x]), f"{name}.conv_reduce")
    y = net.add_conv(net.add_node("Relu", name, [y]), f"{name}.conv_expand")
    return net.add_node("Mul", name, [x, net.add_node("HardSigmoid", name, [y], alpha=1 / 6)])


def _add_inverted_residual(net: ClassifierBuilder, x: str, stage: int, block: int) -> str:
    name, activation = f"blocks.{stage}.{block}", "Relu" if stage < 2 else "HardSwish"
    norms, y = (f"{name}.bn{index}" for index in (1, 2, 3)), x
    if stage > 0:
        y = net.add_conv(y, f"{name}.conv_pw", next(norms))
        y = net.add_node(activation, f"{name}.act1", [y])
    y = net.add_conv(y, f"{name}.conv_dw", next(norms), 2 if block == 0 and stage != 3 else 1)
    y = net.add_node(activation, f"{name}.act2", [y])
    if stage != 1:
        y = _add_squeeze_excitation(net, y, f"{name}.se")
    y = net.add_conv(y, f"{name}.conv_pwl" if stage > 0 else f"{name}.conv_pw", next(norms))
    return net.add_node("Add", name, [y, x]) if block > 0 else y


def build_mobilenet_v3(image_size: int) -> onnx.ModelProto:
    net = ClassifierBuilder("timm/mobilenetv3_small_100.lamb_in1k")
    x = net.add_node("HardSwish", "stem", [net.add_conv("image", "conv_stem", "bn1", 2)])
    for stage, block_count in enumerate([1, 2, 3, 2, 3]):
        for block in range(block_count):
            x = _add_inverted_residual(net, x, stage, block)
    x = net.add_node(
        "HardSwish", "blocks.5", [net.add_conv(x, "blocks.5.0.conv", "blocks.5.0.bn1")]
    )
    x = net.add_conv(net.add_node("GlobalAveragePool", "head", [x]), "conv_head")
    return net.finish_model(net.add_node("HardSwish", "head", [x]), "classifier", image_size)


def make_image(image_size: int) -> Tensors:
    """Returns an input of noisy colour blocks. `image_size` is a multiple of 16."""
    rng = np.random.default_rng(0)
    blocks = np.kron(rng.standard_normal((1, 3, *[image_size // 16] * 2)), np.ones((16, 16)))
    return {"image": (blocks + 0.2 * rng.standard_normal(blocks.shape)).astype(np.float32)}
