"""Recurrent layers, Fourier transforms and window functions."""

from functools import partial
from typing import Any

import numpy as np
from harness import Case, CaseGenerator, CaseRandom
from nodes import pick_or_none

from onnx_cases.runtime import i64, pick_opset, run_node

GATE_COUNTS = {"LSTM": 4, "GRU": 3, "RNN": 1}
ACTIVATION_COUNTS = {"LSTM": 3, "GRU": 2, "RNN": 1}
# Bounded functions keep a long sequence finite. The values say which parameters each one takes.
ACTIVATIONS = {"Sigmoid": 0, "Tanh": 0, "Softsign": 0, "HardSigmoid": 2, "ScaledTanh": 2}
UNBOUNDED_ACTIVATIONS = {"Relu": 0, "LeakyRelu": 1, "Elu": 1, "Affine": 2}


def pick_activations(rng: CaseRandom, op: str, count: int, is_short: bool) -> dict[str, Any]:
    choices = {**ACTIVATIONS, **(UNBOUNDED_ACTIVATIONS if is_short else {})}
    # ONNX Runtime's RNN gives each function a parameter, whether it takes one or not.
    names = (
        [rng.choice(list(choices))] * count if op == "RNN" else rng.choices(list(choices), k=count)
    )
    return {
        "activations": names,
        "activation_alpha": [rng.randint(1, 6) / 8 for name in names if choices[name] > 0] or None,
        "activation_beta": [rng.randint(1, 6) / 8 for name in names if choices[name] > 1] or None,
    }


def make_recurrent_case(op: str, rng: CaseRandom) -> Case:
    direction = rng.choice(["forward", "reverse", "bidirectional"])
    directions = 2 if direction == "bidirectional" else 1
    steps, batch = rng.choice([1, 3, 3, 7, 7, 7, 60]), rng.randint(1, 3)
    features, hidden = rng.randint(1, 9), rng.choice([1, 3, 5, 8, 33])
    rows = GATE_COUNTS[op] * hidden
    limit = hidden**-0.5

    def pick_state() -> Any:
        return pick_or_none(rng, rng.next_uniform_array([directions, batch, hidden], -1, 1))

    inputs = [
        rng.next_float_array([steps, batch, features]),
        rng.next_uniform_array([directions, rows, features], -0.5, 0.5),
        rng.next_uniform_array([directions, rows, hidden], -limit, limit),
        pick_or_none(rng, rng.next_uniform_array([directions, 2 * rows], -1, 1)),
        pick_or_none(rng, rng.next_int_array([batch], np.int32, 1, steps)),
        pick_state(),
    ]
    if op == "LSTM":
        peepholes = rng.next_uniform_array([directions, 3 * hidden], -0.3, 0.3)
        inputs += [pick_state(), pick_or_none(rng, peepholes)]
    attributes = {
        "hidden_size": hidden,
        "direction": direction,
        "clip": rng.uniform(0.3, 3) if rng.next_bool(0.3) else None,
        "input_forget": int(rng.next_bool(0.3)),
        "linear_before_reset": rng.randint(0, 1),
    }
    if rng.next_bool(0.4):
        attributes |= pick_activations(rng, op, ACTIVATION_COUNTS[op] * directions, steps <= 3)
    return run_node(op, pick_opset(rng), inputs, attributes, 3 if op == "LSTM" else 2)


def make_dft_case(rng: CaseRandom) -> Case:
    opset = pick_opset(rng, 17)
    shape = rng.next_shape(2, 3)
    axis = rng.randrange(len(shape))
    inverse, onesided = rng.randint(0, 1), rng.randint(0, 1)
    is_complex = inverse if onesided else rng.next_bool()
    x = rng.next_float_array([*shape, 2 if is_complex else 1])
    length = pick_or_none(rng, i64(rng.choice([2, 5, 16, 30, 400])))
    inputs = [x, length, i64(axis)] if opset >= 20 else [x, length]
    attributes = {"axis": axis, "inverse": inverse, "onesided": onesided}
    fault = None
    if inverse and onesided and length is not None and shape[axis] != length // 2 + 1:
        fault = "DFT's real inverse is wrong if dft_length crops or pads the spectrum"
    return run_node("DFT", opset, inputs, attributes, known_fault=fault)


def make_stft_case(rng: CaseRandom) -> Case:
    length, step = rng.choice([4, 7, 16, 50, 64]), rng.randint(1, 20)
    onesided = rng.randint(0, 1)
    signal = rng.next_float_array([rng.randint(1, 2), length + rng.randint(0, 60), 1])
    window = pick_or_none(rng, rng.next_uniform_array([length], 0, 1))
    inputs = [signal, i64(step), window, i64(length)]
    return run_node("STFT", pick_opset(rng, 17), inputs, {"onesided": onesided})


def make_window_case(op: str, rng: CaseRandom) -> Case:
    size = i64(rng.choice([2, 5, 16, 400]))
    return run_node(op, pick_opset(rng, 17), [size], {"periodic": rng.randint(0, 1)})


def make_mel_weight_matrix_case(rng: CaseRandom) -> Case:
    sizes = [rng.choice([4, 8, 20]), rng.choice([16, 64, 255]), rng.choice([8000, 16000])]
    edges = [np.array(rng.uniform(*limits), np.float32) for limits in ((0, 300), (2000, 3900))]
    return run_node("MelWeightMatrix", pick_opset(rng, 17), [*map(i64, sizes), *edges])


GENERATORS: dict[str, CaseGenerator] = {
    **{op: partial(make_recurrent_case, op) for op in GATE_COUNTS},
    **{
        op: partial(make_window_case, op)
        for op in ("BlackmanWindow", "HammingWindow", "HannWindow")
    },
    "DFT": make_dft_case,
    "MelWeightMatrix": make_mel_weight_matrix_case,
    "STFT": make_stft_case,
}
