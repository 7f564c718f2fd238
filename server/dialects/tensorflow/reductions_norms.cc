// TensorFlow's reductions, softmax and normalisations.

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/norms.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/tensorflow/graph.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

OpDef MakeReductionOp(std::string name, Reduction reduction) {
  const auto lower = [reduction](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(const Ints axes, op.ReadInputInts(1));
    return ReduceOver(op, op.input(0), axes, reduction, op.GetFlag("keep_dims"));
  };
  return {std::move(name), {"input", "axis"}, {{"keep_dims", kFlag, false}}, lower};
}

LoweringResult LowerEuclideanNorm(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, op.ReadInputInts(1));
  return NormOver(op, op.input(0), axes, 2, op.GetFlag("keep_dims"));
}

// TensorFlow does not specify which index is returned for ties.
OpDef MakeArgExtremeOp(std::string name, bool largest) {
  const auto lower = [largest](OpLowering& op) -> LoweringResult {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.ReadInputInt(1));
    return ArgExtremeAlong(
        op, op.input(0), axis,
        {largest, TieBreak::kUnspecified, false, GetDTypeAttribute(op, "output_type", {})});
  };
  return {std::move(name),
          {"input", "dimension"},
          {{"output_type", kString, "int64", {"int64", "int32", "int16", "uint16"}}},
          lower};
}

LoweringResult LowerTopK(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t k, op.ReadInputInt(1));
  return TopKValuesAndIndices(
      op, op.input(0), -1, {.k = k, .sorted = !op.HasAttribute("sorted") || op.GetFlag("sorted")},
      GetDTypeAttribute(op, "index_type", DType::kI32));
}

LoweringResult LowerCumsum(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.ReadInputInt(1));
  return CumSumAlong(op, op.input(0), axis, op.GetFlag("exclusive"), op.GetFlag("reverse"));
}

OpDef MakeSoftmaxOp(std::string name, bool logarithm, AttributeDefs attributes = {}) {
  const auto lower = [logarithm](OpLowering& op) {
    return SoftmaxOver(op, op.input(0), {op.HasAttribute("axis") ? op.GetInt("axis") : -1},
                       logarithm);
  };
  return {std::move(name), {"logits"}, std::move(attributes), lower};
}

// Computes only the first output, y, and not the batch statistics.
LoweringResult LowerFusedBatchNorm(OpLowering& op) {
  const Value& x = op.input(0);
  if (x.rank() < 2) return InvalidArgumentError(op.DescribeInput(0), " has no channel axis");
  const int64_t channel_axis = IsChannelsLast(op) ? x.rank() - 1 : 1;
  if (!op.GetFlag("is_training")) {
    return BatchNormParams{op.input(3), op.input(4), op.input(1), op.input(2),
                           op.GetFloat("epsilon")}
        .Lower(op, x, channel_axis);
  }
  const Ints reduced_axes =
      Concat(MakeAxisRange(0, channel_axis), MakeAxisRange(channel_axis + 1, x.rank()));
  ABSL_ASSIGN_OR_RETURN(const Value y,
                        NormalizeOver(op, x, reduced_axes, {op.GetFloat("epsilon")}));
  return ScaleChannels(op, y, channel_axis, op.input(1), op.input(2));
}

LoweringResult LowerLrn(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t radius, op.GetSize("depth_radius", 0));
  return LocalResponseNormParams::FromRadius(radius, op.GetFloat("alpha"), op.GetFloat("beta"),
                                             op.GetFloat("bias"))
      .Lower(op, op.input(0), -1);
}

}  // namespace

OpTable MakeTensorFlowReductionNormOps() {
  const AttributeDefs axis = {{"axis", kAxis, -1}};
  OpTable table = {
      MakeReductionOp("Sum", Reduction::kSum),
      MakeReductionOp("Mean", Reduction::kMean),
      MakeReductionOp("Prod", Reduction::kProduct),
      MakeReductionOp("Max", Reduction::kMax),
      MakeReductionOp("Min", Reduction::kMin),
      MakeReductionOp("Any", Reduction::kMax),
      MakeReductionOp("All", Reduction::kMin),
      {"EuclideanNorm", {"input", "axis"}, {{"keep_dims", kFlag, false}}, LowerEuclideanNorm},
      MakeArgExtremeOp("ArgMax", true),
      MakeArgExtremeOp("ArgMin", false),
      {"TopKV2",
       {"input", "k"},
       {{"sorted", kFlag, true}, {"index_type", kString, "int32", {"int32", "int16", "int64"}}},
       LowerTopK},
      {"Cumsum",
       {"x", "axis"},
       {{"exclusive", kFlag, false}, {"reverse", kFlag, false}},
       LowerCumsum},
      MakeSoftmaxOp("Softmax", false),
      MakeSoftmaxOp("LogSoftmax", true),
      MakeSoftmaxOp("softmax", false, axis),
      MakeSoftmaxOp("log_softmax", true, axis),
      {"LRN",
       {"input"},
       {{"depth_radius", kInt, 5},
        {"bias", kFloat, 1},
        {"alpha", kFloat, 1},
        {"beta", kFloat, 0.5}},
       LowerLrn},
  };
  for (const char* name : {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}) {
    table.push_back({name,
                     {"x", "scale", "offset", "mean?", "variance?"},
                     {{"epsilon", kFloat, 1e-4},
                      {"is_training", kFlag, true},
                      {"data_format", kString, "NHWC", {"NHWC", "NCHW", "NDHWC", "NCDHW"}},
                      {"exponential_avg_factor", kIgnored}},
                     LowerFusedBatchNorm});
  }
  return WithNodeDefAttributes(std::move(table));
}

}  // namespace verifyop::core
