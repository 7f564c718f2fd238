"""Defines an ATen operator that the server lacks by PyTorch's decomposition of it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]
from torch._decomp import decomposition_table  # type: ignore[import-not-found, unused-ignore]
from torch.utils._python_dispatch import (  # type: ignore[import-not-found, unused-ignore]
    TorchDispatchMode,
)

from verifyop._aten import COMPOSITE_KEY, AtenCall, flatten_values, has_kernel
from verifyop._case import Node, Op, Stretch, Tensor
from verifyop._dtypes import convert_array


class _NodeRecorder(TorchDispatchMode):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.inputs: dict[str, Any] = {}
        self.intermediates: dict[str, Tensor] = {}
        self.has_mutation = False
        # Holds each tensor, so that its id is not reused.
        self._named_tensors: dict[int, tuple[str, Any]] = {}

    def get_tensor_name(self, tensor: Any) -> str:
        """A tensor that no recorded node computed becomes an input."""
        if id(tensor) not in self._named_tensors:
            name = f"input_{len(self.inputs)}"
            self.inputs[name], self._named_tensors[id(tensor)] = tensor, (name, tensor)
        return self._named_tensors[id(tensor)][0]

    def __torch_dispatch__(
        self,
        function: Any,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        call = AtenCall(function, args, kwargs or {})
        if has_kernel(function, COMPOSITE_KEY):
            with self:
                return call.run_kernel(COMPOSITE_KEY)
        result = call.run()
        self.has_mutation |= function._schema.is_mutable
        inputs = ["" if tensor is None else self.get_tensor_name(tensor) for tensor in call.inputs]
        outputs = {f"{len(self.nodes)}_{i}": y for i, y in enumerate(call.select_outputs(result))}
        self._named_tensors |= {id(tensor): (name, tensor) for name, tensor in outputs.items()}
        # An attribute does not show whether it was 2 or 2.0, which can decide the result's dtype.
        for name, tensor in outputs.items():
            if torch.is_tensor(tensor):
                self.intermediates[name] = Tensor(dtype=convert_array(tensor.new_empty(0))[1])
        self.nodes.append(Node(call.op, inputs, list(outputs)))
        return result


def decompose_call(call: AtenCall) -> list[tuple[Stretch, list[Any]] | None]:
    """Returns, for each output of `call` that is a tensor, a Stretch and its inputs.

    Returns [] if there is no decomposition without side effects, or if an input is a 16-bit float.
    Decompositions widen those to f32, so they do not describe a kernel's rounding.
    """
    decomposition = decomposition_table.get(call.function)
    has_half = any(tensor.dtype in (torch.float16, torch.bfloat16) for tensor in call.tensors)
    if decomposition is None or has_half or call.function._schema.is_mutable:
        return []
    with _NodeRecorder() as recorder:
        result = decomposition(*call.args, **call.kwargs)
    if result is NotImplemented or recorder.has_mutation:
        return []

    def make_stretch(output: Any) -> tuple[Stretch, list[Any]]:
        last = Node(Op("torch", "clone"), [recorder.get_tensor_name(output)], ["output"])
        stretch = Stretch([*recorder.nodes, last], list(recorder.inputs), recorder.intermediates)
        return stretch, list(recorder.inputs.values())

    return [make_stretch(y) if torch.is_tensor(y) else None for y in flatten_values(result)]
