// TensorFlow's operators that select a number of elements that depends on their values.

#include "server/dialects/steps/selection.h"

#include <cmath>
#include <cstdint>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/dtype_names.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/tensorflow/graph.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

// TFLite names the attribute `out_idx` `idx_out_type`.
LoweringResult LowerUnique(OpLowering& op) {
  if (op.input(0).rank() != 1)
    return InvalidArgumentError(op.DescribeInput(0), " must be a vector");
  ABSL_ASSIGN_OR_RETURN(
      const UniqueSlices unique,
      FindUniqueAlong(op, op.input(0), 0, UniqueOrder::kFirstOccurrence, /*merges_nan=*/false));
  const char* attribute = op.HasAttribute("out_idx") ? "out_idx" : "idx_out_type";
  ABSL_ASSIGN_OR_RETURN(const Value indices,
                        Cast(op, unique.inverse_indices, GetDTypeAttribute(op, attribute, {})));
  return std::vector{unique.values, indices};
}

// V5 has the input soft_nms_sigma, and also returns the scores. TFLite, which has no attribute
// `pad_to_max_output_size`, always pads, and also drops a box whose overlap equals the threshold.
LoweringResult LowerNonMaxSuppression(OpLowering& op) {
  const bool is_v5 = op.input(5).present();
  const bool is_tflite = !op.HasAttribute("pad_to_max_output_size");
  if (is_v5) {
    ABSL_ASSIGN_OR_RETURN(const double sigma, op.ReadInputFloat(5));
    if (sigma != 0)
      return UnimplementedError(op.DescribeInput(5), " is ", sigma,
                                ", but soft suppression is not supported");
  }
  NonMaxSuppressionParams params = {.returns_box_indices = true, .drops_at_threshold = is_tflite};
  ABSL_ASSIGN_OR_RETURN(params.max_count, op.ReadInputInt(2));
  ABSL_ASSIGN_OR_RETURN(params.iou_threshold, op.ReadInputFloat(3));
  ABSL_ASSIGN_OR_RETURN(params.score_threshold, op.ReadInputFloat(4));
  if (params.max_count < 0)
    return InvalidArgumentError(op.DescribeInput(2), " must not be negative");
  ABSL_ASSIGN_OR_RETURN(const Value boxes, Unsqueeze(op, op.input(0), {0}));
  ABSL_ASSIGN_OR_RETURN(const Value scores, Unsqueeze(op, op.input(1), {0, 1}));
  ABSL_ASSIGN_OR_RETURN(const Value selected, params.Lower(op, boxes, scores));

  std::vector<Value> outputs(is_v5 ? 2 : 1);
  ABSL_ASSIGN_OR_RETURN(outputs[0], Cast(op, selected, DType::kI32));
  if (is_v5) {
    ABSL_ASSIGN_OR_RETURN(outputs[1], GatherAlong(op, op.input(1), selected, 0));
  }
  if (is_tflite || op.GetFlag("pad_to_max_output_size")) {
    for (Value& output : outputs) {
      ABSL_ASSIGN_OR_RETURN(output,
                            PadByPairs(op, output, 0, {0, params.max_count - selected.size()}));
    }
  }
  outputs.push_back(MakeScalar(op, static_cast<double>(selected.size()), DType::kI32));
  return outputs;
}

}  // namespace

OpTable MakeTensorFlowSelectionOps() {
  const AttributeDefs suppression = {{"pad_to_max_output_size", kFlag, false},
                                     {"T_threshold", kIgnored}};
  return WithNodeDefAttributes({
      {"Where", {"condition"}, {}, [](OpLowering& op) { return FindNonZero(op, op.input(0)); }},
      {"Unique", {"x"}, {{"out_idx", kString, "int32", {"int32", "int64"}}}, LowerUnique},
      {"NonMaxSuppressionV4",
       {"boxes", "scores", "max_output_size", "iou_threshold", "score_threshold"},
       suppression,
       LowerNonMaxSuppression},
      {"NonMaxSuppressionV5",
       {"boxes", "scores", "max_output_size", "iou_threshold", "score_threshold", "soft_nms_sigma"},
       suppression,
       LowerNonMaxSuppression},
  });
}

}  // namespace verifyop::core
