"""Tells whether a device computed a neural-network operator correctly.

op = verifyop.Op("onnx", "ConvTranspose", {"strides": [8]})
verifyop.assert_matches(output, op, [x, w])
"""

from verifyop._case import Device, Node, Op, Quantization, Stretch, Tensor
from verifyop._client import Client, assert_matches, check, check_model, search_model, sweep
from verifyop._connection import NotCheckedError
from verifyop._model import ModelFailure, ModelReport
from verifyop._result import Finding, Output, Result, Verdict
from verifyop._sweep import (
    DeclinedError,
    SweepFailure,
    SweepReport,
    SweepStoppedError,
    SweptOp,
    Trial,
)

__all__ = [
    "Client",
    "DeclinedError",
    "Device",
    "Finding",
    "ModelFailure",
    "ModelReport",
    "Node",
    "NotCheckedError",
    "Op",
    "Output",
    "Quantization",
    "Result",
    "Stretch",
    "SweepFailure",
    "SweepReport",
    "SweepStoppedError",
    "SweptOp",
    "Tensor",
    "Trial",
    "Verdict",
    "assert_matches",
    "check",
    "check_model",
    "search_model",
    "sweep",
]
