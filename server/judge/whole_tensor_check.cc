#include "server/judge/whole_tensor_check.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "engines/ops/rounding.h"
#include "engines/program/audit.h"
#include "engines/program/simulated_kernels.h"
#include "server/judge/judge.h"
#include "server/judge/quantized_check.h"
#include "server/judge/residual.h"
#include "server/judge/simulated_output.h"

namespace verifyop::core {
namespace {

// Applies kMaxMatchError to integer results that are more than one step off on average. Only a
// dialect's allowance for a fixed-point kernel lets those pass element by element.
WholeTensorResult CheckMaxQuantizedError(const ExpectedOutput& expectation,
                                         const TensorComparison& comparison,
                                         const ProgramStep& quantizer) {
  constexpr int64_t kSampleSize = 1024;
  WholeTensorResult result = {.error_limit = kInf};
  if (IsFloat(expectation.output().dtype) || !(comparison.diff.rmse > 1)) return result;
  const double zero_point = expectation.reference().values[quantizer.inputs[1]].At(0);
  const std::vector<int64_t> sample =
      SampleElementIndices({expectation.output().size()}, kSampleSize);
  double norm = 0;
  for (const int64_t index : sample)
    norm = std::hypot(norm, expectation.values().At(index) - zero_point);
  result.error = comparison.diff.rmse * std::sqrt(static_cast<double>(sample.size())) / norm;
  if (norm == 0 || result.error <= kMaxMatchError) return result;
  result.outcome = WholeTensorOutcome::kAboveMaxError;
  result.reason = absl::StrFormat(
      "The RMS error is %.3g%%. A fixed-point kernel can give that for these inputs, but no MATCH "
      "is more than %g%% off.",
      100 * result.error, 100 * kMaxMatchError);
  return result;
}

bool IsStoredInFormatOf(Precision precision, const Tensor& actual) {
  return FindNarrowestFormat(actual).roundoff >= GetArithmeticModel(precision).factors.roundoff;
}

// Runs the simulation and the search for structure.
absl::StatusOr<WholeTensorResult> CheckAgainstNoiseFloor(Residual& residual, Precision precision) {
  // A fault is named only if it predicts nine tenths of the error's energy.
  constexpr double kMinFaultToNoiseRatio = 3;
  ABSL_RETURN_IF_ERROR(residual.Simulate());
  const double limit = residual.ComputeErrorLimit();
  WholeTensorResult result = {.error = residual.error(),
                              .error_limit = limit,
                              .noise = residual.noise_floor(),
                              .matches_simulated_kernel = residual.MatchesSimulatedKernel()};
  const std::string error_text = absl::StrFormat("The RMS error is %.2g%%", 100 * result.error);
  ABSL_ASSIGN_OR_RETURN(const std::optional structure, residual.FindFaultStructure());
  if (structure) {
    result.outcome = structure->explained > kMinFaultToNoiseRatio * structure->remaining
                         ? WholeTensorOutcome::kFault
                         : WholeTensorOutcome::kAboveNoiseFloor;
    result.noise = std::min(result.noise, structure->remaining);
    result.reason =
        absl::StrFormat("%s, and %s accounts for more of it than the rounding of %s can.",
                        error_text, structure->description, Name(precision));
  } else if (result.error > limit) {
    result.outcome = WholeTensorOutcome::kAboveNoiseFloor;
    result.reason = absl::StrFormat("%s, but the rounding of %s gives at most %.2g%%.", error_text,
                                    Name(precision), 100 * limit);
  } else {
    ABSL_ASSIGN_OR_RETURN(const std::optional drift_limit, residual.FindExceededDriftLimit());
    if (!drift_limit) return result;
    result.outcome = WholeTensorOutcome::kUnexplainedDrift;
    result.error_limit = *drift_limit;
    result.reason = absl::StrFormat(
        "%s. A long sum in %s can drift that far, but none of the usual summation orders gives "
        "this output, so drift cannot be told from a fault.",
        error_text, Name(precision));
  }
  return result;
}

}  // namespace

absl::StatusOr<WholeTensorResult> CheckWholeTensor(const ExpectedOutput& expectation,
                                                   const Tensor& actual,
                                                   const TensorComparison& comparison) {
  const WholeTensorResult not_applicable = {.error_limit = kInf};
  if (expectation.is_exact() || expectation.criteria().tolerance || actual.size() == 0)
    return not_applicable;
  // A copy has no error but its input's uncertainty, which can stand for an unspecified result. The
  // allowance of a selection spans only the elements that a correct kernel can select.
  const auto computes = [](const ProgramStep& step) {
    return step.primitive != nullptr && !step.primitive->is_selection();
  };
  if (std::ranges::none_of(expectation.reference().program.steps(), computes))
    return not_applicable;
  const bool is_deep = expectation.simulated() != nullptr;
  const ProgramStep* quantizer =
      FindOutputQuantizer(expectation.reference().program, expectation.output());
  if (quantizer != nullptr && !is_deep) {
    const bool may_be_off = AppliesFunction(*quantizer, ElementwiseFunction::kRequantize) &&
                            comparison.diff.max_abs_error > 0;
    std::optional reason =
        may_be_off ? FindOffByOneFault(expectation, actual, *quantizer) : std::nullopt;
    if (!reason) return CheckMaxQuantizedError(expectation, comparison, *quantizer);
    return WholeTensorResult{.outcome = WholeTensorOutcome::kOffByOne,
                             .reason = *std::move(reason),
                             .error_limit = kInf};
  }
  if (quantizer == nullptr && !IsFloat(expectation.output().dtype)) return not_applicable;

  // A deep program has been simulated already, so it gets the exact limit at no further cost.
  const double base_limit = GetBaseErrorLimit(expectation);
  const double whole_error = std::sqrt(comparison.diff.nmse);
  // Bounds that were carried through several sums only find the worst element. They are too wide to
  // pass it.
  const bool has_outlier =
      !is_deep && HasIsolatedOutliers(comparison) &&
      CountSumsInSeries(expectation.reference().program, expectation.output()) > 1;
  if (!is_deep && !has_outlier && whole_error <= base_limit)
    return WholeTensorResult{.error = whole_error};
  ABSL_ASSIGN_OR_RETURN(Residual residual, Residual::Make(expectation, actual, comparison));
  WholeTensorResult result = {.error = residual.error()};
  const Precision precision = expectation.criteria().precision;
  constexpr double kMaxResultRoundingError = 0.005;
  const double result_rounding_error =
      std::min(residual.ComputeResultRoundingError(), kMaxResultRoundingError);
  if (is_deep || has_outlier || result.error > std::hypot(base_limit, result_rounding_error)) {
    if (expectation.criteria().is_screening)
      return WholeTensorResult{.outcome = WholeTensorOutcome::kAboveNoiseFloor};
    ABSL_ASSIGN_OR_RETURN(result, CheckAgainstNoiseFloor(residual, precision));
  }
  if (const std::optional index = has_outlier ? residual.FindOutlier() : std::nullopt;
      index && result.is_within_noise_floor()) {
    result.outcome = WholeTensorOutcome::kFault;
    result.reason =
        absl::StrFormat("The element at %s is further off than the rounding of %s can move it.",
                        ToString(Unravel(*index, actual.shape())), Name(precision));
  }
  result.error_limit = std::min(result.error_limit, kMaxMatchError);
  if (!result.is_within_noise_floor() ||
      (whole_error <= kMaxMatchError && result.error <= kMaxMatchError))
    return result;
  if (const double error = residual.ComputeCancellationAwareError(); error > kMaxMatchError) {
    result.outcome = WholeTensorOutcome::kAboveMaxError;
    result.reason = absl::StrFormat(
        "The RMS error is %.3g%%. The rounding of %s can give that for these inputs, but no MATCH "
        "is more than %g%% off.",
        100 * error, Name(precision), 100 * kMaxMatchError);
  }
  return result;
}

absl::StatusOr<bool> MayHavePrecision(Precision precision, const ExpectedOutput& expectation,
                                      const Tensor& actual, const TensorComparison& comparison) {
  // A result that is stored in the format is evidence of it. Any other must show the format's
  // error: at least a third of one rounding's, which is 0.42 roundoffs, and that of its operands.
  if (IsStoredInFormatOf(precision, actual)) return true;
  if (!(std::sqrt(comparison.diff.nmse) > GetArithmeticModel(precision).factors.roundoff / 8))
    return false;
  ABSL_ASSIGN_OR_RETURN(const Residual residual,
                        Residual::Make(expectation, actual, comparison, precision));
  return residual.FollowsOperandRounding(precision).value_or(true);
}

absl::StatusOr<RoundingFit> ClassifyRoundingFit(const ExpectedOutput& expectation,
                                                const Tensor& actual,
                                                const TensorComparison& comparison) {
  if (expectation.is_exact()) return RoundingFit::kTypical;
  const Precision precision = expectation.criteria().precision;
  ABSL_ASSIGN_OR_RETURN(const bool may_have_precision,
                        MayHavePrecision(precision, expectation, actual, comparison));
  if (!may_have_precision) return RoundingFit::kNone;
  ABSL_ASSIGN_OR_RETURN(Residual residual, Residual::Make(expectation, actual, comparison));
  const bool is_stored_in_format = IsStoredInFormatOf(precision, actual);
  const double base_limit = GetBaseErrorLimit(expectation);
  const bool has_evidence =
      is_stored_in_format || residual.FollowsOperandRounding(precision).has_value();
  const bool is_systematic = residual.HasSystematicPart(has_evidence ? base_limit : 0);
  ABSL_RETURN_IF_ERROR(residual.Simulate());
  if (residual.error() > residual.ComputeErrorLimit() ||
      residual.HasSystematicPart(is_stored_in_format ? base_limit : 0))
    return RoundingFit::kNone;
  ABSL_ASSIGN_OR_RETURN(const std::optional structure, residual.FindFaultStructure());
  if (structure) return RoundingFit::kNone;
  return is_systematic && !residual.MatchesSimulatedKernel() ? RoundingFit::kAmbiguous
                                                             : RoundingFit::kTypical;
}

}  // namespace verifyop::core
