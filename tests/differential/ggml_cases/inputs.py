"""Random inputs for ggml's nodes."""

from collections.abc import Sequence

import numpy as np
from harness import AnnotatedArray, Array, CaseRandom
from nodes import pick_name

from ggml_cases.library import annotate_blocks, dequantize_blocks, get_block_size, quantize_blocks

CACHE_FORMATS = "q8_0 q4_0 q4_1 q5_0 q5_1 iq4_nl"
# Quantizing to these takes seconds of setup, so their blocks are always random bytes.
CODEBOOK_FORMATS = "iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s"
BLOCK_FORMATS = (
    f"{CACHE_FORMATS} q2_k q3_k q4_k q5_k q6_k iq4_xs mxfp4 nvfp4 tq1_0 tq2_0 q1_0 q2_0"
    f" {CODEBOOK_FORMATS}"
)


def random_f32(rng: CaseRandom, shape: Sequence[int]) -> Array:
    return rng.next_float_array(shape).astype(np.float32)


def uniform_f32(rng: CaseRandom, shape: Sequence[int], low: float = -1, high: float = 1) -> Array:
    return rng.numpy.uniform(low, high, shape).astype(np.float32)


def random_mask(rng: CaseRandom, shape: Sequence[int]) -> Array:
    hidden = rng.next_bool_array(shape, 0.3) & (np.arange(shape[-1]) > 0)
    return np.where(hidden, -np.inf, rng.next_uniform_array(shape, -3, 0)).astype(np.float16)


def random_block_bytes(rng: CaseRandom, shape: Sequence[int], block_format: str) -> AnnotatedArray:
    """Returns blocks of random bytes for values of `shape`, all of which are of moderate size."""
    size = get_block_size(block_format)
    count = int(np.prod(shape)) // size.value_count
    blocks = np.empty([0, size.byte_count], np.uint8)
    while len(blocks) < count:
        candidates = rng.next_int_array([1024, size.byte_count], np.uint8)
        magnitudes = np.abs(dequantize_blocks(candidates, block_format)).max(1)
        blocks = np.concatenate([blocks, candidates[(magnitudes > 0.1) & (magnitudes < 100)]])
    return annotate_blocks(blocks[:count].reshape([*shape[:-1], -1]), block_format)


def random_blocks(rng: CaseRandom, shape: Sequence[int], block_format: str) -> AnnotatedArray:
    if block_format in CODEBOOK_FORMATS.split():
        return random_block_bytes(rng, shape, block_format)
    return quantize_blocks(random_f32(rng, shape), block_format)


def store_in_cache(rng: CaseRandom, x: Array) -> Array | AnnotatedArray:
    """Returns `x` in one of the types of a KV cache. Its rows must be multiples of 32."""
    if rng.next_bool(0.3):
        return x.astype(rng.dtype)
    return quantize_blocks(x, pick_name(rng, CACHE_FORMATS))


def make_numbered_attributes(prefix: str, values: Sequence[float]) -> dict[str, float]:
    return {f"{prefix}{number}": value for number, value in enumerate(values)}
