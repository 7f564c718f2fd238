// Requests with extreme shapes or counts, and little data.

#ifndef VERIFYOP_TESTS_SERVER_RESOURCES_EXTREME_REQUESTS_H_
#define VERIFYOP_TESTS_SERVER_RESOURCES_EXTREME_REQUESTS_H_

#include <cstdint>

#include "server/verify/request.h"

namespace verifyop::core {

// These return a request without device outputs. The first may be invalid.
Request MakeExtremeRequest(uint64_t seed);
// An ONNX Concat of `input_count` inputs of shape [1,4] along axis 0, and the inverse Split.
Request MakeConcatRequest(int64_t input_count);
Request MakeSplitRequest(int64_t output_count);

}  // namespace verifyop::core

#endif  // VERIFYOP_TESTS_SERVER_RESOURCES_EXTREME_REQUESTS_H_
