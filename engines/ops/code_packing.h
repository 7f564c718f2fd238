// Packs small unsigned codes into words along the last axis, and unpacks them.

#ifndef VERIFYOP_ENGINES_OPS_CODE_PACKING_H_
#define VERIFYOP_ENGINES_OPS_CODE_PACKING_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "engines/ops/row_wise.h"

namespace verifyop::core {

// Each group of codes is a number in base `radix`, which occupies `group_bits` bits of the words.
// Digits and bits both start with the least significant.
struct CodeLayout {
  int64_t code_count = 0;
  int64_t radix = 2;
  int64_t group_size = 1;
  int64_t group_bits = 1;  // At most 63.
  int64_t word_bits = 8;

  int64_t group_count() const { return (code_count + group_size - 1) / group_size; }
  int64_t word_count() const { return (group_count() * group_bits + word_bits - 1) / word_bits; }
};

// A row with a code or a group that is out of range is undefined.
class CodePacking final : public RowWisePrimitive {
 public:
  CodePacking(int64_t row_count, const CodeLayout& layout, bool unpacks)
      : RowWisePrimitive(
            {row_count, unpacks ? layout.word_count() : layout.code_count, DType::kU32},
            unpacks ? layout.code_count : layout.word_count()),
        layout_(layout),
        unpacks_(unpacks) {}

  std::string_view name() const override { return unpacks_ ? "unpack_codes" : "pack_codes"; }
  bool HasUniqueResult(TensorSpan /*inputs*/) const override { return false; }

 private:
  // Both return whether the row is valid.
  bool PackRow(std::span<const double> codes, std::span<double> words) const;
  bool UnpackRow(std::span<const double> words, std::span<double> codes) const;
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;

  CodeLayout layout_;
  bool unpacks_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_CODE_PACKING_H_
