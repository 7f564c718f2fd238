"""ONNX Runtime's own attention and rotary operators."""

from typing import Any

import numpy as np
from harness import Array, Case, CaseGenerator, CaseRandom

from onnx_cases.conv_matmul import random_head_tensor, random_integer_operands
from onnx_cases.runtime import i64, run_vendor_node


def random_activations(rng: CaseRandom, *shape: int) -> Array:
    return rng.next_uniform_array(shape, -1.5, 1.5)


def random_padding_mask(rng: CaseRandom, batch: int, queries: int, keys: int) -> Array | None:
    """Returns one of the mask formats. The first key of a sequence is never masked."""
    ends = rng.next_int_array([batch], np.int32, 1, keys)
    mask_format = rng.choice(["none", "ends", "keys", "queries and keys"])
    if mask_format in ("none", "ends"):
        return None if mask_format == "none" else ends
    shape = [batch, keys] if mask_format == "keys" else [batch, queries, keys]
    return np.asarray(rng.next_bool_array(shape, 0.7) | (np.arange(keys) == 0), np.int32)


def random_bias(rng: CaseRandom, batch: int, heads: int, queries: int, keys: int) -> Array | None:
    shape = [rng.choice([1, batch]), rng.choice([1, heads]), queries, keys]
    return random_activations(rng, *shape) if rng.next_bool(0.4) else None


def random_attributes(rng: CaseRandom, heads: int) -> dict[str, Any]:
    return {
        "num_heads": heads,
        "unidirectional": rng.randint(0, 1),
        "scale": rng.choice([None, 0.125]),
        "mask_filter_value": rng.choice([None, -4.0]),
    }


def make_attention_case(rng: CaseRandom) -> Case:
    batch, heads = rng.next_ints(2, 1, 3)
    queries, size, features = rng.next_ints(3, 1, 12)
    past = rng.randint(1, 9) * rng.next_bool(0.3)
    sizes = [heads * size] * 2 + [heads * (size if past else rng.randint(1, 12))]
    mask = random_padding_mask(rng, batch, queries, past + queries)
    attributes = random_attributes(rng, heads) | {"qkv_hidden_sizes": sizes}
    if mask is not None and mask.ndim == 1 and not attributes["unidirectional"] and rng.next_bool():
        mask = np.concatenate([mask, mask // 2])
    inputs = [
        random_activations(rng, batch, queries, features),
        random_activations(rng, features, sum(sizes)) / 3,
        random_activations(rng, sum(sizes)),
        mask,
        random_activations(rng, 2, batch, heads, past, size) if past else None,
        None if past else random_bias(rng, batch, heads, queries, queries),
    ]
    return run_vendor_node("Attention", inputs, attributes, 2 if past else 1)


def make_quantized_attention_case(rng: CaseRandom) -> Case:
    batch, heads = rng.next_ints(2, 1, 3)
    queries, size = rng.next_ints(2, 1, 12)
    width = heads * size
    x, x_scale, x_zero, w, w_scale, w_zero, *_ = random_integer_operands(
        "QAttention", rng, [batch, queries, width], [width, 3 * width], 3 * width
    )
    bias = random_activations(rng, 3 * width).astype(np.float32)
    mask = random_padding_mask(rng, batch, queries, queries)
    inputs = [x, w, bias, x_scale, w_scale / 2, mask, x_zero, w_zero]
    return run_vendor_node("QAttention", inputs, random_attributes(rng, heads))


def make_multi_head_attention_case(rng: CaseRandom) -> Case:
    batch, heads = rng.next_ints(2, 1, 3)
    queries, keys, size, value_size = rng.next_ints(4, 1, 12)
    attributes = random_attributes(rng, heads)
    merged = rng.next_bool(0.8)
    past = rng.randint(1, 9) * (merged and rng.next_bool(0.4))
    if past or attributes["unidirectional"]:
        keys, value_size = queries, size
    inputs = [
        random_activations(rng, batch, queries, heads * size),
        random_head_tensor(rng, [batch, heads, keys, size], merged) / 3,
        random_head_tensor(rng, [batch, heads, keys, value_size], merged),
        random_activations(rng, heads * (2 * size + value_size)) if rng.next_bool() else None,
        random_padding_mask(rng, batch, queries, past + keys),
        random_bias(rng, batch, heads, queries, past + keys),
    ]
    if not past:
        return run_vendor_node("MultiHeadAttention", inputs, attributes)
    unused_rows = rng.randint(0, 3) + keys if rng.next_bool(0.3) else 0
    inputs += [random_activations(rng, batch, heads, past + unused_rows, size) for _ in range(2)]
    if unused_rows:
        inputs.append(np.array([past], np.int32))
    return run_vendor_node("MultiHeadAttention", inputs, attributes, 3)


def make_group_query_attention_case(rng: CaseRandom) -> Case:
    batch, kv_heads, group = rng.next_ints(3, 1, 3)
    heads, size = kv_heads * group, rng.choice([16, 32, 64])
    queries = rng.choice([1, rng.randint(2, 9)])
    past = rng.randint(1, 12) * rng.next_bool(0.7)
    if past and queries > 1:
        batch = 1
    total = past + queries
    lengths = [total, *rng.next_ints(batch - 1, 1, total)]
    capacity = rng.choice([past, total + rng.randint(0, 4)])
    window = rng.choice([None, rng.randint(1, 6)])
    evicts = window is not None and batch == 1 and rng.next_bool()
    if window is not None and evicts:
        capacity = window + rng.randint(0, 3)
    attributes: dict[str, Any] = {
        "num_heads": heads,
        "kv_num_heads": kv_heads,
        "causal": None if window else rng.choice([None, None, 0]),
        "local_window_size": window,
        "sliding_window_cache": int(evicts),
        "do_rotary": rng.randint(0, 1),
        "rotary_interleaved": rng.randint(0, 1),
        "scale": rng.choice([None, 0.25]),
        "softcap": rng.choice([None, 2.0]),
        "smooth_softmax": rng.choice([None, None, 1]),
    }
    operands: list[Array | None] = [
        random_activations(rng, batch, queries, count * size)
        for count in (heads, kv_heads, kv_heads)
    ]
    if rng.next_bool(0.3):
        operands = [random_activations(rng, batch, queries, (heads + 2 * kv_heads) * size)]
        operands += [None, None]
    caches = [random_activations(rng, batch, kv_heads, capacity, size) for _ in range(2)]
    scales: list[Array] = []
    if rng.next_bool(0.2):
        quantization = rng.choice(["PER_TENSOR", "PER_CHANNEL"])
        attributes.update(k_quant_type=quantization, v_quant_type=quantization)
        attributes["kv_cache_bit_width"] = 8
        caches = [rng.next_int_array(cache.shape, np.int8) for cache in caches]
        shape = [1] if quantization == "PER_TENSOR" else [1, kv_heads, 1, size]
        scales = [rng.numpy.uniform(0.01, 0.02, shape).astype(np.float32) for _ in range(2)]
    angles = rng.next_uniform_array([total + 4, rng.choice([8, size // 2])], -3, 3)
    positions = rng.next_int_array([batch, queries], np.int64, 0, 4)
    inputs = [
        *operands,
        *caches,
        np.array(lengths, np.int32) - 1,
        np.array(total, np.int32),
        *([np.cos(angles), np.sin(angles)] if attributes["do_rotary"] else [None, None]),
        positions if attributes["do_rotary"] and rng.next_bool(0.3) else None,
        random_bias(rng, batch, heads, queries, total),
        random_activations(rng, heads) if rng.next_bool(0.3) else None,
        *scales,
    ]
    case = run_vendor_node("GroupQueryAttention", inputs, attributes, 3)
    if evicts:  # The rows after the resident ones are unspecified.
        case.actual = case.actual[:1] if capacity != window or total < capacity else case.actual
    return case


def make_rotary_embedding_case(rng: CaseRandom) -> Case:
    batch, heads, length, pairs = rng.next_ints(4, 1, 6)
    rest = 2 * rng.randint(0, 2)
    x = random_head_tensor(rng, [batch, heads, length, 2 * pairs + rest], rng.next_bool())
    angles = rng.next_uniform_array([30, pairs], -3, 3)
    positions = rng.next_int_array([batch, length], np.int64, 0, 29)
    attributes = {
        "interleaved": rng.randint(0, 1),
        "num_heads": heads if rest or rng.next_bool() else None,
        "rotary_embedding_dim": 2 * pairs if rest else None,
    }
    start = i64([rng.randint(0, 20)])
    inputs = [x, rng.choice([positions, start]), np.cos(angles), np.sin(angles)]
    return run_vendor_node("RotaryEmbedding", inputs, attributes)


def make_linear_attention_case(rng: CaseRandom) -> Case:
    batch, key_heads, group = rng.next_ints(3, 1, 2)
    tokens, key_size, value_size = rng.next_ints(3, 1, 8)
    state_heads = key_heads * rng.randint(1, 2)
    query_heads = rng.choice([key_heads, state_heads * group])
    rule = rng.choice(["linear", "gated", "delta", "gated_delta"])
    decay_width = state_heads * rng.choice([1, key_size])
    inputs = [
        random_activations(rng, batch, tokens, query_heads * key_size),
        random_activations(rng, batch, tokens, key_heads * key_size) / 3,
        random_activations(rng, batch, tokens, state_heads * value_size),
        random_activations(rng, batch, state_heads, key_size, value_size)
        if rng.next_bool()
        else None,
        rng.next_uniform_array([batch, tokens, decay_width], -1, 0) if "gated" in rule else None,
        rng.next_uniform_array([batch, tokens, state_heads], 0, 1) if "delta" in rule else None,
    ]
    attributes = {"q_num_heads": query_heads, "kv_num_heads": state_heads, "update_rule": rule}
    return run_vendor_node("LinearAttention", inputs, attributes, 2)


def make_causal_conv_case(rng: CaseRandom) -> Case:
    batch, channels, length, kernel = rng.next_ints(4, 2, 5)
    dilation, channels_last = rng.randint(1, 2), rng.next_bool()
    x, past = (
        random_activations(rng, batch, *([size, channels] if channels_last else [channels, size]))
        for size in (length, (kernel - 1) * dilation)
    )
    weights = [random_activations(rng, channels, 1, kernel), random_activations(rng, channels)]
    attributes = {
        "activation": rng.choice(["none", "silu"]),
        "channels_last": int(channels_last),
        "dilation": dilation,
    }
    inputs = [x, *weights, past if rng.next_bool() else None]
    return run_vendor_node("CausalConvWithState", inputs, attributes, 2)


GENERATORS: dict[str, CaseGenerator] = {
    "com.microsoft.Attention": make_attention_case,
    "com.microsoft.CausalConvWithState": make_causal_conv_case,
    "com.microsoft.LinearAttention": make_linear_attention_case,
    "com.microsoft.RotaryEmbedding": make_rotary_embedding_case,
    "GroupQueryAttention": make_group_query_attention_case,
    "MultiHeadAttention": make_multi_head_attention_case,
    "QAttention": make_quantized_attention_case,
}
