// MLX's quantization formats, and the primitive that quantizes to them.

#ifndef VERIFYOP_SERVER_DIALECTS_MLX_GROUP_QUANTIZER_H_
#define VERIFYOP_SERVER_DIALECTS_MLX_GROUP_QUANTIZER_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engines/ops/row_wise.h"
#include "tensor/dtype.h"

namespace verifyop::core {

// A group of consecutive weights shares a scale. Their codes are packed into u32 words as one bit
// stream, from the least significant bit.
struct GroupFormat {
  bool is_affine() const { return !IsMiniFloat(code_dtype); }
  int64_t word_count() const { return group_size * bits / 32; }

  int64_t group_size = 64;
  int bits = 4;
  DType code_dtype = DType::kU8;    // Unless it is a mini-float, weight = scale * code + bias.
  DType scale_dtype = DType::kF32;  // A mini-float if the codes are.
  double scale_factor = 1;          // Multiplies every mini-float scale.
};

// Maps rows of one group each to their packed words, their scale or their bias.
//
// A numeric allowance for a word would accept any value in its lower codes. So this follows MLX's
// f32 arithmetic exactly, and a word is undefined if rounding could change one of its codes.
class GroupQuantizer final : public RowWisePrimitive {
 public:
  enum class Part : uint8_t { kWords, kScale, kBias };

  GroupQuantizer(const RowSpec& rows, const GroupFormat& format, Part part)
      : RowWisePrimitive(rows, part == Part::kWords ? format.word_count() : 1),
        format_(format),
        part_(part) {}

  std::string_view name() const override { return "quantize_groups"; }
  bool HasUniqueResult(TensorSpan /*inputs*/) const override { return false; }

 private:
  // Multiplies the quotients that determine the scale by `scale_error`, and those that determine
  // the codes by `code_error`, before they are rounded.
  void QuantizeRow(std::span<const double> x, double scale_error, double code_error,
                   std::span<double> y) const;
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;

  GroupFormat format_;
  Part part_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_MLX_GROUP_QUANTIZER_H_
