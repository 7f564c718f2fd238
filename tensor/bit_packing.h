// Elements of fewer than 8 bits, packed as ONNX, TFLite and safetensors store them: as one bit
// stream that starts at the least significant bit of the first byte.

#ifndef VERIFYOP_TENSOR_BIT_PACKING_H_
#define VERIFYOP_TENSOR_BIT_PACKING_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "tensor/dtype.h"

namespace verifyop {

// Returns the size in bytes of `count` packed elements of `dtype`.
constexpr int64_t GetPackedSize(DType dtype, int64_t count) {
  return IsSubByte(dtype) ? ((count * GetBitWidth(dtype)) + 7) / 8 : count * SizeOf(dtype);
}

// Returns one byte for each of the `count` elements in `packed`. `dtype` must be a sub-byte type.
inline std::string UnpackElements(DType dtype, const void* packed, int64_t count) {
  const auto* bytes = static_cast<const uint8_t*>(packed);
  const auto bit_width = static_cast<size_t>(GetBitWidth(dtype));
  std::string elements(static_cast<size_t>(count), '\0');
  for (size_t i = 0; i < elements.size(); ++i) {
    const size_t index = i * bit_width / 8;
    const size_t shift = i * bit_width % 8;
    unsigned window = bytes[index];
    if (shift + bit_width > 8) window |= unsigned{bytes[index + 1]} << 8;
    elements[i] = static_cast<char>((window >> shift) & ((1U << bit_width) - 1));
  }
  return elements;
}

// The inverse of UnpackElements(). The unused bits of the last byte are zero.
inline std::string PackElements(DType dtype, const void* elements, int64_t count) {
  const auto* bytes = static_cast<const uint8_t*>(elements);
  const auto bit_width = static_cast<size_t>(GetBitWidth(dtype));
  std::string packed(static_cast<size_t>(GetPackedSize(dtype, count)), '\0');
  for (size_t i = 0; i < static_cast<size_t>(count); ++i) {
    unsigned window = (bytes[i] & ((1U << bit_width) - 1)) << (i * bit_width % 8);
    for (size_t index = i * bit_width / 8; window != 0; ++index, window >>= 8)
      packed[index] = static_cast<char>(static_cast<uint8_t>(packed[index]) | (window & 0xFF));
  }
  return packed;
}

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_BIT_PACKING_H_
