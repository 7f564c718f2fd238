#include "server/check/check.h"

#include <chrono>
#include <cstddef>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "engines/cancellation.h"
#include "server/check/conversion.h"
#include "server/diagnose/diagnose.h"
#include "server/judge/picture.h"
#include "server/judge/verdict_rules.h"
#include "server/predict/predict.h"
#include "server/verify/parts.h"
#include "server/verify/verify.h"

namespace verifyop::core {
namespace {

// Adds the findings of each output to `verification.report`, and has its verdicts revised by them.
absl::Status DiagnoseOutputs(const Request& request, const CheckResources& resources,
                             VerificationResult& verification) {
  Report& report = verification.report;
  for (size_t index = 0; index < report.outputs.size(); ++index) {
    if (!NeedsDiagnosis(verification, index)) continue;
    // A MATCH is always diagnosed, because diagnosis can confirm a fault in it.
    if (request.omit_findings && report.outputs[index].verdict != Verdict::kMatch) continue;
    const auto start = std::chrono::steady_clock::now();
    ABSL_ASSIGN_OR_RETURN(Diagnosis diagnosis,
                          DiagnoseOutput(request, verification, index, resources));
    report.timings.diagnose += std::chrono::steady_clock::now() - start;
    if (diagnosis.confirms_fault) ApplyConfirmedFaultRule(report.outputs[index]);
    if (diagnosis.is_ambiguous) ApplyAmbiguousCauseRule(report.outputs[index]);
    if (diagnosis.fitting_precision)
      ApplyConfirmedPrecisionRule(*diagnosis.fitting_precision, report.outputs[index]);
    for (Finding& finding : diagnosis.findings) {
      finding.output = static_cast<int>(index);
      report.findings.push_back(std::move(finding));
    }
  }
  return absl::OkStatus();
}

void AddFailurePictures(VerificationResult& verification) {
  for (size_t index = 0; index < verification.report.outputs.size(); ++index) {
    OutputReport& output = verification.report.outputs[index];
    const std::optional<OutputJudgement>& judgement = verification.judgements[index];
    if (IsFailure(output.verdict) && !output.picture && judgement)
      output.picture =
          MakePicture(verification.lowered.actual[index].tensor, judgement->expectation);
  }
}

absl::StatusOr<Report> RunCheckStages(const Request& request, const CheckResources& resources,
                                      std::optional<LoweredRequest> lowered) {
  if (request.simulation) return PredictErrors(request, resources);
  if (!lowered || lowered->is_provisional) {
    ABSL_ASSIGN_OR_RETURN(lowered, LowerRequest(request));
  }
  ABSL_ASSIGN_OR_RETURN(std::optional<Report> match, PassInParts(request, *lowered, resources));
  if (match) return *std::move(match);
  ABSL_ASSIGN_OR_RETURN(VerificationResult verification,
                        RunVerification(request, resources, std::move(lowered)));
  Report& report = verification.report;
  ABSL_RETURN_IF_ERROR(DiagnoseOutputs(request, resources, verification));
  if (!request.conversion.expected.empty())
    CompareExpectedTensors(request, resources, verification);
  if (request.want_failure_pictures) AddFailurePictures(verification);
  report.verdict = AggregateVerdicts(report.outputs);
  if (resources.cancelled()) return absl::CancelledError("the check was cancelled");
  return std::move(report);
}

}  // namespace

absl::StatusOr<Report> CheckAndDiagnose(const Request& request, const CheckResources& resources,
                                        std::optional<LoweredRequest> lowered) {
  return RunCancellably(resources.cancelled,
                        [&] { return RunCheckStages(request, resources, std::move(lowered)); });
}

}  // namespace verifyop::core
