// The arithmetic that a device can claim.

#ifndef VERIFYOP_TENSOR_PRECISION_H_
#define VERIFYOP_TENSOR_PRECISION_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace verifyop {

// The arithmetic precision that a device declares. Values match the proto enum.
enum class Precision : uint8_t {
  kOfTensors,  // The narrowest float dtype among the tensors.
  kF64,
  kF32,
  kTF32,
  kF16Acc32,
  kF16,
  kBF16,
};

inline constexpr std::array<std::string_view, 7> kPrecisionNames = {
    "", "f64", "f32", "tf32", "f16_acc32", "f16", "bf16"};

constexpr std::string_view Name(Precision precision) {
  return kPrecisionNames[static_cast<size_t>(precision)];
}

}  // namespace verifyop

#endif  // VERIFYOP_TENSOR_PRECISION_H_
