// The value and error bound of one sum of products. docs/allowance.md derives the formulas.

#ifndef VERIFYOP_ENGINES_OPS_SUM_H_
#define VERIFYOP_ENGINES_OPS_SUM_H_

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engines/arithmetic.h"
#include "engines/ops/primitive.h"

namespace verifyop::core {

// bias + x[0] * w[0] + x[1] * w[1] + ... A plain sum has ones for `w`.
struct SumTerms {
  std::vector<double> x;
  std::vector<double> w;
  double bias = 0;
  // Other likely summation orders. With a stride of s, terms 0, s, 2s... come first, then 1, s +
  // 1... A stride of 1 adds no order.
  std::array<int64_t, 2> order_strides = {1, 1};
  // How many partial sums a kernel may store as results and then add up.
  int64_t stored_part_count = 1;
};

double Dot(std::span<const double> x, std::span<const double> w);
double EvaluateSum(const SumTerms& sum);

// Returns the error bound of `sum` in any summation order, computed from its actual terms.
double ComputeSumErrorBound(const SumTerms& sum, const ArithmeticModel& arithmetic,
                            BoundKind bound_kind);

// Adds the terms of `sum` sequentially in `arithmetic`, which can stagnate or overflow.
double SimulateNaiveSum(const SumTerms& sum, const ArithmeticModel& arithmetic);

// No allowance for rounding exceeds this fraction of the values involved: beyond it, a MATCH would
// be meaningless.
inline constexpr double kAllowanceCap = 0.25;

// Estimates the error of a sum of independent terms from its total and its term norm alone.
struct SumErrorModel {
  SumErrorModel(int64_t term_count, int64_t stored_part_count, const ArithmeticModel& arithmetic);

  // `term_norm` is the root sum of squares of the terms.
  double Evaluate(double total, double term_norm) const {
    return term_norm_coefficient * term_norm + total_coefficient * std::abs(total) + underflow;
  }

  double term_norm_coefficient;
  double total_coefficient;
  double underflow;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_SUM_H_
