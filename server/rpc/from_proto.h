// Validates a VerifyOpRequest and converts it to a core::Request.

#ifndef VERIFYOP_SERVER_RPC_FROM_PROTO_H_
#define VERIFYOP_SERVER_RPC_FROM_PROTO_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/metrics/metrics.h"
#include "server/verify/request.h"

namespace verifyop::v1 {
class VerifyOpRequest;
}

namespace verifyop::server {

// A tensor whose bytes follow the request as chunks.
struct StreamedTensor {
  std::string field;  // "inputs[1]"
  uint64_t bytes = 0;
};

struct DecodedRequest {
  core::Request request;
  std::vector<StreamedTensor> streamed;  // In arrival order.
  double strided_bytes = 0;              // Memory held in addition to the dense tensors.
};

// The result borrows the bytes of `proto`. `streamed_buffers` holds the bytes of each streamed
// tensor; if it is empty, those tensors are placeholders. Errors name the invalid field.
absl::StatusOr<DecodedRequest> DecodeRequest(const v1::VerifyOpRequest& proto,
                                             std::span<const core::Tensor> streamed_buffers = {});

// `values` are those of the enum v1::Approximation.
absl::StatusOr<ApproximationSet> DecodeApproximations(std::span<const int> values);

CheckOrigin GetCheckOrigin(const v1::VerifyOpRequest& proto);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_RPC_FROM_PROTO_H_
