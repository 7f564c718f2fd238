// PyTorch's operators that create, convert or describe a tensor.

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/promotion.h"
#include "server/dialects/steps/views.h"
#include "server/dialects/torch/arguments.h"
#include "server/dialects/torch/operators.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// Returns the attribute `dtype`. By default, `numbers` that are all integers give i64.
DType InferDType(const OpLowering& op, const Floats& numbers) {
  const bool are_integers =
      std::ranges::all_of(numbers, [](double x) { return std::isfinite(x) && x == std::trunc(x); });
  return GetDTypeAttribute(op, "dtype",
                           GetRequestedDType(op, are_integers ? DType::kI64 : DType::kF32));
}

LoweringResult LowerArange(OpLowering& op) {
  const Floats numbers = {op.GetFloat("start"), op.GetFloat("end"), op.GetFloat("step")};
  return MakeRange(op, numbers[0], numbers[1], numbers[2], InferDType(op, numbers));
}

LoweringResult LowerFull(OpLowering& op) {
  const double number = op.GetFloat("fill_value");
  return MakeUniformValue(op, number, InferDType(op, {number}), op.GetIntList("size"));
}

LoweringResult LowerFilledLike(OpLowering& op, double number) {
  const Value& x = op.input(0);
  return MakeUniformValue(op, number, GetDTypeAttribute(op, "dtype", x.dtype), x.shape);
}

// Converts inputs[1] to the dtype and shape of inputs[0].
LoweringResult LowerCopy(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value y, Cast(op, op.input(1), op.input(0).dtype));
  return BroadcastExactly(op, y, op.input(0).shape);
}

LoweringResult LowerFill(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(ReadTensorOrScalar(op, 1, "value").status());
  return op.HasAttribute("value") ? LowerFilledLike(op, op.GetFloat("value")) : LowerCopy(op);
}

LoweringResult LowerSize(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("dim", op.input(0).rank()));
  return MakeScalar(op, static_cast<double>(op.input(0).shape[axis]), DType::kI64);
}

}  // namespace

OpTable MakeTorchFactoryOps() {
  const std::vector<std::string> input = {"input"};
  const AttributeDefs options = MakeTensorOptions();
  const AttributeDef size = {"size", kInts, kRequired};
  const AttributeDef fill_value = {"fill_value", kFloat, kRequired};
  const AttributeDef non_blocking = {"non_blocking", kIgnored};
  OpTable table = {
      {"arange",
       {},
       AttributeDefs{{"start", kFloat, 0}, {"end", kFloat, kRequired}, {"step", kFloat, 1}} +
           options,
       LowerArange},
      {"aten.full", {}, AttributeDefs{size, fill_value} + options, LowerFull},
      {"aten.scalar_tensor",
       {},
       AttributeDefs{{"s", kFloat, kRequired}} + options,
       [](OpLowering& op) {
         return MakeUniformValue(op, op.GetFloat("s"), GetDTypeAttribute(op, "dtype", DType::kF32),
                                 {});
       }},
      WithComplexInputs(
          {"to", input,
           options + AttributeDefs{non_blocking, {"copy", kIgnored}, {"dim_order", kIgnored}},
           [](OpLowering& op) {
             return Cast(op, op.input(0), GetDTypeAttribute(op, "dtype", op.input(0).dtype));
           }}),
      {"_local_scalar_dense",
       input,
       {},
       [](OpLowering& op) { return Reshape(op, op.input(0), {}); }},
  };
  OpTable from_shape = {
      {"full_like", input, AttributeDefs{fill_value} + options,
       [](OpLowering& op) { return LowerFilledLike(op, op.GetFloat("fill_value")); }},
      {"zeros_like", input, options, std::bind_back(LowerFilledLike, 0)},
      {"ones_like", input, options, std::bind_back(LowerFilledLike, 1)},
      {"fill", {"input", "value?"}, {{"value", kFloat}}, LowerFill},
      {"copy", {"input", "src"}, {non_blocking}, LowerCopy},
      {"sym_size", input, {{"dim", kAxis, kRequired}}, LowerSize},
      {"sym_numel",
       input,
       {},
       [](OpLowering& op) -> LoweringResult {
         return MakeScalar(op, static_cast<double>(op.input(0).size()), DType::kI64);
       }},
  };
  for (OpDef& row : from_shape) table.push_back(WithShapeOnlyInputs({0}, std::move(row)));
  return table;
}

}  // namespace verifyop::core
