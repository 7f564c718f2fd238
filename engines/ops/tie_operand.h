// The operand of a rounding whose ties the framework does not define.

#ifndef VERIFYOP_ENGINES_OPS_TIE_OPERAND_H_
#define VERIFYOP_ENGINES_OPS_TIE_OPERAND_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "engines/ops/primitive.h"

namespace verifyop::core {

// Copies its input, and adds a tiny error to the uncapped bound only. If a later step rounds it,
// breaking a tie in the other direction is then neither a MATCH nor a MISMATCH.
class TieOperand final : public Primitive {
 public:
  explicit TieOperand(Shape shape) : Primitive(std::move(shape)) {}

  std::string_view name() const override { return "tie_operand"; }
  bool is_copy() const override { return true; }
  bool is_elementwise() const override { return true; }
  bool HasUniqueResult(TensorSpan /*inputs*/) const override { return false; }
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const override;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const override;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_TIE_OPERAND_H_
