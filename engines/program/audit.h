// Checks a library's result against the float64 definition.

#ifndef VERIFYOP_ENGINES_PROGRAM_AUDIT_H_
#define VERIFYOP_ENGINES_PROGRAM_AUDIT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "engines/ops/primitive.h"
#include "engines/tensor.h"

namespace verifyop::core {

// Returns up to `count` distinct flat indices into `shape`: all of them if they fit, or else a
// deterministic sample biased to borders and tails, where kernel bugs are most common.
std::vector<int64_t> SampleElementIndices(const Shape& shape, int64_t count);

struct AuditReport {
  int64_t element_count = 0;
  std::string discrepancy;  // Describes the first element outside its error bound, if any.
};

AuditReport AuditEngineResult(const Primitive& primitive, TensorSpan inputs, const Tensor& result);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_AUDIT_H_
