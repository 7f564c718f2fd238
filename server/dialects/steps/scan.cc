#include "server/dialects/steps/scan.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/program/recurrence.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {

absl::StatusOr<ScanResults> Scan(OpLowering& op, const ScanOperands& operands, ScanBody body,
                                 bool reverse) {
  RecurrenceParams params = {.state_count = operands.states.size(),
                             .sequence_count = operands.sequences.size(),
                             .iteration_count = operands.sequences[0].shape[0],
                             .reverse = reverse};
  std::vector<Value> inputs;
  const auto add_arguments = [&](const std::vector<Value>& values, int dropped_axis_count) {
    std::vector<Value> arguments;
    arguments.reserve(values.size());
    for (const Value& value : values) {
      const Shape shape(value.shape.begin() + dropped_axis_count, value.shape.end());
      arguments.push_back(params.body.AddInput(
          value.present() ? Tensor::MakePlaceholder(value.dtype, shape) : Tensor()));
    }
    inputs.insert(inputs.end(), values.begin(), values.end());
    params.arguments.insert(params.arguments.end(), arguments.begin(), arguments.end());
    return arguments;
  };
  const ScanOperands arguments = {add_arguments(operands.states, 0),
                                  add_arguments(operands.sequences, 1),
                                  add_arguments(operands.constants, 0)};
  OpLowering body_lowering = op.WithProgram(params.body);
  ABSL_ASSIGN_OR_RETURN(ScanResults results, body(body_lowering, arguments));
  for (size_t i = 0; i < results.states.size(); ++i) {
    if (results.states[i].shape != operands.states[i].shape) {
      return InvalidArgumentError("a step changes the state's shape from ",
                                  ToString(operands.states[i].shape), " to ",
                                  ToString(results.states[i].shape));
    }
  }
  params.results = results.states;
  params.results.insert(params.results.end(), results.outputs.begin(), results.outputs.end());
  for (const Value& result : params.results) ABSL_RETURN_IF_ERROR(RequireFloat(result));
  for (Value& output : results.outputs)
    output.shape = Concat({params.iteration_count}, output.shape);
  const DType dtype = params.results[0].dtype;
  ABSL_ASSIGN_OR_RETURN(const Value all,
                        op.AddStep(Recurrence::Create(std::move(params)), inputs, dtype));
  int64_t offset = 0;
  for (std::vector<Value>* values : {&results.states, &results.outputs}) {
    for (Value& value : *values) {
      ABSL_ASSIGN_OR_RETURN(const Value part, Slice(op, all, {{0, offset, offset + value.size()}}));
      offset += value.size();
      ABSL_ASSIGN_OR_RETURN(value, Reshape(op, part, value.shape, value.dtype));
    }
  }
  return results;
}

}  // namespace verifyop::core
