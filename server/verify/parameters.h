// The values of parameters, such as Reshape's shape, that earlier nodes compute.

#ifndef VERIFYOP_SERVER_VERIFY_PARAMETERS_H_
#define VERIFYOP_SERVER_VERIFY_PARAMETERS_H_

#include <map>

#include "engines/program/program.h"

namespace verifyop::core {

// Lowering runs before admission control, so the total work per request is limited.
class ParameterEvaluator {
 public:
  explicit ParameterEvaluator(const Program& program) : program_(program) {}

  // Returns an absent tensor unless `value` derives from small tensors by operations that give the
  // same result on every device.
  Tensor Evaluate(const Value& value);

 private:
  Tensor EvaluateStep(const ProgramStep& step);

  const Program& program_;
  std::map<int, Tensor> cache_;  // By step.
  double remaining_work_ = 1 << 24;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_VERIFY_PARAMETERS_H_
