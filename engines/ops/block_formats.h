// The bit layouts of ggml's block formats.

#ifndef VERIFYOP_ENGINES_OPS_BLOCK_FORMATS_H_
#define VERIFYOP_ENGINES_OPS_BLOCK_FORMATS_H_

#include <array>
#include <cstdint>
#include <span>

#include "tensor/quantization.h"

namespace verifyop::core {

// The codebook of IQ4_NL and IQ4_XS, in ascending order.
inline constexpr std::array<double, 16> kNonLinearLevels = {
    -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

struct BlockLayout {
  // The bytes that hold the exponents of a block's scales. While each is from `typical_value` to
  // `typical_value` + 3, any other bytes give finite values of moderate size.
  struct ExponentBytes {
    int first = 1;
    int last = 1;
    int typical_value = 0x20;
  };

  BlockFormat format;
  // Decodes one block. The values are those of ggml's own dequantization, which gives f32.
  void (*decode)(const uint8_t* block, double* values);
  // How many activations share a scale when the CPU kernel rounds them to 8 bits for a product.
  int64_t activation_block_length;
  ExponentBytes exponent_bytes;
};

// `format` must not be kNone.
const BlockLayout& GetBlockLayout(BlockFormat format);

// Decodes one block whose bytes were read from a tensor.
void DecodeBlock(BlockFormat format, std::span<const double> bytes, std::span<double> values);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_BLOCK_FORMATS_H_
