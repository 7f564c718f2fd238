#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/predict/predict.h"
#include "server/rpc/handlers.h"
#include "server/rpc/to_proto.h"
#include "server/verify/resources.h"

namespace verifyop::server {
namespace {

// `transfer_bytes` is the memory that the upload needs besides its tensors.
absl::StatusOr<core::LoweredRequest> LowerAndReserve(Call& call, const DecodedRequest& decoded,
                                                     bool has_inline_references,
                                                     double transfer_bytes) {
  ABSL_ASSIGN_OR_RETURN(core::LoweredRequest lowered,
                        core::LowerRequestForAdmission(decoded.request));
  const std::optional<SimulationOptions>& simulation = decoded.request.simulation;
  const core::RequestCost cost = simulation ? core::EstimatePredictionCost(lowered, *simulation)
                                            : core::EstimateRequestCost(lowered);
  const double reply_bytes = has_inline_references ? cost.result_bytes * call.engine_count() : 0;
  // The reply is in memory twice: as a message and serialized.
  ABSL_RETURN_IF_ERROR(call.ReserveResources(
      cost.bytes + decoded.strided_bytes + transfer_bytes + 2 * reply_bytes, cost.operations));
  ABSL_RETURN_IF_ERROR(call.CheckReplySize(reply_bytes));
  return lowered;
}

absl::Status CheckAndEncode(Call& call, const v1::VerifyOpRequest& proto, core::Request& request,
                            std::optional<core::LoweredRequest> lowered,
                            v1::VerifyOpResponse& response, std::vector<core::Tensor>* references) {
  request.want_failure_pictures = call.StoresFailureOf(request);
  ABSL_ASSIGN_OR_RETURN(const core::Report report, call.RunCheck(request, std::move(lowered)));
  server::Encode(report, response, references);
  response.set_request_id(call.id());
  const CheckOrigin origin = GetCheckOrigin(proto);
  call.StoreFailure(origin, request, report, response);
  if (references == nullptr) {
    ABSL_RETURN_IF_ERROR(call.CheckReplySize(static_cast<double>(response.ByteSizeLong())));
  }
  call.RecordCheck(origin, report);
  return absl::OkStatus();
}

}  // namespace

absl::Status HandleVerifyOp(Call& call, const v1::VerifyOpRequest& request,
                            v1::VerifyOpResponse& response) {
  ABSL_ASSIGN_OR_RETURN(DecodedRequest decoded, DecodeRequest(request));
  if (!decoded.streamed.empty()) {
    return InvalidArgumentError(decoded.streamed.front().field,
                                ": streamed_bytes is for VerifyOpStream, or a multipart request");
  }
  ABSL_ASSIGN_OR_RETURN(core::LoweredRequest lowered,
                        LowerAndReserve(call, decoded, !request.omit_references(), 0));
  return CheckAndEncode(call, request, decoded.request, std::move(lowered), response, nullptr);
}

absl::StatusOr<std::vector<StreamedTensor>> AdmitStreamedCheck(Call& call,
                                                               const v1::VerifyOpRequest& header,
                                                               ReferenceTransfer transfer) {
  ABSL_ASSIGN_OR_RETURN(const DecodedRequest decoded, DecodeRequest(header));
  const bool uses_chunks = transfer == ReferenceTransfer::kChunks;
  // At most one chunk's message is in flight at a time.
  ABSL_RETURN_IF_ERROR(LowerAndReserve(call, decoded, !uses_chunks && !header.omit_references(),
                                       uses_chunks ? kMaxMessageBytes : 0)
                           .status());
  return decoded.streamed;
}

absl::Status RunStreamedCheck(Call& call, const v1::VerifyOpRequest& header,
                              std::span<const core::Tensor> buffers, v1::VerifyOpResponse& response,
                              std::vector<core::Tensor>* references) {
  ABSL_ASSIGN_OR_RETURN(DecodedRequest decoded, DecodeRequest(header, buffers));
  return CheckAndEncode(call, header, decoded.request, std::nullopt, response, references);
}

absl::Status HandleListOps(Call& /*call*/, const v1::ListOpsRequest& request,
                           v1::ListOpsResponse& response) {
  ABSL_ASSIGN_OR_RETURN(const std::vector ops,
                        core::ListOps(request.dialect(), request.omit_engines()));
  response.set_has_roles(true);
  for (const core::OpInfo& op : ops) Encode(op, *response.add_ops());
  return absl::OkStatus();
}

}  // namespace verifyop::server
