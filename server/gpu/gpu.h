// The GPU reference engine, which may be absent or fail permanently at run time.

#ifndef VERIFYOP_SERVER_GPU_GPU_H_
#define VERIFYOP_SERVER_GPU_GPU_H_

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "engines/engine.h"

namespace verifyop::server {

// Loads the engine module at `path`. If `path` is empty and the host has an NVIDIA driver, loads
// the cuDNN module that was built with this program.
absl::StatusOr<std::unique_ptr<core::Engine>> LoadGpuEngine(const std::string& path);

// Forwards calls to an engine until it becomes unavailable. Thread-safe.
class GuardedGpuEngine final : public core::Engine {
 public:
  // `on_lost` is called once, with the reason, if a working engine becomes unavailable.
  GuardedGpuEngine(absl::StatusOr<std::unique_ptr<core::Engine>> engine,
                   std::function<void(const absl::Status&)> on_lost);

  // OK, or the reason that the GPU is unavailable.
  absl::Status status() const;
  bool is_lost() const { return engine_ != nullptr && !status().ok(); }

  // Permanently stops using the engine, and calls `on_lost` with `reason`.
  void MarkUnavailable(const absl::Status& reason);

  std::string GetDescription(const core::Primitive& primitive) const override;
  absl::StatusOr<core::Tensor> Run(const core::Primitive& primitive,
                                   core::TensorSpan inputs) override;

 private:
  mutable std::mutex mutex_;
  absl::Status status_;
  const std::unique_ptr<core::Engine> engine_;
  const std::function<void(const absl::Status&)> on_lost_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_GPU_GPU_H_
