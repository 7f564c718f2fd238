// ONNX: softmax and the normalisations.

#include "server/dialects/steps/norms.h"

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/onnx/shared.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/index_maps.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

absl::StatusOr<Ints> GetTrailingAxes(const OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", op.input(0).rank()));
  return MakeAxisRange(axis, op.input(0).rank());
}

// Before opset 13, Softmax and LogSoftmax normalise over `axis` and all later axes.
OpDef MakeSoftmaxOp(const char* name, bool logarithm, int since_opset) {
  const auto lower = [=](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(Ints axes, GetTrailingAxes(op));
    if (since_opset >= 13) axes.resize(1);
    return SoftmaxOver(op, op.input(0), axes, logarithm);
  };
  return {name, {"input"}, {{"axis", kAxis, since_opset >= 13 ? -1 : 1}}, lower, since_opset};
}

// Before opset 13, `axis` and all later axes count as one.
LoweringResult LowerHardmax(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", x.rank()));
  Shape shape = x.shape;
  if (op.opset() < 13) {
    shape.resize(axis);
    shape.push_back(ElementCount(x.shape, axis));
  }
  ABSL_ASSIGN_OR_RETURN(Value y, Reshape(op, x, shape));
  ABSL_ASSIGN_OR_RETURN(y, ArgExtremeAlong(op, y, axis, {}));
  ABSL_ASSIGN_OR_RETURN(
      y, OneHot(op, y, shape[axis], axis, MakeScalar(op, 1, x.dtype), MakeScalar(op, 0, x.dtype)));
  return Reshape(op, y, x.shape);
}

LoweringResult LowerMeanVarianceNorm(OpLowering& op) {
  using enum ElementwiseFunction;
  const Value& x = op.input(0);
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  Ints axes = op.GetIntList("axes");
  if (axes.empty()) axes = MakeAxisRange(0, x.rank());
  // Epsilon is added to the standard deviation, which is the reciprocal of the factor.
  const absl::StatusOr<Value> factor = NormalizeOver(op, x, axes, {.factor_only = true});
  const double epsilon = op.HasAttribute("epsilon") ? op.GetFloat("epsilon") : double{1e-9F};
  return Apply(op, kDiv,
               {Apply(op, kSub, {x, ReduceOver(op, x, axes, Reduction::kMean, true)}),
                Apply(op, kAdd, {Apply(op, kReciprocal, {factor}), epsilon})});
}

LoweringResult LowerBatchNorm(OpLowering& op) {
  if (op.GetFlag("training_mode") || op.IsOutputRequested(1))
    return UnimplementedError("training mode, and its outputs, are not supported");
  if (!op.GetFlag("spatial"))
    return UnimplementedError("attributes.spatial is 0, which is not supported");
  const BatchNormParams norm = {op.input(3), op.input(4), op.input(1), op.input(2),
                                op.GetFloat("epsilon")};
  return norm.Lower(op, op.input(0), 1);
}

LoweringResult LowerInstanceNorm(OpLowering& op) {
  const Value& x = op.input(0);
  return GroupNorm(op, x, x.rank() > 1 ? std::max<int64_t>(x.shape[1], 1) : 1,
                   op.GetFloat("epsilon"), op.input(1), op.input(2));
}

// Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
LoweringResult LowerGroupNorm(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const int64_t groups, op.GetSize("num_groups", 1));
  if (op.opset() >= 21)
    return GroupNorm(op, x, groups, op.GetFloat("epsilon"), op.input(1), op.input(2));
  ABSL_ASSIGN_OR_RETURN(Value y, GroupNorm(op, x, groups, op.GetFloat("epsilon"), {}, {}));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, {x.shape[0], groups, ElementCount(x.shape, 1) / groups}));
  ABSL_ASSIGN_OR_RETURN(const Value scale, AlignToAxis(op, op.input(1), y, 1));
  ABSL_ASSIGN_OR_RETURN(const Value bias, AlignToAxis(op, op.input(2), y, 1));
  ABSL_ASSIGN_OR_RETURN(y, ScaleAndShift(op, y, scale, bias));
  return Reshape(op, y, x.shape);
}

LoweringResult LowerLayerNorm(OpLowering& op, bool subtract_mean) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Ints axes, GetTrailingAxes(op));
  NormalizeParams params = {op.GetFloat("epsilon"), subtract_mean};
  std::vector<Value> outputs(1);
  ABSL_ASSIGN_OR_RETURN(outputs[0], NormalizeOver(op, x, axes, params));
  ABSL_ASSIGN_OR_RETURN(outputs[0], ScaleAndShift(op, outputs[0], op.input(1), op.input(2)));
  if (!subtract_mean || !op.IsOutputRequested(1)) return OpOutputs(outputs);
  ABSL_ASSIGN_OR_RETURN(const DType stash, onnx::ReadDType(op, "stash_type"));
  params.factor_only = true;
  for (const absl::StatusOr<Value>& statistic :
       {ReduceOver(op, x, axes, Reduction::kMean, true), NormalizeOver(op, x, axes, params)}) {
    ABSL_RETURN_IF_ERROR(statistic.status());
    ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(), Cast(op, *statistic, stash));
  }
  return OpOutputs(outputs);
}

LoweringResult LowerLrn(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t size, op.GetSize("size", 1));
  const LocalResponseNormParams norm = {size, (size - 1) / 2, op.GetFloat("alpha"),
                                        op.GetFloat("beta"), op.GetFloat("bias")};
  return norm.Lower(op, op.input(0), 1);
}

LoweringResult LowerLpNorm(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  if (op.GetInt("p") != 1 && op.GetInt("p") != 2)
    return op.InvalidAttributeError("p", "it must be 1 or 2");
  const auto p = static_cast<double>(op.GetInt("p"));
  return Apply(op, ElementwiseFunction::kDivOrZero,
               {x, NormOver(op, x, {op.GetInt("axis")}, p, true)});
}

}  // namespace

OpTable MakeOnnxNormOps() {
  const AttributeDefs epsilon = {{"epsilon", kFloat, double{1e-5F}}};
  const AttributeDefs batch = {
      {"momentum", kIgnored}, {"spatial", kFlag, true}, {"training_mode", kFlag, false}};
  const AttributeDefs group = epsilon + AttributeDefs{{"num_groups", kInt, kRequired}};
  const AttributeDefs stash = {{"stash_type", kInt, 1}};
  const AttributeDefs layer = epsilon + stash + AttributeDefs{{"axis", kAxis, -1}};
  const AttributeDefs lrn = {{"alpha", kFloat, double{1e-4F}},
                             {"beta", kFloat, 0.75},
                             {"bias", kFloat, 1.0},
                             {"size", kInt, kRequired}};
  const AttributeDef axes = {"axes", kInts, Ints{0, 2, 3}};
  const auto layer_norm = [](OpLowering& op) { return LowerLayerNorm(op, true); };
  const auto rms_norm = [](OpLowering& op) { return LowerLayerNorm(op, false); };
  return {
      MakeSoftmaxOp("Softmax", false, 1),
      MakeSoftmaxOp("Softmax", false, 13),
      MakeSoftmaxOp("LogSoftmax", true, 1),
      MakeSoftmaxOp("LogSoftmax", true, 13),
      {"Hardmax", {"input"}, {{"axis", kAxis, 1}}, LowerHardmax, 1},
      {"Hardmax", {"input"}, {{"axis", kAxis, -1}}, LowerHardmax, 13},
      {"MeanVarianceNormalization", {"X"}, {axes}, LowerMeanVarianceNorm, 9},
      {"MeanVarianceNormalization",
       {"X"},
       {axes, {"epsilon", kFloat, double{1e-9F}}},
       LowerMeanVarianceNorm,
       29},
      {"BatchNormalization",
       {"X", "scale", "B", "input_mean", "input_var"},
       epsilon + batch,
       LowerBatchNorm,
       7},
      {"GroupNormalization", {"X", "scale", "bias"}, group, LowerGroupNorm, 18},
      {"GroupNormalization", {"X", "scale", "bias"}, group + stash, LowerGroupNorm, 21},
      {"InstanceNormalization", {"input", "scale", "B"}, epsilon, LowerInstanceNorm, 1},
      // Standard from opset 17. ONNX Runtime's optimizers write it into older models too.
      {"LayerNormalization", {"X", "Scale", "B?"}, layer, layer_norm, 1},
      {"LpNormalization", {"input"}, {{"axis", kAxis, -1}, {"p", kInt, 2}}, LowerLpNorm, 1},
      {"LRN", {"X"}, lrn, LowerLrn, 1},
      {"RMSNormalization", {"X", "scale"}, layer, rms_norm, 23},
  };
}

}  // namespace verifyop::core
