// Lowers all nodes of a request to one program.

#ifndef VERIFYOP_SERVER_VERIFY_LOWER_REQUEST_H_
#define VERIFYOP_SERVER_VERIFY_LOWER_REQUEST_H_

#include <chrono>
#include <cstddef>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/program/program.h"
#include "server/dialects/lowering.h"
#include "server/verify/request.h"

namespace verifyop::core {

struct LoweredRequest {
  Program program;
  std::vector<LoweredOp> nodes;    // In a subgraph, pruning invalidates their step indices.
  std::vector<size_t> step_nodes;  // For each step, the index of the node that added it.
  std::vector<Value> outputs;      // The real view of a complex output.
  // The device tensor of each output. A flat one is reshaped to the output's shape if sizes match.
  std::vector<RequestTensor> actual;
  Precision precision = Precision::kF32;
  std::optional<Tolerance> tolerance;
  std::optional<SpecAmbiguity> ambiguity;  // Of the first node that has one.
  std::chrono::duration<double> lowering_time{};
  std::vector<Value> expected_values;  // For each of ConversionCheck::expected.
  double expected_bytes = 0;           // Of their source and device tensors.
  ApproximationSet approximations;
  // Whether a shape depends on data that was not read. The program then only bounds the cost.
  bool is_provisional = false;
  bool is_screening = false;  // See ComparisonCriteria.
  bool audits_engines = true;
};

// Validates and lowers `request`, whose inputs may be placeholders unless their values are
// parameters. `interpretation` is an index into the interpretations of an ambiguous spec.
absl::StatusOr<LoweredRequest> LowerRequest(const Request& request, int interpretation = 0,
                                            bool defers_data = false);

// Like LowerRequest(), but reads no large tensor, so its cost is small before admission.
inline absl::StatusOr<LoweredRequest> LowerRequestForAdmission(const Request& request) {
  return LowerRequest(request, /*interpretation=*/0, /*defers_data=*/true);
}

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_VERIFY_LOWER_REQUEST_H_
