"""Prints the checksums that tests/engines/block_formats_test.cc expects, from ggml's decoders."""

import numpy as np

from ggml_cases.inputs import BLOCK_FORMATS
from ggml_cases.library import dequantize_blocks, get_block_size

BLOCK_COUNT = 1024
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

for name in BLOCK_FORMATS.split():
    hashes = np.arange(BLOCK_COUNT * get_block_size(name).byte_count, dtype=np.uint64) * MULTIPLIER
    blocks = ((hashes ^ hashes >> 32) * MULTIPLIER >> 56).astype(np.uint8).reshape(BLOCK_COUNT, -1)
    values = dequantize_blocks(blocks, name).ravel()
    bits = np.where(np.isfinite(values) & (values != 0), values, 0).view(np.uint32)
    print(f'{{"{name}", 0x{(bits * np.arange(1, 2 * bits.size, 2, np.uint64)).sum():016X}}},')
