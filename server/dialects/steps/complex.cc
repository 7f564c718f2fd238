#include "server/dialects/steps/complex.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "engines/ops/copy.h"
#include "engines/ops/gather.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

// Lowers `def` with each complex input replaced by its `part`. `part_steps` receives the steps that
// hold elements of those inputs.
LoweringResult LowerOnComplexPart(OpLowering& op, const OpDef& def, Value ComplexParts::* part,
                                  std::set<int>& part_steps) {
  LoweringContext context = op.context();
  for (Value& input : context.inputs) {
    if (!IsComplex(input.dtype)) continue;
    ABSL_ASSIGN_OR_RETURN(const ComplexParts parts, SplitComplex(op, input));
    input = parts.*part;
    part_steps.insert(input.step);
  }
  const size_t first_step = op.program().steps().size();
  OpLowering lowering = op.WithContext(context);
  ABSL_ASSIGN_OR_RETURN(OpOutputs outputs, def.lower(lowering));

  const auto holds_part = [&](int step) { return part_steps.contains(step); };
  for (const ProgramStep& step : std::span(op.program().steps()).subspan(first_step)) {
    if (std::ranges::none_of(step.inputs, holds_part)) continue;
    // A real operand, such as a padding value, would be copied into both parts.
    const bool is_gather = dynamic_cast<const Gather*>(step.primitive.get()) != nullptr;
    const auto data_inputs = std::span(step.inputs).first(is_gather ? 1 : step.inputs.size());
    if (!step.primitive->is_copy() || !std::ranges::all_of(data_inputs, [&](int input) {
          return input < 0 || holds_part(input);
        }))
      return UnimplementedError("a tensor is complex, which this operator does not take");
    part_steps.insert(step.result.step);
  }
  return outputs;
}

}  // namespace

Value ViewAsReal(Value z) {
  if (!IsComplex(z.dtype)) return z;
  z.dtype = GetComponentDType(z.dtype);
  z.shape.push_back(2);
  return z;
}

absl::StatusOr<Value> ViewAsComplex(Value pairs) {
  if ((pairs.dtype != DType::kF32 && pairs.dtype != DType::kF64) || pairs.rank() == 0 ||
      pairs.shape.back() != 2) {
    return InvalidArgumentError("a complex view needs f32 or f64 with a last axis of size 2, not ",
                                Name(pairs.dtype), " of shape ", ToString(pairs.shape));
  }
  pairs.dtype = GetComplexDType(pairs.dtype);
  pairs.shape.pop_back();
  return pairs;
}

absl::StatusOr<ComplexParts> SplitComplex(OpLowering& op, const Value& z) {
  ComplexParts parts = {z};
  if (!IsComplex(z.dtype)) {
    ABSL_ASSIGN_OR_RETURN(
        parts.imaginary,
        Broadcast(op, op.AddConstant(Tensor::FromValues(z.dtype, {}, {0})), z.shape));
    return parts;
  }
  const Value pairs = ViewAsReal(z);
  Shape strides = DenseStrides(pairs.shape);
  strides.pop_back();
  const auto select_part = [&](int64_t offset) {
    return op.AddStep(std::make_shared<StridedView>(z.shape, strides, offset, pairs.size()),
                      {pairs});
  };
  ABSL_ASSIGN_OR_RETURN(parts.real, select_part(0));
  ABSL_ASSIGN_OR_RETURN(parts.imaginary, select_part(1));
  return parts;
}

absl::StatusOr<Value> MakeComplex(OpLowering& op, const absl::StatusOr<Value>& real,
                                  const absl::StatusOr<Value>& imaginary) {
  ABSL_RETURN_IF_ERROR(real.status());
  ABSL_RETURN_IF_ERROR(imaginary.status());
  ABSL_ASSIGN_OR_RETURN(const Shape shape, BroadcastShapes(real->shape, imaginary->shape));
  std::vector<Value> columns;
  for (Value part : {*real, *imaginary}) {
    ABSL_ASSIGN_OR_RETURN(part, Cast(op, part, GetComponentDType(GetComplexDType(real->dtype))));
    ABSL_ASSIGN_OR_RETURN(part, Broadcast(op, part, shape));
    ABSL_ASSIGN_OR_RETURN(columns.emplace_back(), Reshape(op, part, Concat(shape, {1})));
  }
  ABSL_ASSIGN_OR_RETURN(Value pairs, ConcatAlong(op, columns, std::ssize(shape)));
  return ViewAsComplex(std::move(pairs));
}

absl::StatusOr<Value> CastComplex(OpLowering& op, const Value& x, DType dtype) {
  ABSL_ASSIGN_OR_RETURN(const ComplexParts parts, SplitComplex(op, x));
  if (dtype == DType::kBool)
    return Apply(op, ElementwiseFunction::kOr, {parts.real, parts.imaginary});
  const absl::StatusOr<Value> real = Cast(op, parts.real, GetComponentDType(dtype));
  return IsComplex(dtype) ? MakeComplex(op, real, parts.imaginary) : real;
}

LoweringResult LowerComplexMovement(OpLowering& op, const OpDef& def) {
  std::set<int> part_steps;
  ABSL_ASSIGN_OR_RETURN(OpOutputs outputs,
                        LowerOnComplexPart(op, def, &ComplexParts::real, part_steps));
  ABSL_ASSIGN_OR_RETURN(const OpOutputs imaginary,
                        LowerOnComplexPart(op, def, &ComplexParts::imaginary, part_steps));
  for (size_t i = 0; i < outputs.values.size(); ++i) {
    Value& output = outputs.values[i];
    if (!part_steps.contains(output.step))
      return UnimplementedError("a tensor is complex, which this operator does not take");
    ABSL_ASSIGN_OR_RETURN(output, MakeComplex(op, output, imaginary.values[i]));
  }
  return outputs;
}

}  // namespace verifyop::core
