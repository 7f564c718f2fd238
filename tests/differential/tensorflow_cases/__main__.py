import inspect
import sys

import numpy as np
import tensorflow as tf
from harness import Case, CaseRandom, UnsupportedCaseError, main
from nodes import Node, collect_generators

from tensorflow_cases import shared, tensorflow_specific

NAMESPACES = (tf.raw_ops, tf.nn, tf.linalg, tf.image)


def run_node(_: CaseRandom, node: Node) -> Case:
    function = next(
        getattr(namespace, node.op) for namespace in NAMESPACES if hasattr(namespace, node.op)
    )
    inputs = [tf.constant(x) for x in node.inputs]
    if node.op in ("AddN", "Pack"):
        inputs = [inputs]
    if node.op == "ConcatV2":
        inputs = [inputs[:-1], inputs[-1]]
    arguments = dict(zip(inspect.signature(function).parameters, inputs, strict=False))
    arguments |= {"axis" if k == "squeeze_dims" else k: v for k, v in node.attributes.items()}
    try:
        y = function(**arguments)
    except (tf.errors.OpError, ValueError) as error:
        raise UnsupportedCaseError(str(error)) from error
    outputs = y if isinstance(y, list | tuple) else [y]
    kept = outputs[:1] if node.op.startswith("FusedBatchNorm") else outputs
    return node.make_case("tensorflow", [np.asarray(output) for output in kept])


tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
sys.exit(main(collect_generators(run_node, tensorflow_specific, shared), 2500))
