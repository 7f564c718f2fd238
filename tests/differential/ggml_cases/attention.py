"""Node generators for ggml's attention and hyper-connections."""

import numpy as np
from harness import CaseRandom
from nodes import Node, pick_or_none, random_f16

from ggml_cases.inputs import random_f32, random_mask, store_in_cache, uniform_f32


def make_soft_max_ext(rng: CaseRandom) -> Node:
    kv_heads, group_size, queries, keys = *rng.next_ints(3, 1, 3), rng.randint(1, 40)
    mask = pick_or_none(rng, random_mask(rng, [1, kv_heads, queries + 2, keys]).astype(rng.dtype))
    bias = 0.0 if mask is None else rng.choice([0.0, 8.0])
    x = random_f32(rng, [2, kv_heads * group_size, queries, keys])
    sinks = pick_or_none(rng, random_f32(rng, [kv_heads * group_size]))
    return Node("soft_max_ext", x, mask, sinks, scale=random_f16(rng, 0.1, 1), max_bias=bias)


def make_flash_attention(rng: CaseRandom) -> Node:
    kv_heads, group_size, queries, keys = *rng.next_ints(3, 1, 3), rng.randint(1, 40)
    q = uniform_f32(rng, [2, kv_heads * group_size, queries, 32], -2, 2)
    mask = pick_or_none(rng, random_mask(rng, [queries, keys]))
    sinks = pick_or_none(rng, uniform_f32(rng, [q.shape[1]], -2, 4))
    cache_shape, rows = [2, kv_heads, keys, 32], []
    if mask is not None and rng.next_bool(0.3):
        cache_shape = [kv_heads, keys + 3, 32]
        rows = [rng.next_int_array([2, keys], np.int32, 0, keys + 2)]
        rows[0][:, np.isinf(mask).all(0)] = -1
    k, v = (store_in_cache(rng, uniform_f32(rng, cache_shape, -2, 2)) for _ in range(2))
    bias, cap = 0.0 if mask is None else rng.choice([0.0, 8.0]), rng.choice([0.0, 2.0])
    return Node(
        "flash_attn_ext", q, k, v, mask, sinks, *rows, scale=0.125, max_bias=bias, logit_softcap=cap
    )


def make_lightning_indexer(rng: CaseRandom) -> Node:
    batch, tokens, heads, keys = *rng.next_ints(3, 1, 3), rng.randint(1, 20)
    return Node(
        "lightning_indexer",
        random_f32(rng, [batch, tokens, heads, 32]),
        store_in_cache(rng, random_f32(rng, [batch, keys, 1, 32])),
        uniform_f32(rng, [batch, 1, tokens, heads]),
        random_mask(rng, [rng.choice([1, batch]), 1, tokens, keys]),
    )


def make_top_k_mask(rng: CaseRandom) -> Node:
    rows, keys = rng.next_ints(3, 1, 3), rng.randint(2, 12)
    blocks = pick_or_none(rng, rng.next_int_array([rng.randint(1, 5), 2], np.int32, -2, keys + 1))
    pick_count = keys if blocks is None else len(blocks)
    return Node(
        "top_k_mask",
        random_mask(rng, [rows[2], keys]).astype(rng.dtype),
        rng.next_int_array([*rows, 3], np.int32, -2, pick_count + 1),
        pick_or_none(rng, random_mask(rng, [*rows, pick_count]).astype(np.float32)),
        blocks,
        pick_or_none(rng, rng.next_int_array([*rows, 2], np.int32, -2, keys + 1)),
    )


def make_hyper_connection(rng: CaseRandom) -> Node:
    tokens, features = rng.randint(1, 5), rng.randint(1, 40)
    streams, weights = random_f32(rng, [tokens, 4, features]), uniform_f32(rng, [tokens, 4])
    logits = random_f32(rng, [tokens, 24]), uniform_f32(rng, [3]), uniform_f32(rng, [24])
    mixing = pick_or_none(rng, uniform_f32(rng, [tokens, 4, 4], 0, 1))
    return rng.choice(
        [
            Node("dsv4_hc_comb", *logits, eps=rng.choice([1e-6, 0.1]), n_iter=rng.choice([1, 20])),
            Node("dsv4_hc_pre", streams, weights),
            Node("dsv4_hc_pre_gated", streams, random_f32(rng, streams.shape), scale=0.25),
            Node("dsv4_hc_post", random_f32(rng, [tokens, features]), streams, weights, mixing),
        ]
    )
