// Converts between a single-operator request and a subgraph request that starts with that operator.

#ifndef VERIFYOP_TESTS_FUZZ_STRETCHES_H_
#define VERIFYOP_TESTS_FUZZ_STRETCHES_H_

#include <cstdint>

#include "verifyop/v1/verifier.pb.h"

namespace verifyop::test {

// Appends 1 to 3 random nodes, which may read any earlier tensor, to the operator of `request`.
void ExtendToSubgraph(v1::VerifyOpRequest& request, uint64_t seed);

void KeepFirstNode(v1::VerifyOpRequest& request);

}  // namespace verifyop::test

#endif  // VERIFYOP_TESTS_FUZZ_STRETCHES_H_
