// Reductions and other steps along axes of a value, for any dialect. Axes are validated, and
// negative ones count from the end. An empty `axes` selects no axis, not all of them.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_REDUCTIONS_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_REDUCTIONS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/ops/normalize.h"
#include "engines/ops/reduce.h"
#include "engines/ops/top_k.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// Integer results wrap on overflow, and an integer mean is truncated.
absl::StatusOr<Value> ReduceOver(OpLowering& op, const Value& x, const Ints& axes,
                                 Reduction reduction, bool keep_dims);

// Computes the p-norm over `axes`. `p` must be positive.
absl::StatusOr<Value> NormOver(OpLowering& op, const Value& x, const Ints& axes, double p,
                               bool keep_dims);

// The result has size `params.k` along `axis`. Indices are stored as `index_dtype`.
absl::StatusOr<Value> TopKAlong(OpLowering& op, const Value& x, int64_t axis,
                                const TopKParams& params, DType index_dtype = DType::kI64);

// Returns the values and the indices of TopKAlong(), in that order.
absl::StatusOr<std::vector<Value>> TopKValuesAndIndices(OpLowering& op, const Value& x,
                                                        int64_t axis, TopKParams params,
                                                        DType index_dtype = DType::kI64);

struct ArgExtremeOptions {
  bool largest = true;
  TieBreak ties = TieBreak::kFirst;
  bool keep_dims = false;
  DType dtype = DType::kI64;
};
absl::StatusOr<Value> ArgExtremeAlong(OpLowering& op, const Value& x, int64_t axis,
                                      const ArgExtremeOptions& options);

// If `exclusive`, output i omits input i from its sum.
absl::StatusOr<Value> CumSumAlong(OpLowering& op, Value x, int64_t axis, bool exclusive,
                                  bool reverse);

// Like CumSumAlong(), for a `reduction` of kSum, kProduct or kLogSumExp.
absl::StatusOr<Value> AccumulateAlong(OpLowering& op, Value x, int64_t axis, Reduction reduction,
                                      bool exclusive = false, bool reverse = false);

absl::StatusOr<Value> SoftmaxOver(OpLowering& op, const Value& x, const Ints& axes,
                                  bool logarithm = false);

// With `params.factor_only`, the axes are kept at size 1.
absl::StatusOr<Value> NormalizeOver(OpLowering& op, const Value& x, const Ints& axes,
                                    const NormalizeParams& params);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_REDUCTIONS_H_
