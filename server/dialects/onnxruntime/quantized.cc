// ONNX Runtime: quantizers, and operators on 8-bit tensors.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/onnxruntime/shared.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/quantize.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core::onnxruntime {
namespace {

using enum AttributeType;

// Dequantizes input `index`, whose scale and zero point are the next two inputs.
absl::StatusOr<Value> DequantizeTriple(OpLowering& op, size_t index, int64_t axis = -1) {
  return DequantizeAlong(op, op.input(index), op.input(index + 1), op.input(index + 2), axis);
}

// Quantizes `y` by the scale at input `index` and the zero point after it, or else to `dtype`.
absl::StatusOr<Value> RequantizeByInputs(OpLowering& op, const Value& y, size_t index,
                                         DType dtype) {
  AffineQuantization affine;
  ABSL_ASSIGN_OR_RETURN(affine.scale, Reshape(op, op.input(index), {}));
  ABSL_ASSIGN_OR_RETURN(affine.zero_point, Reshape(op, op.input(index + 1), {}));
  return Quantize(op, y, affine, affine.zero_point.present() ? affine.zero_point.dtype : dtype,
                  ElementwiseFunction::kRequantize);
}

// Applies the standard operator `name` to `inputs`, the first of which may be channels-last.
absl::StatusOr<Value> AddSpatialOp(OpLowering& op, std::string_view name, std::vector<Value> inputs,
                                   bool channels_last) {
  if (!channels_last) return AddStandardOp(op, name, std::move(inputs));
  if (inputs[0].rank() < 3)
    return InvalidArgumentError(op.DescribeInput(0), " must be [N, spatial..., C]");
  ABSL_ASSIGN_OR_RETURN(inputs[0], ToChannelsFirst(op, inputs[0]));
  ABSL_ASSIGN_OR_RETURN(const Value y, AddStandardOp(op, name, std::move(inputs)));
  return ToChannelsLast(op, y);
}

OpDef MakeQuantizedKernel(std::string name, std::vector<std::string> inputs,
                          AttributeDefs attributes,
                          std::function<LoweringResult(OpLowering&)> lower) {
  return WithRole(OpRole::kQuantizedKernel,
                  {std::move(name), std::move(inputs), std::move(attributes), std::move(lower)});
}

// Builds the row of QLinear`name`, which applies the standard operator `name` to dequantized
// operands. Each of `inputs` is a triple of tensor, scale and zero point, except the last two.
OpDef MakeQLinearOp(const std::string& name, const std::vector<std::string>& inputs,
                    AttributeDefs attributes = {}) {
  const size_t output_scale_index = inputs.size() - 2;
  const auto lower = [=](OpLowering& op) -> LoweringResult {
    std::vector<Value> operands;
    for (size_t index = 0; index < output_scale_index; index += 3) {
      ABSL_ASSIGN_OR_RETURN(operands.emplace_back(), DequantizeTriple(op, index));
    }
    const bool channels_last = op.HasAttribute("channels_last") && op.GetFlag("channels_last");
    ABSL_ASSIGN_OR_RETURN(const Value y, AddSpatialOp(op, name, operands, channels_last));
    return RequantizeByInputs(op, y, output_scale_index, op.input(0).dtype);
  };
  return MakeQuantizedKernel("QLinear" + name, inputs, std::move(attributes), lower);
}

LoweringResult LowerQLinearSoftmax(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(Value y, DequantizeTriple(op, 0));
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", y.rank()));
  ABSL_ASSIGN_OR_RETURN(
      y, SoftmaxOver(op, y, op.GetInt("opset") < 13 ? MakeAxisRange(axis, y.rank()) : Ints{axis}));
  return RequantizeByInputs(op, y, 3, op.input(0).dtype);
}

LoweringResult LowerQLinearConcat(OpLowering& op) {
  const size_t input_count = op.context().inputs.size();
  if (input_count % 3 != 2)
    return InvalidArgumentError("inputs has ", input_count,
                                " tensors, but must have 2, and 3 more for each operand");
  std::vector<Value> operands;
  for (size_t index = 2; index < input_count; index += 3) {
    ABSL_ASSIGN_OR_RETURN(operands.emplace_back(), DequantizeTriple(op, index));
  }
  ABSL_ASSIGN_OR_RETURN(const Value y, AddStandardOp(op, "Concat", operands));
  return RequantizeByInputs(op, y, 0, op.input(2).dtype);
}

LoweringResult LowerQLinearWhere(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value x, DequantizeTriple(op, 1));
  ABSL_ASSIGN_OR_RETURN(const Value y, DequantizeTriple(op, 4));
  ABSL_ASSIGN_OR_RETURN(const Value z, AddStandardOp(op, "Where", {op.input(0), x, y}));
  return RequantizeByInputs(op, z, 7, op.input(1).dtype);
}

// Computes alpha * (A B + C), where C has the scale of the integer product.
LoweringResult LowerQGemm(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value a, DequantizeTriple(op, 0));
  ABSL_ASSIGN_OR_RETURN(const Value b, DequantizeTriple(op, 3, op.GetFlag("transB") ? 0 : 1));
  Value c = op.input(6);
  if (c.present()) {
    ABSL_ASSIGN_OR_RETURN(const Value scale,
                          Apply(op, ElementwiseFunction::kMul, {op.input(1), op.input(4)}));
    ABSL_ASSIGN_OR_RETURN(c, Dequantize(op, c, {scale}));
  }
  ABSL_ASSIGN_OR_RETURN(const Value y, AddStandardOp(op, "Gemm", {a, b, c},
                                                     Attributes{{"alpha", op.GetFloat("alpha")},
                                                                {"beta", op.GetFloat("alpha")},
                                                                {"transA", op.GetFlag("transA")},
                                                                {"transB", op.GetFlag("transB")}}));
  return op.input(7).present() ? RequantizeByInputs(op, y, 7, op.input(0).dtype) : y;
}

LoweringResult LowerMatMulIntegerToFloat(OpLowering& op) {
  MatMulBuilder product = {.bias = op.input(6)};
  ABSL_ASSIGN_OR_RETURN(product.x, DequantizeAlong(op, op.input(0), op.input(2), op.input(4)));
  ABSL_ASSIGN_OR_RETURN(product.w, DequantizeAlong(op, op.input(1), op.input(3), op.input(5)));
  return product.Lower(op);
}

LoweringResult LowerDynamicQuantizeMatMul(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> a,
                        op.AddOp("DynamicQuantizeLinear", {op.input(0)}));
  MatMulBuilder product = {.bias = op.input(4)};
  ABSL_ASSIGN_OR_RETURN(product.x, DequantizeAlong(op, a[0], a[1], a[2]));
  ABSL_ASSIGN_OR_RETURN(product.w, DequantizeTriple(op, 1));
  return product.Lower(op);
}

// Builds the row of an operator that differs from the standard one only in the dtypes it accepts.
OpDef MakeQuantizerOp(const std::string& name, OpRole role, std::vector<std::string> inputs) {
  const auto lower = [name](OpLowering& op) -> LoweringResult {
    return AddStandardOp(op, name, op.context().inputs);
  };
  return WithRole(role, {name, std::move(inputs), {{"axis", kAxis, 1}}, lower});
}

}  // namespace

OpTable MakeQuantizedOps() {
  const std::vector<std::string> unary = {"X", "x_scale", "x_zero_point?", "y_scale",
                                          "y_zero_point?"};
  const std::vector<std::string> binary = {
      "A", "A_scale", "A_zero_point?", "B", "B_scale", "B_zero_point?", "C_scale", "C_zero_point?"};
  const AttributeDefs channels_last = {{"channels_last", kFlag, false}};
  const AttributeDefs pool = {onnx::MakeAutoPadAttribute(),
                              {"ceil_mode", kFlag, false},
                              {"kernel_shape", kInts, kRequired},
                              {"pads", kInts, 0},
                              {"strides", kInts, 1}};
  const auto lower_conv = [](OpLowering& op) -> LoweringResult {
    return AddSpatialOp(op, "QLinearConv", op.context().inputs, op.GetFlag("channels_last"));
  };
  const auto lower_max_pool = [](OpLowering& op) -> LoweringResult {
    return AddSpatialOp(op, "MaxPool", op.context().inputs, /*channels_last=*/true);
  };
  return {
      MakeQuantizerOp("QuantizeLinear", OpRole::kQuantize, {"x", "y_scale", "y_zero_point?"}),
      MakeQuantizerOp("DequantizeLinear", OpRole::kDequantize, {"x", "x_scale", "x_zero_point?"}),
      MakeQLinearOp("Add", binary),
      MakeQLinearOp("Mul", binary),
      MakeQLinearOp("Sigmoid", unary),
      MakeQLinearOp("LeakyRelu", unary, {{"alpha", kFloat, double{0.01F}}}),
      MakeQLinearOp("GlobalAveragePool", unary, channels_last),
      MakeQLinearOp("AveragePool", unary,
                    pool + channels_last + AttributeDefs{{"count_include_pad", kFlag, false}}),
      MakeQuantizedKernel("QLinearSoftmax", unary,
                          {{"axis", kAxis, -1}, {"opset", kInt, kRequired}}, LowerQLinearSoftmax),
      MakeQuantizedKernel("QLinearConcat", {"Y_scale", "Y_zero_point", "inputs..."},
                          {{"axis", kAxis, kRequired}}, LowerQLinearConcat),
      MakeQuantizedKernel("QLinearWhere",
                          {"condition", "X", "x_scale", "x_zero_point", "Y", "y_scale",
                           "y_zero_point", "z_scale", "z_zero_point"},
                          {}, LowerQLinearWhere),
      MakeQuantizedKernel("QLinearConv",
                          {"x", "x_scale", "x_zero_point", "w", "w_scale", "w_zero_point",
                           "y_scale", "y_zero_point", "B?"},
                          onnx::MakeConvAttributes() + channels_last, lower_conv),
      MakeQuantizedKernel(
          "QGemm",
          {"A", "a_scale", "a_zero_point", "B", "b_scale", "b_zero_point", "C?", "y_scale?",
           "y_zero_point?"},
          {{"alpha", kFloat, 1.0}, {"transA", kFlag, false}, {"transB", kFlag, false}}, LowerQGemm),
      MakeQuantizedKernel("DynamicQuantizeMatMul", {"A", "B", "b_scale", "b_zero_point?", "bias?"},
                          {}, LowerDynamicQuantizeMatMul),
      {"MatMulIntegerToFloat",
       {"A", "B", "a_scale", "b_scale", "a_zero_point?", "b_zero_point?", "bias?"},
       {},
       LowerMatMulIntegerToFloat},
      {"NhwcMaxPool", {"x"}, pool + AttributeDefs{{"dilations", kInts, 1}}, lower_max_pool},
  };
}

}  // namespace verifyop::core::onnxruntime
