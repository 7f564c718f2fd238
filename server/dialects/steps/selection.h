// Operators whose output shapes depend on the values of their inputs, for any dialect.
//
// They read their inputs during lowering, with OpLowering::ReadData(). Until the values are
// available, their results have the largest possible shapes. Where rounding to the claimed
// precision allows several results, they return the one that agrees with the device's output.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_SELECTION_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_SELECTION_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// Returns the format that the device may round a value of `dtype` to.
FloatFormat GetClaimedFormat(const OpLowering& op, DType dtype);

// Adds the i64 indices `element(i)`, whose selection takes `work` operations. `element` may be null
// if ReadData() gave no values.
absl::StatusOr<Value> AddSelectedIndices(OpLowering& op, const Shape& shape,
                                         std::function<double(int64_t)> element, double work);

// Returns the coordinates of the nonzero elements of `x` in row-major order, as i64 [count, rank].
absl::StatusOr<Value> FindNonZero(OpLowering& op, const Value& x);

// Keeps the slices along `axis`, which must be in range, at which the vector `condition` is
// nonzero. `condition` may be shorter than the axis.
absl::StatusOr<Value> CompressAlong(OpLowering& op, const Value& x, const Value& condition,
                                    int64_t axis);

enum class UniqueOrder : uint8_t {
  kSorted,
  kFirstOccurrence,
  kConsecutive,  // Only adjacent equal slices are merged.
};

// The three vectors are i64.
struct UniqueSlices {
  Value values;
  Value first_indices;    // For each result, its first index in the input.
  Value inverse_indices;  // For each index in the input, that of its result.
  Value counts;
};

// Finds the distinct slices along `axis`, which must be in range. NaN sorts last, and equals NaN
// only if `merges_nan`.
absl::StatusOr<UniqueSlices> FindUniqueAlong(OpLowering& op, const Value& x, int64_t axis,
                                             UniqueOrder order, bool merges_nan);

struct NonMaxSuppressionParams {
  int64_t max_count = 0;     // For each batch and class.
  double iou_threshold = 0;  // A box is dropped if it overlaps a selected box by more than this.
  std::optional<double> score_threshold;  // Only higher scores are selected.
  // Whether a box is (centre x, centre y, width, height) instead of two opposite corners.
  bool has_centre_boxes = false;
  // Whether the result is a vector of box indices. There must then be one batch and one class.
  bool returns_box_indices = false;
  bool drops_at_threshold = false;  // Whether an overlap of exactly `iou_threshold` drops a box.
  Ints box_classes;  // If not empty, a box is dropped only by one with the same entry here.

  // `boxes` is [batches, N, 4] and `scores` is [batches, classes, N]. Returns i64 [count, 3] rows
  // of (batch, class, box), in descending order of score within a class.
  absl::StatusOr<Value> Lower(OpLowering& op, const Value& boxes, const Value& scores) const;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_SELECTION_H_
