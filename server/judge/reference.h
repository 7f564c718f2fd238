// A program's reference values, from which allowances can be derived at any precision.

#ifndef VERIFYOP_SERVER_JUDGE_REFERENCE_H_
#define VERIFYOP_SERVER_JUDGE_REFERENCE_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/program/program.h"
#include "engines/program/run.h"

namespace verifyop::core {

struct ReferenceResult {
  // `values` has one tensor for each step. The error models compute with `options`.
  static absl::StatusOr<std::shared_ptr<const ReferenceResult>> Make(Program program,
                                                                     std::vector<Tensor> values,
                                                                     const RunOptions& options);
  // Like Make(), but only estimates the term norms of a large sum of products.
  static absl::StatusOr<std::shared_ptr<const ReferenceResult>> MakeApproximate(
      Program program, std::vector<Tensor> values, const RunOptions& options);

  // For a program with streamed steps, from what its run has computed. It omits carried errors.
  static absl::StatusOr<std::shared_ptr<const ReferenceResult>> MakeStreamed(
      Program program, std::vector<Tensor> values, std::vector<Tensor> term_norms,
      const RunOptions& options);

  // Whether its allowances can only pass an output that is well within them.
  bool is_approximate() const { return max_overestimate_factor > 1 || omits_carried_errors; }

  Program program;
  std::vector<Tensor> values;
  std::vector<Tensor> term_norms;  // For each step; absent where its primitive has none.
  RunOptions options;
  // An upper bound on the ratio of an estimated allowance to the true one.
  double max_overestimate_factor = 1;
  // Whether allowances omit the errors of streamed steps, which cost more than their values.
  bool omits_carried_errors = false;
};

using ReferencePtr = std::shared_ptr<const ReferenceResult>;

}  // namespace verifyop::core

#endif  // VERIFYOP_SERVER_JUDGE_REFERENCE_H_
