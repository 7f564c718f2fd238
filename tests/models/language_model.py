"""Builds SmolLM2-135M as an ONNX model from its published weights."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
from devices import Array, Tensors
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKEN_COUNT = 4


class DecoderBuilder:
    """Writes norms, rotary embeddings and attention as separate nodes, as exporters do."""

    def __init__(self) -> None:
        self.config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_bytes())
        self.trained = safetensors.numpy.load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
        self.head_size = self.config["hidden_size"] // self.config["num_attention_heads"]
        self.weights: list[onnx.TensorProto] = []
        self.nodes: list[onnx.NodeProto] = []

    def add_weight(self, values: Array) -> str:
        stored = values if values.dtype == np.int64 else values.astype(np.float32)
        self.weights.append(numpy_helper.from_array(stored, f"weight_{len(self.weights)}"))
        return self.weights[-1].name

    def add_node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is not a tensor's name becomes a weight."""
        names = [x if isinstance(x, str) else self.add_weight(np.asarray(x)) for x in inputs]
        name = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def add_linear(self, x: str, name: str) -> str:
        return self.add_node("MatMul", x, self.trained[f"{name}.weight"].T)

    def add_norm(self, x: str, name: str) -> str:
        mean = self.add_node("ReduceMean", self.add_node("Pow", x, 2.0), axes=[-1])
        rms = self.add_node("Sqrt", self.add_node("Add", mean, self.config["rms_norm_eps"]))
        return self.add_node("Mul", self.add_node("Div", x, rms), self.trained[f"{name}.weight"])

    def add_heads(self, x: str, name: str) -> str:
        """Projects `x` to the shape [key heads, heads that share each, tokens, head size]."""
        shape = [TOKEN_COUNT, self.config["num_key_value_heads"], -1, self.head_size]
        heads = self.add_node("Reshape", self.add_linear(x, name), shape)
        return self.add_node("Transpose", heads, perm=[1, 2, 0, 3])

    def add_rotation(self, x: str) -> str:
        half = self.head_size // 2
        frequencies = self.config["rope_theta"] ** (-np.arange(half) / half)
        angles = np.tile(np.outer(np.arange(TOKEN_COUNT), frequencies), 2)
        low, high = (self.add_node("Slice", x, [i], [i + half], [-1]) for i in (0, half))
        rotated = self.add_node("Concat", self.add_node("Neg", high), low, axis=-1)
        cosine_term = self.add_node("Mul", x, np.cos(angles))
        return self.add_node("Add", cosine_term, self.add_node("Mul", rotated, np.sin(angles)))

    def add_attention(self, x: str, name: str) -> str:
        query, key = (self.add_rotation(self.add_heads(x, f"{name}.{part}_proj")) for part in "qk")
        scores = self.add_node("MatMul", query, self.add_node("Transpose", key, perm=[0, 1, 3, 2]))
        mask = np.triu(np.full((TOKEN_COUNT, TOKEN_COUNT), np.finfo(np.float32).min), 1)
        scores = self.add_node("Add", self.add_node("Mul", scores, self.head_size**-0.5), mask)
        probabilities = self.add_node("Softmax", scores)
        y = self.add_node("MatMul", probabilities, self.add_heads(x, f"{name}.v_proj"))
        y = self.add_node("Transpose", y, perm=[2, 0, 1, 3])
        return self.add_linear(self.add_node("Reshape", y, [TOKEN_COUNT, -1]), f"{name}.o_proj")

    def add_layer(self, x: str, name: str) -> str:
        y = self.add_attention(self.add_norm(x, f"{name}.input_layernorm"), f"{name}.self_attn")
        x = self.add_node("Add", x, y)
        y = self.add_norm(x, f"{name}.post_attention_layernorm")
        gate = self.add_linear(y, f"{name}.mlp.gate_proj")
        gate = self.add_node("Mul", gate, self.add_node("Sigmoid", gate))
        y = self.add_node("Mul", gate, self.add_linear(y, f"{name}.mlp.up_proj"))
        return self.add_node("Add", x, self.add_linear(y, f"{name}.mlp.down_proj"))


def build_smollm(layer_count: int) -> tuple[onnx.ModelProto, Tensors]:
    """Returns the first `layer_count` of the 30 layers with the head, and an input."""
    net = DecoderBuilder()
    embeddings = net.add_weight(net.trained["model.embed_tokens.weight"])
    x = net.add_node("Gather", embeddings, "input_ids")
    for layer in range(layer_count):
        x = net.add_layer(x, f"model.layers.{layer}")
    logits = net.add_node("Gemm", net.add_norm(x, "model.norm"), embeddings, transB=1)
    logits_shape = [TOKEN_COUNT, net.config["vocab_size"]]
    graph = helper.make_graph(
        net.nodes,
        "smollm2",
        [helper.make_tensor_value_info("input_ids", onnx.TensorProto.INT64, [TOKEN_COUNT])],
        [helper.make_tensor_value_info(logits, onnx.TensorProto.FLOAT, logits_shape)],
        net.weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model, {"input_ids": np.random.default_rng(0).integers(100, 10000, TOKEN_COUNT)}
