// The product that gather_mm and gather_qmm share.

#ifndef VERIFYOP_SERVER_DIALECTS_MLX_GATHERED_PRODUCT_H_
#define VERIFYOP_SERVER_DIALECTS_MLX_GATHERED_PRODUCT_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// The indices of a gathered product. They are flat indices into the batch axes of each operand.
struct BatchIndices {
  // Reads lhs_indices and rhs_indices from inputs[first_index] on. One that is absent selects each
  // matrix of its operand, inputs[0] or inputs[1], in order.
  static absl::StatusOr<BatchIndices> Read(OpLowering& op, size_t first_index);

  Value left;
  Value right;
};

// Replaces the batch axes of `matrices` with the axes of `indices`. Absent `matrices` stay absent.
absl::StatusOr<Value> GatherMatrices(OpLowering& op, const Value& matrices, const Value& indices);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_MLX_GATHERED_PRODUCT_H_
