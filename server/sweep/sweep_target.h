// The plan of a sweep, and the settings for one of its operators.

#ifndef VERIFYOP_SERVER_SWEEP_SWEEP_TARGET_H_
#define VERIFYOP_SERVER_SWEEP_SWEEP_TARGET_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/arithmetic.h"
#include "server/dialects/table.h"
#include "server/sweep/templates.h"
#include "tensor/approximation.h"

namespace verifyop::core::sweep {

// See v1::SweepPlan for the fields.
struct SweepPlan {
  std::string dialect;
  std::vector<std::string> ops;
  int case_count = 0;
  uint64_t seed = 0;
  int opset = 0;
  std::optional<Precision> precision;
  std::optional<DType> dtype;
  ApproximationSet approximations;
  std::vector<CaseTemplate> templates;
};

// Validates `plan` and returns it with its defaults filled in.
absl::StatusOr<SweepPlan> ResolvePlan(SweepPlan plan);

struct SweepTarget {
  std::string dialect;
  OpDef def;  // Restricted to `opset`.
  int opset = 0;
  Precision precision = Precision::kF32;
  DType dtype = DType::kF32;
  bool quantized = false;  // Whether float operands are quantized to int8.
  uint64_t seed = 0;       // Does not depend on which other operators are swept.
  ApproximationSet approximations;
  const CaseTemplate* case_template = nullptr;  // Replaces the operator's generator.
  int first_case_index = 0;                     // Of `case_template`.
};

// In these, `plan` must be a result of ResolvePlan().
int64_t CountPlannedCases(const SweepPlan& plan, const std::string& op);
// The settings depend on `case_index` only if `plan` has templates. The result refers to `plan`.
absl::StatusOr<SweepTarget> MakeSweepTarget(const SweepPlan& plan, const std::string& op,
                                            int case_index = 0);

}  // namespace verifyop::core::sweep

#endif  // VERIFYOP_SERVER_SWEEP_SWEEP_TARGET_H_
