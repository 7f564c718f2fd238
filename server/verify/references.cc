#include "server/verify/references.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "engines/program/run.h"
#include "engines/program/streaming.h"

namespace verifyop::core {
namespace {

// Operation counts. The float64 definitions take about 1 ns per operation.
constexpr double kMaxWorkForDefaultFloat64 = 1 << 15;
constexpr double kMaxWorkForFloat64Fallback = 1e10;

absl::StatusOr<EngineRun> MakeEngineRun(const Program& program, const RunOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  ABSL_ASSIGN_OR_RETURN(ExecutionTrace trace, RunProgram(program, options));
  const bool disagrees = !trace.discrepancy.empty();
  return EngineRun{
      .report = {.status = trace.used_engine ? EngineStatus::kComputed : EngineStatus::kUnsupported,
                 .computed_by = absl::StrJoin(trace.computed_by, " and "),
                 .detail = disagrees ? trace.discrepancy : trace.fallback_reason,
                 .audited_elements = trace.audited_elements,
                 .disagrees = disagrees},
      .values = std::move(trace.values),
      .term_norms = std::move(trace.term_norms),
      .time = std::chrono::steady_clock::now() - start};
}

// Converts a GPU error into `EngineReport::status` (kUnavailable or kFailed), so the check
// continues with the CPU result.
EngineRun RunOnGpu(const Program& program, const RunOptions& options) {
  absl::StatusOr<EngineRun> run = MakeEngineRun(program, options);
  if (!run.ok()) {
    return {.report = {.status = absl::IsUnavailable(run.status()) ? EngineStatus::kUnavailable
                                                                   : EngineStatus::kFailed,
                       .detail = std::string(run.status().message())}};
  }
  if (run->report.status == EngineStatus::kComputed) return *std::move(run);
  return {.report = {.status = EngineStatus::kUnsupported, .detail = run->report.detail}};
}

bool HasComputeStep(const Program& program) {
  return std::ranges::any_of(program.steps(), [](const ProgramStep& step) {
    return step.primitive != nullptr && !step.primitive->is_copy();
  });
}

absl::StatusOr<ReferencePtr> MakeFloat64Reference(const Program& program,
                                                  const RunOptions& options) {
  ABSL_ASSIGN_OR_RETURN(ExecutionTrace trace,
                        RunProgram(program, {.cancelled = options.cancelled}));
  return ReferenceResult::Make(program, std::move(trace.values), options);
}

}  // namespace

RunOptions MakeCpuRunOptions(const LoweredRequest& lowered, const CheckResources& resources) {
  const bool needs_f64 =
      lowered.precision == Precision::kF64 ||
      std::ranges::any_of(lowered.outputs,
                          [](const Value& output) { return output.dtype == DType::kF64; }) ||
      std::ranges::any_of(lowered.program.steps(), [](const ProgramStep& step) {
        return step.input_tensor.dtype() == DType::kF64 && step.input_tensor.size() > 1;
      });
  return {.engine = resources.cpu,
          .engine_dtype = needs_f64 ? DType::kF64 : DType::kF32,
          .accelerator = resources.gpu,
          .audit = lowered.audits_engines,
          .cancelled = resources.cancelled};
}

absl::StatusOr<ReferenceRuns> ComputeReferences(const LoweredRequest& lowered,
                                                const CheckResources& resources) {
  const Program& program = lowered.program;
  const RunOptions options = MakeCpuRunOptions(lowered, resources);
  ReferenceRuns references;
  std::future<EngineRun> gpu;
  if (resources.gpu == nullptr) {
    references.gpu.report = {.status = EngineStatus::kUnavailable,
                             .detail = resources.gpu_unavailable_reason};
  } else if (!HasComputeStep(program)) {
    references.gpu.report = {.status = EngineStatus::kUnsupported,
                             .detail = std::string(kCopyOnlyReason)};
  } else {
    RunOptions gpu_options = options;
    gpu_options.engine = resources.gpu;
    gpu = std::async(std::launch::async, RunOnGpu, std::cref(program), std::move(gpu_options));
  }

  RunOptions cpu_options = options;
  cpu_options.keeps_term_norms =
      !lowered.tolerance && lowered.approximations.empty() && HasRowTiles(program);
  ABSL_ASSIGN_OR_RETURN(references.cpu, MakeEngineRun(program, cpu_options));
  // Steps that the library does not support ran on the definitions, so the CPU always has a result.
  const bool used_library = std::exchange(references.cpu.report.status, EngineStatus::kComputed) ==
                            EngineStatus::kComputed;
  if (used_library && program.EstimateWork() <= kMaxWorkForDefaultFloat64) {
    ABSL_ASSIGN_OR_RETURN(references.trusted, MakeFloat64Reference(program, options));
  } else if (cpu_options.keeps_term_norms) {
    ABSL_ASSIGN_OR_RETURN(references.trusted, ReferenceResult::MakeStreamed(
                                                  program, references.cpu.values,
                                                  std::move(references.cpu.term_norms), options));
  } else {
    // An approximate reference only passes outputs well within their allowances. That holds for f32
    // outputs, and for f16 outputs that were accumulated in a wider format.
    const bool expects_margin =
        lowered.precision == Precision::kF32 || lowered.precision == Precision::kF16;
    const auto make_reference =
        expects_margin && !lowered.tolerance && lowered.approximations.empty()
            ? ReferenceResult::MakeApproximate
            : ReferenceResult::Make;
    ABSL_ASSIGN_OR_RETURN(references.trusted,
                          make_reference(program, references.cpu.values, options));
  }
  if (gpu.valid()) references.gpu = gpu.get();
  if (references.cpu.report.disagrees) {
    ABSL_RETURN_IF_ERROR(FallBackToFloat64(references, references.cpu.report.detail));
  }
  return references;
}

absl::Status FallBackToFloat64(ReferenceRuns& references, std::string reason) {
  references.cpu.report.disagrees = true;
  references.cpu.report.detail = std::move(reason);
  const ReferenceResult& cpu_reference = *references.trusted;
  references.reconciled = cpu_reference.program.EstimateWork() <= kMaxWorkForFloat64Fallback;
  if (references.reconciled) {
    // Omit the engine, so that the error models do not use the library either.
    ABSL_ASSIGN_OR_RETURN(references.trusted,
                          MakeFloat64Reference(cpu_reference.program,
                                               {.cancelled = cpu_reference.options.cancelled}));
  } else if (const EngineReport& gpu = references.gpu.report;
             gpu.status == EngineStatus::kComputed && gpu.detail.empty()) {
    // The GPU computed every step, and passed its audit.
    const RunOptions options = {.engine = cpu_reference.options.accelerator,
                                .engine_dtype = DType::kF64,
                                .audit = true,
                                .cancelled = cpu_reference.options.cancelled};
    EngineRun run = RunOnGpu(cpu_reference.program, options);
    if (run.values.empty() || run.report.disagrees) return absl::OkStatus();
    if (absl::StatusOr<ReferencePtr> reference =
            ReferenceResult::Make(cpu_reference.program, std::move(run.values), options);
        reference.ok()) {
      references.trusted = *std::move(reference);
      references.reconciled = true;
    }
  }
  return absl::OkStatus();
}

}  // namespace verifyop::core
