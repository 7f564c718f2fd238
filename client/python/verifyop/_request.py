"""Encodes a Case as a VerifyOpRequest."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from verifyop import _schema
from verifyop._case import Case, Op, Stretch, Tensor, quantization_to_dict
from verifyop._schema import Message

# Tensors up to this size are sent inline in the stream's header, because the server may need their
# values before it admits the request.
_MAX_INLINE_TENSOR_BYTES = 64 << 10


def _encode_metadata(tensor: Tensor | None) -> dict[str, Any]:
    """Returns the proto fields of `tensor`, except its data."""
    if tensor is None:
        return {}
    fields: dict[str, Any] = {"shape": list(tensor.shape)}
    # Set the dtype for a shape-only scalar too: its message would otherwise be empty, which denotes
    # an absent output.
    if tensor.values is not None or not tensor.shape:
        fields["dtype"] = _schema.DATA_TYPE.get_number(tensor.dtype or "f32")
    if tensor.quantization:
        fields["quantization"] = quantization_to_dict(tensor.quantization)
        if block_format := tensor.quantization.block_format:
            fields["quantization"]["block_format"] = _schema.BLOCK_FORMAT.get_number(block_format)
    return fields


def _flatten(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for element in value:
            yield from _flatten(element)
    else:
        yield value


def _encode_attribute(value: Any) -> dict[str, Any]:
    if value is None:
        return {}
    if isinstance(value, Tensor):
        return {"tensor": {**_encode_metadata(value), "data": value.values.tobytes()}}
    for kind, name in ((bool, "bool"), (int, "int"), (float, "float"), (str, "string")):
        if isinstance(value, kind):
            return {f"{name}_value": value}
    leaves = list(_flatten(value))
    kinds = {type(leaf) for leaf in leaves}
    if kinds <= {int, float}:
        return {"floats" if float in kinds else "ints": {"values": leaves}}
    return {"json": json.dumps(value, default=str)}


def _encode_op(op: Op) -> dict[str, Any]:
    attributes = {name: _encode_attribute(value) for name, value in op.attributes.items()}
    return {"dialect": op.dialect, "op": op.name, "opset": op.opset, "attributes": attributes}


def _encode_intermediate(name: str, tensor: Tensor) -> dict[str, Any]:
    fields = _encode_metadata(Tensor(dtype=tensor.dtype, quantization=tensor.quantization))
    return {"name": name, "dtype": fields["dtype"], "quantization": fields.get("quantization")}


def _encode_stretch(stretch: Stretch) -> dict[str, Any]:
    return {
        "nodes": [vars(node) | {"op": _encode_op(node.op)} for node in stretch.nodes],
        "input_names": stretch.input_names,
        "intermediates": [_encode_intermediate(*item) for item in stretch.intermediates.items()],
    }


class Request:
    """A stream's header, and the large tensors that follow it."""

    def __init__(self, case: Case, purpose: str, references: bool) -> None:
        op = case.op
        self.header: Message = _schema.Request(
            **({"op": _encode_op(op)} if isinstance(op, Op) else _encode_stretch(op)),
            precision=_schema.PRECISION.get_number(case.precision) if case.precision else 0,
            approximations=map(_schema.APPROXIMATION.get_number, case.approximations),
            device=asdict(case.device),
            purpose=_schema.PURPOSE.get_number(purpose),
            omit_references=not references,
        )
        if case.tolerance:
            self.header.tolerance.atol, self.header.tolerance.rtol = case.tolerance
        self.streamed_tensors: list[memoryview] = []
        for protos, tensors in (
            (self.header.inputs, case.inputs),
            (self.header.actual, case.actual),
        ):
            for tensor in tensors:
                self._add_tensor_data(protos.add(**_encode_metadata(tensor)), tensor)
        self.size: int = self.header.ByteSize() + sum(map(len, self.streamed_tensors))

    def _add_tensor_data(self, proto: Message, tensor: Tensor | None) -> None:
        if tensor is None or tensor.values is None:
            return
        if tensor.values.nbytes <= _MAX_INLINE_TENSOR_BYTES:
            proto.data = tensor.values.tobytes()
        else:
            proto.streamed_bytes = tensor.values.nbytes
            self.streamed_tensors.append(memoryview(tensor.values.reshape(-1).view("u1")))

    def to_unary_request(self) -> Message:
        """Returns the request as one message, with the streamed tensors copied inline."""
        if not self.streamed_tensors:
            return self.header
        request = _schema.Request()
        request.CopyFrom(self.header)
        streamed_protos = [
            proto for proto in (*request.inputs, *request.actual) if proto.streamed_bytes
        ]
        for proto, data in zip(streamed_protos, self.streamed_tensors, strict=True):
            proto.data = bytes(data)
        return request
