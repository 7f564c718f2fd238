// TFLite builtins without a sliding window that TensorFlow lacks or defines differently.

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/formulas.h"
#include "server/dialects/steps/implicit_rounding.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/norms.h"
#include "server/dialects/steps/quantize.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/tflite/builtins.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

LoweringResult LowerSoftmax(OpLowering& op) {
  const double beta = op.GetFloat("beta");
  if (std::abs(beta) > kF32.max) return op.InvalidAttributeError("beta", "it must fit f32");
  ABSL_ASSIGN_OR_RETURN(const Value x,
                        beta == 1 ? op.input(0) : Apply(op, {kAffine, beta}, {op.input(0)}));
  return SoftmaxOver(op, x, {-1});
}

LoweringResult LowerLrn(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t radius, op.GetSize("radius", 0));
  return LocalResponseNormParams::FromRadius(radius, op.GetFloat("alpha"), op.GetFloat("beta"),
                                             op.GetFloat("bias"))
      .Lower(op, op.input(0), -1);
}

// TFLite's kernel uses the output tensor's dtype, and the converter often omits `out_data_type`.
LoweringResult LowerCast(OpLowering& op) {
  const std::optional<DType> output_dtype =
      op.IsOutputRequested(0) ? op.context().output_dtypes[0] : std::nullopt;
  if (!output_dtype && !op.HasAttribute("out_data_type"))
    return InvalidArgumentError("attributes.out_data_type is required");
  return Cast(op, op.input(0),
              GetDTypeAttribute(op, "out_data_type", output_dtype.value_or(DType::kF32)));
}

LoweringResult LowerReshape(OpLowering& op) {
  const bool from_option = !op.input(1).present() && op.HasAttribute("new_shape");
  ABSL_ASSIGN_OR_RETURN(const Ints shape,
                        from_option ? op.GetIntList("new_shape") : op.ReadInputInts(1));
  return ReshapeWithInferredDim(op, op.input(0), shape);
}

LoweringResult LowerConcatenation(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", op.input(0).rank()));
  return ConcatAlong(op, op.context().inputs, axis);
}

// Kernels differ in how they round ties.
LoweringResult LowerQuantize(OpLowering& op) {
  if (!op.IsOutputRequested(0) || !op.context().output_quantization[0].present())
    return InvalidArgumentError("output 0 needs its quantization, in actual or intermediates");
  ABSL_ASSIGN_OR_RETURN(Value x, DequantizeInput(op, 0));
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  ABSL_ASSIGN_OR_RETURN(x, AllowRoundingTo(op, x, kF32));
  return QuantizeOutput(op, x, 0, DType::kI8, IsFloat(op.input(0).dtype) ? kQuantize : kRequantize);
}

// Kernels may compute scale * x - scale * zero_point, and round both products.
LoweringResult LowerDequantize(OpLowering& op) {
  ABSL_RETURN_IF_ERROR(RequireFloat(op.input(0)));
  const Quantization& quantization = op.context().input_quantization[0];
  double offset = 0;
  for (size_t i = 0; i < std::min(quantization.zero_points.size(), quantization.scales.size()); ++i)
    offset = std::max(offset, std::abs(quantization.scales[i] *
                                       static_cast<double>(quantization.zero_points[i])));
  ABSL_ASSIGN_OR_RETURN(const Value y, Cast(op, op.input(0), DType::kF32));
  return offset > 0 ? AllowAbsoluteError(op, y, 4 * kF32.roundoff * offset) : y;
}

}  // namespace

OpTable MakeTfLiteSpecificOps() {
  const std::vector<std::string> input = {"input"};
  const OpTable computing_ops = {
      MakeElementwiseOp("RELU_N1_TO_1", input, {kClamp, -1, 1}),
      MakeElementwiseOp("RELU_0_TO_1", input, {kClamp, 0, 1}),
      MakeElementwiseOp("LEAKY_RELU", input, kLeakyRelu, {{"alpha", kFloat, kRequired}}),
      MakeElementwiseOp("HARD_SWISH", input, kHardSwish),
      MakeElementwiseOp("PRELU", {"input", "alpha"}, kPRelu),
      {"SOFTMAX", input, {{"beta", kFloat, kRequired}}, LowerSoftmax},
      WithFusedActivation(
          {"L2_NORMALIZATION",
           input,
           {},
           [](OpLowering& op) { return L2Normalize(op, op.input(0), {-1}, 1e-12); }}),
      {"LOCAL_RESPONSE_NORMALIZATION",
       input,
       {{"radius", kInt, 0}, {"bias", kFloat, 0}, {"alpha", kFloat, 0}, {"beta", kFloat, 0}},
       LowerLrn},
      WithRole(OpRole::kDequantize, {"DEQUANTIZE", input, {}, LowerDequantize}),
  };
  const OpTable selecting_ops = {
      {"RESHAPE", {"input", "shape?"}, {{"new_shape", kInts}}, LowerReshape},
      WithFusedActivation(
          {"CONCATENATION", {"values..."}, {{"axis", kAxis, 0}}, LowerConcatenation}),
      {"EMBEDDING_LOOKUP",
       {"lookup", "value"},
       {},
       [](OpLowering& op) {
         return GatherAlong(op, op.input(1), op.input(0), 0, 0, /*wraps_negative=*/false);
       }},
  };
  const OpTable conversion_ops = {
      {"CAST",
       input,
       {{"in_data_type", kIgnored}, {"out_data_type", kString, Attribute(), GetDTypeChoices()}},
       LowerCast},
      {.name = "QUANTIZE",
       .inputs = input,
       .lower = LowerQuantize,
       .supports_quantization = true,
       .role = OpRole::kQuantize},
  };
  return WithQuantizationSupport(computing_ops) +
         WithQuantizationSupport(selecting_ops, OutputValueKind::kSelected) + conversion_ops;
}

}  // namespace verifyop::core
