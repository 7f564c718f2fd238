// The determinants of square matrices.

#ifndef VERIFYOP_ENGINES_OPS_DETERMINANT_H_
#define VERIFYOP_ENGINES_OPS_DETERMINANT_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "engines/ops/row_wise.h"

namespace verifyop::core {

// Maps [count, order * order] to [count, 1]. A matrix with NaN or infinity is undefined.
class Determinant final : public RowWisePrimitive {
 public:
  Determinant(int64_t count, int64_t order, DType dtype)
      : RowWisePrimitive({count, order * order, dtype}, 1), order_(order) {}

  std::string_view name() const override { return "determinant"; }
  bool rounds_sum() const override { return true; }
  double work() const override { return RowWisePrimitive::work() * static_cast<double>(order_); }

 private:
  void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const override;
  void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const override;

  int64_t order_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_DETERMINANT_H_
