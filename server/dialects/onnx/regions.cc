// ONNX: pooling over regions of interest.

#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/roi_pool.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

absl::StatusOr<RoiPoolParams> ReadRoiParams(const OpLowering& op, int64_t row_length) {
  ABSL_RETURN_IF_ERROR(RequireFloat(op.input(0)));
  const Value& rois = op.input(1);
  if (rois.rank() != 2 || rois.shape[1] != row_length)
    return InvalidArgumentError(op.DescribeInput(1), " must be [regions, ", row_length, "]");
  return RoiPoolParams{.x = op.input(0).shape,
                       .roi_count = rois.shape[0],
                       .spatial_scale = op.GetFloat("spatial_scale")};
}

LoweringResult LowerRoiAlign(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(RoiPoolParams params, ReadRoiParams(op, 4));
  if (op.input(2).shape != Shape{params.roi_count})
    return InvalidArgumentError(op.DescribeInput(2), " must have one index for each region");
  ABSL_ASSIGN_OR_RETURN(params.height, op.GetSize("output_height", 1));
  ABSL_ASSIGN_OR_RETURN(params.width, op.GetSize("output_width", 1));
  if (op.AttributeEquals("mode", "max")) params.pooling = RoiPooling::kAlignedMax;
  params.sampling_ratio = op.GetInt("sampling_ratio");
  params.half_pixel = op.AttributeEquals("coordinate_transformation_mode", "half_pixel");
  return op.AddStep(RoiPool::Create(std::move(params)), op.context().inputs);
}

LoweringResult LowerMaxRoiPool(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(RoiPoolParams params, ReadRoiParams(op, 5));
  ABSL_ASSIGN_OR_RETURN(const Ints sizes, op.ResolvePerAxis("pooled_shape", 2, 1));
  params.height = sizes[0];
  params.width = sizes[1];
  params.pooling = RoiPooling::kMax;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Value> columns, SplitAlong(op, op.input(1), 1, {1, 4}));
  return op.AddStep(RoiPool::Create(std::move(params)), {op.input(0), columns[1], columns[0]});
}

}  // namespace

OpTable MakeOnnxRegionOps() {
  const AttributeDef scale = {"spatial_scale", kFloat, 1.0};
  const AttributeDefs align = {{"mode", kString, "avg", {"avg", "max"}},
                               {"output_height", kInt, 1},
                               {"output_width", kInt, 1},
                               {"sampling_ratio", kInt, 0},
                               scale};
  const AttributeDefs coordinates = {{"coordinate_transformation_mode",
                                      kString,
                                      "half_pixel",
                                      {"half_pixel", "output_half_pixel"}}};
  return {
      {"MaxRoiPool",
       {"X", "rois"},
       {{"pooled_shape", kInts, kRequired}, scale},
       LowerMaxRoiPool,
       1},
      {"RoiAlign", {"X", "rois", "batch_indices"}, align, LowerRoiAlign, 10},
      {"RoiAlign", {"X", "rois", "batch_indices"}, coordinates + align, LowerRoiAlign, 16},
  };
}

}  // namespace verifyop::core
