"""The protobuf message classes and enums.

They are built at run time, in a private descriptor pool, so that the package works with any
protobuf version that a framework pins, and alongside the caller's own generated stubs.
"""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message = Any

_POOL = descriptor_pool.DescriptorPool()
_SCHEMA = resources.files("verifyop").joinpath("schema.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_SCHEMA).file:
    _POOL.Add(_file)


def _get_message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"verifyop.v1.{name}"))


Request = _get_message_class("VerifyOpRequest")
Response = _get_message_class("VerifyOpResponse")
StreamRequest = _get_message_class("VerifyOpStreamRequest")
StreamResponse = _get_message_class("VerifyOpStreamResponse")
SweepRequest = _get_message_class("SweepRequest")
SweepResponse = _get_message_class("SweepResponse")


class ProtoEnum:
    """Maps between a proto enum's numbers and short names, such as "F32" for DATA_TYPE_F32."""

    def __init__(self, name: str) -> None:
        unspecified, *values = _POOL.FindEnumTypeByName(f"verifyop.v1.{name}").values
        prefix = unspecified.name.removesuffix("UNSPECIFIED")
        self._display_name = prefix.lower().replace("_", " ").strip()
        self._numbers: dict[str, int] = {v.name.removeprefix(prefix): v.number for v in values}
        self._names = {number: name for name, number in self._numbers.items()}

    def get_number(self, name: str) -> int:
        if name.upper() not in self._numbers:
            raise ValueError(
                f"{self._display_name} {name!r} is none of {', '.join(self._numbers).lower()}"
            )
        return self._numbers[name.upper()]

    def get_name(self, number: int, default: str = "") -> str:
        return self._names.get(number, default)


APPROXIMATION = ProtoEnum("Approximation")
BLOCK_FORMAT = ProtoEnum("BlockFormat")
DATA_TYPE = ProtoEnum("DataType")
FINDING_KIND = ProtoEnum("FindingKind")
PRECISION = ProtoEnum("Precision")
PURPOSE = ProtoEnum("Purpose")
RUN_STATUS = ProtoEnum("RunStatus")
VERDICT = ProtoEnum("Verdict")
