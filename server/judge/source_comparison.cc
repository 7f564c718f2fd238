#include "server/judge/source_comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "server/judge/diff.h"

namespace verifyop::core {
namespace {

// A distance this many times that of another implementation cannot be rounding error.
constexpr double kMismatchDistanceRatio = 100;
// The largest relative distance that quantization or an undeclared 16-bit float can explain.
constexpr double kMaxLowPrecisionDistance = 0.25;

// Returns the maximum absolute error divided by the reference's root mean square.
double ComputeRelativeDistance(const Diff& diff) {
  if (diff.nan_disagreements + diff.infinity_disagreements > 0)
    return std::numeric_limits<double>::infinity();
  return diff.max_abs_error == 0 ? 0 : diff.max_abs_error * std::sqrt(diff.nmse) / diff.rmse;
}

// `outside_allowance` of the result counts the elements outside `evidence.tolerance`.
Diff CompareWithGraphResult(const SourceEvidence& evidence, const Tensor& tensor,
                            const FloatFormat& format) {
  const Tensor allowance = evidence.reference.MapLazily(
      [tolerance = evidence.tolerance.value_or(Tolerance())](std::span<double> values) {
        for (double& value : values) value = std::isfinite(value) ? tolerance.Evaluate(value) : 0;
      });
  const FloatFormat storage = GetCoarserFormat(format, GetFloatFormat(tensor.dtype()));
  return CompareTensors(tensor, evidence.reference, allowance, storage, storage).diff;
}

// Returns the verdict of the allowance on the source's tensor, or INCONCLUSIVE if there is none.
Verdict GetAllowanceVerdict(const SourceEvidence& evidence, const Diff& diff) {
  if (evidence.allowance_result != nullptr) return evidence.allowance_result->verdict;
  if (!evidence.tolerance) return Verdict::kInconclusive;
  return diff.outside_allowance == 0 ? Verdict::kMatch : Verdict::kMismatch;
}

double GetMaxMatchingDistance(const SourceEvidence& evidence, double roundoff) {
  // Only an allowance shows whether two integers may differ.
  if (evidence.allowance_result == nullptr && !IsFloat(evidence.reference.dtype())) return 0;
  return std::clamp(128 * roundoff, 0x1p-10, 0x1p-4);
}

// The allowance of a deep graph is too wide to decide. Then the source's and the device's distances
// do: one that exceeds `kMismatchDistanceRatio` times the other is a mismatch.
SourceComparison CompareSourceValues(const SourceEvidence& evidence,
                                     const std::string& quoted_name) {
  const Diff diff = evidence.allowance_result != nullptr
                        ? *evidence.allowance_result->device_vs_reference
                        : CompareWithGraphResult(evidence, evidence.source, kF64);
  const double distance = ComputeRelativeDistance(diff);
  SourceComparison comparison = {
      .summary = absl::StrFormat(
          "The graph's %s differs from the source's by up to %.2g of its root mean square.",
          quoted_name, distance),
      .source_distance = distance};
  const ArithmeticModel device_arithmetic = GetArithmeticModel(evidence.device_precision);
  std::optional<double>& device_distance = comparison.device_distance;
  if (evidence.device.has_values() && evidence.device.shape() == evidence.reference.shape()) {
    device_distance = ComputeRelativeDistance(
        CompareWithGraphResult(evidence, evidence.device, device_arithmetic.values));
  }

  const double roundoff = std::max(
      {evidence.graph_roundoff, GetFloatFormat(evidence.source.dtype()).roundoff, kF32.roundoff});
  const double roundoff_ratio = std::max(device_arithmetic.factors.roundoff / roundoff, 1.0);
  const Verdict verdict = GetAllowanceVerdict(evidence, diff);
  if (verdict == Verdict::kMatch ||
      (verdict != Verdict::kMismatch && distance <= GetMaxMatchingDistance(evidence, roundoff))) {
    comparison.verdict = Verdict::kMatch;
    comparison.device_diverges =
        !evidence.is_quantized &&
        device_distance >
            std::max(kMaxLowPrecisionDistance,
                     kMismatchDistanceRatio * roundoff_ratio * std::max(distance, roundoff));
  } else if (evidence.is_quantized && distance <= kMaxLowPrecisionDistance) {
    comparison.summary += " Quantization alone may explain that.";
  } else if (verdict != Verdict::kInconclusive) {
    comparison.verdict = verdict;
  } else if (!evidence.is_quantized && device_distance &&
             distance > kMismatchDistanceRatio * *device_distance / roundoff_ratio) {
    comparison.verdict = Verdict::kMismatch;
  } else {
    comparison.summary += " Nothing shows how much of that rounding could explain.";
  }
  if (device_distance)
    absl::StrAppendFormat(&comparison.summary, " The device's differs by %.2g.", *device_distance);
  return comparison;
}

}  // namespace

std::vector<double> ComputeStepRoundoffs(const Program& program) {
  std::vector<double> roundoffs;
  roundoffs.reserve(program.steps().size());
  for (const ProgramStep& step : program.steps()) {
    double roundoff = GetFloatFormat(step.result.dtype).roundoff;
    for (const int input : step.inputs) {
      if (input >= 0) roundoff = std::max(roundoff, roundoffs[input]);
    }
    roundoffs.push_back(roundoff);
  }
  return roundoffs;
}

SourceComparison CompareWithSource(const SourceEvidence& evidence) {
  const std::string quoted_name = absl::StrCat("\"", ReplaceControlCharacters(evidence.name), "\"");
  if (evidence.source.shape() != evidence.reference.shape()) {
    return {Verdict::kMismatch,
            absl::StrCat("The graph gives ", quoted_name, " the shape ",
                         ToString(evidence.reference.shape()), ", but the source's is ",
                         ToString(evidence.source.shape()), ".")};
  }
  if (!evidence.source.has_values())
    return {Verdict::kInconclusive, quoted_name + ": The shape is right; no values were sent."};
  return CompareSourceValues(evidence, quoted_name);
}

}  // namespace verifyop::core
