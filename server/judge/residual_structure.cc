// The methods of Residual that fit patterns to the error.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "engines/blocks.h"
#include "engines/ops/deviations.h"
#include "engines/ops/sum_of_products.h"
#include "server/judge/modelled_error.h"
#include "server/judge/residual.h"

namespace verifyop::core {
namespace {

// A simulated kernel rounds more often than the leanest real one, and has up to this multiple of
// its noise.
constexpr double kMaxExtraNoiseFactor = 2;
// The number of distinct values that a fitted parameter needs to be more than chance.
constexpr int64_t kMinValuesPerParameter = 8;

// Returns the ratio of the fitted to the remaining part that normal noise exceeds as rarely as it
// exceeds kSigmaCount. With few values, the estimate of the noise is itself uncertain.
double GetChanceRatio(double parameter_count, double value_count) {
  const double sigma_count = std::sqrt(parameter_count) - 1 + kSigmaCount;
  return std::sqrt(std::expm1(sigma_count * sigma_count / (value_count - parameter_count)));
}

// Returns whether the projection of `errors` onto `basis` comes from many elements. A few large
// errors, as at the corners of Winograd tiles, correlate with any basis by chance. So this divides
// the projection by the standard error that the remaining errors themselves give it.
bool IsProjectionWidespread(std::span<const double> errors, std::span<const double> basis) {
  const double projection = Dot(errors, basis);
  const double slope = projection / Dot(basis, basis);
  double variance = 0;
  for (size_t i = 0; i < errors.size(); ++i)
    variance += std::pow((errors[i] - slope * basis[i]) * basis[i], 2);
  return std::abs(projection) > kNoiseFloorFactor * std::sqrt(variance);
}

}  // namespace

// Fits `pattern` to `values` - `reference`. The weights keep a few large elements from deciding.
ResidualStructure Residual::FitPattern(const Pattern& pattern, const Values& values,
                                       const Values& reference) const {
  const size_t group_count = pattern.groups.empty() ? 1 : std::ranges::max(pattern.groups) + 1;
  Values products(group_count);
  Values basis_squares(group_count);
  double error_squares = 0;
  double reference_squares = 0;
  for (size_t i = 0; i < exact_.size(); ++i) {
    const double weight = 1 / (exact_[i] * exact_[i] + rms_ * rms_);
    const double error = values[i] - reference[i];
    const int64_t group = pattern.groups.empty() ? 0 : pattern.groups[i];
    products[group] += weight * error * pattern.basis[i];
    basis_squares[group] += weight * pattern.basis[i] * pattern.basis[i];
    error_squares += weight * error * error;
    reference_squares += weight * exact_[i] * exact_[i];
  }
  double explained = 0;
  for (size_t group = 0; group < group_count; ++group) {
    if (basis_squares[group] > 0)
      explained += products[group] * products[group] / basis_squares[group];
  }
  // The subtraction leaves half of a double's digits.
  const double remaining = std::max(error_squares - explained, 0x1p-48 * error_squares);
  return {pattern.description, std::sqrt(explained / reference_squares),
          std::sqrt(remaining / reference_squares)};
}

// Rounding has a systematic part too, but it comes with noise in a proportion that the simulated
// kernels show. An output with less noise than theirs is allowed less of a systematic error.
std::optional<ResidualStructure> Residual::TestPattern(const Pattern& pattern,
                                                       double min_size) const {
  const bool rounds_operands =
      ComputeDistance(actual_, rounded_) <= ComputeDistance(actual_, exact_);
  const ResidualStructure fit = FitPattern(pattern, actual_, rounds_operands ? rounded_ : exact_);
  if (!(fit.explained > min_size)) return std::nullopt;
  const auto parameter_count = static_cast<double>(
      std::max<size_t>(std::set(pattern.groups.begin(), pattern.groups.end()).size(), 1));
  const auto value_count = static_cast<double>(std::set(exact_.begin(), exact_.end()).size());
  if (value_count < kMinValuesPerParameter * parameter_count) return std::nullopt;
  double max_ratio = GetChanceRatio(parameter_count, value_count);
  for (const Values& run : runs_) {
    const ResidualStructure simulated = FitPattern(pattern, run, rounded_);
    if (!(simulated.explained > 0)) continue;
    // A sum's drift grows with its length and its noise with the square root, so a ratio that
    // drift has raised above 1 falls with the noise.
    const double ratio = simulated.explained / simulated.remaining;
    const double at_actual_noise =
        std::max(ratio * kMaxExtraNoiseFactor * fit.remaining / simulated.remaining, 1.0);
    max_ratio = std::max(max_ratio, kNoiseFloorFactor * std::min(ratio, at_actual_noise));
  }
  const double rms = unit_ * rms_;
  const double limit = std::hypot(min_size, max_ratio * fit.remaining,
                                  FitPattern(pattern, rounded_, exact_).explained) +
                       expectation_.criteria().uncertainty.Evaluate(rms) / rms;
  if (!(fit.explained > limit)) return std::nullopt;
  if (!pattern.groups.empty()) return fit;
  Values errors = actual_;
  Values basis = pattern.basis;
  for (size_t i = 0; i < errors.size(); ++i) {
    const double root_weight = 1 / std::hypot(exact_[i], rms_);  // As in FitPattern().
    errors[i] = root_weight * (errors[i] - (rounds_operands ? rounded_[i] : exact_[i]));
    basis[i] *= root_weight;
  }
  return IsProjectionWidespread(errors, basis) ? std::optional(fit) : std::nullopt;
}

absl::StatusOr<std::vector<Residual::Pattern>> Residual::ListFaultPatterns() const {
  std::vector<Pattern> patterns = {{"a scale", exact_}, {"an offset", Values(exact_.size(), 1)}};
  // A lane of a narrower or a wider vector correlates with one of these by 0.7.
  constexpr int64_t kLaneCount = 8;
  for (int64_t lane = 0; lane < kLaneCount; ++lane) {
    Pattern& pattern = patterns.emplace_back("a scale in one vector lane", exact_);
    for (size_t i = 0; i < exact_.size(); ++i)
      pattern.basis[i] *= indices_[i] % kLaneCount == lane ? 1 : 0;
  }
  if (expectation_.result_format().roundoff == kF16.roundoff) {
    Pattern& pattern = patterns.emplace_back("rounding the result to bf16", rounded_);
    for (double& value : pattern.basis) value = kBF16.Round(value * unit_) / unit_ - value;
  }
  const Program& program = expectation_.reference().program;
  const std::vector<bool> live = program.FindLiveSteps({expectation_.output()});
  const KernelVariant unrounded = {GetArithmeticModel(expectation_.criteria().precision)};
  for (const ProgramStep& step : program.steps()) {
    if (expectation_.simulated() || !live[step.result.step] ||
        dynamic_cast<const SumOfProducts*>(step.primitive.get()) == nullptr)
      continue;
    // The loss of any number of terms correlates with one of these counts by at least 0.7. Losing a
    // larger fraction of them exceeds every noise floor.
    constexpr int64_t kMinTermsPerLostChannel = 64;
    for (int64_t count = 1; count * kMinTermsPerLostChannel <= step.primitive->fan_in();
         count *= 4) {
      ABSL_ASSIGN_OR_RETURN(const Tensor partial,
                            simulator_.RunWithoutLastChannels(unrounded, step.result.step, count));
      Values lost = ReadSample(partial);
      for (size_t i = 0; i < lost.size(); ++i) lost[i] -= rounded_[i];
      patterns.push_back({"the loss of a sum's last terms", std::move(lost)});
    }
  }
  return patterns;
}

absl::StatusOr<std::optional<ResidualStructure>> Residual::FindFaultStructure() const {
  const double max_distance = std::min(GetBaseErrorLimit(expectation_), error_ / kNoiseFloorFactor);
  const auto reproduces_output = [&](const Values& run) {
    return ComputeDistance(actual_, run) <= max_distance;
  };
  if (std::ranges::any_of(runs_, reproduces_output)) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Pattern> patterns, ListFaultPatterns());
  // The errors of a deep program share a few directions, which can correlate with any pattern. So
  // can the error of a lookup table, which is far below the bound that is simulated as noise.
  const bool may_correlate =
      expectation_.simulated() != nullptr || (HasModelledError(expectation_.reference().program) &&
                                              kNoiseFloorFactor * error_ < noise_floor());
  std::optional<ResidualStructure> best;
  for (const Pattern& pattern : patterns) {
    const std::optional fit = TestPattern(pattern, GetBaseErrorLimit(expectation_));
    if (fit && may_correlate && fit->explained < fit->remaining) continue;
    if (fit && (!best || fit->remaining < best->remaining)) best = fit;
  }
  return best;
}

bool Residual::IsBeyondRounding(const Tensor& baseline, const Tensor& predicted,
                                int fitted_parameter_count, bool discounts_noise) const {
  const Values origin = ReadSample(baseline);
  Pattern pattern = {.basis = ReadSample(predicted)};
  for (size_t i = 0; i < origin.size(); ++i) pattern.basis[i] -= origin[i];
  const ResidualStructure fit = FitPattern(pattern, actual_, origin);
  // Fitted parameters choose the direction, so each one can add a kernel's error to it.
  const double factor = kNoiseFloorFactor * std::sqrt(std::max(fitted_parameter_count, 1));
  return std::ranges::all_of(runs_, [&](const Values& run) {
    const ResidualStructure simulated = FitPattern(pattern, run, rounded_);
    const double noise_ratio = kMaxExtraNoiseFactor * fit.remaining / simulated.remaining;
    const double discount = discounts_noise && noise_ratio < 1 ? noise_ratio : 1;
    return fit.explained > factor * discount * simulated.explained;
  });
}

bool Residual::HasSystematicPart(double min_size) const {
  constexpr int64_t kQuantileCount = 8;
  const int64_t count = std::ssize(exact_);
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return exact_[i]; });
  std::vector<int64_t> quantiles(count);
  std::vector<int64_t> rows(count);
  const int64_t row_length = GetRowLength(actual_tensor_.shape());
  for (int64_t i = 0; i < count; ++i) {
    quantiles[order[i]] = i * kQuantileCount / count;
    if (i > 0)
      rows[i] = rows[i - 1] + (indices_[i] / row_length != indices_[i - 1] / row_length ? 1 : 0);
  }
  for (const Values& basis : {exact_, Values(count, 1)}) {
    for (const std::vector<int64_t>& groups : {std::vector<int64_t>(), quantiles, rows}) {
      if (TestPattern({.basis = basis, .groups = groups}, min_size)) return true;
    }
  }
  return false;
}

}  // namespace verifyop::core
