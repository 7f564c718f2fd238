// ggml's matrix products. The first operand holds the weights, with a row for each output column.

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/families.h"
#include "server/dialects/ggml/tensors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/blocks.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

using ggml::ReadInput;
using ggml::ReshapeResult;

// Computes b * transpose(a). Each batch entry of a is shared by consecutive batch entries of b.
absl::StatusOr<Value> MultiplyRows(OpLowering& op, const Value& a, const Value& b) {
  const Shape& a_shape = a.shape;
  const Shape& b_shape = b.shape;
  if (a_shape[3] != b_shape[3] || a_shape[0] == 0 || a_shape[1] == 0 ||
      b_shape[0] % a_shape[0] != 0 || b_shape[1] % a_shape[1] != 0) {
    return InvalidArgumentError(
        op.DescribeInput(0), " and ", op.DescribeInput(1),
        " must have the same inner size, and b's batch sizes must be multiples of a's");
  }
  MatMulBuilder product = {.transpose_w = true};
  ABSL_ASSIGN_OR_RETURN(product.x, Reshape(op, b,
                                           {a_shape[0], b_shape[0] / a_shape[0], a_shape[1],
                                            b_shape[1] / a_shape[1] * b_shape[2], b_shape[3]}));
  ABSL_ASSIGN_OR_RETURN(product.w,
                        Reshape(op, a, {a_shape[0], 1, a_shape[1], a_shape[2], a_shape[3]}));
  ABSL_ASSIGN_OR_RETURN(const Value y, product.Lower(op));
  return ReshapeResult(op, y, {b_shape[0], b_shape[1], b_shape[2], a_shape[2]});
}

// scale_b only guides the quantization of b, and does not change the product.
LoweringResult LowerMulMat(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value a, ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(Value b, ReadInput(op, 1));
  ABSL_ASSIGN_OR_RETURN(const Value scale, ReadInput(op, 2, 1));
  ABSL_ASSIGN_OR_RETURN(b, ggml::AllowActivationRounding(op, b, 0));
  ABSL_ASSIGN_OR_RETURN(const Value y, MultiplyRows(op, a, b));
  return ScaleAndShift(op, y, scale, {});
}

// Sums the outer products of the rows of b and a.
LoweringResult LowerOutProd(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(Value a, ReadInput(op, 0));
  ABSL_ASSIGN_OR_RETURN(Value b, ReadInput(op, 1));
  ABSL_ASSIGN_OR_RETURN(a, Transpose(op, a, {0, 1, 3, 2}));
  ABSL_ASSIGN_OR_RETURN(b, Transpose(op, b, {0, 1, 3, 2}));
  return MultiplyRows(op, a, b);
}

// The rows that mul_mat_id multiplies, in equally large groups that each have one expert. There are
// at most twice as many groups as selected experts, so one batched product does them all without
// a copy of the weights for each row.
struct ExpertGroups {
  // `ids` has the expert of each result row, or -1. Consecutive runs of `slot_count` result rows
  // belong to one token, which has `rows_per_token` activation rows.
  ExpertGroups(const Ints& ids, int64_t slot_count, int64_t rows_per_token)
      : result_rows(ids.size(), -1) {
    std::map<int64_t, Ints> rows_by_expert;
    for (int64_t row = 0; row < std::ssize(ids); ++row) {
      if (ids[row] >= 0) rows_by_expert[ids[row]].push_back(row);
    }
    size = (std::ssize(ids) - 1) / std::max<int64_t>(std::ssize(rows_by_expert), 1) + 1;
    for (const auto& [expert, rows] : rows_by_expert) {
      for (const int64_t row : rows) {
        if (std::ssize(activation_rows) % size == 0) experts.push_back(expert);
        result_rows[row] = std::ssize(activation_rows);
        activation_rows.push_back(row / slot_count * rows_per_token + row % rows_per_token);
      }
      activation_rows.resize(experts.size() * size, activation_rows.back());
    }
  }

  int64_t size = 1;
  Ints experts;          // One for each group.
  Ints activation_rows;  // `size` for each group.
  Ints result_rows;      // For each of `ids`, its index in `activation_rows`, or -1.
};

absl::StatusOr<Value> GatherFirstAxis(OpLowering& op, const Value& x, const Shape& shape,
                                      const Ints& indices) {
  return GatherAlong(
      op, x,
      op.AddConstant(Tensor::FromValues(DType::kI64, shape, {indices.begin(), indices.end()})), 0);
}

// Returns the scales of the groups' results. inputs[3] is a scalar, [experts] or [experts,
// columns].
absl::StatusOr<Value> ReadExpertScales(OpLowering& op, const Shape& weights, const Ints& experts) {
  ABSL_ASSIGN_OR_RETURN(Value scales, ReadInput(op, 3, 2));
  if (!scales.present() || scales.size() == 1) return scales;
  if (scales.shape != Shape{1, weights[0]} && scales.shape != Shape{weights[0], weights[1]})
    return InvalidArgumentError(op.DescribeInput(3),
                                " must have one scale, one for each expert, or one for each row");
  ABSL_ASSIGN_OR_RETURN(scales, ReshapeWithInferredDim(op, scales, {weights[0], 1, -1}));
  return GatherFirstAxis(op, scales, {std::ssize(experts)}, experts);
}

// as is [experts, N, K], b [tokens, rows, K] and ids [tokens, slots]. The result is
// [tokens, slots, N], with zeros where the id is -1.
LoweringResult LowerMulMatId(OpLowering& op) {
  ABSL_ASSIGN_OR_RETURN(const Value weights, ggml::ReadPackedInput(op, 0, 3));
  ABSL_ASSIGN_OR_RETURN(Value b, ReadInput(op, 1, 3));
  ABSL_ASSIGN_OR_RETURN(const Value id_matrix, ReadInput(op, 2, 2));
  const int64_t tokens = b.shape[0];
  const int64_t slot_count = id_matrix.shape[1];
  if (id_matrix.size() == 0 || id_matrix.shape[0] != tokens || b.shape[1] == 0 ||
      slot_count % b.shape[1] != 0)
    return InvalidArgumentError(op.DescribeInput(2), " must have a row for each matrix of ",
                                op.DescribeInput(1), ", and a multiple of its rows as columns");
  ABSL_ASSIGN_OR_RETURN(const Ints ids, op.ReadInputInts(2));
  if (const auto [min, max] = std::ranges::minmax(ids); min < -1 || max >= weights.shape[0])
    return InvalidArgumentError(op.DescribeInput(2), " must hold values from -1 to ",
                                weights.shape[0] - 1, ", but holds ", min < -1 ? min : max);
  const ExpertGroups groups(ids, slot_count, b.shape[1]);
  const int64_t group_count = std::ssize(groups.experts);

  MatMulBuilder product = {.transpose_w = true};
  ABSL_ASSIGN_OR_RETURN(product.w, GatherFirstAxis(op, weights, {group_count}, groups.experts));
  ABSL_ASSIGN_OR_RETURN(product.w, Unpack(op, product.w, ggml::GetBlockFormat(op, 0)));
  ABSL_ASSIGN_OR_RETURN(b, Reshape(op, b, {tokens * b.shape[1], b.shape[2]}));
  ABSL_ASSIGN_OR_RETURN(b, ggml::AllowActivationRounding(op, b, 0));
  ABSL_ASSIGN_OR_RETURN(product.x,
                        GatherFirstAxis(op, b, {group_count, groups.size}, groups.activation_rows));
  ABSL_ASSIGN_OR_RETURN(Value y, product.Lower(op));
  ABSL_ASSIGN_OR_RETURN(const Value scales, ReadExpertScales(op, weights.shape, groups.experts));
  ABSL_ASSIGN_OR_RETURN(y, ScaleAndShift(op, y, scales, {}));
  ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, {group_count * groups.size, weights.shape[1]}));
  // The index -1 selects this row of zeros.
  ABSL_ASSIGN_OR_RETURN(y, PadByPairs(op, y, 0, {0, 1}));
  ABSL_ASSIGN_OR_RETURN(y, GatherFirstAxis(op, y, id_matrix.shape, groups.result_rows));
  return ReshapeResult(op, y, y.shape);
}

}  // namespace

OpTable MakeGgmlMatMulOps() {
  OpTable table = {
      {"mul_mat", {"a", "b"}, {}, LowerMulMat},
      {"mul_mat_ext", {"a", "b", "scale_a?", "scale_b?"}, {}, LowerMulMat},
      {"mul_mat_id", {"as", "b", "ids"}, {}, LowerMulMatId},
      {"mul_mat_id_ext", {"as", "b", "ids", "scale_as?", "scale_b?"}, {}, LowerMulMatId},
      {"out_prod", {"a", "b"}, {}, LowerOutProd},
  };
  for (OpDef& row : table) row.supports_quantization = true;
  return table;
}

}  // namespace verifyop::core
