// Greedy non-maximum suppression. Where rounding or equal scores allow either choice, it takes the
// one that the device took, so that every valid selection is a match and no other is.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/cancellation.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/selection.h"

namespace verifyop::core {
namespace {

struct BoxSide {
  double low;
  double high;
  double error;  // Of the length.

  double length() const { return high - low; }
};
using DetectionBox = std::array<BoxSide, 2>;

DetectionBox DecodeBox(std::span<const double> values, bool is_centred, const FloatFormat& format) {
  DetectionBox box;
  for (size_t axis = 0; axis < 2; ++axis) {
    const double a = values[axis];
    const double b = values[axis + 2];
    const double first = is_centred ? a - b / 2 : a;
    const double second = is_centred ? a + b / 2 : b;
    double error = 0;
    for (const double x : {a, b, first, second}) error += std::abs(format.Round(x) - x);
    box[axis] = {std::min(first, second), std::max(first, second), error};
  }
  return box;
}

// Ordered from the weakest reason to drop a box to the strongest.
enum class Suppression : uint8_t { kKept, kKeptWithinRounding, kDroppedWithinRounding, kDropped };

Suppression TestOverlap(const DetectionBox& a, const DetectionBox& b,
                        const NonMaxSuppressionParams& params, const FloatFormat& format) {
  const double threshold = params.iou_threshold;
  if (params.drops_at_threshold && threshold <= 0) return Suppression::kDropped;
  double intersection = 1;
  double error = 0;
  for (size_t axis = 0; axis < 2; ++axis) {
    const double overlap =
        std::min(a[axis].high, b[axis].high) - std::max(a[axis].low, b[axis].low);
    const double length_error = a[axis].error + b[axis].error;
    if (!(overlap > -length_error)) return Suppression::kKept;
    intersection *= std::max(overlap, 0.0);
    error += length_error / std::max(a[axis].length(), b[axis].length());
  }
  const double iou =
      intersection / (a[0].length() * a[1].length() + b[0].length() * b[1].length() - intersection);
  // The specification decides an exact tie.
  if (iou == threshold && error == 0)
    return params.drops_at_threshold ? Suppression::kDropped : Suppression::kKept;
  const bool is_close = std::abs(iou - threshold) <= error + 8 * format.roundoff * iou;
  if (iou > threshold)
    return is_close ? Suppression::kDroppedWithinRounding : Suppression::kDropped;
  return is_close ? Suppression::kKeptWithinRounding : Suppression::kKept;
}

class BoxSelector {
 public:
  BoxSelector(const NonMaxSuppressionParams& params, const FloatFormat& format,
              const Tensor& device)
      : params_(params), format_(format), follows_device_(device.has_values()) {
    if (!follows_device_) return;
    const std::vector<double> values = device.ToVector();
    const size_t width = params.returns_box_indices ? 1 : 3;
    for (size_t i = 0; i + width <= values.size(); i += width) {
      Row row = {};
      std::copy_n(&values[i], width, row.end() - static_cast<int>(width));
      if (!std::isnan(row[0] + row[1] + row[2])) device_positions_.emplace(row, i);
    }
  }

  // Appends the rows of one batch and class to `rows`.
  void SelectBoxes(int64_t batch, int64_t class_index, std::span<const DetectionBox> boxes,
                   std::span<const double> scores, Floats& rows) const {
    std::vector<Candidate> candidates;
    for (size_t box = 0; box < scores.size(); ++box) {
      const Row row = {static_cast<double>(batch), static_cast<double>(class_index),
                       static_cast<double>(box)};
      const auto found = device_positions_.find(row);
      const Candidate candidate = {-format_.Round(scores[box]),
                                   found == device_positions_.end() ? kNotSelected : found->second,
                                   -scores[box], row};
      if (!std::isnan(scores[box]) && IsKept(TestScore(scores[box]), candidate))
        candidates.push_back(candidate);
    }
    std::ranges::sort(candidates);
    std::vector<size_t> selected;
    for (const Candidate& candidate : candidates) {
      if (std::ssize(selected) >= params_.max_count) break;
      CountWork(std::ssize(selected));
      const auto box = static_cast<size_t>(candidate.row[2]);
      const Ints& classes = params_.box_classes;
      Suppression suppression = Suppression::kKept;
      for (size_t i = 0; i < selected.size() && suppression != Suppression::kDropped; ++i) {
        if (!classes.empty() && classes[box] != classes[selected[i]]) continue;
        suppression =
            std::max(suppression, TestOverlap(boxes[box], boxes[selected[i]], params_, format_));
      }
      if (!IsKept(suppression, candidate)) continue;
      selected.push_back(box);
      rows.insert(rows.end(), candidate.row.begin(), candidate.row.end());
    }
  }

 private:
  using Row = std::array<double, 3>;
  static constexpr size_t kNotSelected = SIZE_MAX;

  // The members are in the order of the sort key.
  struct Candidate {
    double negated_rounded_score;
    size_t device_position;
    double negated_score;
    Row row;

    auto operator<=>(const Candidate&) const = default;
  };

  Suppression TestScore(double score) const {
    if (!params_.score_threshold) return Suppression::kKept;
    const double threshold = *params_.score_threshold;
    if (score <= threshold) {
      return format_.Round(score) > threshold ? Suppression::kDroppedWithinRounding
                                              : Suppression::kDropped;
    }
    return format_.Round(score) > std::max(threshold, format_.Round(threshold))
               ? Suppression::kKept
               : Suppression::kKeptWithinRounding;
  }

  bool IsKept(Suppression suppression, const Candidate& candidate) const {
    const bool is_certain =
        suppression == Suppression::kKept || suppression == Suppression::kDropped;
    return is_certain || !follows_device_ ? suppression <= Suppression::kKeptWithinRounding
                                          : candidate.device_position != kNotSelected;
  }

  const NonMaxSuppressionParams& params_;
  FloatFormat format_;
  bool follows_device_;
  std::map<Row, size_t> device_positions_;
};

}  // namespace

absl::StatusOr<Value> NonMaxSuppressionParams::Lower(OpLowering& op, const Value& boxes,
                                                     const Value& scores) const {
  if (scores.rank() != 3 || boxes.shape != Shape{scores.shape[0], scores.shape[2], 4}) {
    return InvalidArgumentError("the boxes have shape ", ToString(boxes.shape), " and the scores ",
                                ToString(scores.shape),
                                ", but they must be [batches, N, 4] and [batches, classes, N]");
  }
  ABSL_RETURN_IF_ERROR(RequireFloat(boxes));
  ABSL_ASSIGN_OR_RETURN(const Tensor box_data, op.ReadData(boxes));
  ABSL_ASSIGN_OR_RETURN(const Tensor score_data, op.ReadData(scores));
  const int64_t class_count = scores.shape[1];
  const int64_t box_count = scores.shape[2];
  const int64_t max_selected = std::clamp<int64_t>(max_count, 0, box_count);
  constexpr double kWorkPerPair = 8;
  const double work =
      kWorkPerPair * static_cast<double>(scores.size()) * static_cast<double>(max_selected + 1);
  const auto get_shape = [&](int64_t count) {
    return returns_box_indices ? Shape{count} : Shape{count, 3};
  };
  if (!box_data.has_values() || !score_data.has_values() || scores.size() == 0) {
    return AddSelectedIndices(op, get_shape(scores.shape[0] * class_count * max_selected), nullptr,
                              work);
  }

  const FloatFormat format = GetClaimedFormat(op, boxes.dtype);
  const BoxSelector selector(*this, format, op.GetDeviceOutput(0));
  Floats rows;
  Floats values(4 * box_count);
  std::vector<DetectionBox> decoded(box_count);
  for (int64_t batch = 0; batch < scores.shape[0]; ++batch) {
    box_data.Read(batch * 4 * box_count, values);
    for (int64_t i = 0; i < box_count; ++i)
      decoded[i] = DecodeBox(std::span(values).subspan(4 * i, 4), has_centre_boxes, format);
    const std::span class_scores = std::span(values).first(box_count);
    for (int64_t class_index = 0; class_index < class_count; ++class_index) {
      score_data.Read((batch * class_count + class_index) * box_count, class_scores);
      selector.SelectBoxes(batch, class_index, decoded, class_scores, rows);
    }
  }
  const Shape shape = get_shape(std::ssize(rows) / 3);
  return AddSelectedIndices(
      op, shape,
      [rows = std::move(rows), is_vector = returns_box_indices](int64_t index) {
        return rows[is_vector ? 3 * index + 2 : index];
      },
      work);
}

}  // namespace verifyop::core
