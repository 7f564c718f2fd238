#include "server/judge/approximation_fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "engines/program/approximations.h"
#include "engines/program/audit.h"
#include "server/judge/allowance_check.h"
#include "server/judge/residual.h"
#include "server/judge/whole_tensor_check.h"

namespace verifyop::core {
namespace {

// Returns the operand of the activation that the output of `expectation` follows element by
// element, or an absent tensor.
Tensor FindActivationOperand(const ExpectedOutput& expectation) {
  const ReferenceResult& reference = expectation.reference();
  for (std::set<int> pending = {expectation.output().step}; !pending.empty();) {
    const int index = pending.extract(std::prev(pending.end())).value();
    if (index < 0) break;
    const ProgramStep& step = reference.program.steps()[index];
    if (step.primitive == nullptr || step.result.size() != expectation.output().size() ||
        !(step.primitive->is_elementwise() || step.primitive->is_reshape()))
      continue;
    if (CanUseApproximation(step, Approximation::kTableActivations))
      return reference.values[step.inputs[0]];
    pending.insert(step.inputs.begin(), step.inputs.end());
  }
  return {};
}

// The sums for a least-squares line through points (x, y).
struct LineFit {
  double count = 0;
  double x_sum = 0;
  double y_sum = 0;
  double xx_sum = 0;
  double xy_sum = 0;
  double yy_sum = 0;

  void Add(double x, double y) {
    ++count;
    x_sum += x;
    y_sum += y;
    xx_sum += x * x;
    xy_sum += x * y;
    yy_sum += y * y;
  }
  double ComputeRemainingSquares() const {
    const double variance = xx_sum - x_sum * x_sum / count;
    const double covariance = xy_sum - x_sum * y_sum / count;
    return yy_sum - y_sum * y_sum / count - (variance > 0 ? covariance * covariance / variance : 0);
  }
};

// A table's error returns to zero at each knot, so a line over one spacing leaves a sixth of its
// energy. The difference between two activations is smooth, and a line leaves under a hundredth.
bool OscillatesWithOperand(const ExpectedOutput& expectation, const Tensor& actual) {
  constexpr int64_t kSampleSize = 2048;
  constexpr double kIntervalWidth = 0.5;
  constexpr double kMinRemainingFraction = 0.04;
  const Tensor operand = FindActivationOperand(expectation);
  if (!operand.present()) return false;
  std::map<double, LineFit> fits;
  for (const int64_t index : SampleElementIndices({actual.size()}, kSampleSize)) {
    const double position = operand.At(index) / kIntervalWidth;
    const double error = actual.At(index) - expectation.values().At(index);
    if (std::isfinite(position) && std::isfinite(error))
      fits[std::floor(position)].Add(position - std::floor(position), error);
  }
  double total = 0;
  double remaining = 0;
  for (const auto& [interval, fit] : fits) {
    total += fit.yy_sum;
    remaining += fit.ComputeRemainingSquares();
  }
  return remaining > kMinRemainingFraction * total;
}

}  // namespace

std::vector<ApproximationSet> ListCandidateApproximations(const ExpectedOutput& expectation,
                                                          const TensorComparison& comparison) {
  using enum Approximation;
  if (expectation.simulated() != nullptr &&
      !(std::sqrt(comparison.diff.nmse) <= kMaxDeepApproximationError))
    return {};
  const ApproximationSet usable =
      ListUsableApproximations(expectation.reference().program, expectation.output());
  std::vector<ApproximationSet> candidates = {
      {kPolynomialExp}, {kWinograd}, {kPolynomialExp, kWinograd}, {kTableActivations}};
  std::erase_if(candidates, [&](const ApproximationSet& candidate) {
    return std::ranges::any_of(candidate, [&](Approximation approximation) {
      return !usable.contains(approximation) ||
             expectation.criteria().approximations.contains(approximation);
    });
  });
  return candidates;
}

bool MayShowApproximations(const ExpectedOutput& expectation, const Tensor& actual,
                           Precision precision, const ApproximationSet& added) {
  const FloatFormat result_format =
      GetCoarserFormat(expectation.storage_format(), GetArithmeticModel(precision).values);
  if (added.contains(Approximation::kPolynomialExp) && result_format.roundoff > kPolynomialError)
    return false;  // Rounding hides a polynomial's error.
  return !added.contains(Approximation::kTableActivations) ||
         OscillatesWithOperand(expectation, actual);
}

absl::StatusOr<bool> ResemblesApproximations(const ExpectedOutput& expectation,
                                             const Tensor& actual) {
  // An approximation errs at most elements, and a fault in one vector lane at a quarter or fewer.
  constexpr double kMinInexactFraction = 0.3;
  const TensorComparison comparison = CompareWithExpected(expectation, actual);
  ABSL_ASSIGN_OR_RETURN(const Residual residual, Residual::Make(expectation, actual, comparison));
  if (residual.ComputeInexactFraction() < kMinInexactFraction) return false;
  ABSL_ASSIGN_OR_RETURN(const WholeTensorResult whole,
                        CheckWholeTensor(expectation, actual, comparison));
  return whole.is_within_noise_floor();
}

std::string DescribeApproximations(const ApproximationSet& approximations) {
  constexpr std::array<std::string_view, kApproximationNames.size()> kDescriptions = {
      "a Winograd or FFT convolution", "an activation's lookup table",
      "a short polynomial for exp or log"};
  return absl::StrJoin(approximations, " and ", [&](std::string* text, Approximation value) {
    text->append(kDescriptions[std::to_underlying(value) - 1]);
  });
}

}  // namespace verifyop::core
