// The base class of the primitives that work along the last axis.

#ifndef VERIFYOP_ENGINES_OPS_ROW_WISE_H_
#define VERIFYOP_ENGINES_OPS_ROW_WISE_H_

#include <cstdint>
#include <optional>
#include <span>

#include "engines/ops/primitive.h"
#include "engines/ops/rounding.h"
#include "engines/ops/row_cache.h"

namespace verifyop::core {

// The input of a row-wise primitive, viewed as a matrix.
struct RowSpec {
  int64_t count = 0;
  int64_t length = 0;
  DType dtype = DType::kF32;  // Integers are not rounded.
  NanRule nan_rule = NanRule::kUnspecified;
};

// The arguments of an error model for one row.
struct RowErrorQuery {
  std::span<const double> x;
  std::span<const double> y;
  std::span<const double> propagated_errors;  // The errors of x from earlier steps.
  std::span<const double> errors;             // `propagated_errors` plus the rounding of x.
  const ArithmeticModel& arithmetic;
  BoundKind bound_kind;
  // A model of sums as long as x. Present if a cheap underestimate is sufficient.
  std::optional<SumErrorModel> estimate;

  double ComputeSumError(std::span<const double> terms) const {
    return ComputePlainSumError(terms, arithmetic, bound_kind, estimate);
  }
};

// Each row of the result [rows, width] depends on one row of its only input.
class RowWisePrimitive : public Primitive {
 public:
  const RowSpec& rows() const { return rows_; }

  int64_t fan_in() const final { return rows_.length; }
  double work() const override;
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const final;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const final;
  void SimulateNaiveKernel(TensorSpan inputs, const ArithmeticModel& arithmetic, int64_t first,
                           std::span<double> values) const final;

 protected:
  RowWisePrimitive(const RowSpec& rows, int64_t width)
      : Primitive({rows.count, width}), rows_(rows) {}

  virtual void ComputeReferenceRow(std::span<const double> x, std::span<double> y) const = 0;
  virtual void ComputeErrorBoundRow(const RowErrorQuery& row, std::span<double> errors) const = 0;
  // x is already rounded.
  virtual void SimulateNaiveKernelRow(std::span<const double> x,
                                      const ArithmeticModel& /*arithmetic*/,
                                      std::span<double> y) const {
    ComputeReferenceRow(x, y);
  }

 private:
  template <typename Visit>
  void ForEachRow(RowCache::PassKind pass, const ErrorQuery& query, int64_t first,
                  std::span<double> values, const Visit& visit) const;

  RowSpec rows_;
  mutable RowCache cache_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_ROW_WISE_H_
