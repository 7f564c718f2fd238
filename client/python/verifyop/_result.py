"""The result of a check, and its decoding from a VerifyOpResponse."""

import enum
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from verifyop import _schema
from verifyop._case import Array, Case
from verifyop._dtypes import get_storage_dtype
from verifyop._schema import Message


class Verdict(str, enum.Enum):
    MATCH = "MATCH"
    IMPRECISE = "IMPRECISE"
    MISMATCH = "MISMATCH"
    INCONCLUSIVE = "INCONCLUSIVE"
    NOT_JUDGED = "NOT_JUDGED"


@dataclass(frozen=True)
class Finding:
    """A confirmed explanation of the device's output."""

    kind: str
    summary: str
    next_step: str
    output: int


@dataclass(frozen=True)
class Output:
    """The result for one output. `cpu` and `gpu` are the references, if they were requested."""

    verdict: Verdict
    reason: str
    shape: tuple[int, ...]
    cpu: Array | None
    gpu: Array | None
    # An evenly spread error with a larger RMS, relative to the reference's, is not a MATCH.
    detection_limit: float | None = None


@dataclass
class Result:
    """True only for a MATCH. `reply` is the whole VerifyOpResponse."""

    verdict: Verdict
    findings: list[Finding]
    outputs: list[Output]
    subject: str
    reply: Message = field(repr=False)
    saved_to: Path | None = None
    save_error: str = ""

    def __bool__(self) -> bool:
        return self.verdict is Verdict.MATCH

    def __str__(self) -> str:
        # Older servers send no text.
        details = self.reply.detail_lines or [
            *(f"{finding.kind}  {finding.summary}" for finding in self.findings),
            *(output.reason for output in self.outputs),
        ]
        lines = [
            f"{self.verdict.value}  {self.subject}",
            *details,
            f"Saved as {self.saved_to}" if self.saved_to else "",
            self.save_error and f"Not saved: {self.save_error}",
        ]
        return "\n  ".join(to_printable(line) for line in lines if line)


def to_printable(text: str) -> str:
    """Returns `text` with a space in place of each control character and lone surrogate."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def _decode_verdict(number: int) -> Verdict:
    """Maps unknown verdicts, such as a newer server's, to INCONCLUSIVE so that they fail."""
    return Verdict(_schema.VERDICT.get_name(number, "INCONCLUSIVE"))


def get_numpy_dtype(tensor: Message) -> np.dtype[Any]:
    """Returns the NumPy dtype that holds `tensor`, or its bits if NumPy lacks its dtype."""
    return get_storage_dtype(_schema.DATA_TYPE.get_name(tensor.dtype).lower())


def to_array(tensor: Message) -> Array | None:
    if not tensor.HasField("data"):
        return None
    return np.frombuffer(tensor.data, get_numpy_dtype(tensor)).reshape(tuple(tensor.shape))


def decode_result(reply: Message, case: Case) -> Result:
    findings = [
        Finding(_schema.FINDING_KIND.get_name(f.kind, "OTHER"), f.summary, f.next_step, f.output)
        for f in reply.findings
    ]
    outputs = [
        Output(
            _decode_verdict(o.verdict),
            o.reason,
            tuple(o.shape),
            to_array(o.cpu),
            to_array(o.gpu),
            o.detection_limit if o.HasField("detection_limit") else None,
        )
        for o in reply.outputs
    ]
    subject = [
        f"{case.op.dialect} {case.op.name}",
        _schema.PRECISION.get_name(reply.precision).lower(),
        *(str(list(output.shape)).replace(" ", "") for output in outputs[:1]),
        str(case.device),
    ]
    return Result(
        _decode_verdict(reply.verdict), findings, outputs, "  ".join(filter(None, subject)), reply
    )
