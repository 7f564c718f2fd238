#include "engines/program/run.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/blocks.h"
#include "engines/cancellation.h"
#include "engines/ops/row_cache.h"
#include "engines/program/audit.h"
#include "engines/program/finite_values.h"
#include "engines/program/integers.h"
#include "engines/program/narrowing.h"
#include "engines/program/row_tiles.h"
#include "engines/program/slices.h"
#include "engines/program/streaming.h"
#include "engines/program/tiles.h"

namespace verifyop::core {
namespace {

enum class ValueLifetime : uint8_t {
  kTrace,  // The caller receives every value.
  // Only the steps of a row tile read them, so maps are lazy and magnitudes may be upper bounds.
  kTile,
};

bool HasEmptyInput(TensorSpan inputs) {
  return std::ranges::any_of(inputs, [](const Tensor& t) { return t.present() && t.size() == 0; });
}

Tensor MaterializeReference(const Primitive& primitive, TensorSpan inputs, DType dtype) {
  const auto* sum = dynamic_cast<const SumOfProducts*>(&primitive);
  if (sum != nullptr && ShouldUseTiles(*sum)) return ComputeReferenceInTiles(*sum, inputs);
  const auto cost =
      static_cast<int64_t>(primitive.work() / static_cast<double>(std::max<int64_t>(
                                                  ElementCount(primitive.shape()), 1)));
  // An element may cost much and read little, as when its window is mostly padding.
  const int64_t chunk_size = std::max<int64_t>(16 * kWorkPerPoll / (cost + 1), 1);
  return Materialize(dtype, primitive.shape(), cost, [&](int64_t first, std::span<double> values) {
    for (int64_t offset = 0; offset < std::ssize(values); offset += chunk_size) {
      if (chunk_size < kBlockSize) PollCancellation();
      primitive.ComputeReference(
          inputs, first + offset,
          values.subspan(offset, std::min<int64_t>(chunk_size, std::ssize(values) - offset)));
    }
  });
}

absl::StatusOr<Tensor> RunOnIntegers(const Primitive& primitive, TensorSpan inputs,
                                     Engine& engine) {
  constexpr double kMinEngineWork = 1 << 16;
  const auto* sum = dynamic_cast<const SumOfProducts*>(&primitive);
  if (sum == nullptr || sum->work() < kMinEngineWork)
    return UnimplementedError("integers need exact arithmetic");
  return RunWithDigitSplitting(*sum, inputs, engine);
}

absl::StatusOr<Tensor> RunOnEngine(const ProgramStep& step, TensorSpan inputs,
                                   const RunOptions& options, ValueLifetime lifetime) {
  const Primitive& primitive = *step.primitive;
  if (options.engine == nullptr) return UnimplementedError("");
  if (ElementCount(primitive.shape()) == 0) return UnimplementedError("the result is empty");
  if (HasEmptyInput(inputs)) return UnimplementedError("an input is empty");
  if (!IsFloat(step.result.dtype)) return RunOnIntegers(primitive, inputs, *options.engine);
  return RunOnFiniteValues(primitive, inputs, *options.engine, options.engine_dtype,
                           /*may_bound_stats=*/lifetime == ValueLifetime::kTile);
}

// Returns `inputs` with the values that an engine that computes in f32 has read.
std::vector<Tensor> RoundInputsToF32(std::vector<Tensor> inputs) {
  for (Tensor& input : inputs) {
    const bool is_exact =
        input.stored() && (SizeOf(input.dtype()) < 4 || input.dtype() == DType::kF32);
    if (input.present() && !is_exact)
      input = MapElements(input, [](double x) { return static_cast<float>(x); });
  }
  return inputs;
}

// Returns the dtype for a copy of `inputs`. A copy is exact, so their common dtype suffices.
DType GetCopyDType(TensorSpan inputs) {
  const bool same_dtype = std::ranges::all_of(inputs, [&](const Tensor& input) {
    return !input.present() || input.dtype() == inputs[0].dtype();
  });
  if (!same_dtype || inputs.empty()) return DType::kF64;
  return SizeOf(inputs[0].dtype()) == 2 ? DType::kF32 : inputs[0].dtype();  // Faster to write.
}

void AppendUnique(std::vector<std::string>& names, std::string name) {
  if (!std::ranges::contains(names, name)) names.push_back(std::move(name));
}

// Adds what computed `part`, and what its audit found, to `trace`.
void MergeReports(ExecutionTrace part, ExecutionTrace& trace) {
  for (std::string& name : part.computed_by) AppendUnique(trace.computed_by, std::move(name));
  trace.used_engine = trace.used_engine || part.used_engine;
  if (trace.fallback_reason.empty()) trace.fallback_reason = std::move(part.fallback_reason);
  trace.audited_elements += part.audited_elements;
  if (trace.discrepancy.empty()) trace.discrepancy = std::move(part.discrepancy);
}

// Returns the lazy value of a streamed step. Its readers return to the same few rows, so those of
// a matrix product are cached.
Tensor MakeStreamedValue(const ProgramStep& step, std::vector<Tensor> inputs) {
  Tensor value = ComputeReferenceLazily(step.primitive, std::move(inputs));
  // The term norms of a product with these weights need their largest magnitude more than once.
  if (UnpacksBlocks(step)) return value.WithKnownStats(ComputeMagnitudeStats(value));
  if (GetPlainMatMul(step.primitive.get()) == nullptr) return value;
  const auto read = [value, cache = std::make_shared<RowCache>()](int64_t first,
                                                                  std::span<double> values) {
    if (values.size() == 1) return value.Read(first, values);
    const int64_t length = value.shape().back();
    cache->Read(RowCache::PassKind::kReference, {}, length, first, values,
                [&](int64_t row, std::span<double> rows) { value.Read(row * length, rows); });
  };
  return Tensor::MakeLazy(value.shape(), read);
}

absl::StatusOr<ExecutionTrace> RunSteps(const Program& program, const RunOptions& options,
                                        ValueLifetime lifetime);

// Computes `product`, which ends a stream, from the values in `trace`.
absl::StatusOr<Tensor> RunInRowTiles(const Program& program, const ProgramStep& product,
                                     const RunOptions& options, ExecutionTrace& trace) {
  constexpr int64_t kTilesPerAudit = 16;
  const DType dtype = options.engine != nullptr ? options.engine_dtype : DType::kF64;
  Tensor result = Tensor::Allocate(dtype, product.result.shape);
  Tensor& term_norm = trace.term_norms[product.result.step];
  if (options.keeps_term_norms) term_norm = Tensor::Allocate(dtype, result.shape());

  const RowTiling tiling(program, product, trace.values);
  std::vector<ExecutionTrace> reports(tiling.tile_count());
  const auto run_tile = [&](int64_t index) -> absl::Status {
    const ProgramPart tile = tiling.MakeTile(index, PartScope::kStreamedStepsWithFoldedScales);
    const TensorBox rows = tiling.GetRows(index);
    RunOptions tile_options = options;
    tile_options.audit = options.audit && index % kTilesPerAudit == 0;
    ExecutionTrace& report = reports[index];
    ABSL_ASSIGN_OR_RETURN(report, RunSteps(tile.program, tile_options, ValueLifetime::kTile));
    const std::vector<Tensor> values = std::exchange(report.values, {});
    report.term_norms = {};
    rows.Write(values.back(), result);
    if (!term_norm.present()) return absl::OkStatus();
    const ProgramStep& step = tile.program.steps().back();
    ABSL_ASSIGN_OR_RETURN(
        const Tensor tile_norm,
        step.primitive->ComputeTermNorm(step.SelectInputs(values), MakeComputeFn(options)));
    rows.Write(tile_norm, term_norm);
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(RunInParallel(tiling.tile_count(), run_tile));
  for (ExecutionTrace& report : reports) MergeReports(std::move(report), trace);
  return result;
}

absl::StatusOr<Tensor> RunStep(const ProgramStep& step, const RunOptions& options,
                               ValueLifetime lifetime, ExecutionTrace& trace) {
  if (step.primitive == nullptr) return step.input_tensor;
  const Primitive& primitive = *step.primitive;
  std::vector<Tensor> inputs = step.SelectInputs(trace.values);
  if (primitive.is_reshape()) return inputs[0].WithShape(primitive.shape());
  if (step.is_streamed) return MakeStreamedValue(step, std::move(inputs));
  if (primitive.is_copy()) return MaterializeReference(primitive, inputs, GetCopyDType(inputs));
  if (lifetime == ValueLifetime::kTile && primitive.is_elementwise() &&
      (options.engine == nullptr || !options.engine->is_accelerator())) {
    AppendUnique(trace.computed_by, std::string(kDefinitionName));
    return ComputeReferenceLazily(step.primitive, std::move(inputs));
  }

  absl::StatusOr<Tensor> result = RunOnEngine(step, inputs, options, lifetime);
  if (absl::IsUnimplemented(result.status())) {
    if (trace.fallback_reason.empty()) trace.fallback_reason = result.status().message();
    AppendUnique(trace.computed_by, std::string(kDefinitionName));
    return MaterializeReference(primitive, inputs, primitive.reference_dtype());
  }
  ABSL_RETURN_IF_ERROR(result.status());
  trace.used_engine = true;
  AppendUnique(trace.computed_by, options.engine->GetDescription(primitive));
  if (options.audit) {
    if (result->dtype() == DType::kF32) inputs = RoundInputsToF32(std::move(inputs));
    AuditReport audit = AuditEngineResult(primitive, inputs, *result);
    trace.audited_elements += audit.element_count;
    if (trace.discrepancy.empty()) trace.discrepancy = std::move(audit.discrepancy);
  }
  return result;
}

absl::StatusOr<ExecutionTrace> RunSteps(const Program& program, const RunOptions& options,
                                        ValueLifetime lifetime) {
  ExecutionTrace trace;
  trace.values.reserve(program.steps().size());
  trace.term_norms.resize(program.steps().size());
  for (const ProgramStep& step : program.steps()) {
    ABSL_ASSIGN_OR_RETURN(Tensor value, EndsStream(program, step)
                                            ? RunInRowTiles(program, step, options, trace)
                                            : RunStep(step, options, lifetime, trace));
    trace.values.push_back(std::move(value));
  }
  if (trace.computed_by.empty()) {
    trace.computed_by.emplace_back(kDefinitionName);
    trace.fallback_reason = kCopyOnlyReason;
  }
  return trace;
}

// Returns whether an accelerator saves more on `primitive` than it takes to copy the result.
bool IsWorthOffloading(const Primitive& primitive) {
  constexpr double kMinWork = 1 << 30;
  constexpr int64_t kMinFanIn = 256;
  return primitive.work() >= kMinWork && primitive.fan_in() >= kMinFanIn;
}

absl::StatusOr<Tensor> ComputeOnFastestEngine(const Primitive& primitive, TensorSpan inputs,
                                              const RunOptions& options) {
  if (options.accelerator != nullptr && IsWorthOffloading(primitive)) {
    absl::StatusOr<Tensor> result =
        RunInSlices(primitive, inputs, *options.accelerator, inputs[0].dtype());
    if (result.ok() && AuditEngineResult(primitive, inputs, *result).discrepancy.empty())
      return result;
  }
  // Up to this operation count, the overhead of a library call exceeds its gain.
  constexpr double kMaxInlineWork = 512;
  if (options.engine != nullptr && primitive.work() > kMaxInlineWork && !HasEmptyInput(inputs)) {
    absl::StatusOr<Tensor> result =
        RunInSlices(primitive, inputs, *options.engine, inputs[0].dtype());
    if (!absl::IsUnimplemented(result.status())) return result;
  }
  std::vector<Tensor> stored(inputs.begin(), inputs.end());
  for (Tensor& input : stored) input = input.ToStored();
  return MaterializeReference(primitive, stored, DType::kF64);
}

}  // namespace

absl::StatusOr<ExecutionTrace> RunProgram(const Program& program, const RunOptions& options) {
  return RunCancellably(options.cancelled,
                        [&] { return RunSteps(program, options, ValueLifetime::kTrace); });
}

absl::StatusOr<ExecutionTrace> RunProgramOnFastestEngine(const Program& program,
                                                         RunOptions options) {
  const auto is_large = [](const ProgramStep& step) {
    return step.primitive != nullptr && IsWorthOffloading(*step.primitive);
  };
  if (options.accelerator != nullptr && std::ranges::any_of(program.steps(), is_large)) {
    RunOptions offloaded = options;
    offloaded.engine = options.accelerator;
    offloaded.audit = true;
    absl::StatusOr<ExecutionTrace> trace = RunProgram(program, offloaded);
    if (trace.ok() && trace->discrepancy.empty()) return trace;
  }
  options.audit = false;
  return RunProgram(program, options);
}

absl::StatusOr<Tensor> ComputeStreamedTermNorm(const Program& program, const ProgramStep& step,
                                               TensorSpan values, RunOptions options) {
  options.audit = false;
  options.keeps_term_norms = true;
  ExecutionTrace trace = {.values = {values.begin(), values.end()},
                          .term_norms = std::vector<Tensor>(values.size())};
  ABSL_RETURN_IF_ERROR(RunInRowTiles(program, step, options, trace).status());
  return trace.term_norms[step.result.step];
}

bool MayRunOnEngine(const ProgramStep& step) {
  return step.primitive != nullptr && !step.primitive->is_copy() &&
         (IsFloat(step.result.dtype) ||
          dynamic_cast<const SumOfProducts*>(step.primitive.get()) != nullptr);
}

ComputeFn MakeComputeFn(RunOptions options) {
  return [options = std::move(options)](const Primitive& primitive, TensorSpan inputs) {
    return RunCancellably(options.cancelled,
                          [&] { return ComputeOnFastestEngine(primitive, inputs, options); });
  };
}

Tensor ComputeReferenceLazily(const PrimitivePtr& primitive, std::vector<Tensor> inputs) {
  if (primitive->is_reshape()) return inputs[0].WithShape(primitive->shape());
  return Tensor::MakeLazy(primitive->shape(), [primitive, inputs = std::move(inputs)](
                                                  int64_t first, std::span<double> values) {
    primitive->ComputeReference(inputs, first, values);
  });
}

}  // namespace verifyop::core
