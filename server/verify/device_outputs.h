// Converts a device's output that has several correct representations to a canonical one.

#ifndef VERIFYOP_SERVER_VERIFY_DEVICE_OUTPUTS_H_
#define VERIFYOP_SERVER_VERIFY_DEVICE_OUTPUTS_H_

#include "absl/status/status.h"
#include "engines/program/program.h"
#include "server/verify/request.h"

namespace verifyop::core {

// If `actual` is in a block format, replaces it with its f32 values.
absl::Status UnpackDeviceOutput(RequestTensor& actual);

// If `output` is the indices of an unsorted top-k of an input, makes that step sort them, and sorts
// each row of `actual` by the input values that it selects. `output` must be the only output.
void SortUnorderedIndices(const Value& output, Program& program, Tensor& actual);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_VERIFY_DEVICE_OUTPUTS_H_
