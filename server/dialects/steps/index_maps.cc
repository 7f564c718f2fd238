#include "server/dialects/steps/index_maps.h"

#include <algorithm>
#include <optional>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

// Returns the indices of an axis of `size`, shaped to broadcast along `axis` of `rank` axes.
absl::StatusOr<Value> MakeAxisIota(OpLowering& op, int64_t size, int64_t axis, int64_t rank) {
  return MakeIota(op, Concat({size}, Ints(rank - axis - 1, 1)));
}

}  // namespace

absl::StatusOr<Value> MakeIota(OpLowering& op, const Shape& shape) {
  return AddLazyConstant(op, shape, DType::kI64,
                         [](int64_t index) { return static_cast<double>(index); });
}

absl::StatusOr<Value> UpdateSubscripts(OpLowering& op, const Value& x,
                                       const std::vector<AxisSubscript>& subscripts,
                                       const Value& update) {
  ABSL_ASSIGN_OR_RETURN(Value offsets, MakeIota(op, x.shape));
  ABSL_ASSIGN_OR_RETURN(offsets, ApplySubscripts(op, offsets, subscripts));
  if (update.shape != offsets.shape) {
    return InvalidArgumentError("the update has shape ", ToString(update.shape),
                                ", but the slice has shape ", ToString(offsets.shape));
  }
  ABSL_ASSIGN_OR_RETURN(offsets, Reshape(op, offsets, {update.size(), 1}));
  ABSL_ASSIGN_OR_RETURN(const Value flat_update, Reshape(op, update, {update.size()}));
  ABSL_ASSIGN_OR_RETURN(Value y, Reshape(op, x, {x.size()}));
  ABSL_ASSIGN_OR_RETURN(y, ScatterNd(op, y, offsets, flat_update, std::nullopt));
  return Reshape(op, y, x.shape);
}

absl::StatusOr<Value> OneHot(OpLowering& op, const Value& indices, int64_t depth, int64_t axis,
                             const Value& on_value, const Value& off_value) {
  using enum ElementwiseFunction;
  const int64_t rank = indices.rank() + 1;
  ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, rank));
  const absl::StatusOr<Value> is_hot =
      Apply(op, kEqual, {Unsqueeze(op, indices, {axis}), MakeAxisIota(op, depth, axis, rank)});
  return Apply(op, kSelect, {is_hot, Reshape(op, on_value, {}), Reshape(op, off_value, {})},
               on_value.dtype);
}

absl::StatusOr<Value> ReverseSequences(OpLowering& op, const Value& x, const Value& lengths,
                                       int64_t sequence_axis, int64_t batch_axis) {
  using enum ElementwiseFunction;
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes({sequence_axis, batch_axis}, x.rank()));
  if (!IsInteger(lengths.dtype) || lengths.shape != Shape{x.shape[axes[1]]}) {
    return InvalidArgumentError("the lengths of shape ", ToString(lengths.shape),
                                " must be one integer for each index of axis ", batch_axis, " of ",
                                ToString(x.shape));
  }
  ABSL_ASSIGN_OR_RETURN(const Value times, MakeAxisIota(op, x.shape[axes[0]], axes[0], x.rank()));
  ABSL_ASSIGN_OR_RETURN(
      const Value mirrored,
      Apply(op, kSub, {AlignToAxis(op, lengths, x, axes[1]), Apply(op, kAdd, {times, 1})}));
  ABSL_ASSIGN_OR_RETURN(Value sources,
                        Apply(op, kSelect, {Apply(op, kLess, {mirrored, 0.0}), times, mirrored}));
  ABSL_ASSIGN_OR_RETURN(sources, Broadcast(op, sources, x.shape));
  return GatherElements(op, x, sources, axes[0]);
}

absl::StatusOr<Value> SetDiagonal(OpLowering& op, const Value& x, const Value& diagonal) {
  using enum ElementwiseFunction;
  const int64_t row_axis = x.rank() - 2;
  if (row_axis < 0 || diagonal.shape != Concat({x.shape.begin(), x.shape.begin() + row_axis},
                                               {std::min(x.shape[row_axis], x.shape.back())})) {
    return InvalidArgumentError("a tensor of shape ", ToString(diagonal.shape),
                                " is not the diagonal of matrices of shape ", ToString(x.shape));
  }
  ABSL_ASSIGN_OR_RETURN(const Value row, PadByPairs(op, diagonal, row_axis,
                                                    {0, x.shape.back() - diagonal.shape.back()}));
  const absl::StatusOr<Value> is_diagonal =
      Apply(op, kEqual, {MakeIota(op, {x.shape[row_axis], 1}), MakeIota(op, {x.shape.back()})});
  return Apply(op, kSelect, {is_diagonal, Unsqueeze(op, row, {row_axis}), x}, x.dtype);
}

absl::StatusOr<Value> MakeDiagonalMatrix(OpLowering& op, const Value& diagonal) {
  if (diagonal.rank() == 0) return InvalidArgumentError("a diagonal must have rank 1 or more");
  ABSL_ASSIGN_OR_RETURN(const Value zeros,
                        BroadcastScalar(op, MakeScalar(op, 0, diagonal.dtype),
                                        Concat(diagonal.shape, {diagonal.shape.back()})));
  return SetDiagonal(op, zeros, diagonal);
}

}  // namespace verifyop::core
