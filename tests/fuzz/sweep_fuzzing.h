// The counterparts of MutateRequest() and RunRequest() for a serialized SweepRequest.

#ifndef VERIFYOP_TESTS_FUZZ_SWEEP_FUZZING_H_
#define VERIFYOP_TESTS_FUZZ_SWEEP_FUZZING_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "tests/fuzz/fuzzing.h"

namespace verifyop::test {

// Returns the request that follows `bytes` in its sweep, possibly corrupted, or starts a new sweep.
std::string MutateSweepRequest(std::string_view bytes, uint64_t seed);

// Processes `bytes` like the Sweep handler, and checks that the next call accepts the new state.
absl::Status ProcessSweepRequest(std::string_view bytes, FuzzResult& result);

}  // namespace verifyop::test

#endif  // VERIFYOP_TESTS_FUZZ_SWEEP_FUZZING_H_
