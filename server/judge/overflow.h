// Finds the values of a reference that do not fit the device's number format.

#ifndef VERIFYOP_SERVER_JUDGE_OVERFLOW_H_
#define VERIFYOP_SERVER_JUDGE_OVERFLOW_H_

#include <cstdint>
#include <optional>

#include "engines/arithmetic.h"
#include "engines/program/program.h"
#include "engines/tensor.h"
#include "server/judge/expectation.h"

namespace verifyop::core {

struct Overflow {
  const ProgramStep* step = nullptr;
  FloatFormat format;
  double peak = 0;  // The largest magnitude that `format` would have to hold.
};

// Returns the first step before the output of `expectation` that overflows, unless it only passes
// on a mask. A narrowing cast overflows on every device. Any other step counts only if
// `output_shows_overflow`, because a fused kernel may keep its result in a wider format.
std::optional<Overflow> FindFirstOverflow(const ExpectedOutput& expectation,
                                          bool output_shows_overflow);

// If the output of `expectation` is a narrowing cast, returns how many finite operands became
// infinite in both `actual` and the reference. A comparison takes those for equal.
int64_t CountOverflowsOfFinalCast(const ExpectedOutput& expectation, const Tensor& actual);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_OVERFLOW_H_
