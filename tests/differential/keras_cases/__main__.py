import json
import sys
import warnings

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from harness import Case, CaseRandom, UnsupportedCaseError, main
from nodes import Node, collect_generators

from keras_cases import layers


def to_json_value(value: object) -> object:
    return np.asarray(value).tolist()


def run_node(rng: CaseRandom, node: Node) -> Case:
    """Runs the layer with random weights, and returns a case with its full config."""
    version = rng.choice([keras, keras, tf_keras])
    call = {k: node.attributes.pop(k) for k in ["use_causal_mask"] if k in node.attributes}
    inputs = [None if x is None else tf.constant(x) for x in node.inputs]
    if node.op == "MultiHeadAttention":
        arguments, options = inputs[:3], {"attention_mask": inputs[3], **call}
    else:
        arguments, options = [inputs] if len(inputs) > 1 else inputs, {}
    try:
        layer = getattr(version.layers, node.op)(dtype=np.dtype(rng.dtype).name, **node.attributes)
        layer(*arguments, **options)
        weights = [
            rng.next_uniform_array(w.shape, -0.5, 0.5).astype(w.dtype) for w in layer.get_weights()
        ]
        if node.op == "BatchNormalization":
            weights[-1] += 0.6
        layer.set_weights(weights)
        y = layer(*arguments, **options)
    except (AttributeError, TypeError, ValueError, tf.errors.OpError) as error:
        raise UnsupportedCaseError(str(error)) from error
    node.inputs += weights
    node.attributes = json.loads(json.dumps(layer.get_config(), default=to_json_value)) | call
    if node.attributes.get("activation") == "hard_sigmoid":
        node.attributes["keras_version"] = version.__version__
    return node.make_case("keras", [np.asarray(y)])


warnings.simplefilter("ignore")
tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
sys.exit(main(collect_generators(run_node, layers), 1000))
