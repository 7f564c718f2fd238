#include "engines/arithmetic.h"

#include <algorithm>
#include <array>
#include <cstddef>

namespace verifyop::core {

FloatFormat GetFloatFormat(DType dtype) {
  switch (dtype) {
    case DType::kF32:
      return kF32;
    case DType::kF16:
      return kF16;
    case DType::kBF16:
      return kBF16;
    default:
      return kF64;
  }
}

FloatFormat GetCoarserFormat(const FloatFormat& a, const FloatFormat& b) {
  return {a.roundoff >= b.roundoff ? a.name : b.name, std::max(a.roundoff, b.roundoff),
          std::max(a.min_normal, b.min_normal), std::min(a.max, b.max)};
}

ArithmeticModel GetArithmeticModel(Precision precision) {
  constexpr auto kTable = std::to_array<ArithmeticModel>({
      {.factors = kF64, .sums = kF64, .values = kF64},
      {.factors = kF32, .sums = kF32, .values = kF32},
      {.factors = kTf32, .sums = kF32, .values = kF32, .may_truncate = true},
      {.factors = kF16, .sums = kF32, .values = kF16, .may_truncate = true},
      {.factors = kF16, .sums = kF16, .values = kF16},
      {.factors = kBF16, .sums = kF32, .values = kBF16, .may_truncate = true},
  });
  return kTable[static_cast<size_t>(precision) - 1];
}

}  // namespace verifyop::core
