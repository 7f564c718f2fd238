// The steps that the fuzzing of both RPCs shares.

#ifndef VERIFYOP_TESTS_FUZZ_HARNESS_H_
#define VERIFYOP_TESTS_FUZZ_HARNESS_H_

#include <cstddef>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "server/check/check.h"

namespace verifyop::test {

absl::Status ParseLikeServer(std::string_view bytes, google::protobuf::Message& message);

// Runs the check unless it is too expensive for fuzzing, and checks that its reply can be parsed.
absl::StatusOr<core::Report> CheckAndEncode(const core::Request& request);

// Returns `tensor` with the fault that `selector` chooses.
core::Tensor CorruptTensor(const core::Tensor& tensor, size_t selector);

}  // namespace verifyop::test

#endif  // VERIFYOP_TESTS_FUZZ_HARNESS_H_
