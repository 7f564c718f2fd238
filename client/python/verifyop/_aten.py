"""Converts a call of an ATen operator to an Op of the `torch` dialect and its inputs."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch  # type: ignore[import-not-found, unused-ignore]

from verifyop._case import Op

# The dispatch key of a kernel that serves every backend by calling other operators.
COMPOSITE_KEY = "CompositeImplicitAutograd"


@dataclass(frozen=True)
class _Equivalent:
    """The operator of the dialect that computes the same values as a specialized one."""

    name: str
    output_count: int | None = None  # Later outputs are workspace, and differ between devices.
    dropped_arguments: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)


_ATTENTION = _Equivalent(
    "scaled_dot_product_attention", 1, ("compute_log_sumexp", "dropout_mask", "return_debug_mask")
)
_BATCH_NORM = _Equivalent("native_batch_norm", 1)
_EQUIVALENTS = {
    "_scaled_dot_product_attention_math_for_mps": _ATTENTION,
    "_scaled_dot_product_cudnn_attention": _ATTENTION,
    "_scaled_dot_product_efficient_attention": _ATTENTION,
    "_scaled_dot_product_flash_attention": _ATTENTION,
    "_scaled_dot_product_flash_attention_for_cpu": _ATTENTION,
    "_scaled_dot_product_fused_attention_overrideable": _ATTENTION,
    "_batch_norm_no_update": _BATCH_NORM,
    "_native_batch_norm_legit": _BATCH_NORM,
    "_native_batch_norm_legit_no_training": _BATCH_NORM,
    "native_batch_norm": _BATCH_NORM,
    "_embedding_bag": _Equivalent("_embedding_bag", 1),
    "_embedding_bag_forward_only": _Equivalent("_embedding_bag", 1),
    "_fused_rms_norm": _Equivalent("rms_norm", 1),
    "_lstm_mps": _Equivalent("lstm", 3),
    "log_sigmoid_forward": _Equivalent("logsigmoid", 1),
    "new_full": _Equivalent("aten.full", dropped_arguments=("self",)),
    "new_ones": _Equivalent("aten.full", None, ("self",), {"fill_value": 1}),
    "new_zeros": _Equivalent("aten.full", None, ("self",), {"fill_value": 0}),
    "ones": _Equivalent("aten.full", attributes={"fill_value": 1}),
    "zeros": _Equivalent("aten.full", attributes={"fill_value": 0}),
    "unsafe_split": _Equivalent("aten.split"),
    "zero_": _Equivalent("zeros_like"),
}


def flatten_values(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for element in value:
            yield from flatten_values(element)
    else:
        yield value


def has_kernel(function: Any, dispatch_key: str) -> bool:
    name = function.name()
    return bool(
        torch._C._dispatch_has_kernel(name)
        and torch._C._dispatch_has_kernel_for_dispatch_key(name, dispatch_key)
    )


def is_plain_tensor(tensor: Any) -> bool:
    """Returns whether `tensor` is dense, and has values that can be copied to the CPU."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta)
    )


def _to_attribute(value: Any) -> Any:
    is_storage_option = isinstance(value, torch.device | torch.layout | torch.memory_format)
    return str(value) if is_storage_option else value


class AtenCall:
    """The arguments of one call of the overload `function`."""

    def __init__(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.name = str(function)
        self.base_name: str = function.overloadpacket.__name__
        parameters = function._schema.arguments
        self.arguments = dict(zip((p.name for p in parameters), args, strict=False)) | dict(kwargs)
        is_aten = function.namespace == "aten"
        equivalent = _EQUIVALENTS.get(self.base_name) if is_aten else None
        self._equivalent = equivalent or _Equivalent(self.name)

        self.inputs: list[Any] = []
        attributes = dict(self._equivalent.attributes)
        for parameter in parameters:
            if parameter.is_out or parameter.name in self._equivalent.dropped_arguments:
                continue
            value = self.arguments.get(parameter.name)
            # A Python number may stand for a tensor.
            is_number = isinstance(value, int | float | complex)
            if "Tensor" in str(parameter.type):
                self.inputs.extend(flatten_values(None if is_number else value))
            if value is not None and (is_number or "Tensor" not in str(parameter.type)):
                attributes[parameter.name] = _to_attribute(value)
        while self.inputs and self.inputs[-1] is None:
            self.inputs.pop()
        self.op = Op("torch", self._equivalent.name, attributes)

    @property
    def tensors(self) -> list[Any]:
        return [tensor for tensor in self.inputs if tensor is not None]

    @property
    def is_random(self) -> bool:
        """Attention and recurrent layers have the tag too, but are random only with dropout."""
        if torch.Tag.nondeterministic_seeded not in self.function.tags:
            return False
        if any(parameter.name == "dropout_p" for parameter in self.function._schema.arguments):
            return bool(self.arguments.get("dropout_p"))
        return self.arguments.get("dropout") != 0 and self.arguments.get("train") is not False

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def run_kernel(self, dispatch_key: str) -> Any:
        """Bypasses the active dispatch mode for this call, but not for those that it makes."""
        key = getattr(torch._C.DispatchKey, dispatch_key)
        return self.function._op_dk(key, *self.args, **self.kwargs)

    def make_signature(self) -> Hashable:
        """Returns a key that is equal for calls that differ only in their tensors' values."""
        layouts = tuple(
            None if t is None else (t.dtype, t.device, t.shape, t.stride(), t.storage_offset() > 0)
            for t in [*self.inputs, *flatten_values(self.arguments.get("out"))]
        )
        return self.name, layouts, repr(self.op.attributes)

    def select_outputs(self, result: Any) -> list[Any]:
        """Returns the outputs to judge, from the `result` of the call."""
        return list(flatten_values(result))[: self._equivalent.output_count]
