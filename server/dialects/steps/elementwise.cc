#include "server/dialects/steps/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/broadcast.h"
#include "engines/ops/map.h"
#include "server/dialects/steps/complex.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum ElementwiseFunction;

DType GetWiderDType(std::optional<DType> a, DType b) {
  const auto width = [](DType dtype) {
    return std::tuple(IsFloat(dtype), IsMiniFloat(dtype),
                      dtype == DType::kBool ? 0 : GetBitWidth(dtype));
  };
  return a && width(*a) >= width(b) ? *a : b;
}

absl::StatusOr<Value> ApplyToInputs(OpLowering& op, const ElementwiseFormula& formula) {
  const std::vector<Value>& inputs = op.context().inputs;
  return Apply(op, formula, {inputs.begin(), inputs.end()});
}

}  // namespace

absl::StatusOr<Value> Apply(OpLowering& op, const ElementwiseFormula& formula,
                            const std::vector<ElementwiseOperand>& operands,
                            std::optional<DType> dtype) {
  MapParams params = {formula.function, formula.alpha, formula.beta};
  std::vector<Value> inputs;
  std::optional<DType> widest;
  for (const ElementwiseOperand& operand : operands) {
    if (const auto* number = std::get_if<double>(&operand.source)) {
      const bool is_int32 = std::abs(*number) < 0x1p31 && *number == std::trunc(*number);
      inputs.push_back(
          op.AddConstant(Tensor::FromValues(is_int32 ? DType::kI32 : DType::kF64, {}, {*number})));
    } else {
      ABSL_ASSIGN_OR_RETURN(inputs.emplace_back(), std::get<absl::StatusOr<Value>>(operand.source));
      if (!inputs.back().present()) return InvalidArgumentError("an operand is missing");
      widest = GetWiderDType(widest, inputs.back().dtype);
    }
    params.operands.push_back({inputs.back().shape, inputs.back().dtype});
  }
  const DType result =
      dtype.value_or(IsPredicate(formula.function) ? DType::kBool : widest.value_or(DType::kF32));
  if (IsMiniFloat(result) && formula.function != kCast) {
    ABSL_ASSIGN_OR_RETURN(const Value unrounded, Apply(op, formula, operands, DType::kF32));
    return Cast(op, unrounded, result);
  }
  params.dtype = result;
  params.nan_rule = op.nan_rule();
  return op.AddStep(Map::Create(std::move(params)), inputs, result);
}

absl::StatusOr<Value> FoldElementwise(OpLowering& op, ElementwiseFunction function,
                                      const std::vector<Value>& values) {
  absl::StatusOr<Value> result = values[0];
  for (size_t i = 1; i < values.size(); ++i) result = Apply(op, function, {result, values[i]});
  return result;
}

absl::StatusOr<Value> Cast(OpLowering& op, const Value& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (IsComplex(x.dtype) || IsComplex(dtype)) return CastComplex(op, x, dtype);
  return Apply(op, kCast, {x}, dtype);
}

absl::StatusOr<Value> CastWithRounding(OpLowering& op, const Value& x, DType dtype,
                                       MiniFloatRounding rounding) {
  if (!IsMiniFloat(dtype)) return Cast(op, x, dtype);
  return op.AddStep(
      Map::Create(
          {.operands = {{x.shape, x.dtype}}, .dtype = dtype, .mini_float_rounding = rounding}),
      {x}, dtype);
}

absl::StatusOr<Value> WrapIntegerOverflow(OpLowering& op, const Value& y) {
  return IsFloat(y.dtype) ? y : Apply(op, kCast, {y});
}

absl::StatusOr<Value> ScaleAndShift(OpLowering& op, const Value& x, const Value& scale,
                                    const Value& bias) {
  for (const Value* parameter : {&scale, &bias}) {
    if (BroadcastShapes(x.shape, parameter->shape).value_or(Shape{-1}) != x.shape) {
      return InvalidArgumentError("a scale or bias of shape ", ToString(parameter->shape),
                                  " does not broadcast to ", ToString(x.shape));
    }
  }
  if (scale.present() && bias.present()) return Apply(op, kMulAdd, {x, scale, bias}, x.dtype);
  if (scale.present()) return Apply(op, kMul, {x, scale}, x.dtype);
  return bias.present() ? Apply(op, kAdd, {x, bias}, x.dtype) : x;
}

absl::StatusOr<Value> AlignToAxis(OpLowering& op, const Value& vector, const Value& x,
                                  int64_t axis) {
  if (!vector.present() || vector.size() == 1) return Reshape(op, vector, {});
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes({axis}, x.rank()));
  if (vector.shape != Shape{x.shape[axes[0]]}) {
    return InvalidArgumentError("a tensor of shape ", ToString(vector.shape),
                                " must have one value for each index of axis ", axis, " of ",
                                ToString(x.shape));
  }
  return Reshape(op, vector, Concat(vector.shape, Ints(x.rank() - axes[0] - 1, 1)));
}

absl::Status RequireFloat(const Value& x) {
  if (IsFloat(x.dtype)) return absl::OkStatus();
  return InvalidArgumentError("a tensor of shape ", ToString(x.shape), " is ", Name(x.dtype),
                              ", but must have a float dtype");
}

OpDef MakeElementwiseOp(std::string name, std::vector<std::string> inputs,
                        const ElementwiseFormula& formula, int since_opset) {
  return {std::move(name),
          std::move(inputs),
          {},
          [formula](OpLowering& op) -> LoweringResult { return ApplyToInputs(op, formula); },
          since_opset};
}

OpDef MakeElementwiseOp(std::string name, std::vector<std::string> inputs,
                        ElementwiseFunction function, const AttributeDefs& parameters,
                        int since_opset) {
  OpDef row = MakeElementwiseOp(std::move(name), std::move(inputs), function, since_opset);
  row.attributes = parameters;
  row.lower = [function, parameters](OpLowering& op) -> LoweringResult {
    const auto get_parameter = [&](size_t i) {
      const bool is_parameter =
          i < parameters.size() && parameters[i].type == AttributeType::kFloat;
      return is_parameter ? op.GetFloat(parameters[i].name) : 0;
    };
    return ApplyToInputs(op, {function, get_parameter(0), get_parameter(1)});
  };
  return row;
}

}  // namespace verifyop::core
