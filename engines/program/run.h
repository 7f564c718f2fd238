// Runs a program on a library, or on the float64 definitions.

#ifndef VERIFYOP_ENGINES_PROGRAM_RUN_H_
#define VERIFYOP_ENGINES_PROGRAM_RUN_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engines/engine.h"
#include "engines/program/program.h"

namespace verifyop::core {

inline constexpr std::string_view kDefinitionName = "float64 definition";
inline constexpr std::string_view kCopyOnlyReason =
    "the library has no kernel for this operator, which only moves elements";

struct RunOptions {
  // Steps that `engine` does not support use the float64 definition, as do all if it is null.
  Engine* engine = nullptr;
  DType engine_dtype = DType::kF32;
  // Optional. It takes over large work other than the reference, if its result passes an audit.
  Engine* accelerator = nullptr;
  bool audit = false;
  bool keeps_term_norms = false;  // Whether to fill ExecutionTrace::term_norms.
  std::function<bool()> cancelled = [] { return false; };
};

struct ExecutionTrace {
  std::vector<Tensor> values;            // For each step.
  std::vector<Tensor> term_norms;        // For each step that ends a stream; otherwise absent.
  std::vector<std::string> computed_by;  // Distinct engine names. Excludes copies.
  bool used_engine = false;
  std::string fallback_reason;  // Why the engine skipped the first step that it did not compute.
  int64_t audited_elements = 0;
  std::string discrepancy;  // The first discrepancy that an audit found.
};

absl::StatusOr<ExecutionTrace> RunProgram(const Program& program, const RunOptions& options);

// Like RunProgram(), but uses `options.accelerator` for a large program. Audits only that engine.
absl::StatusOr<ExecutionTrace> RunProgramOnFastestEngine(const Program& program,
                                                         RunOptions options);

// Computes the term norm of `step`, which ends a stream. `values` has the results of `program`.
absl::StatusOr<Tensor> ComputeStreamedTermNorm(const Program& program, const ProgramStep& step,
                                               TensorSpan values, RunOptions options);

// Returns whether RunProgram() may pass `step` to an engine. Copies and most integer arithmetic
// always use the definitions.
bool MayRunOnEngine(const ProgramStep& step);

// Returns a ComputeFn for error models. It uses the fastest engine of `options` that has the
// primitive, and audits only the accelerator.
ComputeFn MakeComputeFn(RunOptions options);

// Returns a lazy tensor that evaluates the float64 definition of `primitive` on `inputs`.
Tensor ComputeReferenceLazily(const PrimitivePtr& primitive, std::vector<Tensor> inputs);

}  // namespace verifyop::core

#endif  // VERIFYOP_ENGINES_PROGRAM_RUN_H_
