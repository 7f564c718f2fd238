#include "server/judge/verdict_rules.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "engines/ops/sum.h"
#include "server/judge/overflow.h"
#include "server/judge/whole_tensor_check.h"

namespace verifyop::core {
namespace {

// The arguments of a rule, which updates `report`.
struct RuleArguments {
  const VerdictContext& context;
  const Tensor& actual;
  const std::optional<OutputJudgement>& judgement;
  OutputReport& report;
};

absl::Status OverrideVerdict(OutputReport& report, Verdict verdict, std::string reason) {
  report.verdict = verdict;
  report.reason = std::move(reason);
  return absl::OkStatus();
}

absl::Status ApplyUnreconciledReferencesRule(const RuleArguments& output) {
  if (!output.judgement || output.context.references_reconciled) return absl::OkStatus();
  return OverrideVerdict(
      output.report, Verdict::kInconclusive,
      "The CPU library departs from the definition, and the operator is too large to define "
      "whole.");
}

// Doubles hold integers exactly only up to 2^53.
absl::Status ApplyInexactIntegersRule(const RuleArguments& output) {
  const Tensor& actual = output.actual;
  if (output.report.verdict != Verdict::kMatch || IsFloat(actual.dtype()) ||
      SizeOf(actual.dtype()) < 8 || ComputeMagnitudeStats(actual).max_abs < 0x1p53)
    return absl::OkStatus();
  return OverrideVerdict(
      output.report, Verdict::kInconclusive,
      "The output holds integers from 2^53 up, whose last digits cannot be checked.");
}

// Returns the inputs with an uncertainty that the output of `expectation` depends on. Scalar and
// lazy ones are skipped, because dialects use such constants to model a kernel's own errors.
std::vector<const ProgramStep*> FindUncertainInputs(const ExpectedOutput& expectation) {
  const Program& program = expectation.reference().program;
  const std::vector<bool> is_live = program.FindLiveSteps({expectation.output()});
  std::vector<const ProgramStep*> inputs;
  for (const ProgramStep& step : program.steps()) {
    if (is_live[step.result.step] && !step.uncertainty.is_zero() && step.result.rank() > 0 &&
        step.input_tensor.stored())
      inputs.push_back(&step);
  }
  return inputs;
}

// Whether the uncertainty of `input` exceeds that of a dump in a 16-bit format.
bool IsCoarseInput(const ProgramStep* input) {
  constexpr Tolerance kMax16BitUncertainty = {.absolute = 0x1p-24, .relative = 0.005};
  const double peak = ComputeMagnitudeStats(input->input_tensor).max_abs;
  return input->uncertainty.Evaluate(peak) > kMax16BitUncertainty.Evaluate(peak);
}

// The digits that a text dump lost widen the allowance, which could then hide a fault.
absl::Status ApplyPrintedDigitsRule(const RuleArguments& output) {
  constexpr double kMaxHiddenError = 0.02;
  if (!output.judgement || !output.judgement->check_result.passed() ||
      output.report.verdict == Verdict::kMismatch)
    return absl::OkStatus();
  const ExpectedOutput& expectation = output.judgement->expectation;
  const ComparisonCriteria& criteria = expectation.criteria();
  const TensorComparison& comparison = output.judgement->check_result.comparison;
  // So small an error shows that the printed numbers were exact, as in "0.5, 2".
  if (comparison.diff.rmse <
      std::max(1e-5, 4 * expectation.result_format().roundoff) * comparison.rms)
    return absl::OkStatus();

  const double limit = std::max(kMaxHiddenError * comparison.rms,
                                criteria.tolerance.value_or(Tolerance()).Evaluate(comparison.rms));
  if (comparison.peak > 0 && criteria.uncertainty.Evaluate(comparison.rms) > limit) {
    return OverrideVerdict(output.report, Verdict::kInconclusive,
                           "The output was printed with too few digits to show a fault.");
  }

  const std::vector<const ProgramStep*> inputs = FindUncertainInputs(expectation);
  if (criteria.tolerance || inputs.empty()) return absl::OkStatus();
  // Only cancellation lets the error of a finely printed input hide a fault.
  const bool has_coarse_input = std::ranges::any_of(inputs, IsCoarseInput);
  const double input_limit = has_coarse_input ? limit : kAllowanceCap * comparison.rms;
  if ((!has_coarse_input && comparison.peak == 0) ||
      expectation.ComputeTypicalAllowance() <= input_limit)
    return absl::OkStatus();
  // In f64, the allowance holds little but the uncertainty of the inputs.
  ABSL_ASSIGN_OR_RETURN(const ExpectedOutput unrounded,
                        ExpectedOutput::Make(output.context.reference, expectation.output(),
                                             {.precision = Precision::kF64}));
  if (unrounded.ComputeTypicalAllowance() <= input_limit) return absl::OkStatus();
  return OverrideVerdict(output.report, Verdict::kInconclusive,
                         "An input was printed with too few digits to show a fault.");
}

absl::Status ApplyAmbiguousSpecRule(const RuleArguments& output) {
  if (!output.context.ambiguity) return absl::OkStatus();
  const VerdictContext::Ambiguity& ambiguity = *output.context.ambiguity;
  OutputReport& report = output.report;
  if (report.verdict == Verdict::kMatch || report.verdict == Verdict::kImprecise)
    return OverrideVerdict(report, Verdict::kInconclusive, ambiguity.reason + ".");
  absl::StrAppend(&report.reason, " The spec has ", ambiguity.interpretation_count, " readings",
                  report.verdict == Verdict::kMismatch ? ", and the output fits none" : "",
                  "; the reference is the one that ", ambiguity.selected_description, ".");
  return absl::OkStatus();
}

// Infinity is the correct result of one operator that overflows, but a model that has such a node
// does not work at that precision.
absl::Status ApplyOverflowRule(const RuleArguments& output) {
  if (!output.judgement) return absl::OkStatus();
  const ExpectedOutput& expectation = output.judgement->expectation;
  OutputReport& report = output.report;
  if (!report.device_vs_reference) return absl::OkStatus();
  const Diff& diff = *report.device_vs_reference;
  if (const int64_t count = CountOverflowsOfFinalCast(expectation, output.actual); count > 0) {
    for (auto* metrics :
         {&report.device_vs_reference, &report.device_vs_cpu, &report.device_vs_gpu})
      if (*metrics) AddOverflowedElements(count, **metrics);
  }
  if (diff.overflowed_elements > 0) {
    absl::StrAppendFormat(&report.reason, " %d of %d elements overflowed %s to infinity.",
                          diff.overflowed_elements, diff.elements,
                          expectation.storage_format().name);
  }
  if (!output.context.describe_node) return absl::OkStatus();
  const bool is_far_off = diff.nan_disagreements + diff.infinity_disagreements > 0 ||
                          std::sqrt(diff.nmse) > kMaxMatchError;
  const std::optional<Overflow> overflow =
      FindFirstOverflow(expectation, diff.overflowed_elements > 0 ||
                                         (report.verdict != Verdict::kMatch && is_far_off));
  if (!overflow) return absl::OkStatus();
  report.fitting_precision.reset();
  report.fitting_approximations.clear();
  report.overflowed_format = overflow->format;
  return OverrideVerdict(
      report, Verdict::kMismatch,
      absl::StrFormat(
          "The first values to overflow %s are those of %s: they reach %.3g, and the limit is %g.",
          overflow->format.name, output.context.describe_node(*overflow->step), overflow->peak,
          overflow->format.max));
}

// Each rule sees the verdict that the previous one left. No rule turns a verdict into a MATCH.
constexpr std::array kVerdictRules = {
    ApplyPrintedDigitsRule,   ApplyUnreconciledReferencesRule,
    ApplyInexactIntegersRule, ApplyAmbiguousSpecRule,
    ApplyOverflowRule,
};

}  // namespace

void SetInitialVerdict(const Tensor& actual, const std::optional<OutputJudgement>& judgement,
                       OutputReport& report) {
  report.was_sent = actual.present();
  if (judgement) {
    report.verdict = judgement->verdict;
    report.reason = judgement->reason;
    report.fitting_precision = judgement->fitting_precision;
    report.fitting_approximations = judgement->fitting_approximations;
    report.detection_limit = judgement->detection_limit;
  } else if (actual.present() && actual.shape() != report.shape) {
    report.verdict = Verdict::kMismatch;
    report.reason = absl::StrCat("The output has shape ", ToString(actual.shape()),
                                 ", but the operator gives ", ToString(report.shape), ".");
  } else {
    report.verdict = Verdict::kNotJudged;
    report.reason = actual.present() ? "The shape is right; no values were sent."
                                     : "No device output was sent.";
  }
}

int RankInterpretation(std::span<const OutputReport> outputs) {
  const Verdict verdict = AggregateVerdicts(outputs);
  if (verdict == Verdict::kMatch || verdict == Verdict::kNotJudged) return 0;
  if (verdict != Verdict::kMismatch) return 1;
  const auto has_expected_shape = [](const OutputReport& output) {
    return output.device_vs_reference.has_value();
  };
  return std::ranges::any_of(outputs, has_expected_shape) ? 2 : 3;
}

absl::Status ApplyVerdictRules(const VerdictContext& context, const Tensor& actual,
                               const std::optional<OutputJudgement>& judgement,
                               OutputReport& report) {
  for (const auto rule : kVerdictRules)
    ABSL_RETURN_IF_ERROR(rule({context, actual, judgement, report}));
  return absl::OkStatus();
}

void ApplyConfirmedFaultRule(OutputReport& report) {
  if (report.verdict != Verdict::kImprecise && report.verdict != Verdict::kMatch) return;
  report.verdict = Verdict::kMismatch;
  report.reason = "The error is small, but a fault predicts it where rounding does not.";
  report.fitting_precision.reset();
  report.fitting_approximations.clear();
}

void ApplyConfirmedPrecisionRule(Precision precision, OutputReport& report) {
  if (report.verdict != Verdict::kImprecise) return;
  report.reason = absl::StrCat("The rounding of ", Name(precision), " predicts the error.");
  report.fitting_precision = precision;
}

void ApplyAmbiguousCauseRule(OutputReport& report) {
  if (report.verdict != Verdict::kImprecise) return;
  report.reason = "A coarser precision can give the error, and so can a fault.";
  report.fitting_precision.reset();
  report.fitting_approximations.clear();
}

Verdict AggregateVerdicts(std::span<const OutputReport> outputs) {
  std::optional<Verdict> worst;
  for (const OutputReport& output : outputs) {
    if (output.was_sent) worst = GetWorseVerdict(worst.value_or(output.verdict), output.verdict);
  }
  return worst.value_or(Verdict::kNotJudged);
}

}  // namespace verifyop::core
