#include "engines/ops/pool.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/blocks.h"
#include "engines/cancellation.h"
#include "engines/ops/reduce.h"
#include "engines/ops/top_k.h"

namespace verifyop::core {
namespace {

// Returns how many taps of `window` at `position` lie before `input_index`.
int64_t CountTapsBefore(const Window& window, int64_t position, int64_t input_index) {
  const int64_t distance = input_index - window.GetInputIndex(position, 0);
  return distance <= 0 ? 0 : std::min(window.kernel, (distance - 1) / window.dilation + 1);
}

// The input indices that one output position covers along one axis.
struct AxisWindow {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
  int64_t divisor = 0;
};

AxisWindow GetAxisWindow(const PoolParams& params, size_t axis, int64_t input_size,
                         int64_t position) {
  if (params.windows.empty()) {
    const int64_t first = position * input_size / params.output_sizes[axis];
    const int64_t count = ((position + 1) * input_size - 1) / params.output_sizes[axis] + 1 - first;
    return {.first = first, .count = count, .divisor = count};
  }
  const Window& window = params.windows[axis];
  const int64_t skipped = CountTapsBefore(window, position, 0);
  const int64_t count = CountTapsBefore(window, position, input_size) - skipped;
  return {.first = count > 0 ? window.GetInputIndex(position, skipped) : 0,
          .step = count > 1 ? window.dilation : 1,
          .count = count,
          .divisor = params.pooling == PoolKind::kMeanFullKernel ? window.kernel
                     : params.pooling == PoolKind::kMeanIncludePadding
                         ? CountTapsBefore(window, position, input_size + window.end)
                         : count};
}

// The input elements that one output element pools.
class PoolWindow {
 public:
  explicit PoolWindow(const PoolParams& params) : params_(params) {}

  void MoveTo(int64_t index) {
    const size_t axes = params_.output_sizes.size();
    std::array<AxisWindow, kMaxRank> taps;
    const auto spatial_dims = std::span(params_.x).last(axes);
    for (size_t axis = axes; axis-- > 0; index /= params_.output_sizes[axis])
      taps[axis] =
          GetAxisWindow(params_, axis, spatial_dims[axis], index % params_.output_sizes[axis]);
    divisor_ = 1;
    plane_start_ = index;
    offsets_.assign(1, 0);
    for (size_t axis = 0; axis < axes; ++axis) {
      outer_offsets_.swap(offsets_);
      offsets_.clear();
      for (const int64_t outer : outer_offsets_) {
        for (int64_t tap = 0; tap < taps[axis].count; ++tap)
          offsets_.push_back(outer * spatial_dims[axis] + taps[axis].first + tap * taps[axis].step);
      }
      divisor_ *= static_cast<double>(taps[axis].divisor);
      plane_start_ *= spatial_dims[axis];
    }
  }

  std::span<double> Read(const Tensor& tensor, std::vector<double>& values) const {
    CountWork(std::ssize(offsets_));
    values.assign(offsets_.size(), 0);
    for (size_t k = 0; k < offsets_.size() && tensor.present(); ++k)
      values[k] = tensor.At(plane_start_ + offsets_[k]);
    return values;
  }

  // Returns the index of the first maximum of `x`. NaN ranks highest.
  static int64_t ArgMax(std::span<const double> x) {
    const auto less = [](double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
    return std::ranges::max_element(x, less) - x.begin();
  }

  double ComputeValue(std::span<const double> x) const {
    if (params_.pooling == PoolKind::kMax) return ComputeMax(x);
    if (params_.pooling != PoolKind::kMaxIndex) return ComputeSum(x) / divisor_;
    return x.empty() ? 0 : static_cast<double>(offsets_[ArgMax(x)]);
  }

  double ComputeError(const RowErrorQuery& row) const {
    if (row.x.empty()) return divisor_ > 0 ? 0 : kInf;
    if (params_.pooling == PoolKind::kMax)
      return ComputeReductionError(Reduction::kMax, row, params_.nan_rule);
    if (params_.pooling != PoolKind::kMaxIndex) {
      return ComputeReductionError(Reduction::kSum, row, params_.nan_rule) / divisor_ +
             2 * GetInternalRoundoff(row.arithmetic) * std::abs(row.y[0]);
    }
    const int64_t max_index = ArgMax(row.x);
    if (std::isnan(row.x[max_index]) || row.x[max_index] == -kInf) return kInf;
    int64_t max_distance = 0;
    for (int64_t candidate = 0; candidate < std::ssize(row.x); ++candidate) {
      if (MayTie(row, max_index, candidate, TieBreak::kFirst))
        max_distance = std::max(max_distance, std::abs(offsets_[candidate] - offsets_[max_index]));
    }
    return static_cast<double>(max_distance);
  }

  double divisor() const { return divisor_; }

 private:
  const PoolParams& params_;
  int64_t plane_start_ = 0;
  std::vector<int64_t> offsets_;  // Within the plane.
  std::vector<int64_t> outer_offsets_;
  double divisor_ = 1;
};

// Applies `primitive` to the magnitudes of `x`, with non-finite elements replaced by 0.
absl::StatusOr<Tensor> PoolMagnitudes(const Primitive& primitive, const Tensor& x,
                                      const ComputeFn& compute) {
  const auto magnitude = [](double element) {
    return std::abs(element) < kF32.max ? std::abs(element) : 0.0;
  };
  const Tensor magnitudes = MapElements(x, magnitude).ConvertTo(DType::kF32);
  return compute(primitive, {&magnitudes, 1});
}

}  // namespace

absl::StatusOr<PrimitivePtr> Pool::Create(PoolParams params) {
  const size_t axes = params.output_sizes.size();
  if (axes > params.x.size())
    return InvalidArgumentError("a tensor of shape ", ToString(params.x), " has no ", axes,
                                " axes to pool");
  Shape shape = params.x;
  for (size_t axis = 0; axis < axes; ++axis) {
    int64_t& size = shape[shape.size() - axes + axis];
    const int64_t output_size = params.output_sizes[axis];
    if (!params.windows.empty()) {
      ABSL_RETURN_IF_ERROR(params.windows[axis].Validate(size));
    } else if (output_size < 0 || size == 0 || output_size > kMaxElements / size) {
      return InvalidArgumentError("an axis of ", size, " cannot be pooled to ", output_size);
    }
    size = output_size;
  }
  return PrimitivePtr(new Pool(std::move(params), std::move(shape)));
}

std::string_view Pool::name() const {
  if (is_average()) return "average_pool";
  return params_.pooling == PoolKind::kMax ? "max_pool" : "max_pool_indices";
}

int64_t Pool::fan_in() const {
  int64_t taps = 1;
  const auto spatial_dims = std::span(params_.x).last(params_.output_sizes.size());
  for (size_t axis = 0; axis < spatial_dims.size(); ++axis) {
    taps *= std::min(spatial_dims[axis],
                     params_.windows.empty()
                         ? spatial_dims[axis] / std::max<int64_t>(params_.output_sizes[axis], 1) + 1
                         : params_.windows[axis].kernel);
  }
  return taps;
}

void Pool::ComputeReference(TensorSpan inputs, int64_t first, std::span<double> values) const {
  PoolWindow pool_window(params_);
  std::vector<double> x;
  for (double& value : values) {
    pool_window.MoveTo(first++);
    value = pool_window.ComputeValue(pool_window.Read(inputs[0], x));
  }
}

void Pool::SimulateNaiveKernel(TensorSpan inputs, const ArithmeticModel& arithmetic, int64_t first,
                               std::span<double> values) const {
  if (!is_average()) return ComputeReference(inputs, first, values);
  PoolWindow pool_window(params_);
  std::vector<double> x;
  for (double& value : values) {
    pool_window.MoveTo(first++);
    value = RoundToFormat(
        arithmetic.values,
        SimulateNaivePlainSum(pool_window.Read(inputs[0], x), arithmetic) / pool_window.divisor());
  }
}

void Pool::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                             std::span<double> errors) const {
  const FloatFormat format = IsFloat(params_.dtype) ? query.arithmetic.values : kF64;
  const bool is_computed = query.input_errors[0].present();
  const bool is_estimate = query.result.present();
  // With an estimate of 0, any index that differs from the reference gets the exact bound.
  if (is_estimate && params_.pooling == PoolKind::kMaxIndex) {
    std::ranges::fill(errors, 0);
    return;
  }
  if (is_estimate && !is_computed && params_.pooling == PoolKind::kMax) {
    // Rounding is monotonic, so only the maximum's rounding error matters.
    ScratchBuffer y(errors.size());
    query.result.Read(first, y);
    return AddOperandRounding(y, false, format, errors);
  }
  PoolWindow pool_window(params_);
  std::vector<double> x;
  std::vector<double> propagated_errors;
  std::vector<double> operand_errors;
  for (double& error : errors) {
    pool_window.MoveTo(first++);
    const double y = pool_window.ComputeValue(pool_window.Read(query.inputs[0], x));
    pool_window.Read(query.input_errors[0], propagated_errors);
    operand_errors = propagated_errors;
    AddOperandRounding(x, is_computed, format, operand_errors);
    error = SanitizeError(
        pool_window.ComputeError({x,
                                  {&y, 1},
                                  propagated_errors,
                                  operand_errors,
                                  query.arithmetic,
                                  query.bound_kind,
                                  MakeSumErrorEstimate(query, std::ssize(x), query.arithmetic)}),
        query.bound_kind);
  }
}

absl::StatusOr<Tensor> Pool::ComputeTermNorm(TensorSpan inputs, const ComputeFn& compute) const {
  if (!is_average()) return Tensor();
  return PoolMagnitudes(*this, inputs[0], compute);
}

absl::StatusOr<Tensor> Pool::EstimateErrorBound(const ErrorQuery& query, const Tensor& result,
                                                const Tensor& term_norm,
                                                const ComputeFn& compute) const {
  Tensor propagated_errors;
  if (query.input_errors[0].present()) {
    ABSL_ASSIGN_OR_RETURN(propagated_errors, PoolMagnitudes(*this, query.input_errors[0], compute));
  }
  // The terms' root sum of squares is at least their magnitudes' sum over sqrt(n).
  const double inverse_sqrt_fan_in =
      1 / std::sqrt(static_cast<double>(std::max<int64_t>(fan_in(), 1)));
  SumErrorModel model(fan_in(), /*stored_part_count=*/1, ToPlainSumArithmetic(query.arithmetic));
  model.underflow *= inverse_sqrt_fan_in * inverse_sqrt_fan_in;
  return Tensor::MakeLazy(shape(), [=](int64_t first, std::span<double> errors) {
    const int64_t count = std::ssize(errors);
    const TensorBlock means(result, first, count);
    const TensorBlock magnitudes(term_norm, first, count);
    ReadOrZero(propagated_errors, first, errors);
    ForEachLane(count, [=, means = means.data(), magnitudes = magnitudes.data()](int64_t i) {
      const double estimated_norm = inverse_sqrt_fan_in * magnitudes[i];
      const double rounding_error =
          CapError(model.Evaluate(means[i], estimated_norm),
                   SimdMax(estimated_norm, std::abs(means[i])), BoundKind::kPerElement);
      errors[i] = SanitizeError(errors[i] + rounding_error, BoundKind::kPerElement);
    });
  });
}

}  // namespace verifyop::core
