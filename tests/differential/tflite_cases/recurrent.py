"""TFLite's LSTMs, RNNs and SVDF."""

from typing import Any

from harness import Array, CaseRandom
from nodes import Node, pick_name, pick_or_none


def _random_weights(rng: CaseRandom, *shape: int) -> Array:
    limit = shape[-1] ** -0.5
    return rng.next_uniform_array(shape, -limit, limit)


def _random_values(rng: CaseRandom, *shape: int) -> Array:
    return rng.next_uniform_array(shape, -1, 1)


def _random_sequence(rng: CaseRandom, op: str) -> tuple[Array, int, dict[str, Any]]:
    """Returns the input of `op`, its batch size, and the options that describe it."""
    batch, features = rng.randint(1, 3), rng.choice([1, 5, 16, 33])
    options: dict[str, Any] = {"asymmetric_quantize_inputs": rng.next_bool()}
    if "SEQUENCE" not in op:
        return _random_values(rng, batch, features), batch, options
    steps, options["time_major"] = rng.choice([1, 2, 5, 30]), rng.next_bool()
    if op.startswith("BI"):
        options["merge_outputs"] = rng.next_bool()
    shape = (steps, batch) if options["time_major"] else (batch, steps)
    return _random_values(rng, *shape, features), batch, options


def make_rnn(rng: CaseRandom) -> Node:
    op = pick_name(rng, "RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN")
    x, batch, options = _random_sequence(rng, op)
    inputs: list[Array | None] = [x]
    unit_counts = [rng.choice([1, 4, 7, 16]) for _ in range(1 + op.startswith("BI"))]
    for units in unit_counts:
        inputs += [_random_weights(rng, units, x.shape[-1]), _random_weights(rng, units, units)]
        inputs += [_random_values(rng, units), _random_values(rng, batch, units)]
    if op.startswith("BI"):
        # Otherwise the dynamic-range kernel crashes.
        options["asymmetric_quantize_inputs"] |= options["time_major"]
        aux_input = pick_or_none(rng, _random_values(rng, *x.shape))
        has_weights = aux_input is not None and rng.next_bool()
        aux_weights = [_random_weights(rng, units, x.shape[-1]) for units in unit_counts]
        inputs += [aux_input, *(aux_weights if has_weights else [None, None])]
    activation = pick_name(rng, "TANH TANH RELU RELU6 NONE")
    return Node(op, *inputs, fused_activation_function=activation, **options)


class _LstmStructure:
    """Random sizes and optional parts, which both directions of a layer share."""

    def __init__(self, rng: CaseRandom) -> None:
        self.rng, self.cells = rng, rng.choice([4, 7, 16])
        self.couples_gates, self.has_peepholes, self.projects = rng.next_bool_array([3], 0.3)
        self.outputs = rng.randint(1, 8) if self.projects else self.cells

    def draw_gates(self, *columns: int) -> list[Array | None]:
        gates = [_random_weights(self.rng, self.cells, *columns) for _ in range(4)]
        return [None, *gates[1:]] if self.couples_gates else list(gates)

    def draw_parameters(self, features: int) -> list[Array | None]:
        projection_bias = pick_or_none(self.rng, _random_values(self.rng, self.outputs))
        projection = [_random_weights(self.rng, self.outputs, self.cells), projection_bias]
        return [
            *self.draw_gates(features),
            *self.draw_gates(self.outputs),
            *(self.draw_gates()[:3] if self.has_peepholes else [None] * 3),
            *self.draw_gates(),
            *(projection if self.projects else [None] * 2),
        ]

    def draw_states(self, batch: int) -> list[Array]:
        return [_random_values(self.rng, batch, size) for size in (self.outputs, self.cells)]


def make_lstm(rng: CaseRandom) -> Node:
    op = pick_name(rng, "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM")
    x, batch, options = _random_sequence(rng, op)
    options |= {
        "fused_activation_function": pick_name(rng, "TANH TANH TANH RELU6"),
        "cell_clip": rng.choice([0, 0, 0.75]),
        "proj_clip": rng.choice([0, 0.25]),
    }
    features, layer = x.shape[-1], _LstmStructure(rng)
    parameters, states = layer.draw_parameters(features), layer.draw_states(batch)
    if not op.startswith("BI"):
        layer_norm = layer.draw_gates() if rng.next_bool(0.3) else [None] * 4
        if op != "LSTM" and not layer.projects and rng.next_bool(0.2):
            parameters[4:8], options["diagonal_recurrent_tensors"] = layer.draw_gates(), True
        return Node(op, x, *parameters, *states, *layer_norm, **options)
    aux_input = pick_or_none(rng, _random_values(rng, *x.shape))
    aux_weights = layer.draw_gates(features) + layer.draw_gates(features)
    if aux_input is None or rng.next_bool():
        aux_weights = [None] * 8
    parameters += layer.draw_parameters(features)
    states += layer.draw_states(batch)
    return Node(op, x, *parameters, *states, aux_input, *aux_weights, **options)


def make_svdf(rng: CaseRandom) -> Node:
    x, batch, options = _random_sequence(rng, "SVDF")
    units, rank, memory = rng.randint(1, 6), rng.randint(1, 3), rng.randint(1, 10)
    inputs = (
        x,
        _random_weights(rng, units * rank, x.shape[-1]),
        _random_weights(rng, units * rank, memory),
        pick_or_none(rng, _random_values(rng, units)),
        _random_values(rng, batch, units * rank * memory),
    )
    activation = pick_name(rng, "NONE RELU")
    return Node("SVDF", *inputs, rank=rank, fused_activation_function=activation, **options)


def make_basic_lstm(rng: CaseRandom) -> Node:
    batch, features, cells = rng.next_ints(3, 1, 9)
    x, hidden, cell = (_random_values(rng, batch, size) for size in (features, cells, cells))
    weights, bias = (
        _random_weights(rng, 4 * cells, features + cells),
        _random_values(rng, 4 * cells),
    )
    options = {"kernel_type": "BASIC", "fused_activation_function": "TANH"}
    return Node("LSTM", x, hidden, weights, bias, cell, **options)
