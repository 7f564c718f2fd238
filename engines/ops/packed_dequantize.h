// Dequantizes blocks of codes that are packed into bytes, in one pass.

#ifndef VERIFYOP_ENGINES_OPS_PACKED_DEQUANTIZE_H_
#define VERIFYOP_ENGINES_OPS_PACKED_DEQUANTIZE_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "engines/ops/primitive.h"

namespace verifyop::core {

// Inputs: (bytes, scales, zero points), with one scale and zero point for each block. The result
// [block_count, block_size] is (code - zero point) * scale, rounded to f32. A byte's least
// significant code comes first.
class PackedDequantize final : public Primitive {
 public:
  // `bits` must divide 8, and a block must fill whole bytes.
  PackedDequantize(int64_t block_count, int64_t block_size, int bits)
      : Primitive({block_count, block_size}), bits_(bits) {}

  std::string_view name() const override { return "packed_dequantize"; }
  DType reference_dtype() const override { return DType::kF32; }
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const override;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const override;

 private:
  // Writes the codes from index `first` on to `codes`. Then calls `visit(block_index, part)` for
  // the part of `codes` in each block.
  template <typename Visit>
  void ReadCodeBlocks(const Tensor& bytes, int64_t first, std::span<double> codes,
                      const Visit& visit) const;

  int bits_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_PACKED_DEQUANTIZE_H_
