// Scores how well a prediction fits the device's output, relative to the reference.

#ifndef VERIFYOP_SERVER_DIAGNOSE_SCORE_H_
#define VERIFYOP_SERVER_DIAGNOSE_SCORE_H_

#include <span>

#include "engines/arithmetic.h"

namespace verifyop::core {

// Normalization constants for the errors of one output.
struct ScoreScales {
  // A prediction moves values between elements, so a changed element's allowance is approximated by
  // the typical allowance, in absolute terms and relative to a typical value.
  double typical_allowance = 0;
  double relative_allowance = 0;
  double min_allowance = kF64.min_normal;  // For every element.
  // The extra relative error of a device whose precision is also lower than claimed.
  double coarse_relative_error = 0;
  double rms = 0;  // Of the reference.
  FloatFormat storage_format = kF64;
};

// Errors are in units of the allowance, and energies are sums of their squares.
struct PredictionScore {
  double changed_count = 0;     // Elements whose prediction differs from the reference.
  double reference_energy = 0;  // Energy of changed elements against the reference.
  double residual_energy = 0;   // Energy of changed elements against the prediction.
  double rounded_count = 0;     // Unchanged elements with a nonzero error.
  double rounding_energy = 0;   // Energy of unchanged elements.
  double relative_energy = 0;   // Of all elements against the prediction, in units of their values.
  double max_ratio = 0;
  double max_coarse_ratio = 0;  // With coarse_relative_error added to the allowance.
  double uncovered_count = 0;   // Elements that are not predicted at all.

  void Merge(const PredictionScore& other);
};

// Scores `predicted` for one block. `actual` has at most kBlockSize elements.
PredictionScore ScorePrediction(const ScoreScales& scales, std::span<const double> actual,
                                const double* expected, const double* predicted,
                                const double* allowed);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_SCORE_H_
