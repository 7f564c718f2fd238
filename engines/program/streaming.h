// Selects the steps whose results are too large to store, such as attention's scores and
// unpacked weights.

#ifndef VERIFYOP_ENGINES_PROGRAM_STREAMING_H_
#define VERIFYOP_ENGINES_PROGRAM_STREAMING_H_

#include <cstdint>
#include <vector>

#include "engines/program/program.h"

namespace verifyop::core {

// A smaller result is always stored.
inline constexpr int64_t kMinStreamedElementCount = int64_t{1} << 21;

// Sets ProgramStep::is_streamed on each matrix product that is much larger than its operands, on
// the steps from it to the next matrix product, and on their large masks. Sets it on none of them
// if they include one of `stored_results`. Also sets it on a product's large block-quantized
// weights.
void MarkStreamedSteps(Program& program, const std::vector<Value>& stored_results,
                       int64_t min_element_count = kMinStreamedElementCount);

bool HasStreamedSteps(const Program& program);
// Returns whether a step ends a stream.
bool HasRowTiles(const Program& program);
bool UnpacksBlocks(const ProgramStep& step);

// Returns whether `step` is a matrix product whose first operand is streamed. It is computed in
// row tiles.
bool EndsStream(const Program& program, const ProgramStep& step);

// Returns how many elements of the result of `step` are in memory at one time.
int64_t CountResidentElements(const ProgramStep& step);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_STREAMING_H_
