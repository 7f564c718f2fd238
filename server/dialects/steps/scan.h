// A loop over the first axis of tensors that carries a state, for any dialect.

#ifndef VERIFYOP_SERVER_DIALECTS_STEPS_SCAN_H_
#define VERIFYOP_SERVER_DIALECTS_STEPS_SCAN_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/dialects/lowering.h"

namespace verifyop::core {

struct ScanOperands {
  std::vector<Value> states;     // Floats. The body returns their next values, in the same shapes.
  std::vector<Value> sequences;  // [T, ...]. The body gets one slice, without the first axis.
  std::vector<Value> constants;  // The same in every iteration. May be absent.
};

struct ScanResults {
  std::vector<Value> states;
  std::vector<Value> outputs;  // Floats.
};

// Lowers one iteration. It must add its steps to `body`, and use no value of the enclosing program.
using ScanBody =
    absl::FunctionRef<absl::StatusOr<ScanResults>(OpLowering& body, const ScanOperands& operands)>;

// Returns the final states, and each output of `body` stacked as [T, ...]. There must be a
// sequence. With `reverse`, the iterations run from index T - 1 to 0, and each still writes at its
// own index. The program grows by a number of steps that does not depend on T.
absl::StatusOr<ScanResults> Scan(OpLowering& op, const ScanOperands& operands, ScanBody body,
                                 bool reverse = false);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_DIALECTS_STEPS_SCAN_H_
