#include "server/diagnose/diagnose.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engines/cancellation.h"
#include "server/diagnose/explanations.h"
#include "server/diagnose/precision.h"
#include "server/diagnose/ranking.h"
#include "server/judge/modelled_error.h"
#include "server/verify/output_reference.h"

namespace verifyop::core {
namespace {

struct FaultDetector {
  void (*explain)(DiagnosisContext&);
  const char* description;  // Listed in an UNEXPLAINED finding; null to omit.
  // Cheap detectors always run, to find competing explanations. The others run only until an
  // explanation is exact.
  bool always_run = false;
  // Whether the fault can be small enough to pass for rounding.
  bool can_be_small = false;
};

// Of two explanations that rank equally, the earlier detector's is listed first.
// clang-format off
constexpr auto kFaultDetectors = std::to_array<FaultDetector>({
    // Detector                    Description                           Always  Small
    {ExplainByCopiedInput,         "a copy of an input",                 true,   false},
    {ExplainByViewStrides,         nullptr,                              true,   false},
    {ExplainByAttribute,           "one changed attribute",              true,   true},
    {ExplainAsUnwritten,           "an unwritten part",                  true,   false},
    {ExplainByShift,               "a shift",                            true,   false},
    {ExplainByOutputLayout,        "another layout",                     true,   false},
    {ExplainByOutputDType,         "another dtype",                      true,   false},
    {ExplainByScaleOrOffset,       "a scale or an offset",               true,   true},
    {ExplainByIntegerRange,        nullptr,                              true,   false},
    {ExplainByRange,               "overflow or underflow",              true,   true},
    {ExplainByUnreadInput,         nullptr,                              true,   true},
    {ExplainByLostTerms,           "lost terms",                         true,   true},
    {ExplainByQuantization,        nullptr,                              true,   false},
    {ExplainByOperand,             "a mixed-up operand",                 true,   false},
    {ExplainByScaleIndex,          nullptr,                              true,   false},
    {ExplainByFittedAttribute,     nullptr,                              true,   true},
    {ExplainByActivation,          "another formula",                    true,   true},
    {ExplainByMask,                nullptr,                              true,   true},
    {ExplainByRowStatistics,       nullptr,                              true,   true},
    {ExplainByPoolPadding,         nullptr,                              true,   false},
    {ExplainByCoordinates,         nullptr,                              false,  false},
    {ExplainByInputLayout,         nullptr,                              false,  false},
    {ExplainByInputDType,          nullptr,                              false,  false},
    {ExplainBySliceScaleOrOffset,  nullptr,                              false,  true},
    {ExplainAsLocal,               "a local fault",                      false,  true},
});
// clang-format on

// The result of running the detectors at one precision.
struct SearchResult {
  Diagnosis diagnosis;
  std::optional<ExplanationCoverage> coverage;  // Set if the findings name a fault.
  std::optional<Finding> possible_fault;        // Predicts the output, but so can rounding.
};

Finding MakeUnexplainedFinding(DiagnosisContext& context) {
  std::vector<std::string> tried;
  for (const FaultDetector& detector : kFaultDetectors) {
    if (detector.description != nullptr) tried.emplace_back(detector.description);
  }
  const bool complete = !context.budget().exceeded();
  return {FindingKind::kUnexplained,
          absl::StrCat("No hypothesis predicts this output. ",
                       complete ? "Tried: " : "Tried until the work budget ran out: ",
                       absl::StrJoin(tried, ", "), "."),
          {{"search_complete", complete}},
          IsDeepSubgraph(context.verification(), context.output_index())
              ? "Dump tensors in between to find the first wrong node. If the device uses "
                "approximations, declare them."
              : "For a clearer picture, " + SuggestTestInput(context)};
}

Finding MakeOverflowFinding(const OutputReport& report) {
  return {FindingKind::kRange,
          report.reason,
          {{"format", std::string(report.overflowed_format->name)}, {"effect", "overflow"}},
          "Run that node and its consumers in a wider precision, or scale its inputs down."};
}

Finding MakeAmbiguityFinding(const VerificationResult& verification) {
  const SpecAmbiguity& ambiguity = *verification.lowered.ambiguity;
  const SpecInterpretation& interpretation = ambiguity.interpretations[verification.interpretation];
  return {FindingKind::kAmbiguousSpec,
          absl::StrCat("Of the spec's ", ambiguity.interpretations.size(),
                       " readings, the device took the one that ", interpretation.description, "."),
          {{"reading", interpretation.description}, {"spelling", interpretation.explicit_spec}},
          interpretation.explicit_spec.empty()
              ? "Give the padding explicitly."
              : absl::StrCat("To mean only this, write ", interpretation.explicit_spec, ".")};
}

SearchOptions GetSearchOptions(const OutputJudgement& judgement) {
  const Precision judged = judgement.expectation.criteria().precision;
  if (judgement.verdict == Verdict::kMismatch) return {};
  if (judgement.verdict != Verdict::kImprecise ||
      judgement.imprecise_cause == ImpreciseCause::kClaimedRounding)
    return {.requires_tight_fit = true, .rival_precision = judged};
  // No 16-bit kernel agrees with a prediction to the digits of f32.
  if (judgement.expectation.result_format().roundoff < kF16.roundoff) return {};
  const bool may_have_f16_sums = judgement.imprecise_cause == ImpreciseCause::kCoarserRounding;
  return {.rival_precision = judgement.fitting_precision.value_or(
              may_have_f16_sums ? std::max(judged, Precision::kF16) : judged)};
}

// Returns the diagnosis of an output in which the search of `context` has found no fault.
Diagnosis DescribeWithoutFault(DiagnosisContext& context) {
  const OutputJudgement& judgement = context.judgement();
  if (judgement.verdict == Verdict::kMismatch) return {{MakeUnexplainedFinding(context)}};
  if (judgement.verdict != Verdict::kImprecise) return {};
  if (judgement.expectation.criteria().precision == Precision::kF32) {
    if (std::optional<Diagnosis> diagnosis = ExplainByFactorRounding(context))
      return *std::move(diagnosis);
  }
  return {{MakePrecisionFinding(judgement)}};
}

// A device that claims f16 for all its arithmetic may use it for coordinates too. That is lossy,
// and a fault only if the error is too large for IMPRECISE. Nor is it a fault where the dialect
// allows for it, as for the table of TensorFlow's bicubic weights.
bool IsRoundingOfCoordinates(const Finding& finding, const OutputJudgement& judgement) {
  const auto has_parameter = [&](const std::string& name, std::string_view expected) {
    const auto found = finding.parameters.find(name);
    const auto* value =
        found == finding.parameters.end() ? nullptr : std::get_if<std::string>(&found->second);
    return value != nullptr && *value == expected;
  };
  if (!has_parameter("effect", "coordinates")) return false;
  if (judgement.verdict == Verdict::kMatch &&
      HasModelledError(judgement.expectation.reference().program))
    return true;
  return judgement.expectation.criteria().precision == Precision::kF16 &&
         has_parameter("format", "f16");
}

SearchResult SearchForFaults(const Request& request, const VerificationResult& verification,
                             size_t output_index, const OutputJudgement& judgement,
                             bool keeps_ambiguous) {
  SearchOptions options = GetSearchOptions(judgement);
  options.keeps_ambiguous = keeps_ambiguous;
  DiagnosisContext context(request, verification, output_index, judgement, options);
  for (const FaultDetector& detector : kFaultDetectors) {
    PollCancellation();
    context.budget().StartDetector();
    if ((detector.can_be_small || !options.requires_tight_fit) &&
        (detector.always_run || !context.HasExactExplanation()))
      detector.explain(context);
  }
  std::vector<Explanation> ranked = SelectBestExplanations(context);
  if (!ranked.empty() && ranked[0].fit.coverage == ExplanationCoverage::kAmbiguous)
    return {DescribeWithoutFault(context), std::nullopt, std::move(ranked[0].finding)};
  // The error of a Winograd kernel has a location too: the corners of its tiles.
  if (ranked.empty() || (ranked[0].fit.coverage == ExplanationCoverage::kLocated &&
                         (judgement.imprecise_cause == ImpreciseCause::kApproximation ||
                          IsAttributedToRounding(judgement))))
    return {DescribeWithoutFault(context)};
  const ExplanationCoverage coverage = ranked[0].fit.coverage;
  const bool confirms_fault = !IsRoundingOfCoordinates(ranked[0].finding, judgement);
  if (!confirms_fault && judgement.verdict == Verdict::kMatch) return {};
  return {{MakeFindings(context, std::move(ranked)), confirms_fault}, coverage};
}

absl::StatusOr<OutputJudgement> JudgeAtPrecision(const ExpectedOutput& expectation,
                                                 const Tensor& actual, Precision precision) {
  ComparisonCriteria criteria = expectation.criteria();
  criteria.precision = precision;
  ReferencePtr reference = expectation.shared_reference();
  if (reference->is_approximate()) {
    ABSL_ASSIGN_OR_RETURN(reference, ReferenceResult::Make(reference->program, reference->values,
                                                           reference->options));
  }
  return JudgeOutput(reference, expectation.output(), actual, criteria);
}

// Searches at the claimed precision, and then as if the precision that the output's values show had
// been declared. So an output is never called right if declaring that precision would show a fault.
absl::StatusOr<Diagnosis> RunFaultDetectors(const Request& request,
                                            const VerificationResult& verification,
                                            size_t output_index, const OutputJudgement& judgement) {
  const Tensor& actual = verification.lowered.actual[output_index].tensor;
  const ExpectedOutput& expectation = judgement.expectation;
  const std::optional<Precision> undeclared = judgement.verdict == Verdict::kMatch
                                                  ? std::nullopt
                                                  : FindUndeclaredPrecision(expectation, actual);
  const bool hides_format = undeclared && GetArithmeticModel(*undeclared).values.roundoff >
                                              expectation.result_format().roundoff;
  const std::optional<Precision> fitting = judgement.fitting_precision;
  SearchResult result;
  if (hides_format && judgement.verdict == Verdict::kImprecise) {
    result.diagnosis.findings = {MakePrecisionFinding(judgement)};
  } else {
    result = SearchForFaults(request, verification, output_index, judgement, fitting.has_value());
  }
  if (undeclared &&
      (hides_format ? result.coverage != ExplanationCoverage::kExact : !result.coverage)) {
    ABSL_ASSIGN_OR_RETURN(const OutputJudgement coarse_judgement,
                          JudgeAtPrecision(expectation, actual, *undeclared));
    SearchResult coarse =
        SearchForFaults(request, verification, output_index, coarse_judgement, fitting.has_value());
    if (coarse.coverage && (!result.coverage || coarse.coverage <= result.coverage)) {
      for (Finding& finding : coarse.diagnosis.findings) {
        if (hides_format && !finding.summary.ends_with(kCoarseRoundingNote))
          finding.summary += kCoarseRoundingNote;
      }
      result = std::move(coarse);
    } else if (!result.coverage && !result.possible_fault) {
      result.possible_fault = std::move(coarse.possible_fault);
    }
  }
  if (fitting && result.possible_fault)
    return Diagnosis{.findings = {MakeAmbiguousCauseFinding(*result.possible_fault, *fitting)},
                     .is_ambiguous = true};
  return std::move(result.diagnosis);
}

// The caller's tolerance decides the verdict, but diagnosis needs the rounding allowance, so this
// judges the output again without the tolerance.
absl::StatusOr<Diagnosis> DiagnoseWithUserTolerance(const Request& request,
                                                    const VerificationResult& verification,
                                                    size_t output_index) {
  ComparisonCriteria criteria = GetComparisonCriteria(verification.lowered, output_index);
  criteria.tolerance.reset();
  const auto [reference, output] =
      SelectOutputReference(verification.reference, verification.lowered, output_index);
  ABSL_ASSIGN_OR_RETURN(
      const OutputJudgement judgement,
      JudgeOutput(reference, output, verification.lowered.actual[output_index].tensor, criteria));
  if (judgement.verdict == Verdict::kImprecise || judgement.verdict == Verdict::kMismatch)
    return RunFaultDetectors(request, verification, output_index, judgement);
  return Diagnosis{
      {{FindingKind::kPrecision,
        absl::StrCat("The rounding of ", Name(criteria.precision), " alone can give this output."),
        {{"precision", std::string(Name(criteria.precision))}},
        "Leave out atol and rtol, which ask for more than that precision can give."}}};
}

}  // namespace

bool NeedsDiagnosis(const VerificationResult& verification, size_t output_index) {
  const Verdict verdict = verification.report.outputs[output_index].verdict;
  if (verdict != Verdict::kMatch) return verdict != Verdict::kNotJudged;
  // The rounding errors of a deep program are too large for any prediction to be tight.
  const std::optional<OutputJudgement>& judgement = verification.judgements[output_index];
  return judgement && judgement->needed_simulation && judgement->expectation.simulated() == nullptr;
}

absl::StatusOr<Diagnosis> DiagnoseOutput(const Request& request,
                                         const VerificationResult& verification,
                                         size_t output_index, const CheckResources& resources) {
  const OutputReport& report = verification.report.outputs[output_index];
  if (report.overflowed_format) return Diagnosis{{MakeOverflowFinding(report)}};
  const Verdict verdict = report.verdict;
  const std::optional<OutputJudgement>& judgement = verification.judgements[output_index];
  if (verdict == Verdict::kInconclusive && verification.lowered.ambiguity)
    return Diagnosis{{MakeAmbiguityFinding(verification)}};
  if (verdict == Verdict::kInconclusive) return Diagnosis();
  if (!judgement) return Diagnosis{{ExplainShape(request, verification, output_index, resources)}};
  if (request.tolerance) return DiagnoseWithUserTolerance(request, verification, output_index);
  return RunFaultDetectors(request, verification, output_index, *judgement);
}

}  // namespace verifyop::core
