import re
import sys
from typing import Any

import mlx.core as mx
import numpy as np
from harness import AnnotatedArray, Case, CaseRandom, TensorEntry, UnsupportedCaseError, main
from mlx import nn
from nodes import Node, collect_generators

from mlx_cases import arrays, layers

NAMESPACES = (mx.fft, mx, mx.fast, mx.linalg, nn)
# The inputs that MLX takes only by keyword, or after an attribute, from this position on.
KEYWORD_INPUTS = {
    "dequantize": (3, ["global_scale"]),
    "quantize": (1, ["global_scale"]),
    "rope": (1, ["offset", "freqs"]),
    "scaled_dot_product_attention": (3, ["mask", "sinks"]),
    "stft": (1, ["window"]),
}


def call_mlx(node: Node, inputs: list[Any]) -> Any:
    name = node.op.removeprefix("nn.")
    namespaces = NAMESPACES if name == node.op else [nn]
    function = next(getattr(module, name) for module in namespaces if hasattr(module, name))
    arguments = dict(node.attributes)
    if "dtype" in arguments:
        arguments["dtype"] = getattr(mx, arguments["dtype"])
    if name in ("concatenate", "stack"):
        return function(inputs, **arguments)
    if name == "einsum":
        return function(arguments["subscripts"], *inputs)
    if name == "rope":
        arguments.setdefault("base", None)
    if name == "clip":
        return function(inputs[0], arguments.get("a_min"), arguments.get("a_max"))
    count, keywords = KEYWORD_INPUTS.get(name, (len(inputs), []))
    arguments |= {key: x for key, x in zip(keywords, inputs[count:], strict=False) if x is not None}
    # The docstring starts with the signature, whose parameters before "/" are positional-only.
    parameters, slash, _ = (function.__doc__ or "").partition("\n")[0].partition("/")
    names = re.findall(r"(\w+) ?:", parameters) if slash else []
    positional = [arguments.pop(key) for key in names[count:] if key in arguments]
    return function(*inputs[:count], *positional, **arguments)


def to_entry(x: Any) -> TensorEntry:
    if x is not None and x.dtype == mx.bfloat16:
        return AnnotatedArray(np.array(x.view(mx.uint16)), {"dtype": "bf16"})
    return None if x is None else np.array(x)


def run_node(rng: CaseRandom, node: Node) -> Case:
    """Half of the f16 cases run in bf16, as most MLX models do."""
    half_dtype = rng.choice([mx.float16, mx.bfloat16])
    inputs = [None if x is None else mx.array(np.array(x)) for x in node.inputs]
    inputs = [
        x.astype(half_dtype) if x is not None and x.dtype == mx.float16 else x for x in inputs
    ]
    try:
        y = call_mlx(node, inputs)
        mx.eval(y)
    except (RuntimeError, ValueError, IndexError) as error:
        raise UnsupportedCaseError(str(error)) from error
    outputs = y if isinstance(y, list | tuple) else [y]
    node.inputs = [to_entry(x) for x in inputs]
    return node.make_case("mlx", [to_entry(output) for output in outputs])


mx.set_default_device(mx.cpu)
# Compiling the activations of mlx.nn would need a C++ compiler.
mx.disable_compile()
sys.exit(main(collect_generators(run_node, arrays, layers), 3000))
