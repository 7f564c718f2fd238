// Core ML's MIL: generated tensors, and the state of a model.

#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/indexing.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// MIL takes the result's dtype from a scalar constant. An attribute has no dtype, so
// `output_dtype` or else the device's output supplies it.
DType GetOutputDType(const OpLowering& op) {
  const std::optional<DType> dtype =
      op.IsOutputRequested(0) ? op.context().output_dtypes[0] : std::nullopt;
  return GetDTypeAttribute(
      op, "output_dtype",
      dtype && !IsComplex(*dtype) && !IsMiniFloat(*dtype) ? *dtype : DType::kF32);
}

absl::StatusOr<Value> ReadScalar(OpLowering& op, std::string_view name, DType dtype) {
  const double value = op.GetFloat(name);
  const IntegerRange range = GetIntegerRange(dtype);
  if (!IsFloat(dtype) &&
      !(value == std::trunc(value) && value >= range.lowest && value <= range.highest))
    return op.InvalidAttributeError(
        name, absl::StrCat("the output's dtype, ", Name(dtype), ", cannot hold it"));
  return MakeScalar(op, value, dtype);
}

absl::StatusOr<Value> FillShape(OpLowering& op, const Shape& shape) {
  ABSL_ASSIGN_OR_RETURN(const Value value, ReadScalar(op, "value", GetOutputDType(op)));
  return BroadcastScalar(op, value, shape);
}

LoweringResult LowerRange(OpLowering& op) {
  const DType dtype = GetOutputDType(op);
  ABSL_RETURN_IF_ERROR(ReadScalar(op, "start", dtype).status());
  ABSL_RETURN_IF_ERROR(ReadScalar(op, "step", dtype).status());
  return MakeRange(op, op.GetFloat("start"), op.GetFloat("end"), op.GetFloat("step"), dtype);
}

LoweringResult LowerOneHot(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t depth, op.GetSize("one_hot_vector_size", 0));
  ABSL_ASSIGN_OR_RETURN(const Value on_value, ReadScalar(op, "on_value", GetOutputDType(op)));
  ABSL_ASSIGN_OR_RETURN(const Value off_value, ReadScalar(op, "off_value", on_value.dtype));
  return OneHot(op, op.input(0), depth, op.GetInt("axis"), on_value, off_value);
}

// A state is passed as the tensor that it holds. The result is what it holds after the write.
LoweringResult LowerWriteState(OpLowering& op) {
  if (op.input(0).shape != op.input(1).shape || op.input(0).dtype != op.input(1).dtype)
    return InvalidArgumentError(op.DescribeInput(1), " must have the shape and dtype of ",
                                op.DescribeInput(0));
  return op.input(1);
}

}  // namespace

OpTable MakeCoreMlConstantStateOps() {
  const AttributeDef value = {"value", kFloat, 0};
  const AttributeDef dtype = {"output_dtype", kString, Attribute(), GetDTypeChoices()};
  OpTable table = {
      {"fill",
       {},
       {{"shape", kInts, kRequired}, value, dtype},
       [](OpLowering& op) { return FillShape(op, op.GetIntList("shape")); }},
      WithShapeOnlyInputs({0}, {"fill_like",
                                {"ref_tensor"},
                                {value, dtype},
                                [](OpLowering& op) { return FillShape(op, op.input(0).shape); }}),
      {"range_1d",
       {},
       {{"end", kFloat, kRequired},
        {"start", kFloat, kRequired},
        {"step", kFloat, kRequired},
        dtype},
       LowerRange},
      {"one_hot",
       {"indices"},
       {{"one_hot_vector_size", kInt, kRequired},
        {"axis", kAxis, -1},
        {"on_value", kFloat, 1},
        {"off_value", kFloat, 0},
        dtype},
       LowerOneHot},
      {"read_state", {"input"}, {}, [](OpLowering& op) -> LoweringResult { return op.input(0); }},
      WithShapeOnlyInputs({0}, {"write_state", {"input", "data"}, {}, LowerWriteState}),
      WithShapeOnlyInputs({0}, {"coreml_update_state", {"state", "value"}, {}, LowerWriteState}),
  };
  return WithAttributes(std::move(table), {{"name", kIgnored}});
}

}  // namespace verifyop::core
