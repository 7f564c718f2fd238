// PyTorch's einsum, vector products and pairwise distances.

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "server/dialects/steps/arranging.h"
#include "server/dialects/steps/conv_matmul.h"
#include "server/dialects/steps/einsum.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/indexing.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"
#include "server/dialects/steps/numpy_formulas.h"
#include "server/dialects/steps/reductions.h"
#include "server/dialects/steps/statistics.h"
#include "server/dialects/torch/operators.h"

namespace verifyop::core {
namespace {

using enum AttributeType;
using enum ElementwiseFunction;

// Without `dim`, the axis is the first of size 3.
LoweringResult LowerCross(OpLowering& op) {
  const Shape& shape = op.input(0).shape;
  const int64_t axis =
      op.HasAttribute("dim") ? op.GetInt("dim") : std::ranges::find(shape, 3) - shape.begin();
  return CrossProduct(op, op.input(0), op.input(1), axis);
}

LoweringResult LowerVectorProduct(OpLowering& op, int rank) {
  if (op.input(0).rank() != rank || op.input(1).rank() != 1) {
    return InvalidArgumentError(op.DescribeInput(0), " must have rank ", rank, ", and ",
                                op.DescribeInput(1), " rank 1");
  }
  return MatMulBuilder{op.input(0), op.input(1)}.Lower(op);
}

LoweringResult LowerOuter(OpLowering& op) {
  if (op.input(0).rank() != 1 || op.input(1).rank() != 1)
    return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(1),
                                " must be vectors");
  return Apply(op, kMul, {Unsqueeze(op, op.input(0), {1}), op.input(1)});
}

absl::StatusOr<Value> ComputeDistances(OpLowering& op, const absl::StatusOr<Value>& a,
                                       const absl::StatusOr<Value>& b) {
  if (!(op.GetFloat("p") >= 0)) return op.InvalidAttributeError("p", "it must not be negative");
  ABSL_ASSIGN_OR_RETURN(const Value differences, Apply(op, kSub, {a, b}));
  return VectorNormOver(op, differences, {-1}, op.GetFloat("p"), /*keep_dims=*/false);
}

// sqrt(|a|^2 + |b|^2 - 2 a.b), which cancels for nearby rows. PyTorch computes it as one product of
// the rows [-2a, |a|^2, 1] and [b, 1, |b|^2].
absl::StatusOr<Value> ComputeDistancesByProduct(OpLowering& op) {
  std::vector<Value> operands;
  for (const size_t index : {0, 1}) {
    const Value& x = op.input(index);
    ABSL_ASSIGN_OR_RETURN(Value norms, Apply(op, kSquare, {x}));
    ABSL_ASSIGN_OR_RETURN(norms, ReduceOver(op, norms, {-1}, Reduction::kSum, /*keep_dims=*/true));
    ABSL_ASSIGN_OR_RETURN(norms,
                          PadByPairs(op, norms, x.rank() - 1, index == 0 ? Ints{0, 1} : Ints{1, 0},
                                     PadMode::kConstant, MakeScalar(op, 1, x.dtype)));
    ABSL_ASSIGN_OR_RETURN(const Value rows, index == 0 ? Apply(op, kMul, {x, -2}) : x);
    ABSL_ASSIGN_OR_RETURN(operands.emplace_back(), ConcatAlong(op, {rows, norms}, x.rank() - 1));
  }
  const MatMulBuilder product = {.x = operands[0], .w = operands[1], .transpose_w = true};
  return Apply(op, kSqrt, {Apply(op, kRelu, {product.Lower(op)})});
}

LoweringResult LowerCdist(OpLowering& op) {
  constexpr int64_t kMaxDirectRowCount = 25;
  const Value& a = op.input(0);
  const Value& b = op.input(1);
  if (a.rank() < 2 || b.rank() < 2 || a.shape.back() != b.shape.back())
    return InvalidArgumentError(op.DescribeInput(0), " and ", op.DescribeInput(1),
                                " must have rows of the same length");
  const int64_t mode = op.GetInt("compute_mode");
  if (mode < 0 || mode > 2) return op.InvalidAttributeError("compute_mode", "it must be 0, 1 or 2");
  const bool has_many_rows =
      std::max(a.shape[a.rank() - 2], b.shape[b.rank() - 2]) > kMaxDirectRowCount;
  if (op.GetFloat("p") == 2 && (mode == 1 || (mode == 0 && has_many_rows)))
    return ComputeDistancesByProduct(op);
  return ComputeDistances(op, Unsqueeze(op, a, {-2}), Unsqueeze(op, b, {-3}));
}

// The pairs of rows i < j are in row-major order.
LoweringResult LowerPdist(OpLowering& op) {
  constexpr int64_t kMaxRowCount = int64_t{1} << 24;
  const Value& x = op.input(0);
  if (x.rank() != 2 || x.shape[0] > kMaxRowCount)
    return InvalidArgumentError(op.DescribeInput(0), " must be a matrix of at most 2^24 rows");
  const int64_t last_row = x.shape[0] - 1;
  const int64_t pair_count = x.shape[0] * last_row / 2;
  const auto gather_rows = [&](bool second) -> absl::StatusOr<Value> {
    ABSL_ASSIGN_OR_RETURN(const Value indices,
                          AddLazyConstant(op, {pair_count}, DType::kI64, [=](int64_t pair) {
                            // Counted from the end, row r has r + 1 pairs.
                            const auto from_end = static_cast<double>(pair_count - 1 - pair);
                            const double row = std::floor((std::sqrt(8 * from_end + 1) - 1) / 2);
                            return static_cast<double>(last_row) -
                                   (second ? from_end - row * (row + 1) / 2 : row + 1);
                          }));
    return GatherAlong(op, x, indices, 0);
  };
  return ComputeDistances(op, gather_rows(false), gather_rows(true));
}

}  // namespace

OpTable MakeTorchLinearAlgebraOps() {
  const AttributeDef p = {"p", kFloat, 2};
  return {
      {"einsum",
       {"tensors..."},
       {{"equation", kString, kRequired}, {"path", kIgnored}},
       [](OpLowering& op) { return Einsum(op, op.GetString("equation"), op.context().inputs); }},
      {"cross", {"input", "other"}, {{"dim", kAxis}}, LowerCross},
      {"linalg_cross", {"input", "other"}, {{"dim", kAxis, -1}}, LowerCross},
      {"dot", {"input", "tensor"}, {}, std::bind_back(LowerVectorProduct, 1)},
      {"mv", {"input", "vec"}, {}, std::bind_back(LowerVectorProduct, 2)},
      {"outer", {"input", "vec2"}, {}, LowerOuter},
      {"_cdist_forward", {"x1", "x2"}, {p, {"compute_mode", kInt, 0}}, LowerCdist},
      {"_pdist_forward", {"input"}, {p}, LowerPdist},
  };
}

}  // namespace verifyop::core
