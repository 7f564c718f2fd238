"""The known faults of LiteRT's recurrent layers."""

from harness import AnnotatedArray
from nodes import Node


def mark_recurrent_faults(node: Node) -> None:
    node.mark_known_fault(
        "the integer LSTM applies proj_clip to stored values, without the zero point",
        node.attributes.get("proj_clip", 0) > 0
        and isinstance(node.inputs[0], AnnotatedArray)
        and node.inputs[16] is not None,
    )
    if not node.op.startswith("BIDIRECTIONAL"):
        return
    is_dynamic_range = isinstance(node.inputs[2], AnnotatedArray)
    time_major = node.attributes["time_major"]
    if node.op.endswith("RNN"):
        node.mark_known_fault(
            "a batch-major BIDIRECTIONAL_SEQUENCE_RNN ignores an aux_input without weights",
            not time_major and node.inputs[9] is not None and node.inputs[10] is None,
        )
        node.mark_known_fault(
            "the dynamic-range BIDIRECTIONAL_SEQUENCE_RNN repeats a time-major sequence",
            is_dynamic_range and time_major and len(node.inputs[0]) > 1,
        )
    else:
        node.mark_known_fault(
            "the dynamic-range BIDIRECTIONAL_SEQUENCE_LSTM misplaces the states of a batch",
            is_dynamic_range and not time_major and node.attributes["merge_outputs"],
        )
