// Fits the real parameters of a hypothesis to the device's output.

#ifndef VERIFYOP_SERVER_DIAGNOSE_FIT_H_
#define VERIFYOP_SERVER_DIAGNOSE_FIT_H_

#include <functional>
#include <optional>
#include <vector>

#include "server/diagnose/diagnosis_context.h"
#include "server/diagnose/rerun.h"

namespace verifyop::core {

struct FitParameter {
  double step = 1;  // A change that probably has a visible effect. The fit adapts it.
  bool is_integer = false;
};

struct FitProblem {
  std::vector<FitParameter> parameters;
  std::vector<Floats> starts;  // The fit begins at the best of these.
  // Returns nullopt for values that are invalid.
  std::function<std::optional<ModifiedRun>(const Floats& values)> make_run;
};

struct FitResult {
  Floats values;  // Each has the fewest decimal digits that fit as well as the optimum.
  PredictionFit fit;
};

// Minimizes the squared error on a sample with Gauss-Newton steps, and confirms the result on the
// whole output. Returns nullopt if it is rejected.
std::optional<FitResult> FitParameters(DiagnosisContext& context, const FitProblem& problem);

// Returns whether `used` differs from `given` by more than storing it in a narrow format can cause.
bool IsBeyondConstantRounding(const DiagnosisContext& context, double given, double used);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIAGNOSE_FIT_H_
