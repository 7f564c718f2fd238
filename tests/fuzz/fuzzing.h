// Functions shared by the libFuzzer target and the seeded fuzz test.

#ifndef VERIFYOP_TESTS_FUZZ_FUZZING_H_
#define VERIFYOP_TESTS_FUZZ_FUZZING_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace verifyop::test {

// A fuzz input is a serialized VerifyOpRequest, or this prefix and a serialized SweepRequest. No
// valid message starts with it.
inline constexpr std::string_view kSweepPrefix = "\x07";

// Returns `bytes` with a few fields mutated, or a new request for the same RPC. Operator and
// attribute names come from ListOps.
std::string MutateRequest(std::string_view bytes, uint64_t seed);

struct FuzzResult {
  std::string op;         // "onnx Conv", or a sweep's progress, if the request was answered.
  std::string violation;  // The violated server invariant; empty if none.
};

// Processes `bytes` like its RPC's handler. If VerifyOp yields a verdict, checks the reference as
// the device output, first unchanged and then corrupted.
FuzzResult RunRequest(std::string_view bytes);

// Returns `bytes` as a text-format request with long string fields truncated.
std::string DescribeRequest(std::string_view bytes);

}  // namespace verifyop::test

#endif  // VERIFYOP_TESTS_FUZZ_FUZZING_H_
