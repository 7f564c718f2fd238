// Steps that select or overwrite elements according to their coordinates, for any dialect. They
// validate all arguments, and negative axes count from the end.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_INDEX_MAPS_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_INDEX_MAPS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"
#include "server/dialects/steps/arranging.h"

namespace verifyop::core {

// Adds an i64 constant in which each element holds its own row-major index.
absl::StatusOr<Value> MakeIota(OpLowering& op, const Shape& shape);

// Returns `x` after the assignment x[subscripts] = update. `update` must have the slice's shape.
absl::StatusOr<Value> UpdateSubscripts(OpLowering& op, const Value& x,
                                       const std::vector<AxisSubscript>& subscripts,
                                       const Value& update);

// Inserts `axis` with size `depth`. It holds the scalar `on_value` at the index that `indices`
// gives, and `off_value` elsewhere. An index outside [0, depth) selects no element.
absl::StatusOr<Value> OneHot(OpLowering& op, const Value& indices, int64_t depth, int64_t axis,
                             const Value& on_value, const Value& off_value);

// For each index i of `batch_axis`, reverses the first lengths[i] elements of `sequence_axis`.
absl::StatusOr<Value> ReverseSequences(OpLowering& op, const Value& x, const Value& lengths,
                                       int64_t sequence_axis, int64_t batch_axis);

// Replaces the main diagonal of each matrix of `x` [..., M, N] with `diagonal` [..., min(M, N)].
absl::StatusOr<Value> SetDiagonal(OpLowering& op, const Value& x, const Value& diagonal);
// Returns [..., N, N] matrices that hold `diagonal` [..., N], and zeros elsewhere.
absl::StatusOr<Value> MakeDiagonalMatrix(OpLowering& op, const Value& diagonal);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_INDEX_MAPS_H_
