// The result of a request. The proto describes each field and uses the same enum values.

#ifndef VERIFYOP_SERVER_REPORT_REPORT_H_
#define VERIFYOP_SERVER_REPORT_REPORT_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engines/arithmetic.h"
#include "engines/tensor.h"
#include "server/dialects/op_spec.h"
#include "server/judge/output_report.h"
#include "server/judge/source_comparison.h"
#include "tensor/prediction.h"
#include "tensor/verdict.h"

namespace verifyop::core {

enum class FindingKind : uint8_t {
  kShape = 1,
  kShifted,
  kAttribute,
  kUnwritten,
  kLayout,
  kDType,
  kScale,
  kOffset,
  kTerms,
  kOperand,
  kRange,
  kPrecision,
  kLocal,
  kAmbiguousSpec,
  kUnexplained,
};

// Returns the name of `kind`, such as "AMBIGUOUS_SPEC".
std::string_view Name(FindingKind kind);

struct Finding {
  FindingKind kind = FindingKind::kUnexplained;
  std::string summary;
  Attributes parameters;
  std::string next_step;
  int output = 0;
};

// Returns the dtype of an engine's result in the reply: f16 and bf16 become f32, unrounded. Other
// dtypes that NumPy lacks widen to f32 or i8.
constexpr DType GetResultDType(DType dtype) {
  if (IsMiniFloat(dtype) || (IsFloat(dtype) && dtype != DType::kF64)) return DType::kF32;
  return IsSubByte(dtype) ? DType::kI8 : dtype;
}

enum class EngineStatus : uint8_t { kComputed = 1, kUnsupported, kUnavailable, kFailed };

struct EngineReport {
  EngineStatus status = EngineStatus::kUnavailable;
  std::string computed_by;
  std::string detail;
  int64_t audited_elements = 0;
  bool disagrees = false;
};

enum class EngineAgreement : uint8_t { kAgree = 1, kDisagree, kCpuOnly };

struct ResolvedOp {
  OpSpec spec;
  Attributes derived;
  std::vector<std::string> primitives;
};

// Time by stage; zero for a stage that did not run. CPU and GPU overlap.
struct Timings {
  using Seconds = std::chrono::duration<double>;
  Seconds lower{};
  Seconds cpu{};
  Seconds gpu{};
  Seconds judge{};
  Seconds diagnose{};
};

struct SourceReport {
  SourceComparison comparison;
  std::vector<Finding> findings;
};

struct Report {
  Verdict verdict = Verdict::kNotJudged;
  std::vector<Finding> findings;  // In the order of their outputs.
  std::vector<OutputReport> outputs;
  Precision precision = Precision::kF32;
  ResolvedOp resolved;  // The last node.
  EngineReport cpu;
  EngineReport gpu;
  EngineAgreement agreement = EngineAgreement::kCpuOnly;
  Timings timings;
  std::vector<SourceReport> source_reports;
  std::optional<Prediction> prediction;
};

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_REPORT_REPORT_H_
