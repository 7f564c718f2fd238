import sys
import warnings

import numpy as np
import torch
from harness import Case, CaseRandom, UnsupportedCaseError, main
from nodes import Node, collect_generators

from torch_cases import aten_arrays, aten_layers, elementwise, movement, windows
from torch_cases.aten import run_aten_node

NAMESPACES = (torch.nn.functional, torch, torch.linalg, torch.Tensor, torch.ops.aten)


def run_node(_: CaseRandom, node: Node) -> Case:
    function = next(
        getattr(namespace, node.op) for namespace in NAMESPACES if hasattr(namespace, node.op)
    )
    inputs = [None if x is None else torch.from_numpy(np.array(x)) for x in node.inputs]
    arguments = dict(node.attributes)
    if "dtype" in arguments:
        arguments["dtype"] = getattr(torch, arguments["dtype"])
    for first in ("normalized_shape", "num_groups", "dim" if node.op in movement.INDEXED else ""):
        if first in arguments:
            inputs.insert(1, arguments.pop(first))
    try:
        y = function(*([inputs] if node.op in ("cat", "stack") else inputs), **arguments)
    except (RuntimeError, ValueError, IndexError, AssertionError) as error:
        raise UnsupportedCaseError(str(error)) from error
    outputs = y if isinstance(y, tuple) else [y]
    if node.op.startswith("conv") and y.numel() == 0:
        raise UnsupportedCaseError("verifyop refuses a convolution that has no output")
    node.mark_known_fault(
        "antialiased resizing to a width of 1 repeats one value",
        bool(arguments.get("antialias")) and y.shape[-1] == 1,
    )
    return node.make_case(
        "torch", [(y.int_repr() if y.is_quantized else y).numpy() for y in outputs]
    )


warnings.simplefilter("ignore")
torch.set_num_threads(1)
generators = collect_generators(run_node, elementwise, movement, windows)
generators |= collect_generators(run_aten_node, aten_arrays, aten_layers)
sys.exit(main(generators, 6000))
