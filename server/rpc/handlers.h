// The handlers of the services in verifyop.v1, which gRPC and HTTP share.

#ifndef VERIFYOP_SERVER_RPC_HANDLERS_H_
#define VERIFYOP_SERVER_RPC_HANDLERS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/rpc/call.h"
#include "server/rpc/from_proto.h"
#include "verifyop/v1/sweep.pb.h"
#include "verifyop/v1/verifier.pb.h"

namespace verifyop::server {

// `Request` may be const.
template <typename Request, typename Response>
using UnaryHandler = absl::Status (*)(Call&, Request&, Response&);

absl::Status HandleVerifyOp(Call& call, const v1::VerifyOpRequest& request,
                            v1::VerifyOpResponse& response);
absl::Status HandleListOps(Call& call, const v1::ListOpsRequest& request,
                           v1::ListOpsResponse& response);
absl::Status HandleSweep(Call& call, v1::SweepRequest& request, v1::SweepResponse& response);

// How a reply carries the CPU and GPU tensors.
enum class ReferenceTransfer : uint8_t { kInMessage, kChunks };

// Admits a request from the shapes in `header`, and returns the tensors that follow it.
absl::StatusOr<std::vector<StreamedTensor>> AdmitStreamedCheck(Call& call,
                                                               const v1::VerifyOpRequest& header,
                                                               ReferenceTransfer transfer);

// `buffers` holds the bytes of the tensors that followed `header`. If `references` is not null,
// the CPU and GPU tensors are appended to it instead of copied into `response`.
absl::Status RunStreamedCheck(Call& call, const v1::VerifyOpRequest& header,
                              std::span<const core::Tensor> buffers, v1::VerifyOpResponse& response,
                              std::vector<core::Tensor>* references = nullptr);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_RPC_HANDLERS_H_
