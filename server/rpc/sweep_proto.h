// Converts between the sweep protos and the core::sweep types.

#ifndef VERIFYOP_SERVER_RPC_SWEEP_PROTO_H_
#define VERIFYOP_SERVER_RPC_SWEEP_PROTO_H_

#include "absl/status/statusor.h"
#include "server/metrics/metrics.h"
#include "server/sweep/sweep.h"
#include "verifyop/v1/sweep.pb.h"

namespace verifyop::server {

namespace sweep = core::sweep;

struct DecodedSweepRequest {
  sweep::SweepPlan plan;
  sweep::SweepState state;  // Not validated; AdvanceSweep() does that.
  sweep::DeviceRun run;
  CheckOrigin origin;
  double strided_bytes = 0;  // See DecodedRequest.
};

// The tensors of the result may alias `proto`, which is modified only during the call.
absl::StatusOr<DecodedSweepRequest> DecodeSweepRequest(v1::SweepRequest& proto);

void Encode(sweep::StepResult step, v1::SweepResponse& proto);

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_RPC_SWEEP_PROTO_H_
