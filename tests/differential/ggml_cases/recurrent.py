"""Node generators for ggml's recurrences."""

import numpy as np
from harness import Array, CaseRandom
from nodes import Node

from ggml_cases.inputs import random_f32, uniform_f32


def _random_unit_vectors(rng: CaseRandom, shape: list[int]) -> Array:
    x = uniform_f32(rng, shape)
    return np.asarray(x / np.linalg.norm(x, axis=-1, keepdims=True))


def make_ssm_scan(rng: CaseRandom) -> Node:
    sequences, groups, group_size, features = rng.next_ints(4, 1, 3)
    tokens, size, heads = rng.choice([1, 3, 40]), rng.choice([4, 16, 70]), groups * group_size
    has_scalar_decay = rng.next_bool()
    return Node(
        "ssm_scan",
        random_f32(rng, [4, heads, features, size]),
        random_f32(rng, [sequences, tokens, heads, features]),
        uniform_f32(rng, [sequences, tokens, heads], -5, 2),
        uniform_f32(rng, [heads, 1 if has_scalar_decay else size], -4, -0.1),
        *(random_f32(rng, [sequences, tokens, groups, size]) for _ in range(2)),
        rng.next_int_array([sequences], np.int32, 0, 3),
        K=rng.randint(1, min(tokens, 3)) if has_scalar_decay else 1,
    )


def make_linear_attention(rng: CaseRandom) -> Node:
    op = rng.choice(["rwkv_wkv6", "rwkv_wkv7", "gated_linear_attn"])
    sequences, heads = rng.next_ints(2, 1, 2)
    # The x86 kernel of rwkv_wkv7 writes past its result unless the size is a multiple of 64.
    size = 64 if op == "rwkv_wkv7" else rng.choice([4, 16, 64])
    shape = [sequences * rng.choice([1, 3, 20]), heads, size]
    r, k, v = (random_f32(rng, shape) for _ in range(3))
    decay, state = uniform_f32(rng, shape, 0.5, 1), random_f32(rng, [sequences, heads * size**2])
    if op == "rwkv_wkv6":
        return Node(op, k, v, r, uniform_f32(rng, shape[1:]), decay, state)
    if op == "gated_linear_attn":
        return Node(op, k, v, r, decay, state, scale=0.125)
    direction = _random_unit_vectors(rng, shape)
    return Node(op, r, decay, k, v, -direction, direction * uniform_f32(rng, shape, 0, 1), state)


def make_gated_delta_net(rng: CaseRandom) -> Node:
    sequences, key_heads, group_size = rng.next_ints(3, 1, 2)
    tokens, size, heads = rng.choice([1, 3, 20]), rng.choice([4, 16, 32]), key_heads * group_size
    key_shape = [rng.choice([1, sequences]), tokens, key_heads, size]
    return Node(
        "gated_delta_net",
        *(_random_unit_vectors(rng, key_shape) for _ in range(2)),
        random_f32(rng, [sequences, tokens, heads, size]),
        uniform_f32(rng, [sequences, tokens, heads, rng.choice([1, size])], -2, 0),
        uniform_f32(rng, [sequences, tokens, heads, 1], 0, 1),
        random_f32(rng, [sequences, heads, size, size]),
        K=rng.randint(1, min(tokens, 3)),
    )


def make_solve_tri(rng: CaseRandom) -> Node:
    batch, size = rng.next_ints(2, 1, 2), rng.choice([1, 5, 40])
    a = uniform_f32(rng, [*batch, size, size], -0.3, 0.3) + np.eye(size, dtype=np.float32)
    b = random_f32(rng, [*batch, size, rng.randint(1, 9)])
    return Node("solve_tri", a, b, left=True, lower=True, uni=False)
