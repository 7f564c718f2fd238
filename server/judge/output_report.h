// The result for one output. The proto describes the fields, as OutputResult.

#ifndef VERIFYOP_SERVER_JUDGE_OUTPUT_REPORT_H_
#define VERIFYOP_SERVER_JUDGE_OUTPUT_REPORT_H_

#include <cstdint>
#include <optional>
#include <string>

#include "engines/arithmetic.h"
#include "engines/tensor.h"
#include "server/judge/diff.h"
#include "server/judge/picture.h"
#include "tensor/approximation.h"
#include "tensor/precision.h"
#include "tensor/verdict.h"

namespace verifyop::core {

enum class ComparisonRule : uint8_t { kRounding = 1, kTolerance };

struct OutputReport {
  bool was_sent = false;  // Whether the request has a tensor, or a shape, for this output.
  Verdict verdict = Verdict::kNotJudged;
  std::string reason;
  ComparisonRule rule = ComparisonRule::kRounding;
  Shape shape;
  DType dtype = DType::kF32;
  // If set, the other fields describe the real view of the output, with a last axis of size 2.
  bool is_complex = false;
  std::optional<Precision> fitting_precision;
  ApproximationSet fitting_approximations;
  std::optional<double> detection_limit;
  // Set if the verdict is a MISMATCH because a node overflows this format. `reason` names the node.
  std::optional<FloatFormat> overflowed_format;
  // The engines' results. They may be lazy; ToStored() materializes them.
  Tensor cpu;
  Tensor gpu;
  std::optional<Diff> device_vs_reference;
  std::optional<Diff> device_vs_cpu;
  std::optional<Diff> device_vs_gpu;
  std::optional<Diff> gpu_vs_cpu;
  std::optional<Picture> picture;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_OUTPUT_REPORT_H_
