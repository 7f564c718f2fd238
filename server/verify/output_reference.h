// The part of a reference that one output depends on. Judging an output takes time and memory for
// each step of its program, and an operator may have thousands of outputs.

#ifndef VERIFYOP_SERVER_VERIFY_OUTPUT_REFERENCE_H_
#define VERIFYOP_SERVER_VERIFY_OUTPUT_REFERENCE_H_

#include <cstddef>

#include "server/judge/reference.h"
#include "server/verify/lower_request.h"

namespace verifyop::core {

struct OutputReference {
  ReferencePtr reference;
  Value output;  // Its step index is for `reference`, not for the request's program.
};

// `reference` is that of `lowered.program`. Takes time proportional to the size of the result.
OutputReference SelectOutputReference(const ReferencePtr& reference, const LoweredRequest& lowered,
                                      size_t output_index);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_VERIFY_OUTPUT_REFERENCE_H_
