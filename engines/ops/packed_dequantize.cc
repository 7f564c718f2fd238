#include "engines/ops/packed_dequantize.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "engines/ops/rounding.h"

namespace verifyop::core {

template <typename Visit>
void PackedDequantize::ReadCodeBlocks(const Tensor& bytes, int64_t first, std::span<double> codes,
                                      const Visit& visit) const {
  const int64_t count = std::ssize(codes);
  const int64_t first_bit = first * bits_ % 8;
  ScratchBuffer packed((first_bit + count * bits_ + 7) / 8);
  bytes.Read(first * bits_ / 8, packed);
  for (int64_t i = 0, bit = first_bit; i < count; ++i, bit += bits_)
    codes[i] = static_cast<int>(packed[bit >> 3]) >> (bit & 7) & ((1 << bits_) - 1);
  const int64_t block_size = shape()[1];
  for (int64_t begin = 0; begin < count;) {
    const int64_t block_index = (first + begin) / block_size;
    const int64_t end = std::min(count, (block_index + 1) * block_size - first);
    visit(block_index, codes.subspan(begin, end - begin));
    begin = end;
  }
}

void PackedDequantize::ComputeReference(TensorSpan inputs, int64_t first,
                                        std::span<double> values) const {
  ReadCodeBlocks(inputs[0], first, values, [&](int64_t block_index, std::span<double> codes) {
    const double scale = inputs[1].At(block_index);
    const double zero_point = inputs[2].At(block_index);
    for (double& code : codes) code = static_cast<float>((code - zero_point) * scale);
  });
}

void PackedDequantize::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                                         std::span<double> errors) const {
  const FloatFormat& format = query.arithmetic.values;
  const auto get_error = [&](size_t input, int64_t index, double value) {
    const Tensor& propagated = query.input_errors[input];
    return ComputeOperandError(value, propagated.present(),
                               propagated.present() ? propagated.At(index) : 0, format);
  };
  ReadCodeBlocks(query.inputs[0], first, errors, [&](int64_t block_index, std::span<double> codes) {
    const double scale = query.inputs[1].At(block_index);
    const double zero_point = query.inputs[2].At(block_index);
    const double scale_error = get_error(1, block_index, scale);
    // Kernels round zero_point * scale once for the block, and subtract it from code * scale.
    double block_error = std::abs(scale) * (get_error(2, block_index, zero_point) +
                                            format.roundoff * std::abs(zero_point));
    if (query.input_errors[0].present()) {
      ScratchBuffer byte_errors(shape()[1] * bits_ / 8);
      query.input_errors[0].Read(block_index * std::ssize(byte_errors), byte_errors);
      if (ComputeMax(byte_errors) > 0) block_error = kInf;
    }
    for (double& code : codes) {
      code =
          SanitizeError(std::abs(code - zero_point) * scale_error + block_error, query.bound_kind);
    }
  });
}

}  // namespace verifyop::core
