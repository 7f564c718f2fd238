"""Calls an ATen operator with its tensors in order and its other arguments by name."""

from typing import Any

import numpy as np
import torch
from harness import Case, CaseRandom, UnsupportedCaseError
from nodes import Node


def _to_torch(value: Any) -> Any:
    if isinstance(value, list):
        return [_to_torch(element) for element in value]
    return None if value is None else torch.from_numpy(np.array(value))


def _bind_arguments(overload: Any, node: Node) -> dict[str, Any] | None:
    """Returns None if `overload` does not take the arguments of `node`."""
    inputs, attributes, bound = _to_torch(node.inputs), dict(node.attributes), {}
    if "dtype" in attributes:
        attributes["dtype"] = getattr(torch, attributes["dtype"])
    for argument in overload._schema.arguments:
        kind = str(argument.type)
        if "Tensor" in kind and inputs and argument.name not in attributes:
            takes_rest = kind.startswith("List") and not isinstance(inputs[0], list)
            bound[argument.name], inputs = (inputs, []) if takes_rest else (inputs[0], inputs[1:])
        elif argument.name in attributes and "Tensor" not in kind:
            bound[argument.name] = attributes.pop(argument.name)
        elif kind.startswith("Optional") and not argument.has_default_value():
            bound[argument.name] = None
        elif not argument.has_default_value():
            return None
    return None if inputs or attributes else bound


def _call_aten(node: Node) -> Any:
    name, _, overload_name = node.op.removeprefix("aten.").partition(".")
    names = (name, f"special_{name}", f"fft_{name}")
    packet = next(getattr(torch.ops.aten, key) for key in names if hasattr(torch.ops.aten, key))
    for key in [overload_name] if overload_name else packet.overloads():
        overload = getattr(packet, key)
        if (arguments := _bind_arguments(overload, node)) is not None:
            return overload(**arguments)
    raise TypeError(f"no overload of {node.op} takes {node.attributes}")


def run_aten_node(_: CaseRandom, node: Node) -> Case:
    """An input that is a list, such as an LSTM's states, is one argument of several tensors."""
    try:
        y = _call_aten(node)
    except (RuntimeError, ValueError, IndexError) as error:
        raise UnsupportedCaseError(str(error)) from error
    outputs = list(y) if isinstance(y, tuple | list) else [y]
    node.inputs = [
        x for entry in node.inputs for x in (entry if isinstance(entry, list) else [entry])
    ]
    arrays = [torch.as_tensor(output).resolve_conj().resolve_neg().numpy() for output in outputs]
    return node.make_case("torch", arrays[:1] if node.op == "_embedding_bag" else arrays)
