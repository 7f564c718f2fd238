// Gather, scatter and other index-based steps, for any dialect. An `axis` must already be in
// range. By default, negative indices count from the end.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_INDEXING_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_INDEXING_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "engines/ops/reduce.h"
#include "engines/ops/window.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// NumPy's take: the axes of `indices` replace `axis`. `x` and `indices` share their first
// `batch_axes` axes.
absl::StatusOr<Value> GatherAlong(OpLowering& op, const Value& x, const Value& indices,
                                  int64_t axis, int64_t batch_axes = 0, bool wraps_negative = true);

// PyTorch's gather: the result has the indices' shape.
absl::StatusOr<Value> GatherElements(OpLowering& op, const Value& x, const Value& indices,
                                     int64_t axis);

// The last axis of `indices` holds index tuples into the axes of `x`, starting at `batch_axes`.
absl::StatusOr<Value> GatherNd(OpLowering& op, const Value& x, const Value& indices,
                               int64_t batch_axes = 0);

// The inverses of GatherElements() and GatherNd(). `updates` overwrite the elements of `x`, or are
// combined with them by `reduction`.
absl::StatusOr<Value> ScatterElements(OpLowering& op, const Value& x, const Value& indices,
                                      const Value& updates, int64_t axis,
                                      std::optional<Reduction> reduction);
absl::StatusOr<Value> ScatterNd(OpLowering& op, const Value& x, const Value& indices,
                                const Value& updates, std::optional<Reduction> reduction);

// Sums the patches `x` [N, C * kernel size, positions] into an image [N, C, spatial_dims...].
absl::StatusOr<Value> Col2Im(OpLowering& op, const Value& x, const Shape& spatial_dims,
                             const Windows& windows);

// Returns a bool matrix that is true where column - row >= `diagonal` (<= unless `upper`).
absl::StatusOr<Value> MakeTriangularMask(OpLowering& op, int64_t rows, int64_t columns,
                                         int64_t diagonal, bool upper);
// Zeroes the elements of `x` outside MakeTriangularMask() on its last two axes.
absl::StatusOr<Value> TriangularPart(OpLowering& op, const Value& x, int64_t diagonal, bool upper);

// Returns start, start + step, ..., excluding `limit`.
absl::StatusOr<Value> MakeRange(OpLowering& op, double start, double limit, double step,
                                DType dtype);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_INDEXING_H_
