#include "server/rpc/checker.h"

#include <omp.h>

#include <exception>
#include <new>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "server/check/check.h"

namespace verifyop::server {
namespace {

using IdlePolicy = WorkerPool::IdlePolicy;

// A medium check gains little from more threads.
constexpr int kThreadsPerMediumCheck = 8;

// A lane's thread count is fixed, because it can change the order of a sum.
WorkerPool MakeLanePool(int core_count, int worker_count,
                        IdlePolicy idle_policy = IdlePolicy::kRunOnWorker) {
  return WorkerPool(worker_count, idle_policy, [=] {
    omp_set_num_threads(core_count / worker_count);
    // Starts the OpenMP thread team now. GCC's OpenMP spins between loops, which would starve the
    // other lanes, unless its threads outnumber the cores.
#pragma omp parallel
    {
#pragma omp barrier
    }
  });
}

core::RequestTensor MakeRampTensor(const Shape& shape) {
  std::vector<double> values(ElementCount(shape));
  std::iota(values.begin(), values.end(), 1.0);
  return {core::Tensor::FromValues(DType::kF32, shape, values)};
}

}  // namespace

absl::Status CatchExceptions(absl::FunctionRef<absl::Status()> function) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return absl::UnavailableError("the server's host is out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(absl::StrCat("a fault in the server: ", error.what()));
  }
}

CheckExecutor::CheckExecutor(core::Engine& cpu, GuardedGpuEngine& gpu, int core_count)
    : cpu_(cpu),
      gpu_(gpu),
      lane_pools_{MakeLanePool(core_count, core_count, IdlePolicy::kRunOnCaller),
                  MakeLanePool(core_count,
                               (core_count + kThreadsPerMediumCheck - 1) / kThreadsPerMediumCheck),
                  MakeLanePool(core_count, 1)} {}

absl::StatusOr<core::Report> CheckExecutor::Run(CheckJob job) {
  absl::StatusOr<core::Report> report;
  absl::Status run_status;
  absl::Status cancellation_status;
  lane_pools_[std::to_underlying(job.lane)].Run(
      [&](const WorkerPool::StopPredicate& should_stop) {
        run_status = CatchExceptions([&] {
          report = RunOnCurrentThread(job, should_stop);
          return absl::OkStatus();
        });
      },
      [&] {
        cancellation_status = job.check_cancelled();
        return !cancellation_status.ok();
      });
  ABSL_RETURN_IF_ERROR(cancellation_status);
  ABSL_RETURN_IF_ERROR(run_status);
  return report;
}

absl::StatusOr<core::Report> CheckExecutor::RunOnCurrentThread(
    CheckJob& job, const WorkerPool::StopPredicate& should_stop) {
  job.on_start();
  const absl::Status gpu = gpu_.status();
  const core::CheckResources resources{.cpu = &cpu_,
                                       .gpu = gpu.ok() ? &gpu_ : nullptr,
                                       .gpu_unavailable_reason = std::string(gpu.message()),
                                       .cancelled = should_stop};
  ABSL_ASSIGN_OR_RETURN(core::Report report,
                        core::CheckAndDiagnose(job.request, resources, std::move(job.lowered)));
  for (core::OutputReport& output : report.outputs) {
    for (core::Tensor* tensor : {&output.cpu, &output.gpu}) {
      const bool keep = !job.request.omit_references && tensor->present();
      *tensor = keep ? tensor->ConvertTo(tensor->dtype()) : core::Tensor();
    }
  }
  return report;
}

absl::Status CheckExecutor::WarmUp() {
  // Only a convolution loads cuDNN. For oneDNN it would generate 15 ms of kernels, which
  // a command that waits for its private server may not need.
  const core::Request request =
      core::MakeOpRequest({.dialect = "onnx", .op = gpu_.status().ok() ? "Conv" : "Add"},
                          {MakeRampTensor({1, 2, 3, 3}), MakeRampTensor({2, 2, 3, 3})});
  for (const Lane lane : {Lane::kSmall, Lane::kMedium, Lane::kLarge}) {
    ABSL_ASSIGN_OR_RETURN(const core::Report report, Run({.request = request, .lane = lane}));
    if (report.gpu.status != core::EngineStatus::kComputed) {
      gpu_.MarkUnavailable(absl::UnavailableError("it failed to warm up: " + report.gpu.detail));
    }
  }
  return absl::OkStatus();
}

int CheckExecutor::queued_count() const {
  int queued_count = 0;
  for (const WorkerPool& lane : lane_pools_) queued_count += lane.queued_count();
  return queued_count;
}

}  // namespace verifyop::server
