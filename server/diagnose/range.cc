// RANGE: the reference except where a value overflows or underflows the number format.

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "engines/blocks.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/regions.h"
#include "server/diagnose/rerun.h"

namespace verifyop::core {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool AddRangeExplanation(DiagnosisContext& context, std::optional<PredictionFit> fit,
                         std::string summary, const FloatFormat& format, const char* effect,
                         Attributes parameters = {}) {
  if (!fit) return false;
  parameters.insert({{"format", std::string(format.name)}, {"effect", effect}});
  const Precision claimed = context.verification().lowered.precision;
  if (format.max < GetArithmeticModel(claimed).values.max &&
      format.max < context.judgement().expectation.storage_format().max)
    absl::StrAppend(&summary, " The request claims ", Name(claimed), ".");
  context.AddExplanation(
      {{FindingKind::kRange, std::move(summary), std::move(parameters),
        "Scale the inputs into the format's range, or run this operator in a wider precision."},
       *fit});
  return true;
}

// Tests overflow, saturation and underflow of the final result.
bool TryResultLimits(DiagnosisContext& context, const ArithmeticModel& arithmetic) {
  const FloatFormat& format = arithmetic.values;
  const auto try_limit = [&](const char* effect, const std::string& description, auto limit) {
    const Hypothesis limited = {
        .predicted = TransformLazily(context.expected(),
                                     [=](int64_t /*index*/, double y) { return limit(y); }),
        .has_many_candidates = false};
    return AddRangeExplanation(context, context.TestHypothesis(limited),
                               absl::StrCat("The output is the reference with ", description, "."),
                               format, effect);
  };
  const std::string out_of_range_text =
      absl::StrCat("values beyond ", format.max, ", the limit of ", format.name, ",");
  return try_limit("overflow", out_of_range_text + " turned into infinity",
                   [=](double y) { return format.Overflows(y) ? y * kInfinity : y; }) ||
         try_limit("saturation", out_of_range_text + " held at that limit",
                   [=](double y) { return std::clamp(y, -format.max, format.max); }) ||
         try_limit("underflow",
                   absl::StrCat("values below ", format.min_normal, ", the smallest normal ",
                                format.name, ", flushed to zero"),
                   [=](double y) { return std::abs(y) < format.min_normal ? 0 : y; });
}

// Tests a clamp to fitted limits, as from a quantized range or a wrongly fused activation.
bool TryClamp(DiagnosisContext& context) {
  double low = -kInfinity;
  double high = kInfinity;
  for (const int64_t index : context.failing_indices()) {
    (context.actual().At(index) > context.expected().At(index) ? low : high) =
        context.actual().At(index);
  }
  const auto is_unclamped = [&](int64_t index) {
    return context.expected().At(index) > low && context.expected().At(index) < high;
  };
  if (std::ranges::none_of(context.sample_indices(), is_unclamped)) return false;
  const Tensor clamped = TransformLazily(
      context.expected(), [=](int64_t /*index*/, double y) { return std::clamp(y, low, high); });
  const std::optional<PredictionFit> fit =
      context.TestHypothesis({.predicted = clamped, .fitted_parameter_count = 2});
  if (!fit) return false;
  context.AddExplanation(
      {{FindingKind::kRange,
        absl::StrFormat("The output is the reference clamped to [%g, %g], as by an "
                        "activation or a quantized range that the spec does not have.",
                        low, high),
        {{"effect", "clamp"}, {"low", low}, {"high", high}}},
       *fit,
       2});
  return true;
}

// Tests zeros wherever the reference is below a fitted magnitude, as from fixed point or a table.
bool TryFlushThreshold(DiagnosisContext& context) {
  const auto is_zero = [&](int64_t index) { return context.actual().At(index) == 0; };
  if (!IsFloat(context.output().dtype) || context.failure_count() == 0 ||
      !std::ranges::all_of(context.failing_indices(), is_zero))
    return false;
  double threshold = 0;
  bool has_nonzero = false;
  for (int64_t index = 0; index < context.actual().size(); ++index) {
    has_nonzero = has_nonzero || !is_zero(index);
    if (is_zero(index)) threshold = std::max(threshold, std::abs(context.expected().At(index)));
  }
  if (!has_nonzero) return false;
  // Rounding can move an element near the threshold to either side.
  const Tensor predicted = TransformLazily(context.expected(), [&](int64_t index, double y) {
    const double magnitude = std::abs(y);
    const bool is_near = magnitude + 2 * context.allowance().At(index) >= threshold;
    return magnitude <= threshold && (!is_near || is_zero(index)) ? 0 : y;
  });
  return context.AddIfConfirmed(
      context.TestHypothesis({.predicted = predicted, .fitted_parameter_count = 1}),
      {FindingKind::kRange,
       absl::StrFormat("The output is the reference with magnitudes up to %.3g flushed to zero.",
                       threshold),
       {{"effect", "underflow"}, {"threshold", threshold}}},
      1);
}

// Tests whether a simulated naive kernel in `arithmetic` reproduces the output.
bool TryNaiveKernel(DiagnosisContext& context, const ArithmeticModel& arithmetic) {
  constexpr double kSimulationCostFactor = 10;
  const Program& program = context.program();
  const Value& output = context.output();
  const double cost = kSimulationCostFactor * EstimateLazyElementCost(program, output);
  const Hypothesis simulated = {.predicted = EvaluateLazily(program, arithmetic)[output.step],
                                .has_many_candidates = false};
  if (!context.ScreenHypothesis(simulated, cost) ||
      !context.budget().TryConsume(cost * static_cast<double>(output.size())))
    return false;
  const bool overflows = !std::isfinite(context.actual().At(context.failing_indices()[0]));
  return AddRangeExplanation(
      context, context.ConfirmHypothesis(simulated),
      absl::StrCat(
          "The output is what a kernel gives that keeps every step in ", arithmetic.sums.name, ": ",
          overflows
              ? "an intermediate value overflows."
              : "a running sum stalls, or an intermediate value leaves the format or cancels."),
      arithmetic.sums, overflows ? "overflow" : "lost digits");
}

// Which sums overflow depends on the order of their terms, so this asks only that
// every wrong element is not finite, and that its terms' magnitudes do overflow.
bool TryOverflowInAnyOrder(DiagnosisContext& context, const ArithmeticModel& arithmetic) {
  for (int64_t index = 0; index < context.actual().size(); ++index) {
    if (context.failure_mask()[index] != 0 && std::isfinite(context.actual().At(index)))
      return false;
  }
  Program magnitudes = context.program();
  for (int index = 0; index < std::ssize(magnitudes.steps()); ++index) {
    Tensor& given = magnitudes.step(index).input_tensor;
    if (given.present() && IsFloat(given.dtype()))
      given = TransformLazily(given, [](int64_t /*index*/, double x) { return std::abs(x); });
  }
  const Value& output = context.output();
  if (!context.budget().TryConsume(EstimateLazyElementCost(magnitudes, output) *
                                   static_cast<double>(2 * context.failing_indices().size())))
    return false;
  const Tensor simulated = EvaluateLazily(magnitudes, arithmetic)[output.step];
  const Tensor exact = EvaluateLazily(magnitudes)[output.step];
  const auto can_overflow = [&](int64_t index) {
    return arithmetic.sums.Overflows(exact.At(index)) || !std::isfinite(simulated.At(index));
  };
  return std::ranges::all_of(context.failing_indices(), can_overflow) &&
         AddRangeExplanation(
             context, PredictionFit{ExplanationCoverage::kPartial},
             absl::StrCat("The output is right except for ",
                          FormatCount(context.failure_count(), "value"),
                          " that are NaN or infinite, where intermediate values can pass ",
                          arithmetic.sums.max, ", the limit of ", arithmetic.sums.name, "."),
             arithmetic.sums, "overflow");
}

// Tests whether an elementwise operator returns one constant wherever `measure` of `input` reaches
// a threshold.
bool TryThreshold(DiagnosisContext& context, const DataInput& input, const char* relation,
                  double (*measure)(double)) {
  constexpr int64_t kMinElements = 3;
  const int64_t size = context.actual().size();
  if (input.tensor.size() != size || context.failure_count() < kMinElements ||
      size - context.failure_count() < kMinElements)
    return false;
  double threshold = kInfinity;
  for (int64_t index = 0; index < size; ++index) {
    if (context.failure_mask()[index] != 0)
      threshold = std::min(threshold, measure(input.tensor.At(index)));
  }
  const double value = context.actual().At(context.failing_indices()[0]);
  const Tensor predicted = TransformLazily(context.expected(), [&](int64_t index, double y) {
    return measure(input.tensor.At(index)) >= threshold ? value : y;
  });
  const double signed_threshold = measure(1) < 0 ? -threshold : threshold;
  return AddRangeExplanation(
      context, context.TestHypothesis({.predicted = predicted, .fitted_parameter_count = 1}),
      absl::StrFormat("The output is %g wherever %s is %s %.5g, and right elsewhere, as "
                      "when an intermediate value leaves its format.",
                      value, input.description, relation, signed_threshold),
      context.judgement().expectation.result_format(), "threshold",
      {{"threshold", signed_threshold}, {"value", value}});
}

// Tests the limits of the claimed formats, and those of f16. Devices substitute f16 for f32, but
// never for bf16, whose purpose is its range.
bool TryFormatLimits(DiagnosisContext& context) {
  const ArithmeticModel claimed = GetArithmeticModel(context.verification().lowered.precision);
  std::vector candidates = {claimed};
  if (claimed.sums != kF16 && claimed.values != kBF16)
    candidates.push_back(GetArithmeticModel(Precision::kF16));
  for (const auto search : {TryResultLimits, TryNaiveKernel, TryOverflowInAnyOrder}) {
    for (const ArithmeticModel& arithmetic : candidates) {
      if (search(context, arithmetic)) return true;
    }
  }
  return false;
}

}  // namespace

void ExplainByRange(DiagnosisContext& context) {
  if (context.failing_indices().empty()) return;
  // A simulated kernel would also predict the ordinary rounding of an IMPRECISE output.
  const bool is_mismatch =
      context.judgement().verdict == Verdict::kMismatch && context.failure_count() > 0;
  if ((is_mismatch && TryFormatLimits(context)) || TryClamp(context) ||
      TryFlushThreshold(context) || !is_mismatch)
    return;
  for (const DataInput& input : ListDataInputs(context)) {
    if (context.HasExactExplanation() ||
        TryThreshold(context, input, "at least", [](double x) { return x; }) ||
        TryThreshold(context, input, "at most", [](double x) { return -x; }) ||
        TryThreshold(context, input, "in magnitude at least",
                     [](double x) { return std::abs(x); })) {
      return;
    }
  }
}

}  // namespace verifyop::core
