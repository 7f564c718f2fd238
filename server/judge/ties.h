// Checks index outputs, such as an argmax's. Ties can make several indices correct, and an
// allowance alone would also pass the indices between them.

#ifndef VERIFYOP_SERVER_JUDGE_TIES_H_
#define VERIFYOP_SERVER_JUDGE_TIES_H_

#include <cstdint>
#include <vector>

#include "server/judge/expectation.h"

namespace verifyop::core {

// Returns false only if output element `index` is an index result and `actual` is none of the tied
// candidates.
bool IsValidTiedIndex(const ExpectedOutput& expectation, int64_t index, double actual);

// Returns the flat indices of the top-k results that duplicate another result in their row. Each
// may be a valid tie, but a duplicate means that another index is missing.
std::vector<int64_t> FindDuplicateIndices(const ExpectedOutput& expectation, const Tensor& actual);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_TIES_H_
