#include "server/dialects/steps/statistics.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "server/dialects/steps/elementwise.h"
#include "server/dialects/steps/layout.h"

namespace verifyop::core {

using enum ElementwiseFunction;

absl::StatusOr<Value> VarianceOver(OpLowering& op, const Value& x, const Ints& axes,
                                   double correction, bool keep_dims) {
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  ABSL_ASSIGN_OR_RETURN(const Ints resolved, ResolveAxes(axes, x.rank()));
  const auto count = static_cast<double>(ElementCount(PermuteDims(x.shape, resolved)));
  const absl::StatusOr<Value> mean = ReduceOver(op, x, axes, Reduction::kMean, /*keep_dims=*/true);
  ABSL_ASSIGN_OR_RETURN(const Value squares, Apply(op, kSquare, {Apply(op, kSub, {x, mean})}));
  // A mean does not overflow in 16 bits where the sum would.
  const absl::StatusOr<Value> biased = ReduceOver(op, squares, axes, Reduction::kMean, keep_dims);
  if (correction == 0) return biased;
  return Apply(op, {kAffine, count / std::max(count - correction, 0.0)}, {biased});
}

absl::StatusOr<Value> VectorNormOver(OpLowering& op, const Value& x, const Ints& axes, double order,
                                     bool keep_dims) {
  ABSL_RETURN_IF_ERROR(RequireFloat(x));
  if (!(order <= 0)) return NormOver(op, x, axes, order, keep_dims);
  ABSL_ASSIGN_OR_RETURN(
      Value terms, order == 0 ? Apply(op, kNotEqual, {x, 0.0}, x.dtype) : Apply(op, kAbs, {x}));
  if (order == 0) return ReduceOver(op, terms, axes, Reduction::kSum, keep_dims);
  if (order == -kInf) return ReduceOver(op, terms, axes, Reduction::kMin, keep_dims);
  ABSL_ASSIGN_OR_RETURN(terms, Apply(op, kPow, {terms, order}));
  return Apply(op, kPow, {ReduceOver(op, terms, axes, Reduction::kSum, keep_dims), 1 / order});
}

absl::StatusOr<Value> ArgExtremeAlongOrFlat(OpLowering& op, const Value& x,
                                            std::string_view axis_name,
                                            const ArgExtremeOptions& options) {
  if (op.HasAttribute(axis_name) && x.rank() > 0)
    return ArgExtremeAlong(op, x, op.GetInt(axis_name), options);
  ABSL_ASSIGN_OR_RETURN(Value y, Reshape(op, x, {x.size()}));
  ABSL_ASSIGN_OR_RETURN(y, ArgExtremeAlong(op, y, 0, options));
  return Reshape(op, y, Shape(options.keep_dims ? x.rank() : 0, 1));
}

absl::StatusOr<Value> TestNonZeroOver(OpLowering& op, const Value& x, const Ints& axes,
                                      bool requires_all, bool keep_dims) {
  ABSL_ASSIGN_OR_RETURN(const Value flags, Apply(op, kNotEqual, {x, 0.0}));
  return ReduceOver(op, flags, axes, requires_all ? Reduction::kMin : Reduction::kMax, keep_dims);
}

}  // namespace verifyop::core
