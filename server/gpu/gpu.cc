#include "server/gpu/gpu.h"

#include <dlfcn.h>

#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "engines/module.h"
#include "server/log/log.h"

namespace verifyop::server {

absl::StatusOr<std::unique_ptr<core::Engine>> LoadGpuEngine(const std::string& path) {
  // Probe for the driver first, so that hosts without one skip the slow load of CUDA's libraries.
  if (path.empty() && dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    return absl::UnavailableError("this host has no NVIDIA driver");
  }
  // Never closed: CUDA does not support being unloaded.
  void* module = dlopen(path.empty() ? "libverifyop_cudnn.so" : path.c_str(), RTLD_NOW);
  void* entry_point = module == nullptr ? nullptr : dlsym(module, "VerifyopMakeEngine");
  if (entry_point == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("the GPU module was not built, or cannot be loaded: ", dlerror()));
  }
  absl::StatusOr<std::unique_ptr<core::Engine>> engine;
  std::vector<std::string> warnings;
  reinterpret_cast<decltype(&VerifyopMakeEngine)>(entry_point)(&engine, &warnings);
  for (const std::string& warning : warnings)
    Log(LogLevel::kWarning, "gpu_mapping_disabled", {{"error", warning}});
  return engine;
}

GuardedGpuEngine::GuardedGpuEngine(absl::StatusOr<std::unique_ptr<core::Engine>> engine,
                                   std::function<void(const absl::Status&)> on_lost)
    : status_(engine.status()),
      engine_(std::move(engine).value_or(nullptr)),
      on_lost_(std::move(on_lost)) {}

absl::Status GuardedGpuEngine::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

void GuardedGpuEngine::MarkUnavailable(const absl::Status& reason) {
  {
    const std::scoped_lock lock(mutex_);
    if (!status_.ok()) return;
    status_ = absl::UnavailableError(
        absl::StrCat("the GPU is down until the server restarts: ", reason.message()));
  }
  on_lost_(status());
}

std::string GuardedGpuEngine::GetDescription(const core::Primitive& primitive) const {
  return engine_ == nullptr ? "" : engine_->GetDescription(primitive);
}

absl::StatusOr<core::Tensor> GuardedGpuEngine::Run(const core::Primitive& primitive,
                                                   core::TensorSpan inputs) {
  ABSL_RETURN_IF_ERROR(status());
  absl::StatusOr<core::Tensor> result = engine_->Run(primitive, inputs);
  if (!absl::IsUnavailable(result.status())) return result;
  MarkUnavailable(result.status());
  return status();
}

}  // namespace verifyop::server
