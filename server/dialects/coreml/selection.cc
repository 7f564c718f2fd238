// Core ML's MIL: operators that select a number of elements that depends on their values.

#include "server/dialects/steps/selection.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

LoweringResult LowerNonZero(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value coordinates, FindNonZero(op, op.input(0)));
  return Cast(op, coordinates, DType::kI32);
}

// The boxes and scores of non_maximum_suppression. Each is [images, boxes, features] or, from iOS
// 17, [images, features, boxes].
struct Detections {
  // Returns the features of each box of `image`, as [boxes, features].
  Floats ReadImage(const Tensor& tensor, int64_t image) const {
    const int64_t box_count = tensor.shape()[box_axis];
    const int64_t feature_count = tensor.shape()[3 - box_axis];
    Floats values(box_count * feature_count);
    for (int64_t box = 0; box < box_count; ++box) {
      tensor.Read(image * std::ssize(values) + box * (box_axis == 1 ? feature_count : 1),
                  std::span(values).subspan(box * feature_count, feature_count),
                  box_axis == 1 ? 1 : box_count);
    }
    return values;
  }

  int64_t box_axis = 1;
  Tensor boxes;
  Tensor scores;
};

// Returns the indices of the selected boxes of `image`. A box competes with its best class's score.
absl::StatusOr<Value> SelectImageBoxes(OpLowering& op, const Detections& detections, int64_t image,
                                       NonMaxSuppressionParams params) {
  const int64_t box_count = op.input(0).shape[detections.box_axis];
  const int64_t class_count = op.input(1).shape[3 - detections.box_axis];
  Tensor boxes = Tensor::MakePlaceholder(op.input(0).dtype, {1, box_count, 4});
  Tensor best_scores = Tensor::MakePlaceholder(op.input(1).dtype, {1, 1, box_count});
  if (detections.boxes.has_values() && detections.scores.has_values()) {
    const Floats scores = detections.ReadImage(detections.scores, image);
    Floats best(box_count);
    for (int64_t box = 0; box < box_count; ++box) {
      const auto row = std::span(scores).subspan(box * class_count, class_count);
      const auto largest = std::ranges::max_element(row);
      best[box] = *largest;
      if (op.GetFlag("per_class_suppression")) params.box_classes.push_back(largest - row.begin());
    }
    boxes = Tensor::FromValues(boxes.dtype(), boxes.shape(),
                               detections.ReadImage(detections.boxes, image));
    best_scores = Tensor::FromValues(best_scores.dtype(), best_scores.shape(), best);
  }
  LoweringContext context = op.context();
  context.device_outputs.clear();
  if (const Tensor& device = op.GetDeviceOutput(2);
      device.has_values() && device.shape() == Shape{op.input(0).shape[0], params.max_count}) {
    Floats indices(params.max_count);
    device.Read(image * params.max_count, indices);
    context.device_outputs = {Tensor::FromValues(DType::kF64, {params.max_count}, indices)};
  }
  OpLowering image_op = op.WithContext(context);
  const Value box_value = op.AddConstant(std::move(boxes));
  const Value score_value = op.AddConstant(std::move(best_scores));
  ABSL_ASSIGN_OR_RETURN(Value selected, params.Lower(image_op, box_value, score_value));
  if (selected.size() > 0) return selected;
  // Core ML returns the best box if none exceeds the threshold.
  params.score_threshold.reset();
  params.max_count = 1;
  return params.Lower(image_op, box_value, score_value);
}

// The attribute `score_threshold` selects the form of iOS 15, which also returns the box counts.
// Missing boxes have the index -1, and zeros as their coordinates and scores.
LoweringResult LowerNonMaximumSuppression(OpLowering& op) {
  const bool has_threshold = op.HasAttribute("score_threshold");
  Detections detections = {.box_axis = has_threshold ? 1 : 2};
  const Value& scores = op.input(1);
  constexpr int64_t kMaxImageCount = 1024;
  Shape box_shape = scores.shape;
  if (scores.rank() == 3) box_shape[3 - detections.box_axis] = 4;
  if (scores.rank() != 3 || scores.size() == 0 || op.input(0).shape != box_shape ||
      box_shape[0] > kMaxImageCount) {
    return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(1), " must be ",
                                has_threshold ? "[n,B,4] and [n,B,K]" : "[n,4,B] and [n,K,B]",
                                ", not empty, with n at most ", kMaxImageCount);
  }
  NonMaxSuppressionParams params = {.iou_threshold = op.GetFloat("iou_threshold"),
                                    .has_centre_boxes = true,
                                    .returns_box_indices = true};
  ABSL_ASSIGN_OR_RETURN(params.max_count, op.GetSize("max_boxes", 1));
  if (has_threshold) params.score_threshold = op.GetFloat("score_threshold");
  ABSL_ASSIGN_OR_RETURN(detections.boxes, op.ReadData(op.input(0)));
  ABSL_ASSIGN_OR_RETURN(detections.scores, op.ReadData(scores));

  std::vector<Value> rows;
  Floats counts;
  for (int64_t image = 0; image < box_shape[0]; ++image) {
    ABSL_ASSIGN_OR_RETURN(const Value selected, SelectImageBoxes(op, detections, image, params));
    counts.push_back(static_cast<double>(selected.size()));
    ABSL_ASSIGN_OR_RETURN(rows.emplace_back(),
                          PadByPairs(op, selected, 0, {0, params.max_count - selected.size()},
                                     PadMode::kConstant, MakeScalar(op, -1, selected.dtype)));
  }
  ABSL_ASSIGN_OR_RETURN(const Value indices, Stack(op, std::move(rows), 0));
  std::vector<Value> outputs;
  for (const size_t input : {0, 1}) {
    // The index -1 selects the appended box of zeros.
    ABSL_ASSIGN_OR_RETURN(const Value padded,
                          PadByPairs(op, op.input(input), detections.box_axis, {0, 1}));
    ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(),
                          GatherAlong(op, padded, indices, detections.box_axis, 1));
  }
  ABSL_ASSIGN_OR_RETURN(outputs.emplace_back(), Cast(op, indices, DType::kI32));
  if (has_threshold)
    outputs.push_back(op.AddConstant(Tensor::FromValues(DType::kI32, {box_shape[0]}, counts)));
  return outputs;
}

}  // namespace

OpTable MakeCoreMlSelectionOps() {
  OpTable table = {
      {"non_zero", {"x"}, {}, LowerNonZero},
      {"non_maximum_suppression",
       {"boxes", "scores"},
       {{"iou_threshold", kFloat, kRequired},
        {"score_threshold", kFloat},
        {"max_boxes", kInt, kRequired},
        {"per_class_suppression", kFlag, false}},
       LowerNonMaximumSuppression},
  };
  return WithAttributes(std::move(table), {{"name", kIgnored}});
}

}  // namespace verifyop::core
