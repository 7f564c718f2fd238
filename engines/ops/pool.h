// Pooling over the last axes.

#ifndef VERIFYOP_ENGINES_OPS_POOL_H_
#define VERIFYOP_ENGINES_OPS_POOL_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "engines/ops/primitive.h"
#include "engines/ops/rounding.h"
#include "engines/ops/window.h"

namespace verifyop::core {

enum class PoolKind : uint8_t {
  kMax,
  kMaxIndex,  // The first maximum's row-major index within the pooled axes.
  // Sums, divided by the number of taps that lie...
  kMeanExcludePadding,  // on the input;
  kMeanIncludePadding,  // on it or its padding, but not beyond, where ceil mode reaches;
  kMeanFullKernel,      // anywhere.
};

struct PoolParams {
  Shape x;
  DType dtype = DType::kF32;
  PoolKind pooling = PoolKind::kMax;
  Shape output_sizes;  // For each pooled axis.
  // Empty for adaptive pooling, where output position p of P covers the input indices from floor(p
  // * input_size / P) up to ceil((p + 1) * input_size / P).
  Windows windows;
  NanRule nan_rule = NanRule::kUnspecified;
};

// A maximum ignores padding. A window that contains no input element is undefined.
class Pool final : public Primitive {
 public:
  static absl::StatusOr<PrimitivePtr> Create(PoolParams params);

  const PoolParams& params() const { return params_; }

  std::string_view name() const override;
  int64_t fan_in() const override;
  bool rounds_sum() const override { return is_average(); }
  void ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const override;
  void ComputeErrorBound(const ErrorQuery& query, int64_t first,
                         std::span<double> errors) const override;
  void SimulateNaiveKernel(TensorSpan inputs, const ArithmeticModel& arithmetic, int64_t first,
                           std::span<double> values) const override;
  // For average pooling, returns the pooled magnitudes; otherwise an absent tensor.
  absl::StatusOr<Tensor> ComputeTermNorm(TensorSpan inputs,
                                         const ComputeFn& compute) const override;
  absl::StatusOr<Tensor> EstimateErrorBound(const ErrorQuery& query, const Tensor& result,
                                            const Tensor& term_norm,
                                            const ComputeFn& compute) const override;

 private:
  Pool(PoolParams params, Shape shape) : Primitive(std::move(shape)), params_(std::move(params)) {}

  bool is_average() const { return params_.pooling >= PoolKind::kMeanExcludePadding; }

  PoolParams params_;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_OPS_POOL_H_
