// ONNX: operators whose output shapes depend on the values of their inputs.

#include "server/dialects/steps/selection.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// Returns the first input and attribute `axis`, or without it the flattened input and 0.
absl::StatusOr<std::pair<Value, int64_t>> FlattenUnlessAxisIsGiven(OpLowering& op) {
  const Value& x = op.input(0);
  if (op.HasAttribute("axis")) {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, op.GetAxis("axis", x.rank()));
    return std::pair(x, axis);
  }
  ABSL_ASSIGN_OR_RETURN(const Value flat, Reshape(op, x, {x.size()}));
  return std::pair(flat, int64_t{0});
}

LoweringResult LowerNonZero(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value coordinates, FindNonZero(op, op.input(0)));
  return Transpose(op, coordinates, {1, 0});
}

LoweringResult LowerCompress(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN((const auto [x, axis]), FlattenUnlessAxisIsGiven(op));
  return CompressAlong(op, x, op.input(1), axis);
}

LoweringResult LowerUnique(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN((const auto [x, axis]), FlattenUnlessAxisIsGiven(op));
  const UniqueOrder order =
      op.GetFlag("sorted") ? UniqueOrder::kSorted : UniqueOrder::kFirstOccurrence;
  ABSL_ASSIGN_OR_RETURN(const UniqueSlices unique,
                        FindUniqueAlong(op, x, axis, order, /*merges_nan=*/true));
  return OpOutputs({unique.values, unique.first_indices, unique.inverse_indices, unique.counts});
}

LoweringResult LowerNonMaxSuppression(OpLowering& op) {
  NonMaxSuppressionParams params = {.has_centre_boxes = op.GetFlag("center_point_box")};
  if (op.input(2).present()) {
    ABSL_ASSIGN_OR_RETURN(params.max_count, op.ReadInputInt(2));
  }
  if (op.input(3).present()) {
    ABSL_ASSIGN_OR_RETURN(params.iou_threshold, op.ReadInputFloat(3));
  }
  if (op.input(4).present()) {
    ABSL_ASSIGN_OR_RETURN(params.score_threshold, op.ReadInputFloat(4));
  }
  return params.Lower(op, op.input(0), op.input(1));
}

}  // namespace

OpTable MakeOnnxSelectionOps() {
  const AttributeDef axis = {"axis", kAxis};
  return {
      {"Compress", {"input", "condition"}, {axis}, LowerCompress, 9},
      {"NonMaxSuppression",
       {"boxes", "scores", "max_output_boxes_per_class?", "iou_threshold?", "score_threshold?"},
       {{"center_point_box", kFlag, false}},
       LowerNonMaxSuppression,
       10},
      {"NonZero", {"X"}, {}, LowerNonZero, 9},
      {"Unique", {"X"}, {axis, {"sorted", kFlag, true}}, LowerUnique, 11},
  };
}

}  // namespace verifyop::core
