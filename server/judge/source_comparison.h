// Decides whether a graph reproduces a tensor of the framework that it was converted from.
// docs/models.md has the rules.

#ifndef VERIFYOP_SERVER_JUDGE_SOURCE_COMPARISON_H_
#define VERIFYOP_SERVER_JUDGE_SOURCE_COMPARISON_H_

#include <optional>
#include <string>
#include <vector>

#include "engines/arithmetic.h"
#include "engines/program/program.h"
#include "engines/tensor.h"
#include "server/judge/output_report.h"

namespace verifyop::core {

struct SourceEvidence {
  std::string name;
  Tensor reference;  // The graph's result.
  Tensor source;
  Tensor device;  // May be absent.
  // The result of checking `source` against its allowance; null if that was not done.
  const OutputReport* allowance_result = nullptr;
  double graph_roundoff = 0;  // From ComputeStepRoundoffs().
  Precision device_precision = Precision::kF32;
  std::optional<Tolerance> tolerance;
  bool is_quantized = false;
};

// The fields are described in the proto.
struct SourceComparison {
  Verdict verdict = Verdict::kInconclusive;
  std::string summary;
  std::optional<double> source_distance;
  std::optional<double> device_distance;
  bool device_diverges = false;
};

// Returns, for each step, the largest unit roundoff of the float dtypes that its result depends on.
std::vector<double> ComputeStepRoundoffs(const Program& program);

SourceComparison CompareWithSource(const SourceEvidence& evidence);

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_SOURCE_COMPARISON_H_
