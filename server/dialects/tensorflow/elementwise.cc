// TensorFlow's elementwise operators, activations and fake quantization.

#include "server/dialects/steps/elementwise.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/bit_cast.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/formulas.h"
#include "server/dialects/tensorflow/graph.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// A rank-1 condition selects whole slices along the first axis.
LoweringResult LowerSelect(OpLowering& op) {
  const Value& x = op.input(1);
  const bool selects_along_first_axis = op.input(0).rank() == 1 && x.rank() > 1;
  return Apply(
      op, kSelect,
      {selects_along_first_axis ? AlignToAxis(op, op.input(0), x, 0) : op.input(0), x, op.input(2)},
      x.dtype);
}

LoweringResult LowerBiasAdd(OpLowering& op) {
  const Value& x = op.input(0);
  return Apply(op, kAdd, {x, AlignToAxis(op, op.input(1), x, IsChannelsLast(op) ? -1 : 1)});
}

LoweringResult LowerCast(OpLowering& op) {
  if (op.GetFlag("Truncate"))
    return UnimplementedError("a cast that truncates floats is not supported");
  return Cast(op, op.input(0), GetDTypeAttribute(op, "DstT", {}));
}

// A narrower dtype adds a last axis, and a wider one consumes it. TFLite has no option for `type`,
// so the output tensor may give it.
LoweringResult LowerBitcast(OpLowering& op) {
  const Value& x = op.input(0);
  std::optional<DType> dtype =
      op.IsOutputRequested(0) ? op.context().output_dtypes[0] : std::nullopt;
  if (op.HasAttribute("type")) dtype = GetDTypeAttribute(op, "type", {});
  if (!dtype) return InvalidArgumentError("attributes.type is required");
  Shape shape = x.shape;
  if (SizeOf(*dtype) < SizeOf(x.dtype)) shape.push_back(SizeOf(x.dtype) / SizeOf(*dtype));
  if (SizeOf(*dtype) > SizeOf(x.dtype) && !shape.empty()) shape.pop_back();
  return ReinterpretAs(op, x, *dtype, shape);
}

// The count is clamped to the bit width.
LoweringResult LowerRightShift(OpLowering& op) {
  const double max_count = GetBitWidth(op.input(0).dtype) - 1;
  return Apply(op, kShiftRight, {op.input(0), Apply(op, {kClamp, 0, max_count}, {op.input(1)})});
}

// Each [min, max] range is nudged so that zero is exactly representable. TensorFlow computes the
// nudged range in f32.
LoweringResult FakeQuantize(OpLowering& op, const Floats& mins, const Floats& maxes) {
  const int64_t bits = op.GetInt("num_bits");
  if (bits < 2 || bits > 16) return op.InvalidAttributeError("num_bits", "it must be from 2 to 16");
  const double quant_min = op.GetFlag("narrow_range") ? 1 : 0;
  const double quant_max = std::exp2(bits) - 1;
  Floats scales;
  Floats zero_points;
  for (size_t i = 0; i < mins.size(); ++i) {
    if (mins.size() != maxes.size() || !(mins[i] < maxes[i]) || !std::isfinite(maxes[i] - mins[i]))
      return InvalidArgumentError(
          "min and max must have the same length and be finite with min < max; got min ",
          ToString(Attribute(mins)), " and max ", ToString(Attribute(maxes)));
    const double range_min = kF32.Round(mins[i]);
    scales.push_back(
        kF32.Round(kF32.Round(kF32.Round(maxes[i]) - range_min) / (quant_max - quant_min)));
    const double zero_point = kF32.Round(quant_min - kF32.Round(range_min / scales.back()));
    zero_points.push_back(std::round(std::clamp(zero_point, quant_min, quant_max)));
  }
  const Value& x = op.input(0);
  const auto make_per_channel = [&](const Floats& values) {
    return AlignToAxis(
        op, op.AddConstant(Tensor::FromValues(DType::kF32, {std::ssize(values)}, values)), x, -1);
  };
  ABSL_ASSIGN_OR_RETURN(const Value scale, make_per_channel(scales));
  ABSL_ASSIGN_OR_RETURN(const Value zero_point, make_per_channel(zero_points));
  const absl::StatusOr<Value> quantized =
      Apply(op, {kQuantizeAway, quant_min, quant_max},
            {Apply(op, kAdd, {Apply(op, kDiv, {x, scale}), zero_point}), 0.0});
  return Apply(op, kMulAdd,
               {quantized, scale, Apply(op, kMul, {Apply(op, kNeg, {zero_point}), scale})});
}

LoweringResult LowerFakeQuantWithVars(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Floats mins, op.ReadInputFloats(1));
  ABSL_ASSIGN_OR_RETURN(const Floats maxes, op.ReadInputFloats(2));
  return FakeQuantize(op, mins, maxes);
}

}  // namespace

OpTable MakeTensorFlowElementwiseOps() {
  const std::vector<std::string> features = {"features"};
  const std::vector<std::string> xy = {"x", "y"};
  const AttributeDefs quantization_attributes = {{"num_bits", kInt, 8},
                                                 {"narrow_range", kFlag, false}};
  OpTable table = {
      MakeElementwiseOp("Relu6", features, {kClamp, 0, 6}),
      MakeElementwiseOp("LeakyRelu", features, kLeakyRelu, {{"alpha", kFloat, 0.2}}),
      MakeElementwiseOp("Elu", features, {kElu, 1}),
      MakeElementwiseOp("Selu", features, kStandardSelu),
      MakeElementwiseOp("Log1p", {"x"}, {kLog, 1}),
      MakeElementwiseOp("silu", features, kSwish, {{"beta", kFloat, 1}}),
      MakeElementwiseOp("SelectV2", {"condition", "t", "e"}, kSelect),
      {"Select", {"condition", "x", "y"}, {}, LowerSelect},
      {"gelu",
       features,
       {{"approximate", kFlag, false}},
       [](OpLowering& op) {
         return Apply(op, op.GetFlag("approximate") ? kGeluTanh : kGelu, {op.input(0)});
       }},
      {"AddN",
       {"inputs..."},
       {},
       [](OpLowering& op) { return FoldElementwise(op, kAdd, op.context().inputs); }},
      {"Bitcast", {"input"}, {{"type", kString, Attribute(), GetDTypeChoices()}}, LowerBitcast},
      {"RightShift", xy, {}, LowerRightShift},
      {"BiasAdd", {"value", "bias"}, {MakeDataFormatAttribute()}, LowerBiasAdd},
      {"FloorDiv",
       xy,
       {},
       [](OpLowering& op) { return FloorDivide(op, op.input(0), op.input(1)); }},
      {"SquaredDifference",
       xy,
       {},
       [](OpLowering& op) {
         return Apply(op, kSquare, {Apply(op, kSub, {op.input(0), op.input(1)})});
       }},
      {"ClipByValue",
       {"t", "clip_value_min", "clip_value_max"},
       {},
       [](OpLowering& op) {
         return Apply(op, kMax, {Apply(op, kMin, {op.input(0), op.input(2)}), op.input(1)});
       }},
      {"Cast",
       {"x"},
       {{"DstT", kString, kRequired, GetDTypeChoices()}, {"Truncate", kFlag, false}},
       LowerCast},
      {"FakeQuantWithMinMaxArgs",
       {"inputs"},
       AttributeDefs{{"min", kFloat, -6}, {"max", kFloat, 6}} + quantization_attributes,
       [](OpLowering& op) { return FakeQuantize(op, {op.GetFloat("min")}, {op.GetFloat("max")}); }},
      {"FakeQuantWithMinMaxVars",
       {"inputs", "min", "max"},
       quantization_attributes,
       LowerFakeQuantWithVars},
      {"FakeQuantWithMinMaxVarsPerChannel",
       {"inputs", "min", "max"},
       quantization_attributes,
       LowerFakeQuantWithVars},
  };
  // clang-format off
  for (const auto& [name, function] : {std::pair
           {"Abs", kAbs}, {"Ceil", kCeil}, {"Cos", kCos}, {"Erf", kErf}, {"Exp", kExp},
           {"Floor", kFloor}, {"Log", kLog}, {"LogicalNot", kNot}, {"Neg", kNeg},
           {"Reciprocal", kReciprocal}, {"Relu", kRelu}, {"Rint", kRound}, {"Round", kRound},
           {"Rsqrt", kRsqrt}, {"Sigmoid", kSigmoid}, {"Sign", kSign}, {"Sin", kSin},
           {"Softplus", kSoftplus}, {"Softsign", kSoftsign}, {"Sqrt", kSqrt}, {"Square", kSquare},
           {"Tanh", kTanh}})
    table.push_back(MakeElementwiseOp(name, {"x"}, function));
  for (const auto& [name, function] : {std::pair
           {"Add", kAdd}, {"AddV2", kAdd}, {"Sub", kSub}, {"Mul", kMul}, {"Div", kDiv},
           {"RealDiv", kDiv}, {"DivNoNan", kDivOrZero}, {"FloorMod", kMod}, {"Mod", kFmod},
           {"Pow", kPow}, {"Minimum", kMin}, {"Maximum", kMax}, {"Less", kLess},
           {"LessEqual", kLessEqual}, {"Greater", kGreater}, {"GreaterEqual", kGreaterEqual},
           {"LogicalAnd", kAnd}, {"LogicalOr", kOr}, {"Atan2", kAtan2},
           {"BitwiseXor", kBitwiseXor}})
    table.push_back(MakeElementwiseOp(name, xy, function));
  // clang-format on
  const AttributeDefs shape_error_attribute = {{"incompatible_shape_error", kIgnored}};
  table.push_back(MakeElementwiseOp("Equal", xy, kEqual, shape_error_attribute));
  table.push_back(MakeElementwiseOp("NotEqual", xy, kNotEqual, shape_error_attribute));
  return WithNodeDefAttributes(std::move(table));
}

}  // namespace verifyop::core
