// Statistics composed from reductions, for any dialect. `axes` are as in reductions.h.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_STATISTICS_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_STATISTICS_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"
#include "server/dialects/steps/reductions.h"

namespace verifyop::core {

// Divides the sum of squared deviations by the element count minus `correction`, or by 0 if that is
// negative.
absl::StatusOr<Value> VarianceOver(OpLowering& op, const Value& x, const Ints& axes,
                                   double correction, bool keep_dims);

// Like NormOver(), for any `order`. Order 0 counts the nonzero elements.
absl::StatusOr<Value> VectorNormOver(OpLowering& op, const Value& x, const Ints& axes, double order,
                                     bool keep_dims);

// Applies ArgExtremeAlong() to the axis in attribute `axis_name`. Without that attribute, or for a
// scalar, the index is into the flattened `x`.
absl::StatusOr<Value> ArgExtremeAlongOrFlat(OpLowering& op, const Value& x,
                                            std::string_view axis_name,
                                            const ArgExtremeOptions& options);

// Returns whether all elements are nonzero or, unless `requires_all`, whether any is.
absl::StatusOr<Value> TestNonZeroOver(OpLowering& op, const Value& x, const Ints& axes,
                                      bool requires_all, bool keep_dims);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_STATISTICS_H_
