"""A known TensorFlow bug that also affects Keras."""

from collections.abc import Sequence

NEGATIVE_SAME_PADDING_FAULT = "3-D windows let SAME padding go below 0"


def has_negative_same_padding(padding: str, kernel: Sequence[int], strides: Sequence[int]) -> bool:
    triggers_fault = any(stride > taps + 1 for taps, stride in zip(kernel, strides, strict=True))
    return len(kernel) == 3 and padding.upper() == "SAME" and triggers_fault
