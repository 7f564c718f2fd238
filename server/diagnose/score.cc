#include "server/diagnose/score.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engines/blocks.h"
#include "server/judge/diff.h"

namespace verifyop::core {
namespace {

// Keeps a single outlier from dominating the energies.
constexpr double kMaxErrorRatio = 1e4;

// The pairwise distances between each element's actual, expected and predicted values.
struct ElementDistances {
  std::array<double, kBlockSize> before;  // Actual to expected.
  std::array<double, kBlockSize> after;   // Actual to predicted.
  std::array<double, kBlockSize> change;  // Predicted to expected.
};

// Fills `distances`. Returns false if any distance is not finite.
bool ComputeDistances(const double* actual, const double* expected, const double* predicted,
                      int64_t count, ElementDistances& distances) {
  return RunVectorized([=, &distances] {
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int64_t i = 0; i < count; ++i) {
      distances.before[i] = std::abs(actual[i] - expected[i]);
      distances.after[i] = std::abs(actual[i] - predicted[i]);
      distances.change[i] = std::abs(predicted[i] - expected[i]);
      total += distances.before[i] + distances.after[i];
    }
    return std::isfinite(total);
  });
}

inline double SquareCapped(double ratio) {
  return ratio < kMaxErrorRatio ? ratio * ratio : kMaxErrorRatio * kMaxErrorRatio;
}

PredictionScore AccumulateScore(const ScoreScales scales, const ElementDistances& distances,
                                const double* actual, const double* predicted,
                                const double* allowed, int64_t count) {
  return RunVectorized([=, &distances]() -> PredictionScore {
    // NOLINTNEXTLINE(readability-isolate-declaration): OpenMP reduces plain variables only.
    double changed_count = 0, reference_energy = 0, residual_energy = 0, rounded_count = 0,
           rounding_energy = 0, relative_energy = 0, max_ratio = 0, max_coarse_ratio = 0;
#pragma omp simd reduction(+ : changed_count, reference_energy, residual_energy, rounded_count, \
                               rounding_energy, relative_energy)                                \
    reduction(max : max_ratio, max_coarse_ratio)
    for (int64_t i = 0; i < count; ++i) {
      const double magnitude = std::abs(predicted[i]) <= kF64.max ? std::abs(predicted[i]) : 0.0;
      const double is_changed = distances.change[i] > allowed[i] / 16 ? 1.0 : 0.0;
      const double substitute_allowance =
          is_changed * SimdMax(scales.typical_allowance, scales.relative_allowance * magnitude);
      const double allowance =
          SimdMax(SimdMax(allowed[i], substitute_allowance), scales.min_allowance);
      const double inverse_allowance = 1 / allowance;
      const double ratio = distances.after[i] * inverse_allowance;
      changed_count += is_changed;
      reference_energy += is_changed * SquareCapped(distances.before[i] * inverse_allowance);
      residual_energy += is_changed * SquareCapped(ratio);
      rounded_count += ratio > 0 ? 1 - is_changed : 0.0;
      rounding_energy += (1 - is_changed) * SquareCapped(ratio);
      const double value = std::abs(actual[i]) <= kF64.max ? std::abs(actual[i]) : 0.0;
      relative_energy += SquareCapped(distances.after[i] / (value + scales.rms + kF64.min_normal));
      max_ratio = SimdMax(ratio, max_ratio);
      max_coarse_ratio = SimdMax(distances.after[i] / (allowance + scales.coarse_relative_error *
                                                                       (magnitude + scales.rms)),
                                 max_coarse_ratio);
    }
    return {changed_count,   reference_energy, residual_energy, rounded_count,
            rounding_energy, relative_energy,  max_ratio,       max_coarse_ratio};
  });
}

}  // namespace

void PredictionScore::Merge(const PredictionScore& other) {
  for (double PredictionScore::* sum :
       {&PredictionScore::changed_count, &PredictionScore::reference_energy,
        &PredictionScore::residual_energy, &PredictionScore::rounded_count,
        &PredictionScore::rounding_energy, &PredictionScore::relative_energy,
        &PredictionScore::uncovered_count}) {
    this->*sum += other.*sum;
  }
  max_ratio = std::max(max_ratio, other.max_ratio);
  max_coarse_ratio = std::max(max_coarse_ratio, other.max_coarse_ratio);
}

PredictionScore ScorePrediction(const ScoreScales& scales, std::span<const double> actual,
                                const double* expected, const double* predicted,
                                const double* allowed) {
  const int64_t count = std::ssize(actual);
  ElementDistances distances;
  if (!ComputeDistances(actual.data(), expected, predicted, count, distances)) {
    for (int64_t i = 0; i < count; ++i) {
      distances.before[i] =
          ComputeAbsError(actual[i], expected[i], allowed[i], scales.storage_format);
      distances.after[i] =
          ComputeAbsError(actual[i], predicted[i], allowed[i], scales.storage_format);
      distances.change[i] =
          ComputeAbsError(predicted[i], expected[i], allowed[i], scales.storage_format);
    }
  }
  return AccumulateScore(scales, distances, actual.data(), predicted, allowed, count);
}

}  // namespace verifyop::core
