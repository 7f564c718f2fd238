"""Injects faults into named nodes of the ONNX submodels that a search runs."""

from collections.abc import Mapping

import onnx
from devices import Array
from onnx import helper, numpy_helper


def multiply_node_outputs(model: onnx.ModelProto, factors: Mapping[str, Array]) -> None:
    """Multiplies the first output of each node that `factors` names, if `model` has that node."""
    for index, node in reversed(list(enumerate(model.graph.node))):
        if node.name not in factors:
            continue
        output, factor_name = node.output[0], f"{node.name} factor"
        node.output[0] = f"{node.name} result"
        model.graph.initializer.append(numpy_helper.from_array(factors[node.name], factor_name))
        fault = helper.make_node("Mul", [node.output[0], factor_name], [output])
        model.graph.node.insert(index + 1, fault)


def can_fuse_nodes(model: onnx.ModelProto, producer_name: str, consumer_name: str) -> bool:
    """Whether a runtime could fuse the two nodes: only the consumer reads the producer's output."""
    producer = next((node for node in model.graph.node if node.name == producer_name), None)
    if producer is None or any(port.name == producer.output[0] for port in model.graph.output):
        return False
    consumers = [node.name for node in model.graph.node if producer.output[0] in node.input]
    return consumers == [consumer_name]
