// A convolution on cuDNN's graph API. Its source is the only file that includes
// cudnn-frontend, which is slow to compile.

#ifndef VERIFYOP_ENGINES_CUDNN_MODULE_CONV_PLAN_H_
#define VERIFYOP_ENGINES_CUDNN_MODULE_CONV_PLAN_H_

#include <cudnn.h>

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "engines/cudnn/device.h"

namespace verifyop::core {

// The device addresses of a ConvCall's tensors, each aligned to 16 bytes.
struct ConvBuffers {
  void* x = nullptr;
  void* w = nullptr;
  void* y = nullptr;
  void* workspace = nullptr;
};

// Valid only for the handle that was passed to PlanConv().
struct ConvPlan {
  int64_t workspace_bytes = 0;
  // Queues the work on the handle's stream.
  std::function<absl::Status(const ConvBuffers&)> launch;
};

// Selects the best engine that sums the products directly: no tensor cores, Winograd, FFT or
// atomics.
absl::StatusOr<ConvPlan> PlanConv(cudnnHandle_t handle, const ConvCall& call);

// Checks that cuDNN accepts the shapes of `call` as a convolution. Needs no GPU.
absl::Status ValidateConv(const ConvCall& call);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_MODULE_CONV_PLAN_H_
