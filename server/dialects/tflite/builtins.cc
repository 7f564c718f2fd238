#include "server/dialects/tflite/builtins.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/quantize.h"
#include "server/dialects/tflite/fixed_point.h"

namespace verifyop::core {
namespace {

using enum ElementwiseFunction;

constexpr std::string_view kFusedActivationOption = "fused_activation_function";

bool HasSameQuantization(const LoweringContext& context, const Quantization& output) {
  return std::ranges::all_of(context.input_quantization, [&](const Quantization& input) {
    return !input.present() ||
           (input.scales == output.scales && input.zero_points == output.zero_points);
  });
}

absl::StatusOr<Value> QuantizeOutputIfNeeded(OpLowering& op, const Value& y, size_t index,
                                             OutputValueKind value_kind) {
  if (!op.IsOutputRequested(index) || !IsFloat(y.dtype)) return y;
  const LoweringContext& context = op.context();
  const Quantization& quantization = context.output_quantization[index];
  if (!quantization.present() && !IsFloat(context.output_dtypes[index].value_or(y.dtype)))
    return InvalidArgumentError("output ", index,
                                " has an integer dtype, and needs its quantization");
  const auto quantized = std::ranges::find_if(context.input_quantization, &Quantization::present);
  const DType dtype = quantized == context.input_quantization.end()
                          ? DType::kI8
                          : op.input(quantized - context.input_quantization.begin()).dtype;
  const bool exact =
      value_kind == OutputValueKind::kSelected && HasSameQuantization(context, quantization);
  return QuantizeOutput(op, y, index, dtype, exact ? kQuantize : kRequantize);
}

LoweringResult LowerDequantized(OpLowering& op, std::string_view builtin,
                                const std::function<LoweringResult(OpLowering&)>& lower,
                                OutputValueKind value_kind) {
  LoweringContext dequantized_context = op.context();
  const bool quantized =
      std::ranges::any_of(dequantized_context.input_quantization, &Quantization::present);
  if (!quantized &&
      std::ranges::none_of(dequantized_context.output_quantization, &Quantization::present))
    return lower(op);
  for (size_t i = 0; i < dequantized_context.inputs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(dequantized_context.inputs[i], DequantizeInput(op, i));
    // Integers of 32 bits or more are indices and sizes, which need no quantization.
    const DType dtype = dequantized_context.inputs[i].dtype;
    if (!IsFloat(dtype) && dtype != DType::kBool && SizeOf(dtype) < 4)
      return InvalidArgumentError(op.DescribeInput(i), " is ", Name(dtype),
                                  ", and needs its quantization");
  }
  OpLowering dequantized_op = op.WithContext(dequantized_context);
  ABSL_ASSIGN_OR_RETURN(OpOutputs outputs, lower(dequantized_op));
  ABSL_ASSIGN_OR_RETURN(
      outputs.values[0],
      AllowFixedPointError(op, builtin, dequantized_op.input(0), outputs.values[0]));
  for (size_t i = 0; i < outputs.values.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(outputs.values[i],
                          QuantizeOutputIfNeeded(op, outputs.values[i], i, value_kind));
  }
  return outputs;
}

}  // namespace

AttributeDef MakeFusedActivationOption() {
  return {std::string(kFusedActivationOption),
          AttributeType::kString,
          "NONE",
          {"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH"}};
}

absl::StatusOr<Value> ApplyFusedActivation(OpLowering& op, const Value& y) {
  if (op.AttributeEquals(kFusedActivationOption, "RELU")) return Apply(op, kRelu, {y});
  if (op.AttributeEquals(kFusedActivationOption, "RELU_N1_TO_1"))
    return Apply(op, {kClamp, -1, 1}, {y});
  if (op.AttributeEquals(kFusedActivationOption, "RELU6")) return Apply(op, {kClamp, 0, 6}, {y});
  if (op.AttributeEquals(kFusedActivationOption, "TANH")) return Apply(op, kTanh, {y});
  return y;
}

OpDef WithFusedActivation(OpDef op_def) {
  op_def.attributes.push_back(MakeFusedActivationOption());
  op_def.lower = [lower = std::move(op_def.lower)](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(const OpOutputs outputs, lower(op));
    return ApplyFusedActivation(op, outputs.values[0]);
  };
  return op_def;
}

OpTable WithQuantizationSupport(OpTable table, OutputValueKind value_kind) {
  for (OpDef& op_def : table) {
    op_def.supports_quantization = true;
    op_def.lower = [name = op_def.name, lower = std::move(op_def.lower), value_kind](
                       OpLowering& op) { return LowerDequantized(op, name, lower, value_kind); };
  }
  return table;
}

}  // namespace verifyop::core
