// Runs admitted checks, each on the workers of its lane.

#ifndef VERIFYOP_SERVER_RPC_CHECKER_H_
#define VERIFYOP_SERVER_RPC_CHECKER_H_

#include <array>
#include <functional>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/admission/admission.h"
#include "server/admission/worker_pool.h"
#include "server/gpu/gpu.h"
#include "server/report/report.h"
#include "server/verify/lower_request.h"
#include "server/verify/request.h"

namespace verifyop::server {

// Returns the result of `function`, or the status for the caller if it throws an exception.
absl::Status CatchExceptions(absl::FunctionRef<absl::Status()> function);

// Thread-safe. The engines must outlive it.
class CheckExecutor {
 public:
  struct CheckJob {
    const core::Request& request;
    std::optional<core::LoweredRequest> lowered;  // Set if `request` is already lowered.
    Lane lane = Lane::kSmall;
    // Polled while the check is queued or running. An error cancels it and is returned by Run().
    std::function<absl::Status()> check_cancelled = absl::OkStatus;
    // Called on the worker, as the check begins.
    std::function<void()> on_start = [] {};
  };

  CheckExecutor(core::Engine& cpu, GuardedGpuEngine& gpu, int core_count);

  absl::StatusOr<core::Report> Run(CheckJob job);

  // Runs a small check in each lane, which starts the threads and loads the libraries. Marks the
  // GPU unavailable if it fails to compute.
  absl::Status WarmUp();

  // The number of available reference engines.
  int engine_count() const { return gpu_.status().ok() ? 2 : 1; }
  // The number of checks that no worker has started.
  int queued_count() const;

 private:
  absl::StatusOr<core::Report> RunOnCurrentThread(CheckJob& job,
                                                  const WorkerPool::StopPredicate& should_stop);

  core::Engine& cpu_;
  GuardedGpuEngine& gpu_;
  std::array<WorkerPool, 3> lane_pools_;
};

}  // namespace verifyop::server

#endif  // VERIFYOP_SERVER_RPC_CHECKER_H_
