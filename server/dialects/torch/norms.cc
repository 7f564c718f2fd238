// PyTorch's normalisations. ATen's native_ variants also return their statistics.

#include "server/dialects/steps/norms.h"

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/steps/statistics.h"
#include "server/dialects/steps/views.h"
#include "server/dialects/torch/arguments.h"
#include "server/dialects/torch/operators.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// Appends the mean and 1 / sqrt(variance + eps) over `axes` of `x` to `y`, in `shape`.
LoweringResult AppendStatistics(OpLowering& op, const absl::StatusOr<Value>& y, const Value& x,
                                const Ints& axes, const Shape& shape) {
  ABSL_RETURN_IF_ERROR(y.status());
  ABSL_ASSIGN_OR_RETURN(Value mean, ReduceOver(op, x, axes, Reduction::kMean, /*keep_dims=*/true));
  ABSL_ASSIGN_OR_RETURN(mean, Reshape(op, mean, shape));
  ABSL_ASSIGN_OR_RETURN(
      Value factor,
      NormalizeOver(op, x, axes, {.epsilon = op.GetFloat("eps"), .factor_only = true}));
  ABSL_ASSIGN_OR_RETURN(factor, Reshape(op, factor, shape));
  return std::vector{*y, mean, factor};
}

absl::StatusOr<Value> LowerLayerNorm(OpLowering& op, bool subtract_mean) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ReadNormalizedAxes(op, 0));
  const double epsilon = op.HasAttribute("eps")
                             ? op.GetFloat("eps")
                             : 2 * (x.dtype == DType::kF64 ? kF64 : kF32).roundoff;
  return LayerNorm(op, x, axes, {epsilon, subtract_mean}, op.input(1), op.input(2));
}

LoweringResult LowerNativeLayerNorm(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ReadNormalizedAxes(op, 0));
  Shape shape = op.input(0).shape;
  std::fill(shape.begin() + axes[0], shape.end(), 1);
  return AppendStatistics(op, LowerLayerNorm(op, /*subtract_mean=*/true), op.input(0), axes, shape);
}

absl::StatusOr<Value> LowerGroupNorm(OpLowering& op, std::string_view groups_name) {
  return GroupNorm(op, op.input(0), op.GetInt(groups_name), op.GetFloat("eps"), op.input(1),
                   op.input(2));
}

LoweringResult LowerNativeGroupNorm(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value y, LowerGroupNorm(op, "group"));
  const Shape shape = {y.shape[0], op.GetInt("group")};
  ABSL_ASSIGN_OR_RETURN(
      const Value groups,
      Reshape(op, op.input(0), Concat(shape, {ElementCount(y.shape, 1) / shape[1]})));
  return AppendStatistics(op, y, groups, {2}, shape);
}

// Batch and instance normalisation.
struct ChannelNorm {
  Ints GetAxes(const Value& x) const {
    return Concat(per_instance ? Ints() : Ints{0}, MakeAxisRange(2, x.rank()));
  }

  absl::StatusOr<Value> operator()(OpLowering& op) const {
    const Value& x = op.input(0);
    if (x.size() == 0) return x;
    if (x.rank() < 2) return InvalidArgumentError(op.DescribeInput(0), " has no channel axis");
    const size_t mean = has_aten_order ? 3 : 1;
    const size_t weight = has_aten_order ? 1 : 3;
    if (!op.GetFlag(per_instance ? "use_input_stats" : "training")) {
      return BatchNormParams{op.input(mean), op.input(mean + 1), op.input(weight),
                             op.input(weight + 1), op.GetFloat("eps")}
          .Lower(op, x, 1);
    }
    ABSL_ASSIGN_OR_RETURN(const Value y, NormalizeOver(op, x, GetAxes(x), {op.GetFloat("eps")}));
    return ScaleChannels(op, y, 1, op.input(weight), op.input(weight + 1));
  }

  bool per_instance = false;
  bool has_aten_order = false;  // Whether the weight and bias precede the running statistics.
};

// Outside training, the two statistics are empty.
LoweringResult LowerNativeBatchNorm(OpLowering& op) {
  const Value& x = op.input(0);
  const ChannelNorm norm = {.has_aten_order = true};
  ABSL_ASSIGN_OR_RETURN(const Value y, norm(op));
  if (op.GetFlag("training") && x.rank() >= 2)
    return AppendStatistics(op, y, x, norm.GetAxes(x), {x.shape[1]});
  ABSL_ASSIGN_OR_RETURN(const Value empty, MakeUniformValue(op, 0, x.dtype, {0}));
  return std::vector{y, empty, empty};
}

LoweringResult LowerNormalize(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ReadDims(op));
  const absl::StatusOr<Value> norm = VectorNormOver(op, x, axes, op.GetFloat("p"), true);
  return Apply(op, ElementwiseFunction::kDiv,
               {x, Apply(op, ElementwiseFunction::kMax, {norm, op.GetFloat("eps")})});
}

LoweringResult LowerLocalResponseNorm(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t size, op.GetSize("size", 1));
  return LocalResponseNormParams{size, size / 2, op.GetFloat("alpha"), op.GetFloat("beta"),
                                 op.GetFloat("k")}
      .Lower(op, op.input(0), 1);
}

}  // namespace

OpTable MakeTorchNormOps() {
  const std::vector<std::string> affine_inputs = {"input", "weight?", "bias?"};
  const std::vector<std::string> python_inputs = {"input", "running_mean?", "running_var?",
                                                  "weight?", "bias?"};
  const std::vector<std::string> aten_inputs = {"input", "weight?", "bias?", "running_mean?",
                                                "running_var?"};
  const AttributeDef eps = {"eps", kFloat, 1e-5};
  const AttributeDef shape = {"normalized_shape", kInts, kRequired};
  const AttributeDef cudnn = {"cudnn_enabled", kIgnored};
  const AttributeDefs batch = {{"training", kFlag, false}, {"momentum", kIgnored}, eps};
  const AttributeDefs instance = {{"use_input_stats", kFlag, true}, {"momentum", kIgnored}, eps};
  return {
      {"layer_norm",
       affine_inputs,
       {shape, eps, {"cudnn_enable", kIgnored}},
       std::bind_back(LowerLayerNorm, true)},
      {"native_layer_norm", affine_inputs, {shape, eps}, LowerNativeLayerNorm},
      {"rms_norm",
       {"input", "weight?"},
       {shape, {"eps", kFloat}},
       std::bind_back(LowerLayerNorm, false)},
      {"batch_norm", python_inputs, batch, ChannelNorm{}},
      {"aten.batch_norm", aten_inputs, batch + AttributeDefs{cudnn},
       ChannelNorm{.has_aten_order = true}},
      {"native_batch_norm", aten_inputs, batch, LowerNativeBatchNorm},
      {"instance_norm", python_inputs, instance, ChannelNorm{.per_instance = true}},
      {"aten.instance_norm", aten_inputs, instance + AttributeDefs{cudnn},
       ChannelNorm{.per_instance = true, .has_aten_order = true}},
      {"group_norm",
       affine_inputs,
       {{"num_groups", kInt, kRequired}, eps, cudnn},
       std::bind_back(LowerGroupNorm, "num_groups")},
      {"native_group_norm",
       affine_inputs,
       {{"N", kIgnored}, {"C", kIgnored}, {"HxW", kIgnored}, {"group", kInt, kRequired}, eps},
       LowerNativeGroupNorm},
      {"local_response_norm",
       {"input"},
       {{"size", kInt, kRequired},
        {"alpha", kFloat, 1e-4},
        {"beta", kFloat, 0.75},
        {"k", kFloat, 1}},
       LowerLocalResponseNorm},
      {"normalize",
       {"input"},
       {{"p", kFloat, 2}, {"dim", kInts, 1}, {"eps", kFloat, 1e-12}},
       LowerNormalize},
  };
}

}  // namespace verifyop::core
