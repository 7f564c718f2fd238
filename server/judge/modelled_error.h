// The errors that a dialect allows its kernels beyond rounding, such as that of a lookup table.

#ifndef VERIFYOP_SERVER_JUDGE_MODELLED_ERROR_H_
#define VERIFYOP_SERVER_JUDGE_MODELLED_ERROR_H_

#include <algorithm>

#include "engines/program/program.h"

namespace verifyop::core {

// Dialects model such an error as a lazy input with an uncertainty.
inline bool HasModelledError(const Program& program) {
  return std::ranges::any_of(program.steps(), [](const ProgramStep& step) {
    return !step.uncertainty.is_zero() && !step.input_tensor.stored();
  });
}

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_MODELLED_ERROR_H_
