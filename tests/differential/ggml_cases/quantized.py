"""Node generators for ggml's matrix products and its other operators on blocks."""

import numpy as np
from harness import CaseRandom
from nodes import Node, pick_name

from ggml_cases.inputs import (
    BLOCK_FORMATS,
    CACHE_FORMATS,
    random_block_bytes,
    random_blocks,
    random_f32,
    store_in_cache,
)
from ggml_cases.library import get_block_size


def _pick_format_and_length(rng: CaseRandom) -> tuple[str, int]:
    block_format = pick_name(rng, BLOCK_FORMATS)
    return block_format, get_block_size(block_format).value_count * rng.choice([1, 3, 8])


def make_mul_mat(rng: CaseRandom) -> Node:
    batch, length = rng.next_ints(2, 1, 2), rng.choice([1, 7, 32, 300])
    b = random_f32(rng, [*(size * rng.randint(1, 2) for size in batch), rng.randint(1, 9), length])
    if rng.next_bool(0.2):
        return Node("out_prod", random_f32(rng, [*batch, b.shape[2], rng.randint(1, 20)]), b)
    return Node("mul_mat", rng.next_float_array([*batch, rng.randint(1, 20), length]), b)


def make_quantized_mul_mat(rng: CaseRandom) -> Node:
    block_format, length = _pick_format_and_length(rng)
    a = random_blocks(rng, [rng.randint(4, 20), length], block_format)
    return Node("mul_mat", a, random_f32(rng, [rng.randint(1, 2), rng.randint(1, 9), length]))


def make_mul_mat_id(rng: CaseRandom) -> Node:
    block_format, length = _pick_format_and_length(rng)
    tokens, slots, experts = rng.randint(1, 9), rng.randint(1, 3), rng.randint(3, 8)
    shape = [experts, rng.randint(4, 12), length]
    weights = random_blocks(rng, shape, block_format) if rng.next_bool(0.7) else None
    ids = np.array([rng.sample(range(experts), slots) for _ in range(tokens)], np.int32)
    if rng.next_bool(0.2):
        ids[rng.randrange(tokens), rng.randrange(slots)] = -1
    if rng.next_bool(0.2):
        return Node(
            "add_id", random_f32(rng, [tokens, slots, 9]), random_f32(rng, [experts, 9]), ids
        )
    b = random_f32(rng, [tokens, rng.choice([1, slots]), length])
    return Node("mul_mat_id", weights or rng.next_float_array(shape), b, ids)


def make_dequantization(rng: CaseRandom) -> Node:
    block_format, length = _pick_format_and_length(rng)
    a = random_block_bytes(rng, [4, length], block_format)
    if rng.next_bool(0.3):
        return Node("cast", a, type="f32")
    return Node("get_rows", a, rng.next_int_array([5], np.int32, 0, 3))


def make_set_rows(rng: CaseRandom) -> Node:
    batch, count, length = rng.next_ints(2, 1, 2), rng.randint(1, 5), rng.choice([32, 64, 192])
    rows = count + rng.randint(0, 4)
    indices = [rng.sample(range(rows), count) for _ in range(rng.choice([1, batch[1]]))]
    return Node(
        "set_rows",
        store_in_cache(rng, random_f32(rng, [*batch, rows, length])),
        rng.next_float_array([*batch, count, length]),
        np.array(indices, rng.choice([np.int32, np.int64])),
    )


def make_quantization(rng: CaseRandom) -> Node:
    shape, block_format = [rng.randint(1, 40), rng.choice([32, 256])], pick_name(rng, CACHE_FORMATS)
    x, blocks = random_f32(rng, shape), random_blocks(rng, shape, block_format)
    return rng.choice(
        [
            Node("cpy", x, blocks),
            Node("cpy", x, blocks),
            Node("cpy", blocks, random_blocks(rng, shape, block_format)),
            Node("add", blocks, x),
            Node("add_cast", blocks, x, type="f32"),
            Node("out_prod", blocks, random_f32(rng, [shape[0], 3])),
            Node("concat", blocks, random_blocks(rng, shape, block_format), dim=1),
        ]
    )
