#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "server/rpc/handlers.h"
#include "server/rpc/sweep_proto.h"
#include "server/verify/resources.h"

namespace verifyop::server {

absl::Status HandleSweep(Call& call, v1::SweepRequest& request, v1::SweepResponse& response) {
  ABSL_ASSIGN_OR_RETURN(DecodedSweepRequest decoded, DecodeSweepRequest(request));

  // Memory for the previous case, and for the next as tensors, ONNX model, message and wire bytes.
  const double case_bytes = decoded.plan.templates.empty() ? sweep::kMaxCaseTensorBytes
                                                           : 2 * sweep::kMaxTemplateTensorBytes;
  const double sweep_bytes = 5 * case_bytes + decoded.strided_bytes;
  ABSL_RETURN_IF_ERROR(call.ReserveResources(sweep_bytes, 0));
  core::Request last_request;
  std::optional<core::Report> last_report;
  const auto run_check = [&](const core::Request& check_request) -> absl::StatusOr<core::Report> {
    last_request = check_request;
    last_request.want_failure_pictures = call.StoresFailureOf(last_request);
    ABSL_ASSIGN_OR_RETURN(core::LoweredRequest lowered, core::LowerRequest(last_request));
    const core::RequestCost cost = core::EstimateRequestCost(lowered);
    ABSL_RETURN_IF_ERROR(call.ReserveResources(sweep_bytes + cost.bytes, cost.operations));
    ABSL_ASSIGN_OR_RETURN(last_report, call.RunCheck(last_request, std::move(lowered)));
    return *last_report;
  };
  ABSL_ASSIGN_OR_RETURN(
      sweep::StepResult step,
      sweep::AdvanceSweep(decoded.plan, std::move(decoded.state), decoded.run, run_check));
  if (last_report) call.RecordCheck(decoded.origin, *last_report);

  const std::optional<core::Report> evidence_report =
      step.evidence ? step.evidence->report : std::nullopt;
  Encode(std::move(step), response);
  if (evidence_report) {
    v1::VerifyOpResponse& verdict = *response.mutable_evidence()->mutable_verdict();
    verdict.set_request_id(call.id());
    call.StoreFailure(decoded.origin, last_request, *evidence_report, verdict);
  }
  return absl::OkStatus();
}

}  // namespace verifyop::server
