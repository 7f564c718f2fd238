// ONNX: Einsum, grouped matrix products and determinants.

#include <memory>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/determinant.h"
#include "server/dialects/families.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/einsum.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {
namespace {

using enum AttributeType;

LoweringResult LowerEinsum(OpLowering& op) {
  return Einsum(op, op.GetString("equation"), op.context().inputs);
}

// Multiplies by every group and then selects, because the indices are not known yet.
LoweringResult LowerGroupedMatMul(OpLowering& op) {
  MatMulBuilder product = {
      .x = op.input(0), .w = op.input(1), .transpose_w = op.GetInt("transB") != 0};
  const Value& bias = op.input(3);
  if (product.x.rank() != 2 || product.w.rank() != 3 || op.input(2).rank() != 2)
    return InvalidArgumentError("input, weights and group_indices must have the ranks 2, 3 and 2");
  const Shape bias_shape = {product.w.shape[0], product.w.shape[product.transpose_w ? 1 : 2]};
  if (bias.present() && bias.shape != bias_shape)
    return InvalidArgumentError(op.DescribeInput(3), " must be ", ToString(bias_shape));
  ABSL_ASSIGN_OR_RETURN(product.bias, Reshape(op, bias, {bias_shape[0], 1, bias_shape[1]}));
  ABSL_ASSIGN_OR_RETURN(Value y, product.Lower(op));
  ABSL_ASSIGN_OR_RETURN(y, Transpose(op, y, {1, 0, 2}));
  return GatherAlong(op, y, op.input(2), /*axis=*/1, /*batch_axes=*/1, /*wraps_negative=*/false);
}

LoweringResult LowerDet(OpLowering& op) {
  const Value& x = op.input(0);
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  if (x.rank() < 2 || x.shape[x.rank() - 2] != x.shape.back())
    return InvalidArgumentError(op.DescribeInput(0), " must end in a square matrix");
  const Shape batch(x.shape.begin(), x.shape.end() - 2);
  ABSL_ASSIGN_OR_RETURN(
      const Value y,
      op.AddStep(std::make_shared<Determinant>(ElementCount(batch), x.shape.back(), x.dtype), {x}));
  return Reshape(op, y, batch);
}

}  // namespace

OpTable MakeOnnxLinearAlgebraOps() {
  return {
      {"Det", {"X"}, {}, LowerDet, 11},
      {"Einsum", {"Inputs..."}, {{"equation", kString, kRequired}}, LowerEinsum, 12},
      {"GroupedMatMul",
       {"input", "weights", "group_indices", "bias?"},
       {{"transB", kInt, 0}},
       LowerGroupedMatMul,
       29},
  };
}

}  // namespace verifyop::core
