#include "server/diagnose/fit.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "engines/ops/rounding.h"
#include "engines/ops/sum.h"
#include "engines/program/audit.h"

namespace verifyop::core {
namespace {

// Adds `factor` * `x` to `y`.
void AddMultiple(double factor, const Floats& x, Floats& y) {
  for (size_t i = 0; i < y.size(); ++i) y[i] += factor * x[i];
}

double RoundToDigits(double value, int digit_count) {
  double rounded = 0;
  return absl::SimpleAtod(absl::StrFormat("%.*g", digit_count, value), &rounded) ? rounded : value;
}

class ParameterFitter {
 public:
  ParameterFitter(const DiagnosisContext& context, const FitProblem& problem)
      : problem_(problem),
        is_integer_output_(!IsFloat(context.output().dtype)),
        is_fixed_(problem.parameters.size()) {
    constexpr int64_t kSampleSize = 48;
    std::vector<int64_t> indices = SampleElementIndices(context.shape(), kSampleSize);
    indices.insert(indices.end(), context.failing_indices().begin(),
                   context.failing_indices().end());
    std::ranges::sort(indices);
    indices.erase(std::ranges::unique(indices).begin(), indices.end());
    for (const int64_t index : indices) {
      const double actual = context.actual().At(index);
      const double scale = context.GetErrorScale(index);
      const double error = (actual - context.expected().At(index)) / scale;
      if (!std::isfinite(error)) continue;
      indices_.push_back(index);
      actual_.push_back(actual);
      scales_.push_back(scale);
      reference_energy_ += error * error;
    }
    for (const FitParameter& parameter : problem.parameters) steps_.push_back(parameter.step);
  }

  std::optional<FitResult> Run() {
    if (indices_.size() <= steps_.size()) return std::nullopt;
    for (const Floats& start : problem_.starts) {
      if (FitPoint point = Evaluate(start); point.energy < best_.energy) best_ = std::move(point);
    }
    if (std::isinf(best_.energy)) return std::nullopt;
    Minimize();
    if (!(best_.energy < reference_energy_ / 2)) return std::nullopt;
    FixIntegerParameters();
    ShortenDigits();
    std::optional<ModifiedRun> run = problem_.make_run(best_.values);
    const std::optional<PredictionFit> fit =
        run ? run->TestAgainstOutput(static_cast<int>(steps_.size())) : std::nullopt;
    return fit ? std::optional(FitResult{best_.values, *fit}) : std::nullopt;
  }

 private:
  struct FitPoint {
    Floats values;
    Floats residuals;      // Actual minus predicted, in units of `scales_`.
    double energy = kInf;  // Infinite if `values` are invalid.
  };

  FitPoint Evaluate(Floats values) {
    FitPoint point = {std::move(values)};
    if (!std::ranges::all_of(point.values, [](double x) { return std::isfinite(x); })) return point;
    std::optional<ModifiedRun> run = problem_.make_run(point.values);
    std::optional<Floats> sample = run ? run->ReadSample(indices_) : std::nullopt;
    if (!sample) return point;
    point.residuals = *std::move(sample);
    for (size_t i = 0; i < indices_.size(); ++i)
      point.residuals[i] = (actual_[i] - point.residuals[i]) / scales_[i];
    if (const double energy = Dot(point.residuals, point.residuals); energy < kInf)
      point.energy = energy;
    return point;
  }

  // A finite difference should be about as large as the residual, which keeps it above the noise of
  // the engine, and must span several steps of an integer result.
  double GetProbeEnergy(const FitPoint& point) const {
    constexpr double kMinIntegerEnergy = 16 * 16;
    return std::max(point.energy, is_integer_output_
                                      ? kMinIntegerEnergy * static_cast<double>(indices_.size())
                                      : 0);
  }

  // Returns the derivative of the prediction by parameter `index`, or nothing if it has no effect.
  Floats EstimateDerivative(size_t index) {
    constexpr int kMaxAttemptCount = 8;
    constexpr double kMaxStepFactor = 64;
    double& step = steps_[index];
    Floats derivative;
    for (int attempt = 0; attempt < kMaxAttemptCount; ++attempt) {
      Floats values = best_.values;
      values[index] += step;
      const FitPoint probe = Evaluate(std::move(values));
      if (std::isinf(probe.energy)) break;
      Floats change = best_.residuals;
      AddMultiple(-1, probe.residuals, change);
      const double ratio = std::sqrt(Dot(change, change) / GetProbeEnergy(best_));
      if (ratio > 0) {
        derivative.assign(change.size(), 0);
        AddMultiple(1 / step, change, derivative);
      }
      if (ratio >= 0.125 && ratio <= 4) break;
      step *= std::clamp(0.5 / ratio, 1 / kMaxStepFactor, kMaxStepFactor);
    }
    return derivative;
  }

  // Solves the linearized problem by Gram-Schmidt orthogonalization. Returns nothing if the
  // solution removes too little of the energy to lead anywhere.
  Floats ComputeUpdate() {
    constexpr double kMinExplainedFraction = 0.1;
    Floats update(steps_.size());
    double explained = 0;
    std::vector<std::pair<Floats, Floats>> basis;  // A direction, and the parameter change for it.
    for (size_t index = 0; index < steps_.size(); ++index) {
      Floats direction = is_fixed_[index] ? Floats() : EstimateDerivative(index);
      if (direction.empty()) continue;
      Floats change(steps_.size());
      change[index] = 1;
      const double original_norm = Dot(direction, direction);
      for (const auto& [other_direction, other_change] : basis) {
        const double factor =
            -Dot(direction, other_direction) / Dot(other_direction, other_direction);
        AddMultiple(factor, other_direction, direction);
        AddMultiple(factor, other_change, change);
      }
      const double norm = Dot(direction, direction);
      if (!(norm > kF32.roundoff * original_norm)) continue;
      const double projection = Dot(direction, best_.residuals);
      AddMultiple(projection / norm, change, update);
      explained += projection * projection / norm;
      basis.emplace_back(std::move(direction), std::move(change));
    }
    return explained > kMinExplainedFraction * best_.energy ? update : Floats();
  }

  void Minimize() {
    constexpr int kMaxIterationCount = 12;
    constexpr int kMaxUpdateDivisor = 8;
    for (int iteration = 0; iteration < kMaxIterationCount && best_.energy > 0; ++iteration) {
      const Floats update = ComputeUpdate();
      FitPoint next;
      for (int divisor = 1;
           !update.empty() && divisor <= kMaxUpdateDivisor && next.energy >= best_.energy;
           divisor *= 2) {
        Floats values = best_.values;
        AddMultiple(1.0 / divisor, update, values);
        next = Evaluate(std::move(values));
      }
      if (next.energy >= best_.energy) return;
      for (double& step : steps_)
        step *= next.energy > 0 ? std::sqrt(GetProbeEnergy(next) / GetProbeEnergy(best_)) : 1;
      best_ = std::move(next);
    }
  }

  void FixIntegerParameters() {
    for (size_t index = 0; index < steps_.size(); ++index) {
      if (!problem_.parameters[index].is_integer) continue;
      is_fixed_[index] = true;
      best_.values[index] = std::rint(best_.values[index]) + 0.0;
      best_ = Evaluate(best_.values);
      if (std::isinf(best_.energy)) return;
      Minimize();
    }
  }

  void ShortenDigits() {
    constexpr int kMaxDigitCount = 7;
    // Moving a parameter by three standard errors adds nine times the energy of one element.
    const auto count = static_cast<double>(indices_.size());
    const double max_energy = best_.energy * (1 + 9 / count) + 1e-4 * count;
    for (size_t index = 0; index < steps_.size(); ++index) {
      for (int digit_count = 1; digit_count <= kMaxDigitCount && !is_fixed_[index]; ++digit_count) {
        Floats values = best_.values;
        values[index] = RoundToDigits(values[index], digit_count);
        // The device may hold a short decimal value in f32.
        const bool is_same_f32 = kF32.Round(values[index]) == kF32.Round(best_.values[index]);
        FitPoint point = Evaluate(std::move(values));
        if (point.energy > max_energy && !is_same_f32) continue;
        best_ = std::move(point);
        break;
      }
    }
  }

  const FitProblem& problem_;
  bool is_integer_output_;
  std::vector<int64_t> indices_;  // Of the sample.
  Floats actual_;
  Floats scales_;
  double reference_energy_ = 0;
  Floats steps_;  // For each parameter.
  std::vector<bool> is_fixed_;
  FitPoint best_;
};

}  // namespace

std::optional<FitResult> FitParameters(DiagnosisContext& context, const FitProblem& problem) {
  return ParameterFitter(context, problem).Run();
}

bool IsBeyondConstantRounding(const DiagnosisContext& context, double given, double used) {
  const double roundoff =
      std::max(context.judgement().expectation.result_format().roundoff,
               context.judgement().verdict == Verdict::kMismatch ? kF32.roundoff : kF16.roundoff);
  return std::abs(used - given) > 2 * roundoff * std::abs(given);
}

}  // namespace verifyop::core
