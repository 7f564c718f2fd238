#include "engines/ops/tie_operand.h"

#include <cmath>
#include <cstddef>

#include "engines/ops/rounding.h"

namespace verifyop::core {

void TieOperand::ComputeReference(TensorSpan inputs, int64_t first,
                                  std::span<double> values) const {
  inputs[0].Read(first, values);
}

void TieOperand::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                                   std::span<double> errors) const {
  ReadOrZero(query.input_errors[0], first, errors);
  if (query.bound_kind != BoundKind::kUncapped) return;
  ScratchBuffer x(errors.size());
  query.inputs[0].Read(first, x);
  // Rounding to the claimed format can move a value onto a tie.
  AddOperandRounding(x, query.input_errors[0].present(), query.arithmetic.values, errors);
  for (size_t i = 0; i < errors.size(); ++i) {
    if (std::isfinite(x[i])) errors[i] += 4 * kF64.roundoff * std::abs(x[i]);
  }
}

}  // namespace verifyop::core
