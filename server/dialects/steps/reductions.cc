#include "server/dialects/steps/reductions.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "base/errors.h"
#include "engines/ops/copy.h"
#include "engines/ops/running_reduction.h"
#include "engines/ops/softmax.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"
#include "server/dialects/steps/movement.h"

namespace verifyop::core {
namespace {

// A value viewed as a matrix for row-wise primitives: the selected axes are transposed to the end
// and form the rows.
struct RowMatrixView {
  static absl::StatusOr<RowMatrixView> Create(OpLowering& op, const Value& x, const Ints& axes) {
    ABSL_ASSIGN_OR_RETURN(Ints row_axes, ResolveAxes(axes, x.rank()));
    std::ranges::sort(row_axes);
    RowMatrixView result;
    std::ranges::set_difference(MakeAxisRange(0, x.rank()), row_axes,
                                std::back_inserter(result.order));
    for (const int64_t axis : result.order) result.outer_shape.push_back(x.shape[axis]);
    result.order = Concat(result.order, row_axes);
    ABSL_ASSIGN_OR_RETURN(result.transposed, Transpose(op, x, result.order));
    result.rows = {ElementCount(result.outer_shape),
                   ElementCount(result.transposed.shape, result.outer_shape.size()), x.dtype,
                   op.nan_rule()};
    return result;
  }

  // Adds `primitive` and restores the axis order. If it changes the row length, the last selected
  // axis takes the new length and the other selected axes have size 1.
  absl::StatusOr<Value> ApplyPrimitive(OpLowering& op, const PrimitivePtr& primitive,
                                       DType dtype) const {
    ABSL_ASSIGN_OR_RETURN(Value y, op.AddStep(primitive, {transposed}, dtype));
    Shape shape = transposed.shape;
    if (y.shape[1] != rows.length) {
      std::fill(shape.begin() + std::ssize(outer_shape), shape.end(), 1);
      shape.back() = y.shape[1];
    }
    ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, std::move(shape)));
    Ints inverse_order(order.size());
    for (size_t axis = 0; axis < order.size(); ++axis)
      inverse_order[order[axis]] = static_cast<int64_t>(axis);
    return Transpose(op, y, inverse_order);
  }

  Ints order;
  Shape outer_shape;
  Value transposed;
  RowSpec rows;
};

}  // namespace

absl::StatusOr<Value> ReduceOver(OpLowering& op, const Value& x, const Ints& axes,
                                 Reduction reduction, bool keep_dims) {
  ABSL_ASSIGN_OR_RETURN(const RowMatrixView view, RowMatrixView::Create(op, x, axes));
  ABSL_ASSIGN_OR_RETURN(
      Value y, view.ApplyPrimitive(op, std::make_shared<Reduce>(view.rows, reduction), x.dtype));
  if (!keep_dims) {
    ABSL_ASSIGN_OR_RETURN(y, Reshape(op, y, view.outer_shape));
  }
  return reduction == Reduction::kMax || reduction == Reduction::kMin ? y
                                                                      : WrapIntegerOverflow(op, y);
}

absl::StatusOr<Value> NormOver(OpLowering& op, const Value& x, const Ints& axes, double p,
                               bool keep_dims) {
  using enum ElementwiseFunction;
  if (std::isnan(p) || p <= 0)
    return InvalidArgumentError("the norm's p is ", p, ", but must be above 0");
  ABSL_ASSIGN_OR_RETURN(Value terms, Apply(op, p == 2 ? kSquare : kAbs, {x}));
  if (std::isinf(p)) return ReduceOver(op, terms, axes, Reduction::kMax, keep_dims);
  if (p != 1 && p != 2) {
    ABSL_ASSIGN_OR_RETURN(terms, Apply(op, kPow, {terms, p}));
  }
  const absl::StatusOr<Value> sum = ReduceOver(op, terms, axes, Reduction::kSum, keep_dims);
  return p == 1 ? sum : p == 2 ? Apply(op, kSqrt, {sum}) : Apply(op, kPow, {sum, 1 / p});
}

absl::StatusOr<Value> TopKAlong(OpLowering& op, const Value& x, int64_t axis,
                                const TopKParams& params, DType index_dtype) {
  ABSL_ASSIGN_OR_RETURN(const RowMatrixView view, RowMatrixView::Create(op, x, {axis}));
  if (params.k < 0 || params.k > view.rows.length) {
    return InvalidArgumentError("k is ", params.k, ", but must be from 0 to the size of axis ",
                                axis, " of ", ToString(x.shape));
  }
  return view.ApplyPrimitive(op, std::make_shared<TopK>(view.rows, params),
                             params.indices ? index_dtype : x.dtype);
}

absl::StatusOr<std::vector<Value>> TopKValuesAndIndices(OpLowering& op, const Value& x,
                                                        int64_t axis, TopKParams params,
                                                        DType index_dtype) {
  std::vector<Value> results;
  for (const bool indices : {false, true}) {
    params.indices = indices;
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(), TopKAlong(op, x, axis, params, index_dtype));
  }
  return results;
}

absl::StatusOr<Value> ArgExtremeAlong(OpLowering& op, const Value& x, int64_t axis,
                                      const ArgExtremeOptions& options) {
  ABSL_ASSIGN_OR_RETURN(
      const Value y,
      TopKAlong(op, x, axis,
                {.largest = options.largest, .ties = options.ties, .nan_ranks_first = true},
                options.dtype));
  return options.keep_dims ? y : Squeeze(op, y, {axis});
}

absl::StatusOr<Value> CumSumAlong(OpLowering& op, Value x, int64_t axis, bool exclusive,
                                  bool reverse) {
  return AccumulateAlong(op, std::move(x), axis, Reduction::kSum, exclusive, reverse);
}

absl::StatusOr<Value> AccumulateAlong(OpLowering& op, Value x, int64_t axis, Reduction reduction,
                                      bool exclusive, bool reverse) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes({axis}, x.rank()));
  if (reverse) {
    ABSL_ASSIGN_OR_RETURN(x, Reverse(op, x, axis));
  }
  if (exclusive) {
    Shape begins(x.shape.size(), 0);
    Shape ends = begins;
    begins[axes[0]] = 1;
    ends[axes[0]] = -1;
    const Value identity =
        op.AddConstant(Tensor::FromValues(x.dtype, {}, {ComputeReduction(reduction, {})}));
    ABSL_ASSIGN_OR_RETURN(x, op.AddStep(Pad::Create(x.shape, begins, ends), {x, identity}));
  }
  ABSL_ASSIGN_OR_RETURN(const RowMatrixView view, RowMatrixView::Create(op, x, axes));
  PrimitivePtr primitive = std::make_shared<RunningSum>(view.rows);
  if (reduction == Reduction::kProduct) primitive = std::make_shared<RunningProduct>(view.rows);
  if (reduction == Reduction::kLogSumExp) primitive = std::make_shared<RunningLogSumExp>(view.rows);
  ABSL_ASSIGN_OR_RETURN(x, view.ApplyPrimitive(op, primitive, x.dtype));
  ABSL_ASSIGN_OR_RETURN(x, WrapIntegerOverflow(op, x));
  return reverse ? Reverse(op, x, axis) : x;
}

absl::StatusOr<Value> SoftmaxOver(OpLowering& op, const Value& x, const Ints& axes,
                                  bool logarithm) {
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  ABSL_ASSIGN_OR_RETURN(const RowMatrixView view, RowMatrixView::Create(op, x, axes));
  return view.ApplyPrimitive(op, std::make_shared<Softmax>(view.rows, logarithm), x.dtype);
}

absl::StatusOr<Value> NormalizeOver(OpLowering& op, const Value& x, const Ints& axes,
                                    const NormalizeParams& params) {
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  ABSL_ASSIGN_OR_RETURN(const RowMatrixView view, RowMatrixView::Create(op, x, axes));
  return view.ApplyPrimitive(op, std::make_shared<Normalize>(view.rows, params), x.dtype);
}

}  // namespace verifyop::core
