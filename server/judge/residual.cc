#include "server/judge/residual.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "engines/blocks.h"
#include "engines/ops/deviations.h"
#include "engines/ops/kernel_constants.h"
#include "engines/ops/pool.h"
#include "engines/ops/reduce.h"
#include "engines/ops/rounding.h"
#include "engines/ops/sum_of_products.h"
#include "engines/program/approximations.h"
#include "engines/program/random.h"
#include "server/judge/simulated_output.h"
#include "server/judge/systematic_error.h"

namespace verifyop::core {
namespace {

// Returns whether `step` adds up elements of its first input, in which it is then linear.
bool IsLinearSum(const ProgramStep& step) {
  using enum ElementwiseFunction;
  const Primitive* primitive = step.primitive.get();
  if (const auto* reduce = dynamic_cast<const Reduce*>(primitive))
    return reduce->reduction() == Reduction::kSum || reduce->reduction() == Reduction::kMean;
  if (const auto* pool = dynamic_cast<const Pool*>(primitive))
    return pool->params().pooling >= PoolKind::kMeanExcludePadding;
  return dynamic_cast<const SumOfProducts*>(primitive) != nullptr ||
         dynamic_cast<const RunningSum*>(primitive) != nullptr || AppliesFunction(step, kAdd) ||
         AppliesFunction(step, kSub) || AppliesFunction(step, kMulAdd);
}

// Returns the RMS of a sample of the finite elements of `tensor`.
double SampleRms(const Tensor& tensor) {
  constexpr int64_t kSampleSize = 64;
  const int64_t count = std::min(tensor.size(), kSampleSize);
  double norm = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto drawn = static_cast<int64_t>(SplitMix64(i + 1) % tensor.size());
    const double value = tensor.At(count == tensor.size() ? i : drawn);
    if (std::isfinite(value)) norm = std::hypot(norm, value);
  }
  return norm / std::sqrt(static_cast<double>(std::max<int64_t>(count, 1)));
}

// Estimates the RMS term norm of a linear sum: with random signs, its terms add up to that.
double EstimateTermNormRms(const ProgramStep& step, const std::vector<Tensor>& values) {
  constexpr int kDrawCount = 4;
  double norm = 0;
  for (int draw = 0; draw < kDrawCount; ++draw) {
    std::vector<Tensor> inputs = step.SelectInputs(values);
    inputs[0] = Tensor::MakeLazy(inputs[0].shape(),
                                 [draw, x = inputs[0]](int64_t first, std::span<double> terms) {
                                   x.Read(first, terms);
                                   for (double& term : terms)
                                     term *= DrawUniform(draw, first++) < 0 ? -1 : 1;
                                 });
    norm = std::hypot(norm, SampleRms(ComputeReferenceLazily(step.primitive, std::move(inputs))));
  }
  return norm / std::sqrt(kDrawCount);
}

}  // namespace

double GetBaseErrorLimit(const ExpectedOutput& expectation) {
  const ArithmeticModel claimed = GetArithmeticModel(expectation.criteria().precision);
  double roundoff = expectation.result_format().roundoff;
  for (const ProgramStep& step : expectation.reference().program.steps())
    roundoff = std::max(roundoff, step.AdjustArithmetic(claimed).factors.roundoff);
  // Two operands and the result are rounded: one standard deviation is at most `roundoff`.
  const double limit = kRmsFraction * kSigmaCount * roundoff +
                       kTransformError * std::min(roundoff / kF32.roundoff, 1.0);
  const bool uses_polynomial =
      expectation.criteria().approximations.contains(Approximation::kPolynomialExp) &&
      ListUsableApproximations(expectation.reference().program, expectation.output())
          .contains(Approximation::kPolynomialExp);
  return limit + (uses_polynomial ? kPolynomialError : 0);
}

Residual::Residual(const ExpectedOutput& expectation, const Tensor& actual, double whole_error)
    : expectation_(expectation),
      actual_tensor_(actual),
      whole_error_(whole_error),
      simulator_(expectation.reference().program, expectation.output(),
                 expectation.reference().term_norms, expectation.reference().options,
                 /*samples_output=*/!expectation.simulated(),
                 expectation.criteria().approximations) {}

absl::StatusOr<Residual> Residual::Make(const ExpectedOutput& expectation, const Tensor& actual,
                                        const TensorComparison& comparison,
                                        std::optional<Precision> operand_precision) {
  Residual residual(expectation, actual, std::sqrt(comparison.diff.nmse));
  residual.SelectSample(comparison);
  Tensor rounded;
  const Precision precision = operand_precision.value_or(expectation.criteria().precision);
  if (expectation.simulated() && precision == expectation.criteria().precision) {
    rounded = expectation.simulated()->on_rounded_operands;
  } else {
    ABSL_ASSIGN_OR_RETURN(rounded, residual.simulator_.Run({GetArithmeticModel(precision)}));
  }
  residual.actual_ = residual.ReadSample(actual);
  residual.rounded_ = residual.ReadSample(rounded);
  residual.error_ = std::min(residual.ComputeDistance(residual.actual_, residual.rounded_),
                             residual.ComputeDistance(residual.actual_, residual.exact_));
  // The sample includes the worst element, which at a Winograd tile's corner is far from typical.
  if (expectation.criteria().approximations.contains(Approximation::kWinograd))
    residual.error_ = std::min(residual.error_, residual.whole_error_);
  return residual;
}

void Residual::SelectSample(const TensorComparison& comparison) {
  constexpr int64_t kStoredSegmentCount = 2048;
  const int64_t size = actual_tensor_.size();
  const int64_t total_count = (size + kSegmentLength - 1) / kSegmentLength;
  const int64_t count = expectation_.simulated() ? kStoredSegmentCount : simulator_.segment_count();
  std::set<int64_t> segments;
  for (int64_t i = 0; i < std::min(count, total_count); ++i) {
    // Multiples of the golden ratio are evenly spread, and share no period with the shape.
    const double position = std::fmod(static_cast<double>(i) * std::numbers::phi, 1);
    segments.insert(total_count <= count
                        ? i
                        : static_cast<int64_t>(position * static_cast<double>(total_count)));
  }
  if (!comparison.worst_indices.empty())
    segments.insert(comparison.worst_indices[0] / kSegmentLength);

  const ProgramStep* quantizer =
      FindOutputQuantizer(expectation_.reference().program, expectation_.output());
  if (quantizer != nullptr && !IsFloat(expectation_.output().dtype) && size > 0)
    origin_ = expectation_.reference().values[quantizer->inputs[1]].At(0);  // The zero point.
  double peak = 0;
  for (const int64_t segment : segments) {
    const int64_t first = segment * kSegmentLength;
    for (int64_t index = first; index < std::min(first + kSegmentLength, size); ++index) {
      const double expected = expectation_.values().At(index) - origin_;
      if (!std::isfinite(expected) || !std::isfinite(actual_tensor_.At(index))) continue;
      indices_.push_back(index);
      exact_.push_back(expected);
      peak = std::max(peak, std::abs(expected));
    }
  }
  if (peak == 0) return;
  unit_ = peak;
  for (double& expected : exact_) expected /= unit_;
  rms_ = std::sqrt(Dot(exact_, exact_) / static_cast<double>(exact_.size()));
}

Residual::Values Residual::ReadSample(const Tensor& tensor) const {
  Values values(indices_.size());
  for (size_t begin = 0, end = 0; begin < values.size(); begin = end) {
    for (++end; end < values.size() && indices_[end] == indices_[end - 1] + 1;) ++end;
    tensor.Read(indices_[begin], std::span(values).subspan(begin, end - begin));
  }
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = std::isfinite(values[i]) ? (values[i] - origin_) / unit_ : exact_[i];
  return values;
}

Residual::Values Residual::ReadStoredSample(const Tensor& run) const {
  return ReadSample(MapElements(
      run, [format = expectation_.result_format()](double y) { return format.Round(y); }));
}

double Residual::ComputeDistance(const Values& a, const Values& b) const {
  const double squares =
      SumLanes(std::ssize(a), [&](int64_t i) { return (a[i] - b[i]) * (a[i] - b[i]); });
  return std::sqrt(squares / static_cast<double>(std::max<size_t>(a.size(), 1))) / rms_;
}

double Residual::ComputeResultRoundingError() const {
  return ComputeDistance(ReadStoredSample(expectation_.values()), exact_);
}

double Residual::ComputeCancellationAwareError() const {
  // A kernel that never ran gives zeros too, so underflow does not excuse an output of only zeros.
  const FloatFormat& format =
      ComputeMagnitudeStats(actual_tensor_).max_abs > 0 ? expectation_.result_format() : kF64;
  const auto compute_distance_to_stored = [&](Values reference) {
    for (double& value : reference) value = format.Round(value * unit_) / unit_;
    return ComputeDistance(actual_, reference);
  };
  const double sampled_error = compute_distance_to_stored(exact_);
  double error = std::min({error_, sampled_error, compute_distance_to_stored(rounded_)});
  // The sample may have missed part of the error, or may hold unusually small values.
  if (std::ssize(indices_) < actual_tensor_.size() && std::isfinite(whole_error_)) {
    const Tensor stored =
        MapElements(expectation_.values(), [format](double y) { return format.Round(y); });
    const double whole_error =
        std::sqrt(CompareTensors(actual_tensor_, stored, expectation_.allowance(), format,
                                 expectation_.storage_format())
                      .diff.nmse);
    const double missed = std::max(0.0, std::pow(whole_error, 2) - std::pow(sampled_error, 2));
    error = std::min(whole_error, std::sqrt(error * error + missed));
  }
  const ReferenceResult& reference = expectation_.reference();
  const double output_rms = SampleRms(reference.values[expectation_.output().step]);
  double scale = 1;
  for (const ProgramStep* step = &reference.program.steps()[expectation_.output().step];
       !step->inputs.empty() && step->inputs[0] >= 0;
       step = &reference.program.steps()[step->inputs[0]]) {
    if (IsLinearSum(*step)) {
      // Later steps may scale the sum, and so its terms.
      const double sum_rms = SampleRms(reference.values[step->result.step]);
      const double gain = sum_rms > 0 ? output_rms / sum_rms : 1;
      scale = std::max(scale, gain * EstimateTermNormRms(*step, reference.values) / (unit_ * rms_));
      if (!step->primitive->is_elementwise() || expectation_.simulated()) break;
    }
    if (!step->primitive->is_copy() && !step->primitive->is_elementwise()) break;
  }
  return error / scale;
}

std::optional<bool> Residual::FollowsOperandRounding(Precision precision) const {
  const double operand_error = ComputeDistance(rounded_, exact_);
  // The reference itself is computed in f32.
  if (operand_error < kTransformError / 4) return std::nullopt;
  Pattern pattern = {.basis = rounded_};
  for (size_t i = 0; i < exact_.size(); ++i) pattern.basis[i] -= exact_[i];
  const ResidualStructure fit = FitPattern(pattern, actual_, exact_);
  double chance = kNoiseFloorFactor / std::sqrt(CountIndependentErrors());
  // All errors of a deep program share the directions that its last layers amplify, so they
  // correlate more than independent ones. With f32 sums, the weights give a third of the variance.
  constexpr double kMinDeepOperandRatio = 0.5;
  if (expectation_.simulated() && GetArithmeticModel(precision).sums == kF32)
    chance = std::max(chance, kMinDeepOperandRatio);
  return fit.explained > std::min(chance, 1.0) * fit.remaining;
}

double Residual::ComputeInexactFraction() const {
  const double roundoff = expectation_.result_format().roundoff;
  double nonzero_count = 0;
  double inexact_count = 0;
  for (size_t i = 0; i < exact_.size(); ++i) {
    if (exact_[i] == 0) continue;
    ++nonzero_count;
    const double error =
        std::min(std::abs(actual_[i] - exact_[i]), std::abs(actual_[i] - rounded_[i]));
    if (error > roundoff * std::abs(exact_[i])) ++inexact_count;
  }
  return inexact_count / std::max(nonzero_count, 1.0);
}

absl::StatusOr<std::vector<Residual::Values>> Residual::SimulateSamples(
    std::span<const KernelVariant> variants) const {
  std::vector<Tensor> runs;
  for (const KernelVariant& variant : variants) {
    ABSL_ASSIGN_OR_RETURN(runs.emplace_back(), simulator_.Run(variant));
  }
  std::vector<Values> samples(runs.size());
  ForEachBlock(std::ssize(runs), std::ssize(indices_) * expectation_.GetExactBoundCost(),
               [&](int /*shard*/, int64_t first, int64_t count) {
                 // A run holds its cached rows until it is released.
                 for (int64_t run = first; run < first + count; ++run)
                   samples[run] = ReadStoredSample(std::exchange(runs[run], {}));
               });
  return samples;
}

absl::Status Residual::Simulate() {
  if (expectation_.simulated()) {
    runs_.clear();
    for (const Tensor& run : expectation_.simulated()->runs) runs_.push_back(ReadStoredSample(run));
  } else {
    ABSL_ASSIGN_OR_RETURN(
        runs_, SimulateSamples(ListKernelVariants(
                   GetArithmeticModel(expectation_.criteria().precision), kSampledRunCount,
                   MayFlushSubnormals(expectation_, actual_tensor_))));
  }
  for (const Values& run : runs_)
    noise_floor_ = std::max(noise_floor_, ComputeDistance(run, rounded_));
  return absl::OkStatus();
}

// Equal results come from equal sums and have the same rounding error, and a few large errors can
// outweigh all others.
double Residual::CountIndependentErrors() const {
  std::map<double, double> variances;
  for (size_t i = 0; i < exact_.size(); ++i) {
    double& variance = variances[std::abs(exact_[i])];
    if (runs_.empty()) variance += exact_[i] * exact_[i];
    for (const Values& run : runs_) variance += std::pow(run[i] - rounded_[i], 2);
  }
  double total = 0;
  double squares = 0;
  for (const auto& [value, variance] : variances) {
    total += variance;
    squares += variance * variance;
  }
  return squares > 0 ? total * total / squares : 1;
}

// Two random vectors in m dimensions have a mean squared cosine of 1 / m.
double Residual::CountErrorDirections() const {
  std::vector<Values> errors = runs_;
  for (Values& error : errors) {
    for (size_t i = 0; i < error.size(); ++i) error[i] -= rounded_[i];
  }
  double products = 0;
  double norms = 0;
  for (size_t a = 0; a < errors.size(); ++a) {
    for (size_t b = 0; b < a; ++b) {
      products += std::pow(Dot(errors[a], errors[b]), 2);
      norms += Dot(errors[a], errors[a]) * Dot(errors[b], errors[b]);
    }
  }
  return products > 0 ? std::min(norms / products, CountIndependentErrors()) : 1;
}

double Residual::ComputeNoiseLimit(double noise_floor) const {
  if (expectation_.simulated() == nullptr) {
    // The RMS of n normal errors exceeds (1 + z / sqrt(n)) sigma less often than one exceeds z
    // sigma.
    return noise_floor *
           std::max(kNoiseFloorFactor, 1 + kSigmaCount / std::sqrt(CountIndependentErrors()));
  }
  // No order is unfavourable for all the sums of a deep program. But its later layers concentrate
  // the error in m directions, so its RMS has a relative standard deviation of 1 / sqrt(2 m).
  double squares = 0;
  for (const Values& run : runs_) squares += std::pow(ComputeDistance(run, rounded_), 2);
  return std::max((kNoiseFloorFactor - 1) * noise_floor,
                  std::sqrt(squares / static_cast<double>(runs_.size())) *
                      (1 + kSigmaCount / std::sqrt(2 * CountErrorDirections())));
}

double Residual::ComputeErrorLimit() const { return ComputeErrorLimit(noise_floor_); }

double Residual::ComputeErrorLimit(double noise_floor) const {
  const double rms = unit_ * rms_;
  // A kernel may round only some operands, which leaves it between the two references.
  return std::hypot(GetBaseErrorLimit(expectation_), ComputeNoiseLimit(noise_floor),
                    ComputeDistance(rounded_, exact_)) +
         expectation_.criteria().uncertainty.Evaluate(rms) / rms;
}

std::optional<int64_t> Residual::FindOutlier() const {
  const double base_limit = GetBaseErrorLimit(expectation_);
  for (size_t i = 0; i < exact_.size(); ++i) {
    double deviation = 0;
    for (const Values& run : runs_) deviation = std::max(deviation, std::abs(run[i] - exact_[i]));
    // As in ComputeSimulatedErrorBound(), a few runs can underestimate one element's deviation.
    const double typical = std::max(noise_floor_, base_limit / 2) * (rms_ + std::abs(exact_[i]));
    const double uncertainty = expectation_.criteria().uncertainty.Evaluate(exact_[i] * unit_);
    if (std::abs(actual_[i] - exact_[i]) >
        kSigmaCount * (deviation + typical) + uncertainty / unit_)
      return indices_[i];
  }
  return std::nullopt;
}

bool Residual::MatchesSimulatedKernel() const {
  return std::ranges::any_of(runs_, [&](const Values& run) {
    return kNoiseFloorFactor * ComputeDistance(actual_, run) < error_;
  });
}

}  // namespace verifyop::core
