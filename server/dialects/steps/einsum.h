// Einstein summation, for any dialect.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_EINSUM_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_EINSUM_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

// Follows numpy.einsum: `equation` may omit its output, repeat a label in a term and hold ellipses,
// and axes of size 1 broadcast. As in PyTorch, an ellipsis that the output omits is summed.
absl::StatusOr<Value> Einsum(OpLowering& op, std::string_view equation,
                             const std::vector<Value>& operands);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_EINSUM_H_
