#include "engines/program/recurrence.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/blocks.h"
#include "engines/cancellation.h"
#include "engines/ops/rounding.h"
#include "engines/program/run.h"

namespace verifyop::core {
namespace {

// The overhead of one step of one iteration, in operations.
constexpr int64_t kWorkPerBodyStep = 2048;

}  // namespace

absl::StatusOr<PrimitivePtr> Recurrence::Create(RecurrenceParams params) {
  int64_t size = 0;
  for (size_t i = 0; i < params.results.size(); ++i) {
    const Shape shape = {i < params.state_count ? 1 : params.iteration_count,
                         params.results[i].size()};
    if (!IsValidShape(shape) || size > kMaxElements)
      return InvalidArgumentError("the outputs of ", params.iteration_count, " steps overflow");
    size += ElementCount(shape);
  }
  return PrimitivePtr(new Recurrence(std::move(params), size));
}

Recurrence::Recurrence(RecurrenceParams params, int64_t size)
    : Primitive({size}), params_(std::move(params)) {}

// Cost estimates reserve memory in proportion to this, so it covers the values of one iteration.
int64_t Recurrence::fan_in() const {
  constexpr int64_t kElementsPerTerm = 16;
  int64_t count = kElementsPerTerm;
  for (const ProgramStep& step : body().steps()) {
    if (step.primitive != nullptr)
      count = std::min(count + step.primitive->fan_in() + step.result.size() / kElementsPerTerm,
                       kMaxElements);
  }
  return count;
}

double Recurrence::work() const {
  const auto overhead = static_cast<double>(kWorkPerBodyStep * std::ssize(body().steps()));
  return static_cast<double>(params_.iteration_count) * (body().EstimateWork() + overhead);
}

absl::Status Recurrence::RunIterations(TensorSpan inputs, StepFn compute_step,
                                       std::span<double> values) const {
  const auto& [body, arguments, results, state_count, sequence_count, iteration_count, reverse] =
      params_;
  std::vector<Tensor> tensors;
  tensors.reserve(body.steps().size());
  for (const ProgramStep& step : body.steps()) tensors.push_back(step.input_tensor);
  std::vector<Tensor> states(inputs.begin(), inputs.begin() + static_cast<int>(state_count));
  for (size_t i = state_count + sequence_count; i < inputs.size(); ++i) {
    // Every iteration reads the constants, and 16-bit values are slow to read.
    if (inputs[i].present())
      tensors[arguments[i].step] =
          SizeOf(inputs[i].dtype()) == 2 ? inputs[i].ConvertTo(DType::kF32) : inputs[i].ToStored();
  }
  for (int64_t iteration = 0; iteration < iteration_count; ++iteration) {
    const int64_t index = reverse ? iteration_count - 1 - iteration : iteration;
    for (size_t i = 0; i < state_count; ++i) tensors[arguments[i].step] = states[i];
    for (size_t i = state_count; i < state_count + sequence_count; ++i) {
      tensors[arguments[i].step] = Materialize(
          DType::kF64, arguments[i].shape, 1, [&](int64_t first, std::span<double> block) {
            inputs[i].Read(index * arguments[i].size() + first, block);
          });
    }
    for (const ProgramStep& step : body.steps()) {
      if (step.primitive == nullptr) continue;
      CountWork(kWorkPerBodyStep);
      Tensor& result = tensors[step.result.step];
      if (step.primitive->is_reshape()) {
        result = tensors[step.inputs[0]].WithShape(step.result.shape);
        continue;
      }
      ABSL_ASSIGN_OR_RETURN(result, compute_step(step, step.SelectInputs(tensors), iteration));
      result = result.ToStored();
    }
    int64_t offset = 0;
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& result = tensors[results[i].step];
      if (i < state_count) {
        states[i] = result;
      } else {
        result.Read(0, values.subspan(offset + index * result.size(), result.size()));
      }
      offset += result.size() * (i < state_count ? 1 : iteration_count);
    }
  }
  for (const Tensor& state : states) {
    state.Read(0, values.first(state.size()));
    values = values.subspan(state.size());
  }
  return absl::OkStatus();
}

void Recurrence::ComputeReference(TensorSpan inputs, int64_t first,
                                  std::span<double> values) const {
  // The cache recomputes a short row on every read, which the padding prevents.
  cache_.Read(RowCache::PassKind::kReference, {.inputs = inputs}, shape()[0] + kBlockSize, first,
              values, [&](int64_t /*row*/, std::span<double> all) {
                const ComputeFn compute = MakeComputeFn({});
                const auto compute_step = [&](const ProgramStep& step, std::vector<Tensor> operands,
                                              int64_t /*iteration*/) {
                  return compute(*step.primitive, operands);
                };
                // The definitions fail only if they are cancelled.
                if (!RunIterations(inputs, compute_step, all).ok()) throw CancelledException();
              });
}

void Recurrence::ComputeErrorBound(const ErrorQuery& query, int64_t /*first*/,
                                   std::span<double> errors) const {
  std::ranges::fill(errors, GetUndefinedBound(query.bound_kind));
}

}  // namespace verifyop::core
