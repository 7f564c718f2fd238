// The GPU reference: primitives as calls to a GpuDevice. Nothing here needs CUDA.

#ifndef VERIFYOP_ENGINES_CUDNN_ENGINE_H_
#define VERIFYOP_ENGINES_CUDNN_ENGINE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/cudnn/device.h"
#include "engines/engine.h"

namespace verifyop::core {

// Tests each mapping against the float64 definition. One that fails is disabled for that primitive
// and dtype, and the reason is added to `warnings`. Fails if a test leaves the device unusable.
absl::StatusOr<std::unique_ptr<Engine>> MakeGpuEngine(std::unique_ptr<GpuDevice> device,
                                                      std::vector<std::string>& warnings);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_CUDNN_ENGINE_H_
