// The expected values of one output and the allowance of each element.

#ifndef VERIFYOP_SERVER_JUDGE_EXPECTATION_H_
#define VERIFYOP_SERVER_JUDGE_EXPECTATION_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/arithmetic.h"
#include "engines/ops/primitive.h"
#include "server/judge/reference.h"
#include "server/judge/simulated_output.h"
#include "tensor/approximation.h"

namespace verifyop::core {

// The parameters that determine an output's allowances.
struct ComparisonCriteria {
  Precision precision = Precision::kF32;
  DType storage_dtype = DType::kF64;   // The dtype of the device's tensor.
  Tolerance uncertainty;               // The rounding error of a text dump.
  std::optional<Tolerance> tolerance;  // Replaces the derived allowance.
  ApproximationSet approximations;
  // If set, an output that does not pass without a simulation is an unclassified MISMATCH.
  bool is_screening = false;
};

// Two tensors of the same shape.
struct ValuesAndAllowances {
  Tensor values;
  Tensor allowance;
};

// Initially holds the library's values and bulk-estimated allowances. Outliers are recomputed with
// ComputeExactBounds() and replaced with OverrideElement().
class ExpectedOutput {
 public:
  static absl::StatusOr<ExpectedOutput> Make(ReferencePtr reference, Value output,
                                             const ComparisonCriteria& criteria);

  // Move-only, because OverrideElement() writes in place.
  ExpectedOutput(ExpectedOutput&&) = default;
  ExpectedOutput& operator=(ExpectedOutput&&) = default;

  const Tensor& values() const { return current_.values; }
  const Tensor& allowance() const { return current_.allowance; }
  const ReferenceResult& reference() const { return *reference_; }
  const ReferencePtr& shared_reference() const { return reference_; }
  const Value& output() const { return output_; }
  // The estimated error bound of `step`; absent if the step is exact.
  const Tensor& errors(int step) const { return errors_[step]; }
  // Non-null for a deep program, whose allowances come from a simulation instead of from bounds.
  const SimulatedOutput* simulated() const { return simulated_.get(); }
  const ComparisonCriteria& criteria() const { return criteria_; }
  // The coarsest format that the result passes through.
  const FloatFormat& result_format() const { return result_format_; }
  // The format whose range the output has.
  const FloatFormat& storage_format() const { return storage_format_; }
  // Whether the operator rounds nothing but its result.
  bool is_exact() const { return !errors_[output_.step].present(); }
  // Returns the RMS of a sample of the allowances, capped at 2^16 times the 10th percentile of the
  // positive ones.
  double ComputeTypicalAllowance() const;
  // The approximate number of terms read per element, for estimated and for exact bounds.
  int64_t GetEstimatedBoundCost() const;
  int64_t GetExactBoundCost() const;

  // Returns lazy tensors that evaluate the float64 definition and the full error model.
  ValuesAndAllowances ComputeExactBounds(BoundKind bound_kind, bool may_flush) const;
  void OverrideElement(int64_t index, double value, double allowed);
  // Lowers each allowance to at most `limit` at the element's value.
  void LimitAllowances(Tolerance limit);

 private:
  class TiledErrors;

  ExpectedOutput(ReferencePtr reference, Value output, const ComparisonCriteria& criteria);

  absl::Status EstimateBounds();
  absl::Status SimulateBounds();
  absl::StatusOr<Tensor> EstimateStepError(const ProgramStep& step) const;
  // For a step that ends a stream. Each tile is estimated when it is first read.
  Tensor EstimateErrorInTiles(const ProgramStep& step) const;
  // Returns `errors` plus the bounds of the fusion and declared approximations that `step` can use.
  Tensor AddKernelVariantBounds(const ProgramStep& step, Tensor errors) const;
  // Adds the rounding of the result itself to `errors`.
  Tensor MakeAllowance(Tensor values, Tensor errors, BoundKind bound_kind, bool may_flush) const;

  ReferencePtr reference_;
  Value output_;
  ComparisonCriteria criteria_;
  FloatFormat result_format_;
  FloatFormat storage_format_;
  std::vector<bool> needed_;    // By step.
  std::vector<Tensor> errors_;  // Estimated error bounds, by step.
  std::unique_ptr<const SimulatedOutput> simulated_;
  ValuesAndAllowances current_;
  bool owns_values_ = false;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_EXPECTATION_H_
