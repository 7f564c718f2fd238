// The whole-tensor test of a quantized output, each of whose elements may be off by one step.

#ifndef VERIFYOP_SERVER_JUDGE_QUANTIZED_CHECK_H_
#define VERIFYOP_SERVER_JUDGE_QUANTIZED_CHECK_H_

#include <optional>
#include <string>

#include "engines/program/program.h"
#include "engines/tensor.h"
#include "server/judge/expectation.h"

namespace verifyop::core {

// Returns why a kernel that rounds twice cannot give `actual`, if it cannot. `quantizer` is the
// step that requantizes the output of `expectation`.
std::optional<std::string> FindOffByOneFault(const ExpectedOutput& expectation,
                                             const Tensor& actual, const ProgramStep& quantizer);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_QUANTIZED_CHECK_H_
