#include "engines/module.h"

#include <utility>

#include "engines/cudnn/engine.h"
#include "engines/cudnn/module/cuda_device.h"

void VerifyopMakeEngine(absl::StatusOr<std::unique_ptr<verifyop::core::Engine>>* engine,
                        std::vector<std::string>* warnings) {
  auto device = verifyop::core::OpenCudaDevice();
  if (device.ok()) {
    *engine = verifyop::core::MakeGpuEngine(*std::move(device), *warnings);
  } else {
    *engine = device.status();
  }
}
