#include "engines/ops/sum_of_products.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/status/status_macros.h"
#include "engines/blocks.h"
#include "engines/ops/copy.h"
#include "engines/ops/kernel_constants.h"
#include "engines/ops/rounding.h"

namespace verifyop::core {
namespace {

// Each propagated input error is a bound of at least 1.7 sigma, so this multiple of their root sum
// of squares exceeds 5 sigma.
constexpr double kPropagatedErrorFactor = 3;

// The number of elements sampled to find a plane's typical term norm.
constexpr int64_t kPlaneSamples = 32;

const Tensor& GetOrAbsent(TensorSpan tensors, size_t index) {
  static const Tensor kAbsent;
  return index < tensors.size() ? tensors[index] : kAbsent;
}

bool IsZero(const Tensor& tensor) { return ComputeMagnitudeStats(tensor).max_abs == 0; }

// Calls `visit(layout, sum)` for each element from `first` on, and stores its value in `results`.
template <typename Visit>
void ForEachSum(const SumOfProducts& primitive, TensorSpan inputs, int64_t first,
                std::span<double> results, const Visit& visit) {
  TermLayout layout;
  SumTerms sum;
  for (double& result : results) {
    primitive.GetTermLayout(first++, layout);
    layout.Gather(inputs[0], inputs[1], GetOrAbsent(inputs, 2), sum);
    result = visit(layout, sum);
  }
}

// Estimates the error of `sum` as if its terms were independent. 0 if their squares overflow.
double EstimateSumError(const SumTerms& sum, const ArithmeticModel& arithmetic) {
  const auto square = [x = sum.x.data(), w = sum.w.data()](int64_t k) {
    return (x[k] * w[k]) * (x[k] * w[k]);
  };
  const double term_norm = std::sqrt(SumLanes(std::ssize(sum.x), square));
  const double total = EvaluateSum(sum);
  const double error = SumErrorModel(std::ssize(sum.x), sum.stored_part_count, arithmetic)
                           .Evaluate(total, term_norm);
  return SanitizeError(
      CapError(error, std::max(std::abs(total), term_norm), BoundKind::kPerElement),
      BoundKind::kPerElement);
}

// Returns the effect on `sum` of its inputs' `errors`, which are gathered like their values.
double ComputePropagatedError(const SumTerms& sum, const SumTerms& errors) {
  double squares = 0;
  double magnitudes = 0;
  double systematic_error = 0;  // If every factor's error points away from zero.
  for (size_t k = 0; k < sum.x.size(); ++k) {
    const double error =
        errors.x[k] * (std::abs(sum.w[k]) + errors.w[k]) + errors.w[k] * std::abs(sum.x[k]);
    squares += error * error;
    magnitudes += error;
    systematic_error += std::copysign(error, sum.x[k] * sum.w[k]);
  }
  return errors.bias + std::min(magnitudes, kPropagatedErrorFactor * std::sqrt(squares) +
                                                std::abs(systematic_error));
}

// Returns the lazy f32 squares of tensor / divisor. NaN and infinity count as 0: the elements that
// they reach are compared exactly.
Tensor ComputeScaledSquares(const Tensor& tensor, double divisor) {
  if (!tensor.present()) return {};
  // Stored floats are scaled in f32, if its range allows.
  const bool fits_f32 =
      tensor.stored() && SizeOf(tensor.dtype()) <= 4 && divisor > 0x1p-100 && divisor < 0x1p100;
  const Tensor x = fits_f32
                       ? tensor
                       : MapElements(tensor, [scale = 1 / divisor](double v) { return v * scale; });
  return x.MapLazilyInF32(
      [scale = fits_f32 ? static_cast<float>(1 / divisor) : 1.0F](std::span<float> values) {
        ForEachLane(std::ssize(values), [=](int64_t i) {
          // Subnormal products would slow this loop and the library down a hundredfold.
          const float magnitude = std::abs(values[i] * scale);
          const float kept = magnitude > 0x1p-30F && magnitude < 0x1p64F ? magnitude : 0.0F;
          values[i] = kept * kept;
        });
      });
}

// Returns a divisor that keeps the products of squares in the range of f32. Those of f16 always
// are.
double GetScaleForSquares(const Tensor& tensor) {
  if (tensor.stored() && tensor.dtype() == DType::kF16) return 1;
  return GetPowerOfTwoScale(ComputeMagnitudeStats(tensor).max_abs);
}

// The root sum of squares of the terms that `primitive` forms from these inputs,
// with each product counted `repeats` times.
absl::StatusOr<Tensor> ComputeRootSumOfSquares(const Primitive& primitive, const Tensor& x,
                                               const Tensor& w, const Tensor& bias,
                                               const ComputeFn& compute, double repeats = 1) {
  const double x_scale = GetScaleForSquares(x);
  const double w_scale = GetScaleForSquares(w);
  const double divisor = x_scale * w_scale * std::sqrt(repeats);
  const std::array squares = {ComputeScaledSquares(x, x_scale), ComputeScaledSquares(w, w_scale),
                              ComputeScaledSquares(bias, divisor)};
  ABSL_ASSIGN_OR_RETURN(const Tensor sums, compute(primitive, squares));
  return MapElements(sums, [divisor](double sum) {
    return divisor * std::sqrt(static_cast<float>(SimdMax(sum, 0)));
  });
}

// Returns a typical `term_norm` for each plane: the sampled maximum, limited to 16 times the
// geometric mean so that a few huge elements do not widen the bounds of all others.
std::vector<double> ComputePlaneTermNorms(const Tensor& term_norm, int64_t plane_size) {
  std::vector<double> plane_norms(term_norm.size() / plane_size);
  const int64_t step = (plane_size / kPlaneSamples) | 1;
  ForEachBlock(std::ssize(plane_norms), 8 * kPlaneSamples,
               [&](int /*shard*/, int64_t first, int64_t size) {
                 ScratchBuffer samples((plane_size - step / 2 + step - 1) / step);
                 for (int64_t p = first; p < first + size; ++p) {
                   term_norm.Read(p * plane_size + step / 2, samples, step);
                   double largest = 0;
                   int exponents = 0;
                   int nonzero = 0;
                   for (const double value : samples) {
                     if (value == 0) continue;
                     largest = std::max(largest, value);
                     exponents += std::ilogb(value);
                     ++nonzero;
                   }
                   plane_norms[p] =
                       nonzero == 0 ? 0 : std::min(largest, std::ldexp(16.0, exponents / nonzero));
                 }
               });
  return plane_norms;
}

void EvaluateErrorModel(const SumErrorModel& model, double transform_error, const double* totals,
                        const double* term_norms, int64_t count, double* errors) {
  ForEachLane(count, [=](int64_t i) {
    const double cap = kAllowanceCap * SimdMax(std::abs(totals[i]), term_norms[i]);
    errors[i] = transform_error + SimdMin(model.Evaluate(totals[i], term_norms[i]), cap);
  });
}

void GatherFactors(const TermLayout& layout, const Tensor& tensor, int64_t TermLayout::Tap::* start,
                   int64_t offset, int64_t stride, std::vector<double>& factors) {
  const int64_t channels = layout.channels;
  factors.resize(layout.taps.size() * channels);
  for (size_t tap = 0; tap < layout.taps.size(); ++tap) {
    ReadOrZero(tensor, layout.taps[tap].*start + offset,
               std::span(factors).subspan(tap * channels, channels), stride);
  }
}

}  // namespace

void TermLayout::GatherX(const Tensor& x, std::vector<double>& factors) const {
  GatherFactors(*this, x, &Tap::x, 0, x_stride, factors);
}

void TermLayout::GatherW(const Tensor& w, std::vector<double>& factors, int64_t offset) const {
  GatherFactors(*this, w, &Tap::w, offset, w_stride, factors);
}

void TermLayout::Gather(const Tensor& x, const Tensor& w, const Tensor& biases,
                        SumTerms& sum) const {
  GatherX(x, sum.x);
  GatherW(w, sum.w);
  sum.bias = biases.present() ? biases.At(bias) : 0;
  sum.order_strides = {channels, channels * taps_per_row};  // Channel by channel; column by column.
}

void SumOfProducts::ComputeReference(TensorSpan inputs, int64_t first,
                                     std::span<double> values) const {
  ForEachSum(*this, inputs, first, values,
             [](const TermLayout&, const SumTerms& sum) { return EvaluateSum(sum); });
}

void SumOfProducts::SimulateNaiveKernel(TensorSpan inputs, const ArithmeticModel& arithmetic,
                                        int64_t first, std::span<double> values) const {
  ForEachSum(*this, inputs, first, values, [&](const TermLayout&, const SumTerms& sum) {
    return SimulateNaiveSum(sum, arithmetic);
  });
}

void SumOfProducts::ComputeErrorBound(const ErrorQuery& query, int64_t first,
                                      std::span<double> errors) const {
  const TensorSpan propagated_errors = query.input_errors;
  const bool exact_inputs = std::ranges::none_of(propagated_errors, &Tensor::present);
  // With a non-finite weight, kernels that multiply the padding get NaN, and others skip it.
  const bool padding_undefined = query.bound_kind == BoundKind::kUncapped &&
                                 !ComputeMagnitudeStats(query.inputs[1]).all_finite;
  SumTerms input_errors;
  ForEachSum(*this, query.inputs, first, errors, [&](const TermLayout& layout, SumTerms& sum) {
    if (padding_undefined && layout.overlaps_padding)
      return std::numeric_limits<double>::infinity();
    sum.stored_part_count = stored_part_count();
    const double rounding_error =
        query.result.present() ? EstimateSumError(sum, query.arithmetic)
                               : ComputeSumErrorBound(sum, query.arithmetic, query.bound_kind);
    if (exact_inputs) return rounding_error;
    layout.Gather(propagated_errors[0], propagated_errors[1], GetOrAbsent(propagated_errors, 2),
                  input_errors);
    return rounding_error + ComputePropagatedError(sum, input_errors);
  });
}

absl::StatusOr<Tensor> SumOfProducts::ComputeTermNorm(TensorSpan inputs,
                                                      const ComputeFn& compute) const {
  return ComputeRootSumOfSquares(*this, inputs[0], inputs[1], GetOrAbsent(inputs, 2), compute);
}

absl::StatusOr<SumOfProducts::TermNormEstimate> SumOfProducts::EstimateTermNorm(
    TensorSpan inputs, const Tensor& result, const ComputeFn& compute) const {
  ABSL_ASSIGN_OR_RETURN(TermNormEstimate sampled, SampleTermNorm(inputs, compute));
  if (sampled.term_norm.present()) return sampled;
  // Use |result|: a sum is about as large as its term norm, and at most sqrt(term count) times
  // that. Where it is near zero, the plane's typical term norm provides the bound.
  if (transform_plane_size() < kPlaneSamples) return TermNormEstimate();
  const auto magnitude = [](double y) { return std::abs(y) <= kF64.max ? std::abs(y) : 0.0; };
  return TermNormEstimate{MapElements(result, magnitude),
                          std::sqrt(static_cast<double>(fan_in() + 1))};
}

absl::StatusOr<SumOfProducts::TermNormEstimate> SumOfProducts::SampleTermNorm(
    TensorSpan inputs, const ComputeFn& compute) const {
  constexpr int64_t kMinTermCount = 256;
  // kTransformError widens the bound, so a coarser estimate is sufficient.
  const bool may_use_transform = transform_plane_size() >= kPlaneSamples;
  const int64_t sampling_ratio = may_use_transform ? 16 : 4;
  const int64_t min_sampled_terms = may_use_transform ? 32 : 64;
  const auto [shapes, axes] = channel_axes();
  const int64_t channels = shapes[0][axes[0]];
  if (channels < 4 || fan_in() < kMinTermCount) return TermNormEstimate();
  const int64_t sampled_channels =
      1 + std::max((channels - 1) / sampling_ratio,
                   (min_sampled_terms - 1) / std::max<int64_t>(fan_in() / channels, 1));
  std::array<Shape, 2> sampled_shapes = shapes;
  for (size_t operand = 0; operand < 2; ++operand)
    sampled_shapes[operand][axes[operand]] = sampled_channels;
  const absl::StatusOr<PrimitivePtr> sampled_primitive =
      CloneWithShapes(sampled_shapes[0], sampled_shapes[1]);
  if (!sampled_primitive.ok()) return TermNormEstimate();

  const auto first_channels = [&](size_t operand) {
    const StridedView view(sampled_shapes[operand], DenseStrides(shapes[operand]), 0,
                           inputs[operand].size());
    return Tensor::MakeLazy(sampled_shapes[operand], [view, input = inputs[operand]](
                                                         int64_t first, std::span<double> values) {
      view.ComputeReference({&input, 1}, first, values);
    });
  };
  const double repeats = static_cast<double>(channels) / static_cast<double>(sampled_channels);
  ABSL_ASSIGN_OR_RETURN(
      Tensor term_norm,
      ComputeRootSumOfSquares(**sampled_primitive, first_channels(0), first_channels(1),
                              GetOrAbsent(inputs, 2), compute, repeats));
  return TermNormEstimate{std::move(term_norm), std::sqrt(repeats)};
}

absl::StatusOr<Tensor> SumOfProducts::EstimateErrorBound(const ErrorQuery& query,
                                                         const Tensor& result,
                                                         const Tensor& term_norm,
                                                         const ComputeFn& compute) const {
  std::vector<Tensor> propagated_errors;
  for (size_t operand = 0; operand < 2; ++operand) {
    const Tensor& errors = GetOrAbsent(query.input_errors, operand);
    if (!errors.present() || (IsZero(errors) && IsZero(GetOrAbsent(query.input_errors, 2))))
      continue;
    const Tensor& x = operand == 0 ? query.input_errors[0] : query.inputs[0];
    const Tensor& w = operand == 1 ? query.input_errors[1] : query.inputs[1];
    ABSL_ASSIGN_OR_RETURN(
        propagated_errors.emplace_back(),
        ComputeRootSumOfSquares(*this, x, w, GetOrAbsent(query.input_errors, 2), compute));
  }
  const double propagation_factor =
      std::min(kPropagatedErrorFactor, std::sqrt(static_cast<double>(fan_in())));

  const bool may_use_transform = transform_plane_size() > 0 && query.arithmetic.sums != kF64;
  const int64_t plane_size =
      may_use_transform ? transform_plane_size() : std::max<int64_t>(result.size(), 1);
  std::vector<double> plane_norms =
      may_use_transform ? ComputePlaneTermNorms(term_norm, plane_size) : std::vector<double>{0};
  SumErrorModel model(fan_in(), stored_part_count(), query.arithmetic);
  if (may_use_transform) model.total_coefficient += kTransformError / 4;

  return Tensor::MakeLazy(
      shape(), [=, plane_norms = std::move(plane_norms)](int64_t first, std::span<double> errors) {
        const int64_t count = std::ssize(errors);
        const TensorBlock totals(result, first, count);
        const TensorBlock term_norms(term_norm, first, count);
        for (int64_t i = 0; i < count;) {
          const int64_t run = std::min(count - i, plane_size - (first + i) % plane_size);
          EvaluateErrorModel(model, kTransformError * plane_norms[(first + i) / plane_size],
                             totals.data() + i, term_norms.data() + i, run, &errors[i]);
          i += run;
        }
        for (const Tensor& operand_errors : propagated_errors) {
          const TensorBlock block(operand_errors, first, count);
          ForEachLane(count, [=, block = block.data()](int64_t i) {
            errors[i] += propagation_factor * block[i];
          });
        }
      });
}

}  // namespace verifyop::core
