"""ML Programs that coremltools converts, each with the tensors that its PyTorch source computes.

python coreml_models.py ARCHIVE.tar.xz    records them for the tests that lack coremltools
"""

import functools
import sys
import tarfile
import tempfile
from pathlib import Path

import coremltools as ct
import coremltools.optimize.coreml as optimize
import numpy as np
import torch
from torch_networks import ConvNet, Transformer, make_network


class TensorRecorder(torch.fx.Interpreter):
    def __init__(self, module):
        super().__init__(module)
        self.tensors = {}

    def run_node(self, node):
        result = super().run_node(node)
        if isinstance(result, torch.Tensor):
            self.tensors[node.name] = result.detach().numpy().copy()
        return result


class CachedAttention(torch.nn.Module):
    """Writes a key to a cache, at a position that only the run gives."""

    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.randn(6, 8, dtype=torch.float16))

    def forward(self, key, mask):
        end = mask.shape[0]
        self.cache[end - 1 : end] = key.half()
        return (self.cache[:end].float() @ key.T + mask).softmax(0)


class LinearLayers(torch.nn.Sequential):
    def __init__(self):
        super().__init__(torch.nn.Linear(32, 24), torch.nn.Tanh(), torch.nn.Linear(24, 8))

    @staticmethod
    def make_input():
        return torch.randn(3, 32)


def convert(program, precision="FLOAT16", target="iOS18", **options):
    return ct.convert(
        program,
        compute_precision=ct.precision[precision],
        minimum_deployment_target=ct.target[target],
        skip_model_load=True,
        **options,
    )


def export(network, x, **options):
    return torch.export.export(network, (x,), **options).run_decompositions({})


def record_tensors(model, program, x, dtype):
    """Returns the tensors of `program` that `model` has too, as Core ML's Python API would."""
    recorder = TensorRecorder(program.module().to(dtype))
    recorder.run(x.to(dtype) if x.is_floating_point() else x)
    spec = model.get_spec()
    function = spec.mlProgram.functions["main"]
    tensors = {spec.description.input[0].name: x.numpy()}
    for operation in function.block_specializations[function.opset].operations:
        name, rank = operation.outputs[0].name, operation.outputs[0].type.tensorType.rank
        value = recorder.tensors.get(name.removesuffix("_cast_fp16"))
        # The converter also gives such names to tensors of its own.
        if value is not None and value.ndim == rank and not operation.type.startswith("const"):
            tensors[name] = np.atleast_1d(value.astype("f4") if value.dtype.kind == "f" else value)
    return tensors


def make_converted_network(network_type, precision, target):
    program = export(*(network_and_input := make_network(network_type)))
    model = convert(program, precision, target)
    dtype = getattr(torch, precision.lower())
    return model, record_tensors(model, program, network_and_input[1], dtype)


def make_dynamic_transformer():
    network, x = make_network(Transformer)
    program = export(network, x, dynamic_shapes=[{1: torch.export.Dim("length", min=2, max=12)}])
    model = convert(program, "FLOAT32")
    return model, record_tensors(model, program, x[:, :5], torch.float32)


def make_stateful_model():
    torch.manual_seed(0)
    network, key, mask = CachedAttention().eval(), torch.randn(1, 8).half(), torch.zeros(4, 1)
    tensors = {"cache": network.cache.numpy().copy(), "key": key.numpy(), "mask": mask.numpy()}
    tensors["scores"] = network(key.float(), mask).numpy()
    model = convert(
        torch.jit.trace(network, (key.float(), mask)),
        inputs=[
            ct.TensorType("key", key.shape),
            ct.TensorType("mask", (ct.RangeDim(1, 6), 1)),
        ],
        outputs=[ct.TensorType("scores")],
        states=[ct.StateType(ct.TensorType(shape=(6, 8), dtype=np.float16), name="cache")],
    )
    return model, tensors


def make_compressed_model(target, *op_configs):
    """PyTorch runs with the weights that coremltools' own decompression gives."""
    network, x = make_network(LinearLayers)
    model = convert(export(network, x), "FLOAT32", target)
    for index, op_config in enumerate(op_configs):
        compress = {
            optimize.OpLinearQuantizerConfig: optimize.linear_quantize_weights,
            optimize.OpMagnitudePrunerConfig: optimize.prune_weights,
            optimize.OpPalettizerConfig: optimize.palettize_weights,
        }[type(op_config)]
        model = compress(model, optimize.OptimizationConfig(op_config), joint_compression=index > 0)
    weights = optimize.get_weights_metadata(optimize.decompress_weights(model), 100).values()
    for layer in (network[0], network[2]):
        (value,) = (weight.val for weight in weights if weight.val.shape == layer.weight.shape)
        layer.weight.data = torch.from_numpy(value)
    return model, record_tensors(model, export(network, x), x, torch.float32)


palettize = functools.partial(optimize.OpPalettizerConfig, mode="uniform", weight_threshold=100)
quantize = functools.partial(optimize.OpLinearQuantizerConfig, weight_threshold=100)
PRUNE = optimize.OpMagnitudePrunerConfig(target_sparsity=0.6, weight_threshold=100)
BLOCKS = {"granularity": "per_block", "block_size": 8}

# For each model, a function that returns it and its tensors, and that function's arguments.
MODELS = {
    "convnet_f32_ios15": (make_converted_network, ConvNet, "FLOAT32", "iOS15"),
    "convnet_f16": (make_converted_network, ConvNet, "FLOAT16", "iOS18"),
    "transformer_f32_ios17": (make_converted_network, Transformer, "FLOAT32", "iOS17"),
    "transformer_f16": (make_converted_network, Transformer, "FLOAT16", "iOS18"),
    "transformer_dynamic": (make_dynamic_transformer,),
    "stateful": (make_stateful_model,),
    "int8_ios16": (make_compressed_model, "iOS16", quantize(mode="linear")),
    "palette4_ios16": (make_compressed_model, "iOS16", palettize(nbits=4)),
    "sparse_ios16": (make_compressed_model, "iOS16", PRUNE),
    "int4_blocks": (make_compressed_model, "iOS18", quantize(dtype="int4", **BLOCKS)),
    "uint4_blocks": (make_compressed_model, "iOS18", quantize("linear", "uint4", **BLOCKS)),
    **{f"palette{n}": (make_compressed_model, "iOS18", palettize(nbits=n)) for n in (1, 2, 3, 6)},
    "sparse_palette4": (make_compressed_model, "iOS18", PRUNE, palettize(nbits=4)),
    "sparse_int8": (make_compressed_model, "iOS18", PRUNE, quantize()),
    "palette4_int8": (
        make_compressed_model,
        "iOS18",
        palettize(nbits=4),
        quantize(granularity="per_tensor", weight_threshold=1),
    ),
}


def write_models(directory):
    for name, (make_model, *arguments) in MODELS.items():
        model, tensors = make_model(*arguments)
        model.save(str(directory / f"{name}.mlpackage"))
        np.savez(directory / f"{name}.npz", **tensors)


def remove_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, tarfile.open(sys.argv[1], "w:xz") as archive:
        write_models(Path(temporary))
        archive.add(temporary, ".", filter=remove_owner)
